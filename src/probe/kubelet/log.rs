//! The kubelet's errors for pods that do not start or stop. Its log is read only while there is such a pod.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::parse_error;
use crate::facts::layout::Kubelet;
use crate::facts::pod_spec::secrets::without_command;
use crate::facts::starts::{PodError, Progress};
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{Host, HostFs, Job, JobKind};
use crate::probe::systemd::journal_since;
use crate::probe::{Context, Depth, Probe, Retry, Schedule};

/// The kubelet tries a container again within five minutes.
const WINDOW: Duration = Duration::from_secs(330);
/// The journal may lag.
const OVERLAP: Duration = Duration::from_secs(5);
const TAIL_BYTES: u64 = 1 << 20;
const ERROR_LIMIT: usize = 256;
/// Most pods start sooner, and cost no read.
const PATIENCE: Duration = Duration::from_secs(4);

pub struct PodErrorsProbe {
    host: Host,
    errors: Vec<PodError>,
    /// Up to when the log was read, and for which pods.
    read: Option<(Timestamp, BTreeSet<String>)>,
}

impl Probe for PodErrorsProbe {
    /// With the pods that have got past their volumes, since each that does may meet a new error.
    type Input = (ReadPodErrors, BTreeSet<String>);
    type Output = Vec<PodError>;
    const SLOT: Slot<Self::Output> = slots::POD_ERRORS;
    const READS: SlotSet = slot_set!(LAYOUT, PODS, STARTS);
    const SCHEDULE: Schedule = Schedule::every(5).slowing_to(60).retry(Retry::Backoff).not_on_demand();
    const JOBS: &[JobKind] = &[JobKind::of::<ReadPodErrors>()];

    fn new(context: &Context) -> Self {
        PodErrorsProbe { host: context.host.clone(), errors: Vec::new(), read: None }
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let (pods, now) = (facts.pods.known().map_or(&[][..], Vec::as_slice), facts.starts.tried);
        let is_new = |uid: &str| {
            pods.iter()
                .any(|pod| pod.uid == uid && pod.request.as_ref().is_some_and(|it| now.since(it.bound) < PATIENCE))
        };
        let is_stuck =
            |it: &&Progress| (!it.has_sandbox || !it.containers.is_empty()) && !it.uid.is_empty() && !is_new(&it.uid);
        let starting = facts.starts.known()?.pods.iter().filter(is_stuck).map(|it| &it.uid);
        let stopping =
            pods.iter().filter(|pod| pod.stop_by.is_some_and(|due| now.since(due) > PATIENCE)).map(|pod| &pod.uid);
        let uids: BTreeSet<String> = starting.chain(stopping).take(ERROR_LIMIT).cloned().collect();
        let lacking = facts.starts.known()?.pods.iter().filter(|it| !it.has_directory && uids.contains(&it.uid));
        let without_directory = lacking.map(|it| it.uid.clone()).collect();
        let secret_commands =
            pods.iter().filter(|pod| pod.secret_sources.is_in_command).map(|pod| pod.uid.clone()).collect();
        let kubelet = &facts.layout.known()?.kubelet;
        let asked = facts.starts.known()?.pods.iter().filter(|it| it.sandbox_asked.is_some() && uids.contains(&it.uid));
        let asked = asked.map(|it| it.uid.clone()).collect();
        let job = ReadPodErrors { without_directory, secret_commands, ..ReadPodErrors::new(kubelet, uids) };
        (!job.wanted.is_empty()).then_some((job, asked))
    }

