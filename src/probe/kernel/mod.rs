//! The kernel's log and counters, gathered into a bounded list of events that outlasts a restart.

mod counters;
pub mod disks;
pub mod log;
pub mod rules;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::counters::ReadCounters;
use self::log::KernelLog;
use super::layout::Locate;
use super::{Context, Depth, Probe, SLOW_SWEEP, Schedule};
use crate::base::Redacted;
use crate::base::clock::Tick;
use crate::facts::kernel::{Counter, Event, Fault, Kernel};
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{Host, JobKind};
use crate::store::boot_file::BootFile;

/// After this long a pause, the count begins again.
const EPISODE_GAP: Duration = Duration::from_secs(3600);
const EVENTS_OF_A_FAULT: usize = 16;
/// However much the kernel logs.
const COUNT_SPACING: Duration = Duration::from_secs(1);

pub struct KernelProbe {
    host: Host,
    saves: bool,
    log: Option<KernelLog>,
    past: Option<Past>,
    counted: Tick,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Past {
    kernel: Kernel,
    /// The first record that is not among the events.
    next_sequence: u64,
    /// Before that, nobody knows when a counter rose.
    has_counted: bool,
    /// The digest of the rules that found the events.
    #[serde(default)]
    rules: u64,
    /// The records before this one were read under other rules, and are read again.
    #[serde(default)]
    reread_until: u64,
}

impl Probe for KernelProbe {
    /// Where its past is kept, and the devices under the node's directories.
    type Input = (BootFile, Vec<String>);
    type Output = Kernel;
    const SLOT: Slot<Kernel> = slots::KERNEL;
    const READS: SlotSet = slot_set!(DISKS);
    const SCHEDULE: Schedule = Schedule::every(SLOW_SWEEP).when_failing(10);
    const JOBS: &[JobKind] = &[JobKind::of::<Locate>(), JobKind::of::<ReadCounters>()];

    fn new(context: &Context) -> Self {
        let (host, saves) = (context.host.clone(), context.mode.follows_changes());
        KernelProbe { host, saves, log: None, past: None, counted: Tick::default() }
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let mut devices: Vec<String> =
            facts.disks.known().into_iter().flatten().flat_map(|disk| disk.devices.clone()).collect();
        devices.sort();
        devices.dedup();
        Some((BootFile::named(&facts.config, "kernel"), devices))
    }

    async fn run(&mut self, (file, devices): &Self::Input, depth: Depth) -> Result<Kernel, ProbeError> {
        let mut past =
            self.past.get_or_insert_with(|| file.load::<Past>().unwrap_or_default().under_present_rules()).clone();
        let before = past.kernel.clone();
        past.kernel.log_error = self.read_log(&mut past, devices).await.err();
        // What was read is gone from the log, so it is kept even if the counters fail.
        self.past = Some(past.clone());
        // Those of devices take a read for each, and their faults come with a line in the log too.
        let (now, with_devices) = (Tick::now(), depth == Depth::Thorough);
        if depth > Depth::Cached || now.since(self.counted) >= COUNT_SPACING {
            let blocked = past.kernel.events.iter().filter(|it| it.is_blocked).map(|it| it.of.clone()).collect();
            let read = self.host.run(ReadCounters { disks: devices.clone(), with_devices, blocked }).await?;
            past.kernel.events.iter_mut().for_each(|event| event.is_blocked &= read.blocked.contains(&event.of));
            let kept =
                past.kernel.counters.iter().filter(|it| !with_devices && counters::OF_DEVICES.contains(&it.fault));
            past.take_counters(kept.cloned().chain(read.counters).collect(), now, devices);
            (past.kernel.ext4_counted, self.counted) = (read.ext4_counted, now);
        }
        if self.saves && (past.kernel.events != before.events || past.kernel.counters != before.counters) {
            file.save(&past);
        }
        Ok(self.past.insert(past).kernel.clone())
    }

