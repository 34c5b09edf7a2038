//! Finds the kubelet: its process, its configuration, its ports and its way to the cluster.

use jiff::Timestamp;

use super::command::Flags;
use super::discover::{Survey, USUAL, clue};
use super::distribution::KUBEADM;
use super::endpoint::stamp;
use super::kubeconfig::Kubeconfig;
use super::kubelet_config::assemble;
use super::{Endpoint, Identity, Kubelet, RunningKubelet, Trust, Url};
use crate::config::keys;
use crate::facts::kubelet::{self as field, Field, Settings};
use crate::facts::{Gap, GapKind};
use crate::host::HostFs;
use crate::text::{file_name, join};

const FLAGS: &str = "the kubelet's flags";
const CONFIG: &str = "the kubelet's configuration";
const DEFAULT_CERT_FOLDER: &str = "/var/lib/kubelet/pki";

/// The kubelet, and the flags that it runs with or would start with.
pub fn find(survey: &mut Survey<'_>) -> (Kubelet, Flags) {
    let fs = survey.fs;
    let unit = survey.choose_or(&keys::KUBELET_UNIT, [], KUBEADM.kubelet_unit);
    let pid = match survey.unit(&unit) {
        Some(unit) => Some(unit.main_pid).filter(|&pid| pid != 0),
        None => search_processes(fs),
    };
    // Until it has run exec, the main process is still systemd or a wrapper.
    let process = pid.map(|pid| (pid, fs.process_words(pid, "cmdline"))).filter(|(_, argv)| is_kubelet(argv));
    let live_flags = process.as_ref().map(|(_, argv)| Flags::parse(argv));
    let command = survey.command(&unit);
    let unit_flags = (is_kubelet(&command.argv) && command.complete).then(|| Flags::parse(&command.argv));
    let known_flags = live_flags.as_ref().or(unit_flags.as_ref());
    let flags = known_flags.cloned().unwrap_or_default();
    let next_flags = unit_flags.as_ref().unwrap_or(&flags);

    let usual = |path| known_flags.is_none().then_some(path);
    let config_file = survey.choose(
        &keys::KUBELET_CONFIG_FILE,
        [clue(next_flags.get("config"), FLAGS), clue(usual(KUBEADM.kubelet_config), USUAL)],
    );
    let kubeconfig =
        survey.choose_or(&keys::KUBELET_KUBECONFIG, [clue(flags.get("kubeconfig"), FLAGS)], KUBEADM.kubeconfig);
    let mut kubelet = Kubelet {
        installed: survey.unit(&unit).is_some()
            || process.is_some()
            || fs.exists(&kubeconfig)
            || KUBEADM.kubelet_programs.iter().any(|program| fs.exists(program)),
        joined: !fs.lacks(&kubeconfig) || flags.get("bootstrap-kubeconfig").is_some_and(|file| !fs.lacks(file)),
        standalone: live_flags.is_some() && flags.get("kubeconfig").is_none(),
        on_disk: assemble(fs, config_file.as_deref(), next_flags),
        running: process.map(|(pid, _)| running(survey, &unit, pid, &flags)),
        flag_files: command.flag_files,
        root_folder: flags.get("root-dir").unwrap_or("/var/lib/kubelet").to_owned(),
        cert_folder: flags.get("cert-dir").unwrap_or(DEFAULT_CERT_FOLDER).to_owned(),
        install_advice: KUBEADM.install_advice.to_owned(),
        join_advice: KUBEADM.join_advice.to_owned(),
        unit,
        kubeconfig,
        config_file,
        ..Kubelet::default()
    };
    let settings = kubelet.settings();
    for (key, field) in
        [(keys::KUBELET_CGROUP_DRIVER, field::CGROUP_DRIVER), (keys::KUBELET_CGROUP_ROOT, field::CGROUP_ROOT)]
    {
        survey.choose(&key, [clue(settings.text(&field).filter(|text| !text.is_empty()), CONFIG)]);
        kubelet
            .overrides
            .values
            .extend(survey.job.config.text(&key).map(|value| (field.name.to_owned(), value.into())));
    }
    let unread = kubelet.on_disk.problem.is_some().then_some(KUBEADM.manifests);
    kubelet.manifest_folder = survey
        .choose(&keys::KUBELET_MANIFESTS, [clue(settings.text(&field::STATIC_POD_PATH), CONFIG), clue(unread, USUAL)]);
    (kubelet, flags)
}

fn is_kubelet(argv: &[String]) -> bool {
    argv.first().is_some_and(|program| file_name(program) == "kubelet")
}

/// A kubelet that no unit of ours runs. Those of nested nodes have a PID in a second namespace.
fn search_processes(fs: &HostFs) -> Option<u32> {
    let is_ours = |process: &procfs::process::Process| {
        process.stat().is_ok_and(|stat| stat.comm == "kubelet")
            && process.status().is_ok_and(|status| status.nspid.is_none_or(|pids| pids.len() == 1))
    };
    let found = procfs::process::all_processes_with_root(fs.locate("/proc")).ok()?.flatten().find(is_ours)?;
    found.pid.try_into().ok()
}