    async fn run(&mut self, (job, _): &Self::Input, _: Depth) -> Result<Vec<PodError>, ProbeError> {
        let now = Timestamp::now();
        let read = self.read.take().filter(|(until, uids)| job.wanted.is_subset(uids) && *until <= now);
        let since = read.map_or(now - WINDOW, |(until, _)| (until - OVERLAP).max(now - WINDOW));
        for error in self.host.run(ReadPodErrors { since, ..job.clone() }).await? {
            merge(&mut self.errors, error, true);
        }
        self.errors.retain(|error| job.wanted.contains(&error.uid));
        self.read = Some((now, job.wanted.clone()));
        Ok(self.errors.clone())
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadPodErrors {
    unit: String,
    file: Option<String>,
    /// Each is a pod's uid, or its `namespace/name`.
    wanted: BTreeSet<String>,
    without_directory: BTreeSet<String>,
    /// The uids of pods that have a Secret in their command, which a runtime's error may quote.
    secret_commands: BTreeSet<String>,
    pub since: Timestamp,
}

impl ReadPodErrors {
    pub fn new(kubelet: &Kubelet, wanted: BTreeSet<String>) -> ReadPodErrors {
        ReadPodErrors {
            unit: kubelet.unit.clone(),
            file: kubelet.log_file.clone(),
            wanted,
            without_directory: BTreeSet::new(),
            secret_commands: BTreeSet::new(),
            since: Timestamp::UNIX_EPOCH,
        }
    }
}

impl Job for ReadPodErrors {
    const NAME: &'static str = "pod-errors";
    type Output = Vec<PodError>;

    fn run(self, fs: &HostFs) -> Result<Vec<PodError>, ProbeError> {
        let lines = match &self.file {
            None => journal_since(fs, &self.unit, self.since)?,
            // Its lines have neither a year nor a zone, so the file's own date stands for theirs.
            Some(file) => {
                let failed = |error| ProbeError::io(file, &error);
                let written = fs
                    .metadata(file)
                    .and_then(|meta| meta.modified())
                    .map_err(failed)?
                    .try_into()
                    .unwrap_or(self.since);
                fs.tail(file, TAIL_BYTES).map_err(failed)?.lines().map(|line| (written, line.to_owned())).collect()
            }
        };
        let mut errors = Vec::new();
        let found = lines.iter().filter_map(|(at, line)| parse_error(line, *at, &self.without_directory));
        found
            .filter(|it| self.wanted.contains(&it.uid) || self.wanted.contains(&it.pod))
            .map(|it| {
                if self.secret_commands.contains(&it.uid) {
                    PodError { text: without_command(&it.text), ..it }
                } else {
                    it
                }
            })
            .for_each(|error| merge(&mut errors, error, false));
        Ok(errors)
    }
}

/// Reads overlap, so a later one `may_repeat` a line. Within a read each line is a try, though all of a file have one time.
fn merge(errors: &mut Vec<PodError>, new: PodError, may_repeat: bool) {
    let has_room = errors.len() < ERROR_LIMIT;
    match errors.iter_mut().find(|known| (&known.uid, &known.step) == (&new.uid, &new.step)) {
        Some(known) if new.last >= known.last => {
            let is_same_try = may_repeat && (new.last, &new.text) == (known.last, &known.text);
            let previous = if is_same_try { known.previous.take() } else { Some(std::mem::take(&mut known.text)) };
            *known = PodError { first: known.first.min(new.first), previous: new.previous.or(previous), ..new };
        }
        None if has_room => errors.push(new),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::starts::Step;
    use crate::host::fixture::Fixture;

    fn error(second: i64, text: &str, previous: Option<&str>) -> PodError {
        let at = Timestamp::from_second(second).unwrap();
        let (text, previous) = (text.into(), previous.map(String::from));
        PodError { uid: "u".into(), pod: "shop/web".into(), step: Step::Sandbox, text, previous, first: at, last: at }
    }

    #[test]
    fn equal_lines_of_a_log_file_are_separate_tries() {
        let line = |text: &str| {
            let error = format!(r#"failed to "StartContainer" for "app" with RunContainerError: "{text}""#);
            format!(
                "E0102 03:04:05.6 7 pod_workers.go:8] \"Error syncing pod, skipping\" err={error:?} pod=\"shop/web\" podUID=\"u\"\n"
            )
        };
        for (tries, previous) in [(&["a"][..], None), (&["a", "b"], Some("a")), (&["a", "b", "b"], Some("b"))] {
            let host = Fixture::with(&[("/kubelet.log", &tries.iter().copied().map(line).collect::<String>())]);
            let kubelet = Kubelet { log_file: Some("/kubelet.log".into()), ..Kubelet::default() };
            let errors = ReadPodErrors::new(&kubelet, ["u".into()].into()).run(&host.fs).unwrap();
            assert_eq!(errors.iter().map(|it| it.previous.as_deref()).collect::<Vec<_>>(), [previous]);
        }
    }

    #[test]
    fn an_error_keeps_that_of_the_try_before() {
        let mut errors = Vec::new();
        for (new, previous) in [
            (error(0, "a", None), None),
            (error(0, "a", None), None),
            (error(10, "b", None), Some("a")),
            (error(10, "b", None), Some("a")),
            (error(0, "a", None), Some("a")),
            (error(30, "b", None), Some("b")),
            (error(90, "d", Some("c")), Some("c")),
        ] {
            merge(&mut errors, new, true);
            assert_eq!((errors.len(), errors[0].first.as_second(), errors[0].previous.as_deref()), (1, 0, previous));
        }
    }
}
