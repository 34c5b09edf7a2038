//! Finds the kubelet: its process, its configuration and its ports.

use super::command::Flags;
use super::discovery::{Discovery, USUAL, candidate, fingerprinted};
use super::distribution::kubeadm;
use super::kubelet_config::assemble;
use super::plan::{Launch, Plan, RunsAs};
use super::process::runs;
use crate::base::Url;
use crate::base::text::{file_name, join};
use crate::config::keys;
use crate::facts::kubelet::{self as field, Field, Settings};
use crate::facts::layout::{Endpoint, Kubelet, RunningKubelet, Trust};
use crate::host::Trusted;
use crate::host::trust::Process;

const FLAGS: &str = "the kubelet's flags";
const CONFIG: &str = "the kubelet's configuration";
const DEFAULT_CERT_DIRECTORY: &str = "/var/lib/kubelet/pki";

/// The kubelet, and the flags that it runs with or would start with.
pub fn find(discovery: &mut Discovery<'_>, plan: &Plan) -> (Kubelet, Flags) {
    let fs = discovery.fs;
    let unit = discovery.choose_or(&keys::KUBELET_UNIT, [], &plan.kubelet.unit);
    let launch = if unit == plan.kubelet.unit { plan.kubelet.clone() } else { Launch::unit(&unit) };
    let process = process(discovery, &launch);
    let live_flags = process.as_ref().map(|(_, flags)| flags);
    let (start_flags, flag_files) = match launch.runs_as {
        RunsAs::Unit => {
            let command = discovery.command(&unit);
            (
                (starts_kubelet(&command.argv) && command.complete).then(|| Flags::parse(&command.argv)),
                command.flag_files,
            )
        }
        _ => {
            let files = launch.flags.0.keys().filter_map(|flag| Some((flag.clone(), launch.flag_file.clone()?)));
            // What we can work out of a child's flags is only a part of them.
            let is_whole = !launch.flags.0.is_empty() && (launch.runs_as != RunsAs::Child || process.is_none());
            (is_whole.then(|| launch.flags.clone()), files.collect())
        }
    };
    let known_flags = live_flags.or(start_flags.as_ref());
    let flags = known_flags.cloned().unwrap_or_default();
    let next_flags = start_flags.as_ref().unwrap_or(&flags);

    let usual = plan.kubelet_config.as_ref().filter(|_| known_flags.is_none());
    let config_file = discovery
        .choose(&keys::KUBELET_CONFIG_FILE, [candidate(next_flags.get("config"), FLAGS), candidate(usual, USUAL)]);
    let kubeconfig =
        discovery.choose_or(&keys::KUBELET_KUBECONFIG, [candidate(flags.get("kubeconfig"), FLAGS)], &plan.kubeconfig);
    let mut kubelet = Kubelet {
        installed: discovery.unit(&unit).is_some()
            || process.is_some()
            || fs.exists(&kubeconfig)
            || kubeadm::KUBELET_PROGRAMS.iter().any(|program| fs.exists(program)),
        joined: !fs.lacks(&kubeconfig)
            || flags.get("bootstrap-kubeconfig").is_some_and(|file| !fs.lacks(file))
            || (plan.joins_by_starting && discovery.unit_in_use(&unit)),
        standalone: live_flags.is_some() && flags.get("kubeconfig").is_none(),
        on_disk: assemble(fs, config_file.as_deref(), next_flags),
        running: process.as_ref().map(|(pid, _)| running(discovery, plan, &unit, *pid, &flags)),
        flag_files,
        root_directory: flags.get("root-dir").unwrap_or("/var/lib/kubelet").to_owned(),
        cert_directory: flags.get("cert-dir").unwrap_or(DEFAULT_CERT_DIRECTORY).to_owned(),
        log_file: plan.kubelet_log.clone(),
        generated: plan.generates_config,
        awaits_api: plan.kubelet_awaits_api,
        unit,
        kubeconfig,
        config_file,
        ..Kubelet::default()
    };
    if let Some(file) = plan.resolv_conf.as_deref() {
        for config in
            [&mut kubelet.on_disk].into_iter().chain(kubelet.running.as_mut().map(|running| &mut running.config))
        {
            config.settings.values.entry(field::RESOLV_CONF.name.to_owned()).or_insert(file.into());
        }
    }
    let settings = kubelet.settings();
    for (key, field) in
        [(keys::KUBELET_CGROUP_DRIVER, field::CGROUP_DRIVER), (keys::KUBELET_CGROUP_ROOT, field::CGROUP_ROOT)]
    {
        discovery.choose(&key, [candidate(settings.text(&field).filter(|text| !text.is_empty()), CONFIG)]);
        kubelet
            .overrides
            .values
            .extend(discovery.job.config.text(&key).map(|value| (field.name.to_owned(), value.into())));
    }
    let unread = plan.manifests.as_ref().filter(|_| kubelet.on_disk.problem.is_some());
    kubelet.manifest_directory = discovery.choose(
        &keys::KUBELET_MANIFESTS,
        [candidate(settings.text(&field::STATIC_POD_PATH), CONFIG), candidate(unread, USUAL)],
    );
    (kubelet, flags)
}

/// A wrapper may come first.
fn starts_kubelet(argv: &[String]) -> bool {
    argv.iter().take_while(|word| !word.starts_with("--")).any(|word| file_name(word) == "kubelet")
}