    async fn changed(&self) {
        match &self.log {
            Some(log) => log.changed().await,
            None => std::future::pending().await,
        }
    }
}

impl KernelProbe {
    async fn read_log(&mut self, past: &mut Past, disks: &[String]) -> Result<(), ProbeError> {
        let mut log = match self.log.take() {
            Some(log) => log,
            None => KernelLog::open(&self.host).await?,
        };
        let overruns = log.read(log::ALL, |record| past.take_record(&record, disks)).await?;
        past.kernel.overruns += overruns;
        // Only the newest line of each is kept, so only that has to pass the rules for secrets.
        for line in past.kernel.events.iter_mut().filter_map(|event| event.line.as_mut()) {
            *line = Redacted::line(&*line).to_string();
        }
        self.log = Some(log);
        Ok(())
    }
}

impl Past {
    /// Another release may have taken a harmless line for a fatal one, or missed a line that the log still has.
    fn under_present_rules(mut self) -> Past {
        let digest = rules::digest();
        if std::mem::replace(&mut self.rules, digest) != digest {
            self.reread_until = self.reread_until.max(std::mem::take(&mut self.next_sequence));
            for event in std::mem::take(&mut self.kernel.events) {
                let fault = event.line.as_deref().and_then(rules::fault_in).map_or(event.fault, |(fault, _)| fault);
                self.add(Event { fault, ..event }, &[]);
            }
        }
        self
    }

    fn take_record(&mut self, record: &log::Record<'_>, disks: &[String]) {
        if record.sequence < self.next_sequence {
            return;
        }
        self.next_sequence = record.sequence.saturating_add(1);
        if !record.is_kernels {
            return;
        }
        if let Some((fault, of)) = rules::end_in(record.text) {
            self.kernel.events.retain(|it| (it.fault, &it.of) != (fault, &of));
        } else if let Some((fault, of)) = rules::fault_in(record.text) {
            let has_it = |it: &Event| (it.fault, &it.of) == (fault, &of) && it.line.is_some() && it.last >= record.at;
            if record.sequence < self.reread_until && self.kernel.events.iter().any(has_it) {
                return;
            }
            let (at, line, is_blocked) = (record.at, Some(record.text.to_owned()), fault == Fault::TaskHung);
            self.add(Event { fault, of, count: 1, first: at, last: at, line, is_blocked }, disks);
        }
    }

    fn take_counters(&mut self, counters: Vec<Counter>, now: Tick, disks: &[String]) {
        let earlier = std::mem::replace(&mut self.kernel.counters, counters.clone());
        for Counter { fault, of, value, .. } in counters.into_iter().filter(|it| counters::RISING.contains(&it.fault)) {
            let before = earlier.iter().find(|it| (it.fault, &it.of) == (fault, &of)).map_or(0, |it| it.value);
            if self.has_counted && value > before {
                self.add(
                    Event { fault, of, count: value - before, first: now, last: now, line: None, is_blocked: false },
                    disks,
                );
            }
        }
        self.has_counted = true;
    }

