//! Finds the cluster's API server, the kubelet's credentials for it, and this node's name there.

use serde_json::Value;

use super::command::Flags;
use super::discovery::{Discovery, candidate, fingerprinted};
use super::plan::Plan;
use crate::base::Url;
use crate::base::text::{file_name, join};
use crate::config::keys;
use crate::facts::kubelet::ROTATE_CERTIFICATES;
use crate::facts::layout::{Endpoint, Identity, Kubelet, Trust};
use crate::facts::pod_spec::items;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::HostFs;
use crate::net::kubeconfig::{Kubeconfig, Source};
use crate::net::{environment, proxy};

const ROTATED: &str = "kubelet-client-current.pem";

pub fn find(
    discovery: &mut Discovery<'_>,
    plan: &Plan,
    kubelet: &mut Kubelet,
    flags: &Flags,
) -> (Result<Endpoint, ProbeError>, String) {
    let (fs, path) = (discovery.fs, &kubelet.kubeconfig.clone());
    let kubeconfig = Kubeconfig::read(fs, path);
    // One that the operator names is meant to be used as it is.
    let is_kubelets = discovery.job.config.get(&keys::KUBELET_KUBECONFIG).is_none();
    let stored =
        kubeconfig.as_ref().ok().filter(|_| is_kubelets).and_then(|kubeconfig| stored_pair(fs, kubelet, kubeconfig));
    kubelet.stored_certificate = stored.as_ref().map(|[certificate, _]| certificate.clone());
    let certified = match &kubelet.stored_certificate {
        _ if plan.ignores_certified_name => None,
        Some(file) => Source::File(file.clone()).node_name(fs),
        None => kubeconfig.as_ref().ok().and_then(|kubeconfig| kubeconfig.certificate.as_ref()?.node_name(fs)),
    };
    let node = node_name(discovery, kubelet, flags, certified);
    let may_run_plugin = discovery.job.config.text(&keys::KUBELET_EXEC_PLUGIN) != Some("off");
    let api = kubeconfig.and_then(|kubeconfig| {
        let url = Url::parse(&kubeconfig.server).or_else(|| Url::parse(&format!("https://{}", kubeconfig.server)));
        let url = url.ok_or_else(|| ProbeError::new(ErrorKind::Invalid, format!("{path}: its server is not a URL")))?;
        let identity = match stored {
            Some([certificate, key]) => Identity::Files { certificate, key },
            None if kubeconfig.needs_plugin && kubeconfig.exec.is_object() && may_run_plugin => {
                Identity::Plugin(path.clone())
            }
            None => Identity::Kubeconfig(path.clone()),
        };
        let pid = kubelet.running.as_ref().map_or(0, |running| running.pid);
        kubelet.proxy = proxy::variable_for(&environment::of_process(fs, pid), &url.host)
            .map(|variable| (variable, url.host.clone()));
        let earlier = discovery.job.previous.as_ref().and_then(|layout| layout.api.as_ref()?.as_ref().ok());
        let needs_environment = kubelet.proxy.is_some()
            || matches!(identity, Identity::Plugin(_))
            || (pid == 0 && earlier.is_some_and(|it| it.acts_as.is_some()));
        let endpoint = Endpoint {
            url: url.to_string(),
            fingerprint: fs.fingerprint(&kubeconfig.files()),
            server_name: kubeconfig.server_name,
            trust: Trust::Kubeconfig(path.clone()),
            identity: Some(identity),
            acts_as: needs_environment.then(|| environment::identify(fs, pid)),
        };
        Ok(fingerprinted(fs, endpoint))
    });
    (api, node)
}

/// The certificate and key that the kubelet signs in with, where its kubeconfig does not name them.
fn stored_pair(fs: &HostFs, kubelet: &Kubelet, kubeconfig: &Kubeconfig) -> Option<[String; 2]> {
    let rotated = join(&kubelet.cert_directory, ROTATED);
    let names_it = matches!(&kubeconfig.certificate, Some(Source::File(file)) if file_name(file) == ROTATED);
    let has_seed = !names_it && (kubeconfig.certificate.is_some() || kubeconfig.needs_plugin);
    if has_seed && kubelet.settings().switch(&ROTATE_CERTIFICATES) == Some(true) && fs.exists(&rotated) {
        return Some([rotated.clone(), rotated]);
    }
    let arguments: Vec<String> =
        items(&kubeconfig.exec["args"]).iter().filter_map(Value::as_str).map(String::from).collect();
    let cache = Flags::parse(&arguments).owned("cache-dir").filter(|_| kubeconfig.needs_plugin)?;
    Some(["kubelet-client.crt", "kubelet-client.key"].map(|name| join(&cache, name)))
        .filter(|pair| pair.iter().all(|file| fs.exists(file)))
}

fn node_name(discovery: &mut Discovery<'_>, kubelet: &mut Kubelet, flags: &Flags, certified: Option<String>) -> String {
    let names = [
        candidate(certified, "the kubelet's client certificate"),
        candidate(flags.get("hostname-override").map(str::to_lowercase), "the kubelet's flags"),
        candidate(discovery.host_name(), "the host name"),
    ];
    // A cloud provider inside the kubelet picks the name itself.
    let picks_its_name =
        flags.get("kubeconfig").is_some() && flags.get("cloud-provider").is_none_or(|provider| provider == "external");
    if let ([Some((certified, _)), own @ ..], true) = (&names, picks_its_name) {
        kubelet.other_name = own.iter().flatten().next().map(|(name, _)| name.clone()).filter(|name| name != certified);
    }
    discovery.choose(&keys::NODE_NAME, names).unwrap_or_default()
}
