//! Finds the datastore that this host really uses. An installed unit alone proves nothing.

use std::net::IpAddr;

use super::command::Flags;
use super::discovery::{Discovery, USUAL, candidate, fingerprinted};
use super::distribution::kubeadm;
use super::manifest::Manifests;
use super::plan::{Datastore, Launch, Plan, RunsAs};
use crate::base::Url;
use crate::base::text::{join, parent};
use crate::config::{Value, keys};
use crate::facts::layout::{Endpoint, Etcd, EtcdMode, Identity, Role, Trust};

const APISERVER: &str = "the API server's flags";
const OWN: &str = "etcd's own settings";
const MODES: [(&str, EtcdMode); 4] = [
    ("static-pod", EtcdMode::StaticPod),
    ("unit", EtcdMode::Unit),
    ("remote", EtcdMode::Remote),
    ("none", EtcdMode::None),
];

/// etcd, and its own settings where it runs on this host.
pub fn find(
    discovery: &mut Discovery<'_>,
    plan: &Plan,
    role: Role,
    apiserver: &Flags,
    manifests: &Manifests,
    node: &str,
) -> (Etcd, Flags) {
    let config = &discovery.job.config;
    let planned = match &plan.datastore {
        Datastore::IfUsed(launch) | Datastore::Member(launch, _) => launch.clone(),
        Datastore::Opaque => Launch::default(),
    };
    let unit = discovery
        .choose(&keys::ETCD_UNIT, [candidate(Some(&planned.unit).filter(|unit| !unit.is_empty()), USUAL)])
        .unwrap_or_default();
    let is_pod = planned.runs_as == RunsAs::StaticPod;
    let configured = parse_urls(config.list(&keys::ETCD_ENDPOINTS).iter().map(String::as_str));
    let used = if configured.is_empty() { parse_urls(apiserver.list("etcd-servers")) } else { configured.clone() };
    let local: Vec<Url> = used.iter().filter(|url| is_this_host(discovery, &url.host, node)).cloned().collect();

    let (mode, origin) = if let (Datastore::Member(_, sign), None) = (&plan.datastore, config.get(&keys::ETCD_UNIT)) {
        (if is_pod { EtcdMode::StaticPod } else { EtcdMode::Unit }, sign.as_str())
    } else if config.get(&keys::ETCD_UNIT).is_some() {
        (EtcdMode::Unit, "etcd.unit is set")
    } else if role == Role::Worker && is_member(discovery, &unit) {
        (EtcdMode::Unit, unit.as_str())
    } else if role == Role::Worker {
        (EtcdMode::None, "a worker has no datastore")
    } else if configured.is_empty()
        && (matches!(plan.datastore, Datastore::Opaque)
            || apiserver.get("etcd-servers").is_some_and(|it| it.starts_with("unix")))
    {
        (EtcdMode::None, "the datastore is no etcd that this host can ask")
    } else if let Some((manifest, _)) = manifests.of("etcd") {
        (EtcdMode::StaticPod, manifest.path.as_str())
    } else if !used.is_empty() && (local.is_empty() || unit.is_empty()) {
        (EtcdMode::Remote, APISERVER)
    } else if is_pod {
        (EtcdMode::StaticPod, kubeadm::ETCD_POD_MARK)
    } else if !local.is_empty() {
        (EtcdMode::Unit, APISERVER)
    } else if role == Role::Etcd || (apiserver.get("etcd-servers").is_none() && discovery.unit_in_use(&unit)) {
        (EtcdMode::Unit, unit.as_str())
    } else {
        (EtcdMode::None, "no sign of etcd")
    };
    let detected = MODES.iter().find(|(_, known)| *known == mode).map(|(name, _)| *name);
    let chosen = discovery.choose(&keys::ETCD_MODE, [candidate(detected, origin)]).unwrap_or_default();
    let mode = MODES.iter().find(|(name, _)| *name == chosen).map_or(mode, |(_, mode)| *mode);
    let mut etcd = Etcd { mode, unit_configured: config.get(&keys::ETCD_UNIT).is_some(), unit, ..Etcd::default() };
    let own = match mode {
        EtcdMode::None => return (etcd, Flags::default()),
        EtcdMode::Remote => Flags::default(),
        EtcdMode::Unit if etcd.unit == planned.unit && !is_pod && planned.runs_as != RunsAs::Unit => {
            discovery.flags_of(&planned, "etcd", manifests)
        }
        EtcdMode::Unit => unit_settings(discovery, &etcd.unit),
        EtcdMode::StaticPod => {
            etcd.pod = Some(manifests.expect("etcd"));
            manifests.flags("etcd")
        }
    };

    let own = with_config_file(discovery, own);
    let listening = |flag| parse_urls(own.list(flag)).first().map(|url| vec![Url::local(url.tls, &url.host, url.port)]);
    let (clients, origin) = match mode {
        _ if !configured.is_empty() => (configured.clone(), ""),
        EtcdMode::Remote => (used, APISERVER),
        _ if !local.is_empty() => (local[..1].to_vec(), APISERVER),
        _ => listening("listen-client-urls")
            .map_or_else(|| (vec![Url::local(mode == EtcdMode::StaticPod, "", 2379)], USUAL), |urls| (urls, OWN)),
    };
    let (ca, identity) = credentials(discovery, apiserver, &own);
    if own.get("listen-client-http-urls").is_some() {
        etcd.grpc_urls = clients.iter().map(Url::to_string).collect();
    }
    // The metrics listener serves health too, and takes no key.
    let metrics = listening("listen-metrics-urls").filter(|urls| configured.is_empty() && !urls[0].tls);
    let (urls, origin) = metrics.map_or((clients.clone(), origin), |urls| (urls, OWN));
    if configured.is_empty() {
        discovery.note(&keys::ETCD_ENDPOINTS, Value::List(urls.iter().map(Url::to_string).collect()), origin);
    }
    let endpoint = |url: &Url| {
        let trust = Trust::Files(ca.iter().cloned().chain(own.owned("cert-file")).collect());
        let plain = Endpoint::plain(url.to_string());
        if url.tls {
            fingerprinted(discovery.fs, Endpoint { trust, identity: identity.clone(), ..plain })
        } else {
            plain
        }
    };
    etcd.endpoints = urls.iter().map(endpoint).collect();
    // Where it has a port for HTTP, the usual one speaks only gRPC.
    etcd.clients = listening("listen-client-http-urls").unwrap_or(clients).iter().map(endpoint).collect();
    let data_directory =
        own.owned("data-dir").filter(|directory| directory.starts_with('/')).unwrap_or("/var/lib/etcd".to_owned());
    etcd.data_directory = (mode != EtcdMode::Remote).then_some(data_directory);
    (etcd, own)
}

