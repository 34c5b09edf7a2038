//! Finds the API server, the controller manager and the scheduler.

use super::command::Flags;
use super::discovery::{Discovery, USUAL, candidate, fingerprinted};
use super::manifest::Manifests;
use super::plan::{Launch, Plan, RunsAs};
use crate::base::Url;
use crate::config::{Key, keys};
use crate::facts::layout::{Component, Endpoint, Identity, Layout, Role, Trust};

pub const COMPONENTS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
/// Each one's keys for its unit and its URL, and its usual port.
const SETTINGS: [(&Key, &Key, u16); 3] = [
    (&keys::APISERVER_UNIT, &keys::APISERVER_URL, 6443),
    (&keys::CONTROLLER_MANAGER_UNIT, &keys::CONTROLLER_MANAGER_URL, 10257),
    (&keys::SCHEDULER_UNIT, &keys::SCHEDULER_URL, 10259),
];

/// How each component is started here, with the flags that it has.
pub fn launches(discovery: &Discovery<'_>, plan: &Plan, role: Role, manifests: &Manifests) -> [Option<Launch>; 3] {
    std::array::from_fn(|index| {
        let configured = discovery.job.config.text(SETTINGS[index].0).map(Launch::unit);
        let planned = plan.control_plane[index].clone();
        let is_as_planned = |it: &Launch| configured.as_ref().is_none_or(|configured| configured.unit == it.unit);
        let launch = planned.filter(is_as_planned).or(configured).filter(|_| role.runs_apiserver())?;
        Some(Launch { flags: discovery.flags_of(&launch, COMPONENTS[index], manifests), ..launch })
    })
}

pub fn add(
    discovery: &mut Discovery<'_>,
    layout: &mut Layout,
    plan: &Plan,
    launches: &[Option<Launch>; 3],
    manifests: &Manifests,
) {
    let [apiserver, controller_manager, scheduler] = std::array::from_fn(|index| {
        let (name, launch, (unit_key, url_key, port)) = (COMPONENTS[index], launches[index].as_ref()?, SETTINGS[index]);
        let flags = &launch.flags;
        let port = flags.get("secure-port").and_then(|port| port.parse().ok()).unwrap_or(port);
        let url = Url::local(true, flags.get("bind-address").unwrap_or_default(), port).to_string();
        let manifest = manifests.of(name).filter(|_| launch.runs_as == RunsAs::StaticPod);
        let origin = manifest.map(|(it, _)| it.path.as_str()).or(launch.flag_file.as_deref()).unwrap_or(USUAL);
        let is_expected = layout.role == Role::ControlPlane && discovery.job.config.get(url_key).is_none();
        let is_pod = launch.runs_as == RunsAs::StaticPod && (manifest.is_some() || is_expected);
        // Without this flag the certificate is made at start and exists only in memory.
        let serving = flags.owned("tls-cert-file").filter(|file| discovery.fs.exists(file));
        let endpoint = Endpoint {
            url: discovery.choose(url_key, [candidate(Some(url), origin)]).unwrap_or_default(),
            trust: serving.map_or(Trust::LocalOnly, |file| Trust::Files(vec![file])),
            ..Endpoint::default()
        };
        Some(Component {
            endpoint: fingerprinted(discovery.fs, endpoint),
            fallback_identity: None,
            pod: is_pod.then(|| manifests.expect(name)),
            unit: discovery.choose(unit_key, [candidate(Some(&launch.unit).filter(|unit| !unit.is_empty()), USUAL)]),
            flag_file: launch.flag_file.clone(),
        })
    });
    let flags = |index: usize| launches[index].as_ref().map(|launch| launch.flags.clone()).unwrap_or_default();
    // A host with no kubelet has the scheduler's credentials, which are as far from an administrator's.
    let kubeconfigs = [
        Some(layout.kubelet.kubeconfig.clone()),
        flags(2).owned("kubeconfig"),
        flags(2).owned("authentication-kubeconfig"),
    ];
    layout.apiserver = apiserver.map(|server| Component {
        endpoint: with_cluster_ca(discovery, server.endpoint, plan, &flags(0)),
        fallback_identity: kubeconfigs
            .into_iter()
            .flatten()
            .find(|file| !discovery.fs.lacks(file))
            .map(Identity::Kubeconfig),
        ..server
    });
    (layout.controller_manager, layout.scheduler) = (controller_manager, scheduler);
}

fn with_cluster_ca(discovery: &mut Discovery<'_>, endpoint: Endpoint, plan: &Plan, flags: &Flags) -> Endpoint {
    if plan.ca.is_empty() && discovery.job.config.get(&keys::CONTROL_PLANE_CA).is_none() {
        return endpoint;
    }
    // Some distributions sign clients with a CA of their own, so that flag is only the second choice.
    let candidates = [
        candidate(Some(&plan.ca).filter(|ca| discovery.fs.exists(ca)), USUAL),
        candidate(flags.get("client-ca-file"), "the API server's flags"),
    ];
    let mut files = vec![discovery.choose_or(&keys::CONTROL_PLANE_CA, candidates, &plan.ca)];
    if let Trust::Files(serving) = &endpoint.trust {
        files.extend(serving.clone());
    }
    // Every API server's certificate has this name, but few have the loopback address.
    fingerprinted(
        discovery.fs,
        Endpoint { server_name: Some("kubernetes".to_owned()), trust: Trust::Files(files), ..endpoint },
    )
}
