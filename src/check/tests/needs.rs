use serde_json::{Value, json};

use super::parts::logged;
use super::stuck::{request, wait};
use super::*;
use crate::facts::devices::Count;
use crate::facts::needs::Uses;

const NOT_REGISTERED: &str = "volumes.drivers warn CsiNotRegistered";
const GPU: &str = "nvidia.com/gpu";

fn stuck_with(world: &mut World, volume: Value) {
    wait(world, 15);
    request(world).uses = Uses::of(&json!({"metadata": {"namespace": "shop"}, "spec": {"volumes": [volume]}}));
}

fn driver(world: &mut World, is_ready: Value, is_registered: bool) {
    world.observe("csi", json!({"plugins": [{"driver": "d.io", "endpoint": "/csi.sock", "is_ready": is_ready}]}));
    world.node().csi_drivers.extend(is_registered.then(|| "d.io".to_owned()));
}

fn error(kind: &str) -> Value {
    json!({"Err": {"kind": kind, "detail": "its detail"}})
}

#[test]
#[rustfmt::skip]
fn a_csi_driver_counts_if_it_is_real_and_wanted_here() {
    fn absent(world: &mut World, lookups: Value) {
        world.observe("csi", json!({"gone": ["old.io"]}));
        world.observe("lookups", lookups);
    }
    expect(&[
        (|w| driver(w, json!({"Ok": true}), true), "", "registered and answers"),
        (|w| driver(w, json!({"Ok": true}), false), NOT_REGISTERED, "RegisterPlugin"),
        (|w| driver(w, json!({"Ok": false}), true), "volumes.drivers warn CsiDriverUnhealthy", "not ready"),
        (|w| driver(w, error("failed"), true), "volumes.drivers warn CsiDriverUnhealthy", "its detail"),
        (|w| driver(w, error("refused"), true), "volumes.drivers warn CsiDriverDead", "d.io does not answer"),
        (|w| driver(w, error("refused"), false), "", "no CSI driver"),
        (|w| driver(w, error("untrusted"), true), "", "registered"),
        (|w| { absent(w, json!({})); stuck_with(w, json!({"csi": {"driver": "made-up.io"}})) }, "", "no CSI driver"),
        (|w| { absent(w, json!({"csi_drivers": ["d.io"]})); stuck_with(w, json!({"csi": {"driver": "d.io"}})) }, NOT_REGISTERED, "/k/plugins_registry"),
        (|w| { absent(w, json!({"claims": {"shop/c": {"csi-driver": "d.io"}}})); stuck_with(w, json!({"persistentVolumeClaim": {"claimName": "c"}})) }, NOT_REGISTERED, "d.io"),
        (|w| absent(w, json!({"csi_drivers": ["old.io", "elsewhere.io"]})), NOT_REGISTERED, "old.io"),
        (|w| { absent(w, json!({})); w.set("needs.csi-drivers", json!(["d.io"])) }, "volumes.drivers fail CsiNotRegistered", "needs.csi-drivers"),
    ]);
}

#[test]
fn a_needed_driver_may_be_away_for_a_rollout_and_not_unseen() {
    let mut world = World::healthy();
    world.set("needs.csi-drivers", json!(["d.io"]));
    driver(&mut world, json!({"Ok": true}), true);
    world.pass(1);
    driver(&mut world, error("refused"), true);
    world.pass(29);
    assert_eq!(troubles(&world.report()), "");
    world.pass(1);
    assert_eq!(troubles(&world.report()), "volumes.drivers fail CsiDriverDead");
    lose(&mut world.facts.csi, crate::facts::ErrorKind::Internal);
    assert!(!world.report().ready);
}

