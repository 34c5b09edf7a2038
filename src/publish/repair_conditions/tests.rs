use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::*;
use crate::check::tests::parts::{KUBELET_DIR, logged, silence_for, usage};
use crate::check::tests::{CONTAINERD, KUBELET, World, lose, value};
use crate::config::Config;
use crate::facts::ErrorKind;
use crate::render::DAEMON_STOPPED;

type Fault = fn(&mut World);

const SHIPPED: &str = include_str!("../../../packaging/repair/conditions.toml");
const KARPENTER: &str = include_str!("../../../packaging/repair/karpenter.toml");
const CLUSTER_API: &str = include_str!("../../../packaging/repair/cluster-api.yaml");
const MEDIK8S: &str = include_str!("../../../packaging/repair/medik8s.yaml");
const REBOOT: &str = "NodeNeedsReboot";

struct Bench {
    world: World,
    config: Config,
    tracker: Tracker,
    boot: u32,
    on_node: BTreeMap<String, Condition>,
    due_in: Duration,
}

impl Bench {
    fn new(toml: &str) -> Bench {
        let (world, config, tracker) = (World::healthy(), Config::default(), Tracker::default());
        let mut bench = Bench { world, config, tracker, boot: 1, on_node: BTreeMap::new(), due_in: Duration::ZERO };
        bench.configure(toml);
        bench
    }

    fn with(toml: &str, fault: Fault) -> Bench {
        let mut bench = Bench::new(toml);
        assert_eq!(bench.after(1), "");
        fault(&mut bench.world);
        bench.after(1);
        bench
    }

    fn configure(&mut self, toml: &str) {
        self.config = Config::default();
        crate::config::merge(&mut self.config, "c.toml", toml, &crate::check::names()).unwrap();
        crate::report::verify_conditions(&self.config).unwrap();
    }

    /// Each condition that is not healthy, this much later.
    fn after(&mut self, seconds: u64) -> String {
        self.world.pass(seconds);
        let (report, boot) = (&self.world.report(), &self.boot.to_string());
        for is_repeat in [false, true] {
            let (now, due_in) = (self.world.now, Duration::MAX.into());
            let round = Round { config: &self.config, report, on_node: &self.on_node, boot, now, due_in };
            let changes = self.tracker.changes(&round);
            self.due_in = round.due_in.get();
            for (kind, condition) in changes {
                assert!(!is_repeat, "it writes again: {condition:?}");
                self.on_node.remove(&kind);
                self.on_node.extend(condition.map(|it| (kind, it)));
            }
        }
        let rules = self.config.conditions();
        let shown = rules
            .iter()
            .map(|rule| (rule, &self.on_node[&rule.name]))
            .filter(|(rule, it)| it.status != rule.status(true));
        shown.map(|(rule, it)| format!("{}={}/{}", rule.name, it.status, it.reason)).collect::<Vec<_>>().join(" ")
    }

    /// The host comes back with no fault.
    fn reboot(&mut self) {
        let wall = self.world.now.wall + Duration::from_secs(60);
        (self.world, self.tracker, self.boot) = (World::healthy(), Tracker::default(), self.boot + 1);
        self.world.now.wall = wall;
    }

    fn stop_daemon(&mut self) {
        for it in self.on_node.values_mut() {
            let (message, now) = (message_when_stopped(Some(it)), Some(self.world.now.wall));
            *it = Condition {
                status: "Unknown".into(),
                reason: DAEMON_STOPPED.into(),
                message,
                heartbeat: now,
                since: now,
            };
        }
        self.tracker = Tracker::default();
    }

    /// Whether one of a manifest's rows matches the Node.
    fn matches(&self, rows: &Value) -> bool {
        let matches =
            |row: &Value| self.on_node.get(row["type"].as_str().unwrap()).is_some_and(|it| row["status"] == it.status);
        rows.as_array().unwrap().iter().any(matches)
    }

    /// Whether Cluster API's example replaces the machine, and whether medik8s' does.
    fn is_replaced(&self) -> [bool; 2] {
        let (cluster_api, [_, medik8s]) = (spec(CLUSTER_API), medik8s());
        [self.matches(&cluster_api["checks"]["unhealthyNodeConditions"]), self.matches(&medik8s["unhealthyConditions"])]
    }
}

