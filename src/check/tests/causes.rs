//! What keeps pods from starting, as an idle node shows it.

use super::parts::cni;
use super::*;
use crate::facts::ErrorKind;
use crate::facts::host::{KernelLimit, User};
use crate::facts::kubelet::Driver;
use crate::facts::network::Bridge;
use crate::facts::programs::TrialOutcome;

const RUNC: usize = 0;
const PLUGIN: usize = 1;

fn try_out(world: &mut World, program: usize, outcome: TrialOutcome) {
    value(&mut world.facts.programs).trials[program].outcome = outcome;
}

fn give_bridge(world: &mut World, addresses: &[&str]) {
    let addresses = addresses.iter().map(ToString::to_string).collect();
    cni(world).bridge =
        Some(Bridge { name: "cni0".into(), gateway: "10.1.0.1/24".into(), addresses, is_forced: false });
}

fn limit(world: &mut World, key: &str, used: u64, limit: u64) {
    *value(&mut world.facts.kernel_limits) = vec![KernelLimit { key: key.into(), limit, used, biggest: None }];
}

#[test]
#[rustfmt::skip]
fn programs_and_plugins() {
    expect(&[
        (|w| try_out(w, RUNC, TrialOutcome::CannotLoad("libseccomp.so.3".into())), "runtime.programs fail ProgramBroken", "ldd /bin/runc"),
        (|w| try_out(w, RUNC, TrialOutcome::Unverified("it ends with 1".into())), "", "is unverified"),
        (|w| try_out(w, PLUGIN, TrialOutcome::CannotExecute("it is empty".into())), "network.plugins fail ProgramBroken", "it is empty"),
        (|w| value(&mut w.facts.programs).lacks_apparmor_parser = true, "runtime.programs warn AppArmorBroken", "apparmor"),
        (|w| cni(w).version = Some("1.1.0".into()), "network.plugins fail CniVersionUnsupported", "Set cniVersion to 1.0.0"),
        (|w| cni(w).version = Some("0.4.0".into()), "", "the CNI plugins start"),
        (|w| { cni(w).version = Some("1.1.0".into()); try_out(w, PLUGIN, TrialOutcome::Runs(Vec::new())) }, "", "the CNI plugins start"),
        (|w| give_bridge(w, &["10.7.0.1/24"]), "network.plugins fail BridgeAddressWrong", "ip address del 10.7.0.1/24 dev cni0"),
        (|w| give_bridge(w, &["10.1.0.1/24", "10.7.0.1/24"]), "", "the CNI plugins start"),
        (|w| give_bridge(w, &[]), "", "the CNI plugins start"),
        (|w| cni(w).pools[0].lock_holder = Some(User { name: "flock".into(), pid: 9, amount: 30 }), "network.plugins fail IpamLocked", "flock (pid 9)"),
        (|w| cni(w).token_expiry = Some(("/k".into(), w.ago(1).unwrap())), "network.plugins fail CniCredentialExpired", "/k"),
        (|w| cni(w).token_expiry = Some(("/k".into(), w.ago(-1).unwrap())), "", "the CNI plugins start"),
        (|w| cni(w).unloadable_modules = Some(vec![("veth".into(), "it is gone".into())]), "network.plugins fail KernelModuleMissing", "modprobe veth"),
    ]);
}

#[test]
#[rustfmt::skip]
fn stores_limits_and_systemd() {
    expect(&[
        (|w| value(&mut w.facts.lost_layers).of_sandbox.push("/s/1".into()), "runtime.layers fail StoreDamaged", "/s/1"),
        (|w| value(&mut w.facts.lost_layers).others.push("/s/2".into()), "runtime.layers warn StoreDamaged", "/s/2"),
        (|w| limit(w, "fs.mount-max", 99_990, 100_000), "host.kernel-limits fail KernelLimitReached", "sysctl -w fs.mount-max=200000"),
        (|w| limit(w, "kernel.keys.root_maxkeys", 195, 200), "host.kernel-limits warn KernelLimitReached", "195 keys"),
        (|w| limit(w, "user.max_net_namespaces", 0, 0), "host.kernel-limits fail KernelLimitReached", "user.max_net_namespaces=65536"),
        (|w| limit(w, "user.max_net_namespaces", 10, 100), "", "has room"),
        (|w| lose(&mut w.facts.systemd, ErrorKind::Timeout), "host.systemd fail NotResponding", "PID 1"),
        (|w| { lose(&mut w.facts.systemd, ErrorKind::Refused) }, "", "cannot be asked"),
    ]);
}

#[test]
fn a_silent_systemd_only_warns_under_the_cgroupfs_driver() {
    let mut world = World::healthy();
    lose(&mut world.facts.systemd, ErrorKind::Timeout);
    world.runtime().driver = Some(Driver::Cgroupfs);
    assert!(troubles(&world.report()).contains("host.systemd warn NotResponding"));
}
