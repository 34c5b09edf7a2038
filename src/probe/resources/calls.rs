//! The programs that the kubelet and the runtime have started and still wait for. It looks only while a start hangs.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use procfs::process::Stat;
use serde::{Deserialize, Serialize};

use super::census::Census;
use crate::base::clock::Tick;
use crate::base::text::one_line;
use crate::facts::starts::{Call, CanaryOutcome};
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{HostFs, Job};
use crate::probe::{ProbeJob, Schedule};

/// A call that works has returned by then.
const USUAL: Duration = Duration::from_secs(15);
const CALL_LIMIT: usize = 64;
/// How the names of the runtimes and their shims begin.
const RUNTIMES: [&str; 3] = ["containerd", "crio", "conmon"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FindCalls {
    kubelet: Option<u32>,
    /// The end of a canary that hangs, which only brings a run.
    canary: Option<Tick>,
}

impl ProbeJob for FindCalls {
    const SLOT: Slot<Vec<Call>> = slots::CALLS;
    const READS: SlotSet = slot_set!(LAYOUT, PODS, STARTS, POD_ERRORS);
    const SCHEDULE: Schedule = Schedule::every(10).slowing_to(60).not_on_demand();

    fn of(facts: &Facts) -> Option<FindCalls> {
        let logged: HashSet<&String> = facts.pod_errors.known().into_iter().flatten().map(|it| &it.uid).collect();
        let under_way = facts.starts.known()?.pods.iter().filter(|it| it.is_under_way() && !logged.contains(&it.uid));
        let silent: HashSet<&String> = under_way.map(|it| &it.uid).collect();
        let mut requests = facts.pods.known().into_iter().flatten().filter(|pod| silent.contains(&pod.uid));
        let is_slow = requests.any(|pod| pod.request.iter().any(|it| facts.starts.tried.since(it.bound) > USUAL));
        let canary = facts.canary.as_ref().filter(|it| it.outcome == CanaryOutcome::TimedOut).map(|it| it.ended);
        let kubelet = facts.layout.known()?.kubelet.running.as_ref().map(|it| it.pid);
        (is_slow || canary.is_some()).then_some(FindCalls { kubelet, canary })
    }
}

impl Job for FindCalls {
    const NAME: &'static str = "calls";
    type Output = Vec<Call>;

    fn run(self, fs: &HostFs) -> Result<Vec<Call>, ProbeError> {
        let census = Census::new(fs);
        let by_pid: HashMap<i32, &Stat> = census.processes().iter().map(|it| (it.pid, it)).collect();
        let is_runtime = |process: &Stat| RUNTIMES.iter().any(|name| process.comm.starts_with(name));
        // A container's process is a child of its shim too, and any user can choose a name.
        let is_hosts = |Stat { pid, .. }: &Stat| {
            fs.metadata(&format!("/proc/{pid}")).is_ok_and(|meta| meta.uid() == 0)
                && fs.text(&format!("/proc/{pid}/cgroup")).is_ok_and(|cgroups| !cgroups.contains("kubepods"))
        };
        let call = |process: &Stat| {
            let (parent, is_kubelets) =
                (by_pid.get(&process.ppid)?, Some(process.ppid.cast_unsigned()) == self.kubelet);
            let began = Tick(process.starttime.saturating_mul(1_000_000) / procfs::ticks_per_second().max(1));
            let is_awaited = (is_kubelets || is_runtime(parent)) && !is_runtime(process) && process.state != 'Z';
            (is_awaited && Tick::now().since(began) > USUAL && is_hosts(process)).then(|| Call {
                name: one_line(&process.comm),
                pid: process.pid,
                began,
                is_kubelets,
            })
        };
        let mut calls: Vec<Call> = census.processes().iter().filter_map(call).collect();
        calls.sort_by_key(|call| std::cmp::Reverse(call.began));
        calls.truncate(CALL_LIMIT);
        Ok(calls)
    }
}