fn spec(manifest: &str) -> Value {
    serde_saphyr::from_str::<Value>(manifest).unwrap()["spec"].take()
}

/// The one that reboots, and the one that replaces.
fn medik8s() -> [Value; 2] {
    <[&str; 2]>::from(MEDIK8S.split_once("\n---\n").unwrap()).map(spec)
}

fn log(world: &mut World, line: &str) {
    logged(world, line, 0);
}

fn fail_gpu(world: &mut World) {
    log(world, "NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.");
}

fn mount_read_only(world: &mut World) {
    usage(world, KUBELET_DIR).read_only = true;
}

fn stop_kubelet(world: &mut World) {
    world.stop(KUBELET, "inactive", "dead");
}

fn kill_disk(world: &mut World) {
    value(&mut world.facts.disks)[0].devices.push("nvme0".into());
    log(world, "nvme nvme0: Disabling device after reset failure: -19");
}

#[test]
fn a_condition_fires_after_its_delay_outlasts_a_restart_and_goes_with_its_config() {
    let toml = "[[condition]]\ntype='Bad'\nremedies=['restart']\n[[condition]]\ntype='a.b/Good'\nhealthy='True'\nafter='1m'\nchecks=['kubelet.unit/Stopped']";
    let mut bench = Bench::with(toml, stop_kubelet);
    assert_eq!((bench.after(59).as_str(), bench.due_in.as_secs()), ("", 1));
    assert_eq!(["Bad", "a.b/Good"].map(|it| &*bench.on_node[it].reason), ["ChecksPassed"; 2]);
    assert_eq!(bench.after(1), "a.b/Good=False/Stopped");
    assert_eq!(bench.due_in.as_secs(), 240);
    assert_eq!(bench.after(240), "Bad=True/Stopped a.b/Good=False/Stopped");
    let before = bench.on_node.clone();
    bench.tracker = Tracker::default();
    bench.after(1);
    assert_eq!(bench.on_node, before);
    bench.configure("");
    bench.after(1);
    assert!(bench.on_node.is_empty());
}

#[test]
fn by_default_none_fires_for_the_cluster_a_mere_warning_or_what_is_unknown() {
    let faults: [(Fault, &str); 3] = [
        (|w| _ = w.end("cni", 1, [1, 1], "no bpf"), "cluster"),
        (|w| w.unit(KUBELET).file_state = "disabled".into(), "warnings"),
        (|w| lose(&mut w.facts.kernel_limits, ErrorKind::Failed), "unknown"),
    ];
    let toml = "[[condition]]\ntype='A'\nafter='0s'\nremedies=['restart', 'reboot', 'replace', 'manual']";
    for (fault, switch) in faults {
        let mut bench = Bench::with(toml, fault);
        assert_eq!(bench.after(1), "", "{switch}");
        bench.configure(&format!("{toml}\n{switch}=true"));
        assert!(bench.after(1).starts_with("A=True"), "{switch}");
    }
}

#[test]
fn a_warning_counts_where_its_check_or_its_repair_is_named_even_behind_another() {
    let stall: Fault = |world| {
        log(world, "INFO: task a:7 blocked for more than 120 seconds.");
        log(world, "watchdog: BUG: soft lockup - CPU#3 stuck for 26s! [a:8]");
    };
    for (fields, shown) in [
        ("checks=['kernel.tasks']", "A=True/TaskHung"),
        ("checks=['kernel.tasks/CpuLockup']", "A=True/CpuLockup"),
        ("remedies=['reboot']", "A=True/TaskHung"),
        ("remedies=['reboot']\nwarnings=false", ""),
        ("remedies=['replace']", ""),
    ] {
        assert_eq!(
            Bench::with(&format!("[[condition]]\ntype='A'\nafter='0s'\n{fields}"), stall).after(1),
            shown,
            "{fields}"
        );
    }
}