#[test]
#[rustfmt::skip]
fn helpers_mounts_and_data_disks() {
    fn disk(world: &mut World, owner: &str, usage: Value) {
        let directory = json!({"path": "/data/a", "owner": owner, "exists": true, "fstab": "/data"});
        world.observe("data_disks", json!([{"directory": directory, "usage": {"Ok": usage}}]));
        world.observe("disks", json!([{"path": "/data/a", "devices": ["sdb"], "is_of_volumes": true}]));
    }
    fn need(world: &mut World) { world.set("needs.directories", json!(["/data/a"])) }
    const BAD_SECTOR: &str = "I/O error, dev sdb, sector 8";
    const FAILING: &str = "volumes.disks warn DataDiskFailing";
    expect(&[
        (|w| w.observe("mount_helpers", json!([{"helper": "nfs", "has_program": false}])), "volumes.helpers warn MountHelperMissing", "nfs-common"),
        (|w| w.observe("mount_helpers", json!([{"helper": "iscsi", "has_program": true, "has_daemon": false}])), "volumes.helpers warn MountHelperMissing", "iscsid"),
        (|w| w.observe("mount_helpers", json!([{"helper": "iscsi", "has_program": true, "has_daemon": true}])), "", "has the programs"),
        (|w| w.observe("mounts", json!({"unshared": ["/var"]})), "volumes.mounts warn MountsNotShared", "--make-rshared /var"),
        (|w| w.observe("mounts", json!({"is_runtime_cut_off": true})), "volumes.mounts warn MountsNotShared", "PrivateMounts="),
        (|w| { w.observe("mounts", json!({})); w.observe("hung_mounts", json!([[{"device": "0:9", "point": "/m", "source": "s:/e"}, error("timeout")["Err"]]])) }, "volumes.mounts warn MountHung", "s:/e hangs"),
        (|w| disk(w, "longhorn", json!({"mount_point": "/data"})), "", "each data directory answers"),
        (|w| disk(w, "longhorn", json!({"mount_point": "/"})), "volumes.disks warn DataDirectoryMissing", "mount /data"),
        (|w| disk(w, "longhorn", json!({"mount_point": "/data", "write_errno": 5})), FAILING, r#""remedy":"manual""#),
        (|w| disk(w, "rook", json!({"mount_point": "/data", "read_only": true, "write_errno": 30})), FAILING, "is read-only"),
        (|w| disk(w, "local-volume", json!({"mount_point": "/data", "write_errno": 28})), "", "answers"),
        (|w| { need(w); disk(w, "config", json!({"mount_point": "/data", "write_errno": 5})) }, "volumes.disks fail DataDiskFailing", "I/O errors"),
        (|w| { need(w); disk(w, "config", json!({"mount_point": "/data"})); logged(w, BAD_SECTOR, 9); }, FAILING, "the disk sdb gives I/O errors"),
    ]);
}

fn offer(world: &mut World, name: &str, [capacity, allocatable]: [u64; 2]) {
    world.node().devices.insert(name.into(), Count { capacity, allocatable });
}

fn nvidia(world: &mut World, more: Value) {
    let card = |address| json!({"address": address, "driver": "nvidia"});
    let mut nvidia = json!({"cards": [card("0000:01:00.0"), card("0000:02:00.0")], "module": "550.1", "library": ["/lib/nvml", "550.1"]});
    nvidia.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
    world.observe("nvidia", nvidia);
}

#[test]
#[rustfmt::skip]
fn devices_and_their_handlers() {
    fn later(world: &mut World, change: fn(&mut World)) {
        offer(world, GPU, [2, 2]);
        world.pass(1);
        change(world);
        world.pass(30);
    }
    fn handler(world: &mut World) { world.observe("handlers", json!([{"handler": "kata", "program": {"name": "/opt/kata"}}])) }
    const MISSING: &str = "devices.plugins warn DevicesMissing";
    expect(&[
        (|w| w.observe("nvidia", json!({})), "", r#""id":"kernel.gpu","status":"skipped""#),
        (|w| w.observe("nvidia", json!({})), "", r#""id":"devices.nvidia","status":"skipped""#),
        (|w| { nvidia(w, json!({})); offer(w, GPU, [2, 2]) }, "", "each card has its driver"),
        (|w| offer(w, GPU, [0, 0]), "", "each device is allocatable"),
        (|w| offer(w, GPU, [2, 1]), MISSING, "some as unhealthy"),
        (|w| later(w, |w| offer(w, GPU, [0, 0])), MISSING, "it had 2"),
        (|w| later(w, |w| { offer(w, GPU, [0, 0]); offer(w, "nvidia.com/mig-1g.5gb", [14, 14]); nvidia(w, json!({})) }), "", "each device"),
        (|w| { nvidia(w, json!({})); offer(w, GPU, [1, 1]) }, MISSING, "the PCI bus has 2"),
        (|w| { w.set("needs.devices", json!(["a.io/b=1"])); offer(w, "a.io/b", [2, 1]) }, MISSING, "offers 1"),
        (|w| w.set("needs.devices", json!(["a.io/b=1"])), "devices.plugins fail DevicesMissing", "it needs 1"),
        (|w| nvidia(w, json!({"module": null, "cards": [{"address": "0000:01:00.0"}]})), "devices.nvidia warn GpuDriverMissing", "modprobe nvidia"),
        (|w| nvidia(w, json!({"module": "535.2"})), "devices.nvidia warn GpuDriverMismatch", "535.2 and its library is 550.1"),
        (|w| { nvidia(w, json!({"module": "535.2"})); w.set("needs.devices", json!(["nvidia.com/gpu=2"])) }, "devices.nvidia fail GpuDriverMismatch, devices.plugins < devices.nvidia", "reboot"),
        (|w| nvidia(w, json!({"has_fabric_manager": false})), "devices.nvidia warn FabricManagerMissing", "nvidia-fabricmanager"),
        (|w| nvidia(w, json!({"stale_specs": [["/etc/cdi/n.yaml", "/lib/old"]]})), "devices.nvidia warn CdiSpecStale", "--output /etc/cdi/n.yaml"),
        (handler, "runtime.handlers warn HandlerBroken", "/opt/kata is missing"),
        (|w| { handler(w); w.runtime().handlers = Some(Default::default()) }, "runtime.handlers warn HandlerBroken", "not executable; the runtime has started without the handler kata"),
        (|w| { w.observe("handlers", json!([])); w.runtime().handlers = Some(Default::default()); w.set("needs.runtime-handlers", json!(["kata"])) }, "runtime.handlers fail HandlerBroken", "no handler kata"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_kubelets_port_exec_and_starvation() {
    fn input(world: &mut World, policy: &str, rules: &str) {
        let rules: String = rules.split(';').map(|rule| format!("-A INPUT {rule}\n")).collect();
        let chains = crate::probe::firewall::iptables::parse(&format!(":INPUT {policy} [0:0]\n{rules}"), crate::probe::firewall::FILTERING).unwrap();
        world.observe("firewall", json!({"tables": [{"program": "iptables", "name": "filter", "chains": chains}]}));
        value(&mut world.facts.links).routes.push(crate::facts::links::Route { to: "10.1.1.0/24".parse().unwrap(), link: 2, ..Default::default() });
    }
    fn stall(world: &mut World, resource: &str, percent: u8, limit: Option<&str>) {
        world.observe("stalls", json!([{"unit": KUBELET, "resource": resource, "percent": percent, "limit": limit, "pods": ["ml/train"]}]));
    }
    const BLOCKED: &str = "kubelet.port warn PortBlocked";
    const OPEN: &str = "certain to drop connections";
    expect(&[
        (|w| input(w, "DROP", "-i lo -j ACCEPT;-p tcp -m tcp --dport 22 -j ACCEPT;-p udp -j ACCEPT;-i cni0 -j ACCEPT"), BLOCKED, "-I INPUT -p tcp --dport 10250 -j ACCEPT"),
        (|w| input(w, "ACCEPT", "-p tcp -m multiport --dports 80,10000:11000 -j REJECT"), BLOCKED, "a rule of the chain INPUT"),
        (|w| input(w, "DROP", "-p tcp -m multiport --dports 22,6443,10250 -j ACCEPT"), "", OPEN),
        (|w| input(w, "DROP", "-s 192.0.2.0/24 -j ACCEPT;-i cni0 -j ACCEPT"), "", OPEN),
        (|w| input(w, "ACCEPT", "-s 198.51.100.1/32 -j DROP"), "", OPEN),
        (|w| { input(w, "DROP", "-i lo -j ACCEPT;-i cni0 -j ACCEPT"); value(&mut w.facts.links).routes.pop(); }, "", OPEN),
        (|w| w.configure_kubelet("address", "127.0.0.1".into()), BLOCKED, "listens only at 127.0.0.1"),
        (|w| w.configure_kubelet("address", "192.0.2.5".into()), "", OPEN),
        (|w| w.configure_kubelet("enableDebuggingHandlers", false.into()), "kubelet.port warn ExecDisabled", "enableDebuggingHandlers"),
        (|w| w.observe("exec", json!({"server": ["127.0.0.1:4", error("timeout")]})), "runtime.exec warn StreamingUnreachable", "its detail"),
        (|w| w.observe("exec", json!({"server": ["127.0.0.1:4", {"Ok": null}], "unwritable": ["/tmp", 28]})), "runtime.exec warn TmpUnwritable", "/tmp is full"),
        (|w| stall(w, "cpu", 84, None), "", "neither the kubelet"),
        (|w| stall(w, "cpu", 85, None), "host.starvation warn Starved", "ml/train"),
        (|w| stall(w, "io", 40, Some("/sys/fs/cgroup/k/io.max")), "host.starvation warn Starved", "IOWriteBandwidthMax="),
    ]);
}
