//! The programs of the runtime handlers that this node needs. A fleet's config often lists spare ones.

use std::collections::{BTreeMap, BTreeSet};

use super::cri::FindPrograms;
use super::programs::{Fingerprint, Trials, Try};
use super::{BACKSTOP, Context, Depth, Probe, Retry, Schedule};
use crate::config::keys;
use crate::facts::devices::{HandlerProgram, NVIDIA};
use crate::facts::needs::Need;
use crate::facts::programs::Role;
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{Host, JobKind};

const PROGRAM_LIMIT: usize = 32;

pub struct HandlersProbe {
    host: Host,
    trials: Trials,
}

#[derive(Clone, PartialEq)]
pub struct Wanted {
    /// Each handler with one of its programs.
    programs: Vec<(String, String)>,
    search_path: Vec<String>,
    /// With no program yet.
    trial: Try,
}

impl Probe for HandlersProbe {
    type Input = Wanted;
    type Output = Vec<HandlerProgram>;
    const SLOT: Slot<Self::Output> = slots::HANDLERS;
    const READS: SlotSet = slot_set!(LAYOUT, SYSTEMD, RUNTIME, PODS, STARTS, LOOKUPS, NVIDIA);
    const SCHEDULE: Schedule = Schedule::every(BACKSTOP).retry(Retry::Backoff);
    const JOBS: &[JobKind] = &[JobKind::of::<FindPrograms>(), JobKind::of::<Fingerprint>(), JobKind::of::<Try>()];

    fn new(context: &Context) -> Self {
        HandlersProbe { host: context.host.clone(), trials: Trials::new(context) }
    }

    fn input(facts: &Facts) -> Option<Wanted> {
        let (layout, running) = (&facts.layout.known()?.runtime, facts.runtime.known()?);
        let needed = facts.config.list(&keys::NEEDS_RUNTIME_HANDLERS);
        let of_stuck = facts
            .needs_of_stuck_pods()
            .filter_map(|need| if let Need::RuntimeHandler(it) = need { Some(it) } else { None });
        let of_hardware = facts.nvidia.known().filter(|it| it.is_present()).map(|_| NVIDIA.to_owned());
        let of_running = facts.starts.known().into_iter().flat_map(|it| &it.handlers);
        let names: BTreeSet<String> =
            needed.iter().chain(of_running).cloned().chain(of_stuck).chain(of_hardware).collect();
        let loaded = running.handlers.as_ref()?;
        let left_out =
            layout.next_start.iter().flat_map(|it| &it.handlers).filter(|(name, _)| !loaded.contains_key(*name));
        let own = loaded.iter().chain(left_out).filter(|(name, _)| names.contains(*name));
        let programs = own.flat_map(|(name, programs)| programs.iter().map(|it| (name.clone(), it.clone())));
        // Those of the default handler have a check of their own.
        let programs: Vec<_> = programs
            .filter(|(_, name)| running.programs.iter().all(|it| it.name != *name))
            .take(PROGRAM_LIMIT)
            .collect();
        (!programs.is_empty() || !needed.is_empty()).then(|| Wanted {
            programs,
            search_path: layout.search_path.clone(),
            trial: Try::of(facts, layout, String::new(), Role::OciRuntime, &layout.config_file),
        })
    }

    fn schedule(&self, _: &Wanted) -> Schedule {
        self.trials.schedule(Self::SCHEDULE)
    }

    async fn run(&mut self, wanted: &Wanted, depth: Depth) -> Result<Vec<HandlerProgram>, ProbeError> {
        let names = wanted.programs.iter().map(|(_, name)| name.clone()).collect();
        let found = self.host.run(FindPrograms { names, path: wanted.search_path.clone() }).await?;
        let paths: BTreeMap<&String, Role> =
            found.iter().filter_map(|it| Some((it.found.as_ref()?, Role::of_runtime(&it.name)))).collect();
        let jobs: Vec<Try> =
            paths.into_iter().map(|(path, role)| Try { path: path.clone(), role, ..wanted.trial.clone() }).collect();
        let trials = self.trials.run(&jobs, depth).await?;
        let with_trial =
            |((handler, _), program): (&(String, String), crate::facts::runtime::Program)| HandlerProgram {
                handler: handler.clone(),
                trial: trials.iter().find(|it| Some(&it.path) == program.found.as_ref()).cloned(),
                program,
            };
        Ok(wanted.programs.iter().zip(found).map(with_trial).collect())
    }
}