#[test]
fn a_fault_that_outlasts_a_reboot_stays_raised_with_its_date_and_escalates() {
    // Each fault, and how long after the boot it shows again.
    let faults: [(Fault, &str, u64); 3] =
        [(mount_read_only, "ReadOnly", 0), (mount_read_only, "ReadOnly", 100), (fail_gpu, "GpuFailed", 840)];
    for ((fault, reason, delay), was_stopped) in faults.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let (mut bench, raised) = (Bench::with(SHIPPED, fault), format!("{REBOOT}=True/{reason}"));
        assert_eq!([bench.after(600), bench.after(600)], [&*raised; 2]);
        let date = bench.on_node[REBOOT].since;
        if was_stopped {
            bench.stop_daemon();
        }
        bench.reboot();
        if delay > 0 {
            let held = format!("{REBOOT}={}/Verifying", if was_stopped { "Unknown" } else { "True" });
            assert_eq!([bench.after(0), bench.after(delay)], [&*held; 2]);
        }
        fault(&mut bench.world);
        assert_eq!([bench.after(1), bench.after(299)], [&*raised; 2]);
        let escalated = format!("{raised} NodeNeedsReplacement=True/{reason}");
        assert_eq!((bench.after(1), bench.is_replaced()), (escalated.clone(), [true; 2]));
        assert!(bench.on_node[REBOOT].message.starts_with("nodeready: a reboot did not end this: "));
        bench.tracker = Tracker::default();
        assert_eq!((bench.after(1), bench.on_node[REBOOT].since), (escalated, date));
    }
}

#[test]
fn a_fault_that_a_reboot_ends_is_cleared_and_never_escalates() {
    for (fault, hold) in [(mount_read_only as Fault, 600), (fail_gpu, 900)] {
        let mut bench = Bench::with(SHIPPED, fault);
        bench.after(600);
        bench.reboot();
        assert_eq!([bench.after(0), bench.after(hold - 1)], ["NodeNeedsReboot=True/Verifying"; 2]);
        assert_eq!((bench.after(1), bench.is_replaced()), (String::new(), [false; 2]));
        // Much later, it is a new fault.
        bench.after(6 * 3600);
        fault(&mut bench.world);
        assert_eq!(bench.after(1), "");
        assert!(bench.after(600).starts_with("NodeNeedsReboot=True") && !bench.after(600).contains("Replacement"));
    }
}

#[test]
fn another_fault_after_a_reboot_gets_a_reboot_of_its_own() {
    let mut bench = Bench::with(SHIPPED, fail_gpu);
    bench.after(600);
    bench.reboot();
    bench.after(0);
    assert_eq!(bench.after(900), "");
    mount_read_only(&mut bench.world);
    assert_eq!(bench.after(1), "");
    assert_eq!([bench.after(600), bench.after(600)], ["NodeNeedsReboot=True/ReadOnly"; 2]);
}

#[test]
fn a_fault_that_returns_only_under_load_escalates_with_no_second_reboot() {
    let mut bench = Bench::with(SHIPPED, fail_gpu);
    bench.after(600);
    bench.reboot();
    bench.after(0);
    assert_eq!([bench.after(900), bench.after(3600)], [""; 2]);
    fail_gpu(&mut bench.world);
    assert_eq!(bench.after(1), "NodeNeedsReboot=Unknown/GpuFailed");
    for seconds in [300, 86_400] {
        assert_eq!(bench.after(seconds), "NodeNeedsReboot=Unknown/GpuFailed NodeNeedsReplacement=True/GpuFailed");
        assert!(!bench.matches(&medik8s()[0]["unhealthyConditions"]));
    }
}

#[test]
fn a_raised_condition_waits_for_a_check_that_cannot_see() {
    let mut bench = Bench::with(SHIPPED, fail_gpu);
    bench.after(600);
    lose(&mut bench.world.facts.kernel, ErrorKind::Failed);
    assert_eq!(bench.after(1), "NodeNeedsReboot=True/Verifying");
    bench.reboot();
    lose(&mut bench.world.facts.kernel, ErrorKind::Failed);
    assert_eq!([bench.after(0), bench.after(3600)], ["NodeNeedsReboot=True/Verifying"; 2]);
}

#[test]
fn a_silence_or_maintenance_clears_it_at_once_and_the_delay_starts_again() {
    for covers in [None, Some("kernel.gpu"), Some("kernel.gpu/GpuFailed")] {
        let mut bench = Bench::with(SHIPPED, fail_gpu);
        bench.after(600);
        silence_for(&mut bench.world, covers, 60);
        assert_eq!([bench.after(1), bench.after(60), bench.after(599)], [""; 3], "{covers:?}");
        assert_eq!(bench.after(1), "NodeNeedsReboot=True/GpuFailed");
        bench.reboot();
        silence_for(&mut bench.world, covers, 3600);
        assert_eq!(bench.after(1), "", "{covers:?}");
        fail_gpu(&mut bench.world);
        assert_eq!([bench.after(1), bench.after(900)], [""; 2], "{covers:?}");
    }
    let mut bench = Bench::with(SHIPPED, |world| world.die(KUBELET, "unknown flag: --gone"));
    silence_for(&mut bench.world, Some("kubelet.unit"), 7200);
    assert_eq!([bench.after(1), bench.after(3600)], [""; 2]);
}

