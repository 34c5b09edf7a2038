//! The faults that stop one of Kubernetes' own units from starting. A gate on such a unit waits for no other.

use super::Gate;
use crate::base::Subject;
use crate::base::clock::Moment;
use crate::check::{self, Focus, Reason, Status};
use crate::config::Config;
use crate::facts::Facts;
use crate::facts::layout::DirKind;
use crate::report::{Entry, Evaluator, State};

type Blocker = (&'static str, &'static [Reason]);

const FILESYSTEM: Blocker = ("host.filesystem", &[Reason::ReadOnly, Reason::FilesystemHung, Reason::IoError]);
const NO_CGROUPS: Blocker = ("cgroup.version", &[Reason::NotMounted]);
const WRONG_CGROUPS: Blocker = ("cgroup.version", &[Reason::NotMounted, Reason::CgroupV1]);
/// A kubelet alone starts without a controller. k3s, RKE2 and k0s refuse to without that for memory.
const CONTROLLERS: Blocker = ("cgroup.controllers", &[Reason::ControllerDisabled, Reason::ControllerMissing]);
const SWAP: Blocker = ("host.swap", &[Reason::SwapOn]);
const INOTIFY: Blocker = ("host.inotify", &[Reason::InotifyExhausted]);
const NO_RUNTIME: Blocker = ("runtime.cri", &[Reason::NotListening, Reason::NotResponding, Reason::CriPluginDisabled]);

/// A lack of disk, memory or process ids is absent on purpose: the kubelet cures it, by evicting and collecting.
fn needs(subject: Subject) -> (&'static [Blocker], &'static [DirKind]) {
    match subject {
        Subject::Runtime => (&[NO_CGROUPS, FILESYSTEM], &[DirKind::Images, DirKind::RuntimeRoot, DirKind::RunState]),
        Subject::Kubelet => (&[WRONG_CGROUPS, FILESYSTEM, INOTIFY, SWAP, NO_RUNTIME], &[DirKind::Kubelet]),
        Subject::Bundle => (
            &[WRONG_CGROUPS, CONTROLLERS, FILESYSTEM, INOTIFY, SWAP],
            &[DirKind::Kubelet, DirKind::Images, DirKind::RuntimeRoot, DirKind::RunState],
        ),
        Subject::Datastore => (&[FILESYSTEM], &[DirKind::Etcd]),
        Subject::Prerequisite | Subject::Workload => (&[FILESYSTEM], &[DirKind::RunState]),
    }
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    Open,
    /// A check that could hold the unit has not had its first run.
    Undecided,
    /// For this cause.
    Hold(Box<Entry>),
}

pub fn focus(gate: &Gate) -> Focus {
    Focus {
        directories: Some(needs(gate.subject).1),
        // The others are not known to stop anything.
        controllers: Some(&["memory"]),
        // Why the unit died last time may be fixed by now, and only a new start can show that.
        logs: false,
    }
}

pub fn decide(gate: &Gate, facts: &Facts, config: &Config, now: Moment) -> Decision {
    let (blockers, _) = needs(gate.subject);
    let evaluator = Evaluator { focus: focus(gate), ..Evaluator::new(config) };
    let (_, report) = evaluator.advance(State::default(), facts, now);
    let in_stage = blockers.iter().filter(|(id, _)| check::by_id(id).is_some_and(|it| gate.stage.holds(it.stage)));
    let mut decision = Decision::Open;
    for (entry, reasons) in in_stage.filter_map(|(id, reasons)| Some((report.entry(id)?, *reasons))) {
        if matches!(entry.status, Status::Fail | Status::Blocked) && entry.has_reason_among(reasons) {
            let cause = entry.blocked_by.as_deref().and_then(|id| report.entry(id)).unwrap_or(entry);
            return Decision::Hold(Box::new(cause.clone()));
        }
        if entry.has_reason_among(&[Reason::NotProbedYet]) {
            decision = Decision::Undecided;
        }
    }
    decision
}
