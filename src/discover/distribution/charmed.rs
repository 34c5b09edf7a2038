//! Charmed Kubernetes: a snap for each component, whose files Juju's charms write.

use super::Distribution;
use crate::base::Subject;
use crate::discover::argument_file::Snap;
use crate::discover::command::Flags;
use crate::discover::control_plane::COMPONENTS;
use crate::discover::discovery::Discovery;
use crate::discover::plan::{Datastore, Launch, Plan, RunsAs};
use crate::facts::layout::{Role, Serves, Service};

const KUBELET: &str = "snap.kubelet.daemon.service";
const APISERVER: &str = "snap.kube-apiserver.daemon.service";
const ETCD: &str = "snap.etcd.etcd.service";
const PROXY: &str = "snap.kube-proxy.daemon.service";
const FLANNEL: &str = "flannel.service";
const WEBHOOK: &str = "cdk.master.auth-webhook.service";

pub const CHARMED: Distribution = Distribution {
    name: "charmed",
    leads: &[KUBELET, APISERVER, ETCD],
    units: &[
        (KUBELET, Subject::Kubelet),
        (ETCD, Subject::Datastore),
        (APISERVER, Subject::Prerequisite),
        ("snap.kube-controller-manager.daemon.service", Subject::Prerequisite),
        ("snap.kube-scheduler.daemon.service", Subject::Prerequisite),
        (PROXY, Subject::Prerequisite),
        (WEBHOOK, Subject::Prerequisite),
        (FLANNEL, Subject::Prerequisite),
    ],
    plan: |discovery, leads| Some(plan(discovery, leads)),
};

fn plan(discovery: &Discovery<'_>, installed: &[&str]) -> Plan {
    let launch = |name: &'static str| {
        Snap(name).launch(
            discovery.fs,
            RunsAs::Wrapped,
            &format!("snap.{name}.daemon.service"),
            Snap(name).data("args"),
        )
    };
    let (role, sign) = match [APISERVER, KUBELET, ETCD].map(|unit| installed.contains(&unit)) {
        [true, true, _] => (Role::ControlPlane, APISERVER),
        [true, false, _] => (Role::Controller, APISERVER),
        [false, false, true] => (Role::Etcd, ETCD),
        [false, ..] => (Role::Worker, KUBELET),
    };
    let etcd = Launch::new(RunsAs::Wrapped, ETCD, Flags::of([("config-file", Snap("etcd").common("etcd.conf.yml"))]));
    let services = [(PROXY, Serves::ServiceTraffic), (WEBHOOK, Serves::ApiAccess), (FLANNEL, Serves::PodNetwork)];
    Plan {
        role: Some((role, sign.to_owned())),
        kubelet: launch("kubelet"),
        kubeconfig: "/root/cdk/kubeconfig".into(),
        kubelet_config: Some("/root/cdk/kubelet/config.yaml".into()),
        control_plane: COMPONENTS.map(|name| Some(launch(name))),
        datastore: if discovery.unit_in_use(ETCD) {
            Datastore::Member(etcd, ETCD.to_owned())
        } else {
            Datastore::IfUsed(etcd)
        },
        ca: "/root/cdk/ca.crt".into(),
        services: Service::those_used(
            services.map(|(unit, serves)| (unit.to_owned(), serves, discovery.unit_in_use(unit))),
        ),

        ..Plan::default()
    }
}