#[test]
fn what_an_older_release_raised_stays_raised_and_escalates_only_after_a_reboot() {
    for (seconds_ago, is_replaced) in [(60, false), (20_000, true)] {
        let mut bench = Bench::new(SHIPPED);
        let (since, message) = (bench.world.ago(seconds_ago), "nodeready: host.filesystem: / is read-only".into());
        let old = Condition { status: "True".into(), reason: "ReadOnly".into(), message, heartbeat: since, since };
        bench.on_node.insert(REBOOT.into(), old);
        mount_read_only(&mut bench.world);
        assert_eq!(bench.after(1), "NodeNeedsReboot=True/ReadOnly");
        assert_eq!((bench.after(300).contains("Replacement"), bench.on_node[REBOOT].since), (is_replaced, since));
    }
}

#[test]
fn a_stopped_service_costs_no_machine_even_after_a_reboot() {
    for fault in [stop_kubelet as Fault, |world| _ = world.stop(CONTAINERD, "inactive", "dead")] {
        let mut bench = Bench::with(SHIPPED, fault);
        for _boot in 0..2 {
            assert_eq!((&*bench.after(7200), bench.is_replaced()), ("NodeNeedsRestart=True/Stopped", [false; 2]));
            bench.reboot();
            fault(&mut bench.world);
            assert_eq!(bench.after(1), "NodeNeedsRestart=True/Stopped");
        }
        assert_eq!(Bench::with(KARPENTER, fault).after(7200), "");
    }
}

#[test]
fn each_example_acts_on_a_dead_disk_and_none_on_what_is_harmless() {
    let disks: [(Fault, &str); 3] = [
        (kill_disk, "DiskDead"),
        (|world| log(world, "I/O error, dev sda, sector 8 op 0x1"), "DiskErrors"),
        (
            |world| {
                kill_disk(world);
                mount_read_only(world);
            },
            "DiskDead",
        ),
    ];
    for (fault, reason) in disks {
        let mut bench = Bench::with(SHIPPED, fault);
        assert_eq!((bench.after(300), bench.is_replaced()), (format!("NodeNeedsReplacement=True/{reason}"), [true; 2]));
        assert_eq!(Bench::with(KARPENTER, fault).after(300), format!("StorageReady=False/{reason}"));
    }
    let harmless: Fault = |world| {
        log(world, "NVRM: Xid (PCI:0000:01:00): 63, Row Remapper");
        log(world, "[Hardware Error]: event severity: fatal");
        log(world, "pcieport 0000:00:1c.0: AER: device recovery failed");
        log(world, "I/O error, dev rbd0, sector 8 op 0x1");
    };
    assert_eq!([SHIPPED, KARPENTER].map(|toml| Bench::with(toml, harmless).after(1800)), [""; 2]);
}

#[test]
fn the_manifests_see_a_dead_host_spare_a_slow_one_and_allow_one_repair_among_three() {
    let (cluster_api, [reboots, replaces]) = (spec(CLUSTER_API), medik8s());
    for status in ["False", "Unknown"] {
        let mut bench = Bench::new("");
        bench.on_node.insert("Ready".into(), Condition { status: status.into(), ..Condition::default() });
        assert!(bench.matches(&reboots["unhealthyConditions"]) && bench.is_replaced() == [true, false]);
    }
    assert_eq!(cluster_api["checks"]["nodeStartupTimeoutSeconds"], 0);
    assert_eq!(cluster_api["remediation"]["triggerIf"]["unhealthyLessThanOrEqualTo"], 1);
    // medik8s rounds up.
    let of_three =
        |share: &Value| (3 * share.as_str().unwrap().trim_end_matches('%').parse::<u32>().unwrap()).div_ceil(100);
    assert_eq!([of_three(&reboots["maxUnhealthy"]), 3 - of_three(&replaces["minHealthy"])], [1, 1]);
}
