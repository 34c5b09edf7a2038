//! The services that only some distributions have.

use crate::base::Stage;
use crate::check::{Check, Finding, Findings, Importance, Parts, View, applies, unit};
use crate::facts::layout::{Serves, Service};

pub const SERVICES: Check = Check {
    id: "node.services",
    title: "The distribution's other services run, where this host uses them",
    why: "dqlite, an API proxy, flanneld, kube-proxy or Docker behind cri-dockerd may be a unit. A unit that is needed only for joins and upgrades only warns.",
    stage: Stage::Node,
    importance: Importance::Essential,
    applies: applies::always,
    breaks: Parts::NONE,
    reasons: unit::REASONS,
    judge: services,
};

fn services(view: &View<'_>) -> Findings {
    match &view.layout.services[..] {
        [] => Finding::skip("this host needs no other service").into(),
        services => Ok(services.iter().map(|service| judge(view, service)).collect()),
    }
}

fn judge(view: &View<'_>, service: &Service) -> Finding {
    let finding = unit::judge(view, &service.unit);
    match service.serves {
        Serves::Datastore => finding.breaks(Parts::ETCD_UNIT),
        Serves::Containers => finding.breaks(Parts::RUNTIME_UNIT),
        Serves::ApiAccess => finding.breaks(Parts::APISERVER),
        // They exit while the API server is away.
        Serves::PodNetwork if unit::tells_of_death(&finding) => finding.breaks(Parts::POD_NETWORK).suspects(Parts::API),
        Serves::ServiceTraffic if unit::tells_of_death(&finding) => finding.suspects(Parts::API),
        Serves::PodNetwork => finding.breaks(Parts::POD_NETWORK),
        Serves::ServiceTraffic => finding,
        Serves::Management => finding.lowered(),
    }
}