/// The process that is the kubelet or holds it, and the flags that it has been given.
fn process(discovery: &Discovery<'_>, launch: &Launch) -> Option<(u32, Flags)> {
    let main = discovery.unit(&launch.unit).map(|unit| unit.main_pid);
    let with_flags = |process: Trusted<Process>| (process.pid, Flags::parse(&process.argv));
    let of_unit = || discovery.main_process("kubelet", &launch.unit).map(with_flags);
    let elsewhere = || discovery.process("kubelet", &launch.unit).map(with_flags);
    // A wrapper may still add to the flags before it becomes the program.
    let is_wrapper =
        |process: Trusted<Process>| ["snap", "snap-exec", "bash", "sh"].iter().any(|it| runs(&process.argv, it));
    match (launch.runs_as, main) {
        (_, Some(0)) => None,
        (RunsAs::Embedded, Some(pid)) if Trusted::of_root(discovery.fs, pid).is_some_and(is_wrapper) => None,
        (RunsAs::Embedded, _) => Some((main?, launch.flags.clone())),
        (RunsAs::Unit, Some(_)) => of_unit(),
        (RunsAs::Wrapped, Some(_)) => of_unit().or_else(elsewhere),
        _ => elsewhere(),
    }
}

/// The kubelet reads its files once, so an edit must not move the ports that we probe.
fn running(discovery: &Discovery<'_>, plan: &Plan, unit: &str, pid: u32, flags: &Flags) -> RunningKubelet {
    let config =
        assemble(discovery.fs, discovery.job.config.text(&keys::KUBELET_CONFIG_FILE).or(flags.get("config")), flags);
    // A process that holds the kubelet writes its files some time after its own start.
    let writes_files = plan.generates_config && plan.kubelet.runs_as == RunsAs::Embedded;
    let fingerprint = if writes_files { discovery.fs.fingerprint(&config.files) } else { 0 };
    let earlier = discovery.job.previous.as_ref().and_then(|layout| layout.kubelet.running.as_ref());
    if let Some(earlier) =
        earlier.filter(|it| it.pid == pid && it.fingerprint == fingerprint && it.config.problem.is_none())
    {
        return earlier.clone();
    }
    let edit =
        |file: &String| Some((file.clone(), discovery.edit_after_start(unit, &discovery.fs.metadata(file).ok()?)?));
    let rewritten = config.files.iter().filter(|_| !plan.generates_config).find_map(edit);
    let mounts = |pid: u32| discovery.fs.locate("/proc").join(format!("{pid}/ns/mnt")).read_link().ok();
    let has_own_mounts = mounts(pid).zip(mounts(1)).is_some_and(|(own, hosts)| own != hosts);
    RunningKubelet { pid, config, rewritten, fingerprint, has_own_mounts }
}

pub fn add_endpoints(
    discovery: &mut Discovery<'_>,
    kubelet: &mut Kubelet,
    apiserver: &Flags,
    node: &str,
    api: Option<&Endpoint>,
) {
    let settings = kubelet.settings();
    let healthz =
        bound(&settings, false, &field::HEALTHZ_ADDRESS, &field::HEALTHZ_PORT).map(|url| format!("{url}/healthz"));
    kubelet.healthz = discovery.choose(&keys::KUBELET_HEALTHZ_URL, [candidate(healthz, CONFIG)]).map(Endpoint::plain);

    let serves = settings.switch(&field::ENABLE_SERVER) != Some(false);
    let server = bound(&settings, true, &field::ADDRESS, &field::PORT).filter(|_| serves);
    let Some(url) = discovery.choose(&keys::KUBELET_URL, [candidate(server.map(|url| url.to_string()), CONFIG)]) else {
        return;
    };

    let generated = ["kubelet-server-current.pem", "kubelet.crt"].map(|name| join(&kubelet.cert_directory, name));
    let serving: Vec<String> = settings
        .text(&field::TLS_CERT_FILE)
        .into_iter()
        .chain(generated)
        .filter(|file| discovery.fs.exists(file))
        .collect();
    let chosen = discovery.choose(&keys::KUBELET_CA, [candidate(serving.first(), "the kubelet's serving certificate")]);

    let named = apiserver.owned("kubelet-client-certificate").zip(apiserver.owned("kubelet-client-key"));
    let named = named.filter(|(certificate, _)| discovery.fs.exists(certificate));
    let client = named
        .map(|pair| (pair.into(), "the API server's flags"))
        .or(discovery.pair(kubeadm::KUBELET_CLIENT).map(|pair| (pair, USUAL)));
    let client = discovery.choose_identity([&keys::KUBELET_CLIENT_CERTIFICATE, &keys::KUBELET_CLIENT_KEY], client);
    // The kubelet's own identity may read configz only where RBAC has been added for it.
    let own = || api?.identity.clone();
    let endpoint = match chosen {
        Some(chosen) => Endpoint {
            url,
            server_name: Some(node.to_owned()),
            trust: Trust::Files([chosen].into_iter().chain(serving.into_iter().skip(1)).collect()),
            identity: client.or_else(own),
            acts_as: api.and_then(|api| api.acts_as.clone()),
            fingerprint: 0,
        },
        None => Endpoint::plain(url),
    };
    kubelet.server = Some(fingerprinted(discovery.fs, endpoint));
}

fn bound(settings: &Settings, tls: bool, address: &Field, port: &Field) -> Option<Url> {
    let port = u16::try_from(settings.number(port)).ok().filter(|&port| port != 0)?;
    Some(Url::local(tls, &settings.text(address).unwrap_or_default(), port))
}