/// An etcd that only came with a package has no peers.
fn is_member(discovery: &Discovery<'_>, unit: &str) -> bool {
    discovery.unit_in_use(unit)
        && with_config_file(discovery, unit_settings(discovery, unit)).list("initial-cluster").len() > 1
}

fn parse_urls<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<Url> {
    texts.into_iter().filter_map(Url::parse).collect()
}

fn is_this_host(discovery: &Discovery<'_>, host: &str, node: &str) -> bool {
    let Ok(ip) = host.parse::<IpAddr>() else {
        let short = |name: &str| name.split('.').next().unwrap_or_default().to_lowercase();
        return ["localhost", node, &discovery.host_name().unwrap_or_default()].map(short).contains(&short(host));
    };
    let mut addresses = nix::ifaddrs::getifaddrs().into_iter().flatten().filter_map(|interface| interface.address);
    ip.is_loopback()
        || addresses.any(|address| {
            address.as_sockaddr_in().is_some_and(|v4| v4.ip() == ip)
                || address.as_sockaddr_in6().is_some_and(|v6| v6.ip() == ip)
        })
}

/// etcd takes each flag from an `ETCD_*` variable too.
fn unit_settings(discovery: &Discovery<'_>, unit: &str) -> Flags {
    let command = discovery.command(unit);
    let variables = command.environment.iter().filter_map(|(name, value)| Some((name.strip_prefix("ETCD_")?, value)));
    let mut flags =
        Flags(variables.map(|(name, value)| (name.to_lowercase().replace('_', "-"), value.clone())).collect());
    flags.0.extend(Flags::parse(&command.argv).0);
    flags
}

/// A config file takes the place of all flags and variables.
fn with_config_file(discovery: &Discovery<'_>, mut flags: Flags) -> Flags {
    if let Some(Ok(file)) = flags.get("config-file").map(|file| discovery.fs.yaml(file)) {
        let entries =
            [&file, &file["client-transport-security"]].into_iter().filter_map(|part| part.as_object()).flatten();
        flags.0 = entries.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect();
    }
    flags
}

fn credentials(discovery: &mut Discovery<'_>, apiserver: &Flags, own: &Flags) -> (Option<String>, Option<Identity>) {
    let usual = Some(kubeadm::ETCD_CA).filter(|ca| discovery.fs.exists(ca));
    let candidates = [
        candidate(apiserver.get("etcd-cafile"), APISERVER),
        candidate(own.get("trusted-ca-file"), OWN),
        candidate(usual, USUAL),
    ];
    let ca = discovery.choose(&keys::ETCD_CA, candidates);
    let for_health = ca.as_ref().and_then(|ca| discovery.pair(&join(parent(ca), "healthcheck-client")));
    let named =
        |flags: &Flags, certificate, key| flags.owned(certificate).zip(flags.owned(key)).map(<[String; 2]>::from);
    let found = (for_health.map(|pair| (pair, "beside etcd's CA")))
        .or(named(apiserver, "etcd-certfile", "etcd-keyfile").map(|pair| (pair, APISERVER)))
        .or(named(own, "cert-file", "key-file").map(|pair| (pair, OWN)));
    (ca, discovery.choose_identity([&keys::ETCD_CLIENT_CERTIFICATE, &keys::ETCD_CLIENT_KEY], found))
}
