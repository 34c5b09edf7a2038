//! How a node was before an upgrade, and what is worse now.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::inventory::{Item, Kind};
use super::{Entry, Recording, Report, Verdict, link};
use crate::base::Redacted;
use crate::check::{Finding, Reason, Status};

/// The evidence by which an entry is known to fail only for this.
const WORSE: &str = "this is worse than in the baseline";

/// It is small enough for a request on the Node.
#[derive(Clone, Serialize, Deserialize)]
pub struct Baseline {
    time: Timestamp,
    /// Each check that did not pass, with its reason.
    troubles: Vec<(String, Option<String>)>,
    inventory: Vec<Item>,
}

impl Baseline {
    /// Takes a recording or a report.
    pub fn parse(bytes: &[u8]) -> Result<Baseline, String> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        Baseline::of(serde_json::from_str(&text).or_else(|_| Recording::parse(bytes).map(|it| it.replay()))?)
    }

    fn of(report: Report) -> Result<Baseline, String> {
        let lacking = "this report does not say which devices and drivers the node had. Make one as root, with `nodeready check --record FILE`";
        let troubled = report.checks.into_iter().filter(|entry| entry.status > Status::Pass);
        Ok(Baseline {
            time: report.time,
            troubles: troubled.map(|entry| (entry.id, entry.reason.as_deref().map(String::from))).collect(),
            inventory: report.system.inventory.ok_or(lacking)?,
        })
    }

    pub fn fail_what_is_worse(&self, report: &mut Report) {
        for entry in report.checks.iter_mut().filter(|entry| self.is_new(entry)) {
            match entry.status {
                // A node is cordoned for its upgrade.
                Status::Warn if entry.known_reason() != Some(Reason::Cordoned) => {
                    entry.status = Status::Fail;
                    entry.evidence.push(Redacted::line(WORSE));
                }
                // It could hide a warning.
                Status::Unknown => entry.required = true,
                _ => {}
            }
        }
        let present = report.system.inventory.as_deref().unwrap_or_default();
        for had in &self.inventory {
            let count = present.iter().find(|it| (it.kind, &it.name) == (had.kind, &had.name)).map_or(0, |it| it.count);
            let (id, finding) = loss(had, count);
            let is_unexplained = |it: &&mut Entry| it.id == id && !matches!(it.status, Status::Fail | Status::Blocked);
            if let Some(entry) = report.checks.iter_mut().find(is_unexplained).filter(|_| count < had.count) {
                // It may still be coming back from a reboot.
                *entry =
                    Entry { transient: true, silenced: entry.silenced.take(), ..link::entry(id, finding, report.time) };
            }
        }
    }

    /// Only a daemon knows of some faults, so a recording may lack one that had begun by then.
    fn is_new(&self, entry: &Entry) -> bool {
        let is_known =
            |(id, reason): &(String, Option<String>)| *id == entry.id && reason.as_deref() == entry.reason.as_deref();
        !(self.troubles.iter().any(is_known) || (entry.since_known && entry.since < self.time))
    }

    /// The causes of a verdict that only a baseline has made.
    pub fn worse_in(verdict: &Verdict) -> impl Iterator<Item = String> {
        let worse = verdict.obstacles().into_iter().filter(|entry| entry.evidence.iter().any(|line| &**line == WORSE));
        worse.map(|entry| format!("{}: {}", entry.id, entry.summary))
    }
}

/// With the check that it belongs to.
fn loss(Item { kind, name, count: had }: &Item, count: u64) -> (&'static str, Finding) {
    let (id, reason, summary, fix) = match kind {
        Kind::Device => (
            "devices.plugins",
            Reason::DevicesMissing,
            format!("the Node has {count} of {name}, and had {had}"),
            "Read the log of its device plugin, and see that the devices' driver fits this kernel",
        ),
        Kind::GpuDriver => (
            "devices.nvidia",
            Reason::GpuDriverMissing,
            format!("the driver {name} has {count} cards, and had {had}"),
            "Build or install the driver for this kernel, and look for the cards in the kernel's log",
        ),
        Kind::CsiDriver => (
            "volumes.drivers",
            Reason::CsiNotRegistered,
            format!("the CSI driver {name} no longer answers here"),
            "See that its DaemonSet has a pod on this node, and read that pod's log",
        ),
        Kind::EtcdMember => (
            "etcd.redundancy",
            Reason::NoRedundancy,
            format!("the etcd member {name} is no longer in touch"),
            "Start that member, or add it to the cluster again",
        ),
    };
    (id, Finding::fail(reason, summary).evidence(WORSE).fix(fix).fix("If that is meant, make a new baseline"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Selection;

    fn recorded(name: &str) -> Report {
        let file = format!("{}/tests/recordings/{name}.json", env!("CARGO_MANIFEST_DIR"));
        Recording::parse(&std::fs::read(file).unwrap()).unwrap().replay()
    }

    fn worse(mut before: Report, mut after: Report) -> Vec<String> {
        before.time = Timestamp::UNIX_EPOCH;
        let baseline = Baseline::parse(&serde_json::to_vec(&before).unwrap()).unwrap();
        baseline.fail_what_is_worse(&mut after);
        let verdict = Selection::default().apply(&after);
        let worse: Vec<String> = Baseline::worse_in(&verdict).collect();
        assert_eq!(verdict.report.ready, worse.is_empty());
        worse
    }

    #[test]
    fn a_new_warning_fails_and_an_old_one_or_a_cordon_does_not() {
        let [healthy, swap, cordoned] = ["healthy", "swap-on-latent", "cordoned"].map(recorded);
        assert!(matches!(&worse(healthy.clone(), swap.clone())[..], [one] if one.starts_with("host.swap: ")));
        for (before, after) in [(&swap, &swap), (&swap, &healthy), (&healthy, &cordoned)] {
            assert_eq!(worse(before.clone(), after.clone()), [""; 0]);
        }
    }

    #[test]
    fn each_kind_of_loss_is_named_and_a_gain_is_none() {
        let having = |kind, count| {
            let mut report = recorded("healthy");
            report.system.inventory.as_mut().unwrap().push(Item { kind, name: Redacted::line("x"), count });
            report
        };
        for kind in [Kind::Device, Kind::GpuDriver, Kind::CsiDriver, Kind::EtcdMember] {
            assert!(worse(having(kind, 1), recorded("healthy"))[0].contains(" x"), "{kind:?}");
            assert_eq!(worse(having(kind, 1), having(kind, 2)), [""; 0]);
        }
        assert_eq!(
            worse(having(Kind::Device, 8), having(Kind::Device, 7)),
            ["devices.plugins: the Node has 7 of x, and had 8"]
        );
    }

    #[test]
    fn a_report_with_no_inventory_is_refused() {
        assert!(Baseline::of(Report::default()).err().unwrap().contains("check --record"));
    }
}
