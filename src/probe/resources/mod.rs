//! The host's memory, swap, process ids and inotify. All of it comes from the kernel, so no disk can hang it.

pub mod calls;
pub(super) mod census;
pub mod deleted;
mod swap;

use nix::errno::Errno;
use nix::sys::inotify::{self, AddWatchFlags, InitFlags};
use procfs::{FromRead, LoadAverage, Meminfo, PressureRecord, parse_pressure_record};
use serde::{Deserialize, Serialize};

use self::census::Census;
use super::{ProbeJob, SWEEP, Schedule};
use crate::facts::cgroup::MOUNT;
use crate::facts::host::{Inotify, Memory, Quota, Resources, TaskLimit, User};
use crate::facts::kubelet::{HEALTHZ_PORT, PORT, READ_ONLY_PORT};
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, if_present, slot_set, slots};
use crate::host::{HostFs, Job, JobKind};

/// Counting processes is costly, so it is done only when less than one part in this many is left.
const SCARCE: u64 = 5;

impl ProbeJob for Measure {
    const SLOT: Slot<Resources> = slots::RESOURCES;
    const READS: SlotSet = slot_set!(LAYOUT, SYSTEMD, CGROUPS, HEALTHZ, RUNTIME);
    const SCHEDULE: Schedule = Schedule::every(SWEEP).when_failing(5);