    fn add(&mut self, new: Event, disks: &[String]) {
        let events = &mut self.kernel.events;
        match events
            .iter_mut()
            .find(|it| (it.fault, &it.of, it.line.is_some()) == (new.fault, &new.of, new.line.is_some()))
        {
            Some(known) if new.last.since(known.last) < EPISODE_GAP => {
                *known = Event {
                    count: known.count.saturating_add(new.count),
                    first: known.first.min(new.first),
                    last: known.last.max(new.last),
                    ..new
                };
            }
            Some(known) => *known = new,
            None => {
                let fault = new.fault;
                events.push(new);
                let of_fault = || events.iter().enumerate().filter(|(_, it)| it.fault == fault);
                // The pods' volumes must not push out the node's own disks.
                let least = of_fault().min_by_key(|(_, it)| (disks.contains(&it.of), it.last)).map(|(index, _)| index);
                if let Some(index) = least.filter(|_| of_fault().count() > EVENTS_OF_A_FAULT) {
                    events.remove(index);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(past: &mut Past, line: &str) {
        past.take_record(&log::parse(line).unwrap(), &["sda".to_owned()]);
    }

    #[test]
    fn a_record_counts_once_and_only_if_the_kernel_wrote_it() {
        let mut past = Past::default();
        for line in ["3,1,10,-;", "11,2,20,-;", "3,3,30,-;", "3,1,10,-;", "3,3,30,-;"] {
            take(&mut past, &format!("{line}Out of memory: Killed process 7 (a)"));
        }
        let [Event { count, first, last, .. }] = &past.kernel.events[..] else { panic!() };
        assert_eq!((*count, first.0, last.0), (2, 10, 30));
    }

    fn faults(past: &Past) -> Vec<(Fault, &str, u64)> {
        past.kernel.events.iter().map(|it| (it.fault, &*it.of, it.count)).collect()
    }

    #[test]
    fn the_drivers_own_verdict_starts_and_ends_a_gpus_fault() {
        let (mut past, changed) = (Past::default(), "154, GPU recovery action changed from");
        take(
            &mut past,
            &format!("4,1,1,-;NVRM: Xid (PCI:0000:01:00): {changed} 0x0 (None) to 0x1 (GPU Reset Required)"),
        );
        take(&mut past, "4,2,2,-;NVRM: Xid (PCI:0000:02:00): 79, GPU has fallen off the bus.");
        let end = format!("NVRM: Xid (PCI:0000:01:00): {changed} 0x1 (GPU Reset Required) to 0x0 (None)");
        take(&mut past, &format!("12,3,3,-;{end}"));
        assert_eq!(faults(&past).len(), 2, "user space ends nothing");
        take(&mut past, &format!("4,4,4,-;{end}"));
        assert_eq!(faults(&past), [(Fault::GpuFatal, "0000:02:00", 1)]);
    }

    #[test]
    fn what_an_older_release_stored_is_judged_again_and_counted_once() {
        let lines = [
            "NVRM: Xid (PCI:0000:01:00): 63, Row Remapper",
            "[Hardware Error]: event severity: fatal",
            "pcieport 0000:00:1c.0: AER: device recovery failed",
            "NVRM: Xid (PCI:0000:02:00): 64, Row Remapper failed",
            "NVRM: Xid (PCI:0000:02:00): 63, Row Remapper",
            "NVRM: Xid (PCI:0000:03:00 GPU-I:01): 95, Uncontained",
        ];
        let event = |fault, of, count, at: usize| serde_json::json!({"fault": fault, "of": of, "count": count, "first": at, "last": at, "line": lines[at]});
        let events = [
            event("gpu-fatal", "0000:01:00", 1, 0),
            event("hardware-uncorrected", "", 1, 1),
            event("pcie-fatal", "0000:00:1c.0", 1, 2),
            event("gpu-fatal", "0000:02:00", 2, 4),
        ];
        let stored = serde_json::json!({"kernel": {"events": events}, "next_sequence": 6, "has_counted": true});
        let mut past = serde_json::from_value::<Past>(stored).unwrap().under_present_rules();
        let mut expected = vec![
            (Fault::GpuError, "0000:01:00", 1),
            (Fault::HardwareBeforeBoot, "", 1),
            (Fault::PcieUncorrected, "0000:00:1c.0", 1),
            (Fault::GpuError, "0000:02:00", 2),
        ];
        assert_eq!(faults(&past), expected);
        expected.extend([(Fault::GpuFatal, "0000:02:00", 1), (Fault::GpuFatal, "0000:03:00", 1)]);
        for _restart in 0..2 {
            lines.iter().enumerate().for_each(|(at, line)| take(&mut past, &format!("4,{at},{at},-;{line}")));
            assert_eq!(faults(&past), expected);
            past = past.under_present_rules();
        }
    }

    #[test]
    fn many_failing_volumes_take_bounded_room_and_leave_the_nodes_disk() {
        let mut past = Past::default();
        for (number, disk) in ["sda".to_owned()].into_iter().chain((0..1000).map(|it| format!("rbd{it}"))).enumerate() {
            take(&mut past, &format!("3,{number},{number},-;I/O error, dev {disk}, sector 8 op 0x1"));
        }
        assert_eq!((past.kernel.events.len(), &*past.kernel.events[0].of), (EVENTS_OF_A_FAULT, "sda"));
    }

    #[test]
    fn a_counter_gives_an_event_only_when_it_is_seen_to_rise() {
        let mut past = Past::default();
        for (second, value) in [(1, 40), (2, 40), (3, 47)] {
            let counter = Counter { fault: Fault::NeighboursFull, of: "arp_cache".into(), value, dates: None };
            past.take_counters(vec![counter], Tick(second), &[]);
        }
        assert_eq!(past.kernel.events.iter().map(|it| (it.count, it.last.0)).collect::<Vec<_>>(), [(7, 3)]);
    }
}