/// The kubelet reads its files once, so an edit must not move the ports that we probe.
fn running(survey: &Survey<'_>, unit: &str, pid: u32, flags: &Flags) -> RunningKubelet {
    let earlier = survey.job.previous.as_ref().and_then(|layout| layout.kubelet.running.as_ref());
    if let Some(earlier) = earlier.filter(|earlier| earlier.pid == pid && earlier.config.problem.is_none()) {
        return earlier.clone();
    }
    let config = assemble(survey.fs, survey.job.config.text(&keys::KUBELET_CONFIG_FILE).or(flags.get("config")), flags);
    let started = survey.unit(unit).and_then(|unit| unit.started_wall);
    let rewritten = config.files.iter().find_map(|file| {
        let modified = Timestamp::try_from(survey.fs.metadata(file).ok()?.modified().ok()?).ok()?;
        // A date in the future says that the clock was set back, and nothing about the order.
        (started? < modified && modified <= Timestamp::now()).then(|| (file.clone(), modified))
    });
    RunningKubelet { pid, config, rewritten }
}

/// The cluster's API server, and this node's name there.
pub fn cluster(survey: &mut Survey<'_>, kubelet: &mut Kubelet, flags: &Flags) -> (Result<Endpoint, Gap>, String) {
    let (fs, path) = (survey.fs, &kubelet.kubeconfig.clone());
    let kubeconfig = Kubeconfig::read(fs, path);
    let names = [
        clue(
            kubeconfig.as_ref().ok().and_then(|kubeconfig| kubeconfig.node_name(fs)),
            "the kubelet's client certificate",
        ),
        clue(flags.get("hostname-override").map(str::to_lowercase), FLAGS),
        clue(survey.host_name(), "the host name"),
    ];
    // A cloud provider inside the kubelet picks the name itself.
    let picks_its_name =
        flags.get("kubeconfig").is_some() && flags.get("cloud-provider").is_none_or(|provider| provider == "external");
    if let ([Some((certified, _)), own @ ..], true) = (&names, picks_its_name) {
        kubelet.other_name = own.iter().flatten().next().map(|(name, _)| name.clone()).filter(|name| name != certified);
    }
    let node = survey.choose(&keys::NODE_NAME, names).unwrap_or_default();
    let api = kubeconfig.and_then(|kubeconfig| {
        let url = Url::parse(&kubeconfig.server).or_else(|| Url::parse(&format!("https://{}", kubeconfig.server)));
        let endpoint = Endpoint {
            url: url.ok_or_else(|| Gap::new(GapKind::Invalid, format!("{path}: its server is not a URL")))?.to_string(),
            stamp: stamp(fs, &kubeconfig.files()),
            server_name: kubeconfig.server_name,
            trust: Trust::Kubeconfig(path.clone()),
            identity: Some(Identity::Kubeconfig(path.clone())),
        };
        Ok(endpoint.stamped(fs))
    });
    let environment = kubelet.running.iter().flat_map(|running| fs.process_words(running.pid, "environ"));
    let environment = environment
        .filter_map(|pair| pair.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())))
        .collect();
    let server = api.as_ref().ok().and_then(|endpoint| Url::parse(&endpoint.url));
    kubelet.proxy = server.and_then(|url| Some((super::proxy::variable_for(&environment, &url.host)?, url.host)));
    (api, node)
}

pub fn add_endpoints(survey: &mut Survey<'_>, kubelet: &mut Kubelet, apiserver: &Flags, node: &str) {
    let settings = kubelet.settings();
    let healthz =
        bound(&settings, false, &field::HEALTHZ_ADDRESS, &field::HEALTHZ_PORT).map(|url| format!("{url}/healthz"));
    kubelet.healthz = survey.choose(&keys::KUBELET_HEALTHZ_URL, [clue(healthz, CONFIG)]).map(Endpoint::plain);

    let serves = settings.switch(&field::ENABLE_SERVER) != Some(false);
    let server = bound(&settings, true, &field::ADDRESS, &field::PORT).filter(|_| serves);
    let Some(url) = survey.choose(&keys::KUBELET_URL, [clue(server.map(|url| url.to_string()), CONFIG)]) else {
        return;
    };

    let generated = ["kubelet-server-current.pem", "kubelet.crt"].map(|name| join(&kubelet.cert_folder, name));
    let serving: Vec<String> = settings
        .text(&field::TLS_CERT_FILE)
        .into_iter()
        .chain(generated)
        .filter(|file| survey.fs.exists(file))
        .collect();
    let chosen = survey.choose(&keys::KUBELET_CA, [clue(serving.first(), "the kubelet's serving certificate")]);

    let named = apiserver.owned("kubelet-client-certificate").zip(apiserver.owned("kubelet-client-key"));
    let named = named.filter(|(certificate, _)| survey.fs.exists(certificate));
    let client = named
        .map(|pair| (pair.into(), "the API server's flags"))
        .or(survey.pair(KUBEADM.kubelet_client).map(|pair| (pair, USUAL)));
    let client = survey.choose_identity([&keys::KUBELET_CLIENT_CERTIFICATE, &keys::KUBELET_CLIENT_KEY], client);
    // The kubelet's own identity may read configz only where RBAC has been added for it.
    let own = || survey.fs.exists(&kubelet.kubeconfig).then(|| Identity::Kubeconfig(kubelet.kubeconfig.clone()));
    let endpoint = match chosen {
        Some(chosen) => Endpoint {
            url,
            server_name: Some(node.to_owned()),
            trust: Trust::Files([chosen].into_iter().chain(serving.into_iter().skip(1)).collect()),
            identity: client.or_else(own),
            stamp: 0,
        },
        None => Endpoint::plain(url),
    };
    kubelet.server = Some(endpoint.stamped(survey.fs));
}

fn bound(settings: &Settings, tls: bool, address: &Field, port: &Field) -> Option<Url> {
    let port = u16::try_from(settings.number(port)).ok().filter(|&port| port != 0)?;
    Some(Url::local(tls, &settings.text(address).unwrap_or_default(), port))
}