    fn of(facts: &Facts) -> Option<Measure> {
        let layout = facts.layout.known()?;
        let settings = layout.kubelet.settings();
        let trees = facts.cgroups.known().into_iter().flat_map(|cgroups| &cgroups.trees).filter(|tree| tree.exists);
        let above_pods = trees.clone().flat_map(|tree| &tree.levels).filter(|level| !level.is_pod());
        let levels = above_pods
            .map(|level| level.path.trim_start_matches(MOUNT).to_owned())
            .chain(trees.map(|tree| tree.top.clone()));
        let services = [&layout.runtime.unit, &layout.kubelet.unit].map(|unit| format!("/system.slice/{unit}"));
        let is_dying =
            facts.unit(&layout.kubelet.unit).is_some_and(|unit| unit.has_died()) && facts.healthz.error.is_some();
        let ports = [PORT, HEALTHZ_PORT, READ_ONLY_PORT]
            .map(|field| u16::try_from(settings.number(&field)).unwrap_or_default());
        Some(Measure {
            cgroups: [String::new(), "/system.slice".to_owned()].into_iter().chain(services).chain(levels).collect(),
            dying_kubelet_ports: (is_dying && layout.kubelet.joined).then_some(ports),
            is_peer_late: [&facts.runtime.error, &facts.healthz.error]
                .map(|error| error.as_ref().is_some_and(|it| it.kind == ErrorKind::Timeout)),
        })
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Measure {
    /// Those whose `pids.max` can stop a pod, below the mount point.
    cgroups: std::collections::BTreeSet<String>,
    dying_kubelet_ports: Option<[u16; 3]>,
    /// A change starts a run, so that the CPU's pressure is fresh when their second timeout is judged.
    is_peer_late: [bool; 2],
}

impl Job for Measure {
    const NAME: &'static str = "resources";
    type Output = Resources;

    fn run(self, fs: &HostFs) -> Result<Resources, ProbeError> {
        let census = Census::new(fs);
        Ok(Resources {
            swaps: swap::active(fs)?,
            memory: if_present(fs.text("/proc/meminfo"))?.and_then(|table| memory(fs, &table, &census)),
            cpu_stalled: pressure(fs, "/proc/pressure/cpu", "some").map(|it| it.avg10.max(it.avg60)),
            task_limits: self.task_limits(fs, &census)?,
            inotify: try_inotify(fs, &census, self.dying_kubelet_ports.is_some())?,
            port_holders: self.dying_kubelet_ports.map(|ports| census.port_holders(&ports)).unwrap_or_default(),
        })
    }
}

/// A kernel without PSI lacks the file, or refuses to read it.
pub fn pressure(fs: &HostFs, file: &str, row: &str) -> Option<PressureRecord> {
    let table = fs.text(file).ok()?;
    // Before Linux 5.13 the CPU's has one row, and procfs refuses such a table.
    let record = parse_pressure_record(table.lines().find(|line| line.starts_with(&format!("{row} ")))?).ok()?;
    Some(record).filter(|it| it.avg10.is_finite() && it.avg60.is_finite())
}

fn memory(fs: &HostFs, table: &str, census: &Census<'_>) -> Option<Memory> {
    let info = Meminfo::from_read(table.as_bytes()).ok()?;
    let (total, in_use) =
        (info.mem_total, [info.active_anon, info.inactive_anon, info.active_file, info.unevictable, info.hugetlb]);
    let working_set = in_use.into_iter().flatten().fold(0, u64::saturating_add);
    let stalled = pressure(fs, "/proc/pressure/memory", "full").map(|it| it.avg60);
    let available = total.saturating_sub(working_set);
    Some(Memory {
        total,
        available,
        stalled,
        biggest: (available < total / SCARCE).then(|| census.most_memory()).flatten(),
    })
}

impl Measure {
    fn task_limits(&self, fs: &HostFs, census: &Census<'_>) -> Result<Vec<TaskLimit>, ProbeError> {
        let load = if_present(fs.text("/proc/loadavg"))?;
        let all_tasks = load.and_then(|line| Some(u64::from(LoadAverage::from_read(line.as_bytes()).ok()?.max)));
        let mount =
            if fs.exists(&format!("{MOUNT}/pids/cgroup.procs")) { format!("{MOUNT}/pids") } else { MOUNT.to_owned() };
        let of_kernel = ["pid_max", "threads-max"].map(|name| (format!("/proc/sys/kernel/{name}"), None));
        let of_cgroups = self.cgroups.iter().map(|cgroup| (format!("{mount}{cgroup}/pids.max"), Some(cgroup.as_str())));
        let mut limits = Vec::new();
        for (file, cgroup) in of_kernel.into_iter().chain(of_cgroups) {
            let Some(limit) = fs.number(&file)? else { continue };
            let used = cgroup.map_or(Ok(all_tasks), |cgroup| fs.number(&format!("{mount}{cgroup}/pids.current")))?;
            let (Some(used), cgroup) = (used, cgroup.unwrap_or_default()) else { continue };
            let biggest = (limit.saturating_sub(used) <= limit / SCARCE).then(|| census.most_tasks(cgroup)).flatten();
            limits.push(TaskLimit { file, limit, used, biggest });
        }
        Ok(limits)
    }
}

/// Asks the kernel for one instance and one watch, which shows exhaustion without counting anybody's.
fn try_inotify(fs: &HostFs, census: &Census<'_>, wants_users: bool) -> Result<Inotify, ProbeError> {
    let instance = inotify::Inotify::init(InitFlags::IN_CLOEXEC);
    let [lacks_instance, lacks_watch] = match instance.map(|it| it.add_watch("/", AddWatchFlags::IN_DELETE_SELF)) {
        Ok(Ok(_)) => [false, false],
        Err(Errno::EMFILE) => [true, false],
        Ok(Err(Errno::ENOSPC)) => [false, true],
        Err(errno) | Ok(Err(errno)) => return Err(ProbeError::io("inotify", &errno.into())),
    };
    let [instances, watches] =
        if wants_users || lacks_instance || lacks_watch { census.inotify() } else { Default::default() };
    let quota = |name: &str, refused, counted| -> Result<Quota, ProbeError> {
        let limit = fs.number(&format!("/proc/sys/fs/inotify/{name}"))?.unwrap_or_default();
        Ok(Quota { limit, refused, ..counted })
    };
    Ok(Inotify {
        tried_as_root: nix::unistd::geteuid().is_root(),
        instances: quota("max_user_instances", lacks_instance, instances)?,
        watches: quota("max_user_watches", lacks_watch, watches)?,
    })
}

pub const FIND_HOLDER: &[JobKind] = &[JobKind::of::<FindHolder>()];

/// Finds who listens on a port.
#[derive(Serialize, Deserialize)]
pub struct FindHolder(pub u16);

impl Job for FindHolder {
    const NAME: &'static str = "holder";
    type Output = Option<User>;

    /// A port is this process's business, so `host.root` has no say in it.
    fn run(self, _: &HostFs) -> Result<Option<User>, ProbeError> {
        Ok(Census::new(&HostFs::new(Some("/"))).port_holders(&[self.0]).pop().map(|(_, user)| user))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    fn add_process(host: &Fixture, pid: u32, name: &str, state: char, parent: u32, threads: u32, cgroup: &str) {
        let stat = format!("{pid} ({name}) {state} {parent}{} {threads}{}\n", " 0".repeat(15), " 9".repeat(32));
        host.write(&format!("/proc/{pid}/stat"), &stat);
        host.write(&format!("/proc/{pid}/cgroup"), &format!("0::{cgroup}\n"));
    }

    #[test]
    fn a_full_cgroup_names_its_biggest_user_with_that_ones_zombies() {
        let host = Fixture::with(&[
            ("/proc/loadavg", "0.1 0.1 0.1 2/300 999\n"),
            ("/proc/sys/kernel/pid_max", "32768\n"),
            ("/sys/fs/cgroup/pods/pids.max", "8\n"),
            ("/sys/fs/cgroup/pods/pids.current", "8\n"),
            ("/sys/fs/cgroup/free/pids.max", "max\n"),
        ]);
        add_process(&host, 10, "outside", 'S', 1, 99, "/system.slice");
        add_process(&host, 11, "threads", 'S', 1, 3, "/pods/a");
        add_process(&host, 12, "careless", 'S', 1, 1, "/pods/b");
        (13..17).for_each(|pid| add_process(&host, pid, "child", 'Z', 12, 1, "/pods/b"));
        let limits = Measure { cgroups: ["/pods".into(), "/free".into()].into(), ..Measure::default() }
            .run(&host.fs)
            .unwrap()
            .task_limits;
        let seen: Vec<_> = limits
            .iter()
            .map(|it| (it.limit, it.used, it.biggest.as_ref().map(|user| (user.name.as_str(), user.amount))))
            .collect();
        assert_eq!(seen, [(32768, 300, None), (8, 8, Some(("careless", 5)))]);
    }

    #[test]
    fn a_sudden_burst_counts_as_cpu_pressure_at_once_and_a_pause_does_not_end_it() {
        for (recent, minute) in [(90.0, 30.0), (30.0, 90.0)] {
            let row = format!("some avg10={recent:.2} avg60={minute:.2} avg300=0.00 total=1\n");
            let host = Fixture::with(&[("/proc/pressure/cpu", &row)]);
            assert_eq!(Measure::default().run(&host.fs).unwrap().cpu_stalled, Some(90.0));
        }
    }

    #[test]
    fn inactive_cache_counts_as_available_memory_and_huge_pages_do_not() {
        let pressure =
            "some avg10=1.00 avg60=50.00 avg300=0.00 total=1\nfull avg10=1.00 avg60=12.50 avg300=0.00 total=1\n";
        let meminfo = include_str!("../../../tests/meminfo.txt");
        let host = Fixture::with(&[("/proc/meminfo", meminfo), ("/proc/pressure/memory", pressure)]);
        let memory = Measure::default().run(&host.fs).unwrap().memory.unwrap();
        assert_eq!((memory.available, memory.stalled), ((8_000_000 - 1_111_100) * 1024, Some(12.5)));
    }
}
