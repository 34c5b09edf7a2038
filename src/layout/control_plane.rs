//! Finds the API server, the controller manager and the scheduler.

use super::command::Flags;
use super::discover::{Survey, USUAL, clue};
use super::distribution::KUBEADM;
use super::manifest::Manifests;
use super::{Component, Endpoint, Identity, Layout, Role, Trust, Url};
use crate::config::{Key, keys};

pub const COMPONENTS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

pub fn add(survey: &mut Survey<'_>, layout: &mut Layout, manifests: &Manifests) {
    let [apiserver, controller_manager, scheduler] = COMPONENTS;
    let role = layout.role;
    let component = |survey: &mut Survey<'_>, name: &str, key: &Key, port: u16| {
        let flags = manifests.flags(name);
        let port = flags.get("secure-port").and_then(|port| port.parse().ok()).unwrap_or(port);
        let url = Url::local(true, flags.get("bind-address").unwrap_or_default(), port).to_string();
        let origin = manifests.of(name).map_or(USUAL, |(manifest, _)| manifest.path.as_str());
        let configured = survey.job.config.get(key).is_some();
        let is_pod = manifests.of(name).is_some() || (role == Role::ControlPlane && !configured);
        // Without this flag the certificate is made at start and exists only in memory.
        let serving = flags.owned("tls-cert-file").filter(|file| survey.fs.exists(file));
        let endpoint = Endpoint {
            url: survey.choose(key, [clue(Some(url), origin)]).unwrap_or_default(),
            trust: serving.map_or(Trust::LocalOnly, |file| Trust::Files(vec![file])),
            ..Endpoint::default()
        };
        Component {
            endpoint: endpoint.stamped(survey.fs),
            fallback_identity: None,
            pod: is_pod.then(|| manifests.expect(name)),
        }
    };
    layout.controller_manager = Some(component(survey, controller_manager, &keys::CONTROLLER_MANAGER_URL, 10257));
    layout.scheduler = Some(component(survey, scheduler, &keys::SCHEDULER_URL, 10259));
    let mut server = component(survey, apiserver, &keys::APISERVER_URL, 6443);
    server.endpoint = with_cluster_ca(survey, server.endpoint, &manifests.flags(apiserver));
    server.fallback_identity = layout.kubelet.joined.then(|| Identity::Kubeconfig(layout.kubelet.kubeconfig.clone()));
    layout.apiserver = Some(server);
}

fn with_cluster_ca(survey: &mut Survey<'_>, endpoint: Endpoint, flags: &Flags) -> Endpoint {
    let mut files = vec![survey.choose_or(
        &keys::CONTROL_PLANE_CA,
        [clue(flags.get("client-ca-file"), "the API server's flags")],
        KUBEADM.ca,
    )];
    if let Trust::Files(serving) = &endpoint.trust {
        files.extend(serving.clone());
    }
    // Every API server's certificate has this name, but few have the loopback address.
    Endpoint { server_name: Some("kubernetes".to_owned()), trust: Trust::Files(files), ..endpoint }.stamped(survey.fs)
}
