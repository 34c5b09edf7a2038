//! The kubelet's errors for pods that do not start or stop. Its log is read only while there is such a pod.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::civil::DateTime;
use jiff::{SignedDuration, Timestamp, TimestampRound, Unit};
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
pub const LOG_WINDOW: Duration = Duration::from_secs(330);
/// The journal may lag.
const OVERLAP: Duration = Duration::from_secs(5);
const TAIL_BYTES: u64 = 1 << 20;
/// A line that is this much newer than the last one is of the year before.
const LATE_LINE: SignedDuration = SignedDuration::from_hours(24);
const LEAP_YEAR: SignedDuration = SignedDuration::from_hours(366 * 24);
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
        let is_stuck = |it: &&Progress| it.is_under_way() && !it.uid.is_empty() && !is_new(&it.uid);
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
        let since = read.map_or(now - LOG_WINDOW, |(until, _)| (until - OVERLAP).max(now - LOG_WINDOW));
        for error in self.host.run(ReadPodErrors { since, ..job.clone() }).await? {
            merge(&mut self.errors, error);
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
        let lines = log_since(fs, &self.unit, self.file.as_deref(), self.since)?;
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
            .for_each(|error| merge(&mut errors, error));
        Ok(errors)
    }
}

/// The kubelet's lines with their times, oldest first, from its file or else its unit's journal.
pub fn log_since(
    fs: &HostFs,
    unit: &str,
    file: Option<&str>,
    since: Timestamp,
) -> Result<Vec<(Timestamp, String)>, ProbeError> {
    let Some(file) = file else { return journal_since(fs, unit, since) };
    let tail = fs.tail(file, TAIL_BYTES).map_err(|error| ProbeError::io(file, &error))?;
    let mut lines = dated(&tail, fs.modified(file).unwrap_or(since));
    lines.retain(|(at, _)| *at >= since);
    Ok(lines)
}

/// A line of a file has its host's local time and no year. The last one, which is as old as the file, tells both.
fn dated(log: &str, written: Timestamp) -> Vec<(Timestamp, String)> {
    let local = |line: &str| {
        // A leap year, so that every day exists.
        let time = DateTime::strptime("%Y%m%d %H:%M:%S%.f", format!("2000{}", line.get(1..21)?)).ok()?;
        Some(time.duration_since(DateTime::constant(2000, 1, 1, 0, 0, 0, 0)))
    };
    let of_json = |line: &str| {
        let milliseconds = serde_json::from_str::<serde_json::Value>(line).ok()?["ts"].as_f64()?;
        Timestamp::from_millisecond(milliseconds as i64).ok()
    };
    let last = log.lines().rev().find_map(local).unwrap_or_default();
    // Every zone is a multiple of this from UTC, so each read gives a line the same date.
    let quarter_hour = TimestampRound::new().smallest(Unit::Minute).increment(15);
    let new_year = written.checked_sub(last).and_then(|at| at.round(quarter_hour)).unwrap_or(written);
    let of_text = |line: &str| {
        let time = local(line)?;
        new_year.checked_add(if time > last + LATE_LINE { time - LEAP_YEAR } else { time }).ok()
    };
    log.lines().filter_map(|line| Some((of_text(line).or_else(|| of_json(line))?, line.to_owned()))).collect()
}

/// Reads overlap, so a line may come twice.
fn merge(errors: &mut Vec<PodError>, new: PodError) {
    let has_room = errors.len() < ERROR_LIMIT;
    match errors.iter_mut().find(|known| (&known.uid, &known.action) == (&new.uid, &new.action)) {
        Some(known) if new.last >= known.last => *known = PodError { first: known.first.min(new.first), ..new },
        None if has_room => errors.push(new),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_a_file_keeps_its_own_date_in_any_zone_and_across_a_new_year() {
        let dates = |log: &str, written: &str| {
            Vec::from_iter(dated(log, written.parse().unwrap()).into_iter().map(|(at, _)| at.to_string()))
        };
        let in_india = "E0302 08:00:00.500000 7 a.go:1] old\n\tmore\nI0302 09:30:00.000000 7 a.go:1] new\n";
        for written in ["2027-03-02T04:00:00.2Z", "2027-03-02T04:00:03Z"] {
            assert_eq!(dates(in_india, written), ["2027-03-02T02:30:00.5Z", "2027-03-02T04:00:00Z"]);
        }
        let at_midnight = "E1231 23:59:58.000000 7 a.go:1] old\nI0101 00:00:01.000000 7 a.go:1] new\n";
        assert_eq!(dates(at_midnight, "2027-01-01T00:00:01Z")[0], "2026-12-31T23:59:58Z");
        assert_eq!(dates(r#"{"ts":1798761600000.4,"msg":"a"}"#, "2028-01-01T00:00:00Z"), ["2027-01-01T00:00:00Z"]);
    }
}
