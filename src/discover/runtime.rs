//! Finds the container runtime.

use super::command::{Expanded, Flags};
use super::discovery::{Discovery, USUAL, candidate};
use super::plan::{OwnRuntime, Plan};
use super::runtime_config::RuntimeConfig;
use super::runtimes::{CONTAINERD, CRI_DOCKERD, DOCKER_UNIT, KnownRuntime, RUNTIMES};
use super::variable::file_that_sets;
use crate::base::text::{file_name, join, parent};
use crate::config::keys;
use crate::facts::kubelet::RUNTIME_ENDPOINT;
use crate::facts::layout::{Kubelet, Layout, NextStart, Runtime, Serves, Service};
use crate::facts::runtime::CniSettings;
use crate::host::program::DEFAULT_PATH;
use crate::net::environment;

const USUAL_CNI_PROGRAM_DIRECTORIES: [&str; 3] = ["/opt/cni/bin", "/usr/libexec/cni", "/usr/lib/cni"];

pub fn find(discovery: &mut Discovery<'_>, plan: &Plan, kubelet: &Kubelet) -> Runtime {
    let fs = discovery.fs;
    let endpoint = kubelet.settings().text(&RUNTIME_ENDPOINT).map(|url| url.trim_start_matches("unix://").to_owned());
    // A kubelet with a config and no endpoint in it uses containerd's; before that, any runtime may come.
    let undecided = kubelet.on_disk.problem.is_some() || !kubelet.joined;
    let in_use =
        RUNTIMES.iter().find(|known| undecided && (discovery.unit_in_use(known.unit) || fs.exists(known.socket)));
    let candidates = [
        candidate(endpoint, "the kubelet's configuration"),
        candidate(plan.runtime.as_ref().map(|own| &own.socket), USUAL),
        candidate(in_use.map(|known| known.socket), "the runtime in use"),
    ];
    let socket = discovery.choose_or(&keys::RUNTIME_SOCKET, candidates, CONTAINERD.socket);
    let own = plan.runtime.as_ref().filter(|own| is_same_socket(&own.socket, &socket));
    match identify(discovery, &socket) {
        Some(known) => describe(discovery, known, own, socket),
        None => unknown(discovery, socket),
    }
}

/// cri-dockerd only passes calls on.
pub fn engine(discovery: &Discovery<'_>, layout: &Layout) -> Option<Service> {
    let is_used =
        layout.role.runs_pods() && layout.runtime.name == CRI_DOCKERD.name && discovery.unit(DOCKER_UNIT).is_some();
    is_used.then(|| Service { unit: DOCKER_UNIT.to_owned(), serves: Serves::Containers })
}

fn is_same_socket(one: &str, other: &str) -> bool {
    one.trim_start_matches("/var") == other.trim_start_matches("/var")
}

/// By the socket's name, by the unit that the operator names, or by whose config names the socket.
fn identify(discovery: &Discovery<'_>, socket: &str) -> Option<&'static KnownRuntime> {
    let by_name = RUNTIMES.iter().find(|known| socket.contains(known.program));
    let by_file_name = RUNTIMES.iter().find(|known| file_name(known.socket) == file_name(socket));
    let by_unit = RUNTIMES.iter().find(|known| discovery.job.config.text(&keys::RUNTIME_UNIT) == Some(known.unit));
    let listens_there = |known: &&KnownRuntime| {
        let flags = Flags::parse(&discovery.command(known.unit).argv);
        let config = (known.read_config)(discovery, flags.get("config").unwrap_or(known.config_file), &flags);
        config.socket.is_some_and(|own| is_same_socket(&own, socket))
    };
    by_file_name.or(by_name).or(by_unit).or_else(|| RUNTIMES.iter().find(listens_there))
}

/// Only what CRI tells is known of it.
fn unknown(discovery: &Discovery<'_>, socket: String) -> Runtime {
    let (config, name) = (&discovery.job.config, file_name(&socket).trim_end_matches(".sock").to_owned());
    let unit = config.text(&keys::RUNTIME_UNIT);
    Runtime {
        unit: unit.map_or_else(|| format!("{name}.service"), String::from),
        unit_is_guessed: unit.is_none(),
        installed: true,
        config_file: config.text(&keys::RUNTIME_CONFIG_FILE).unwrap_or_default().to_owned(),
        search_path: DEFAULT_PATH.split(':').map(String::from).collect(),
        cni: cni_settings(&RuntimeConfig::default(), false),
        name,
        socket,
        ..Runtime::default()
    }
}

fn describe(discovery: &mut Discovery<'_>, known: &KnownRuntime, own: Option<&OwnRuntime>, socket: String) -> Runtime {
    let fs = discovery.fs;
    let candidates = [candidate(own.map(|own| &own.unit), USUAL), candidate(Some(known.unit), "the socket's name")];
    let unit = discovery.choose_or(&keys::RUNTIME_UNIT, candidates, known.unit);
    // The unit of a distribution's own runtime runs a wrapper or a supervisor, whose flags are not the runtime's.
    let command = if own.is_some() { Default::default() } else { discovery.command(&unit) };
    let flags = Flags::parse(&command.argv);
    let short = command.argv.iter().skip_while(|word| *word != "-c").nth(1).cloned();
    // What a distribution writes is containerd's config, even where it runs Docker.
    let own_config = own.filter(|_| known.name == CONTAINERD.name);
    let candidates = [
        candidate(flags.owned("config").or(short), "the unit's flags"),
        candidate(own_config.map(|own| &own.config_file), USUAL),
    ];
    let config_file = discovery.choose_or(&keys::RUNTIME_CONFIG_FILE, candidates, known.config_file);
    let search_path = search_path(discovery, &unit, &command, own);
    let (mut config, config_error) = discovery.with_error(|| (known.read_config)(discovery, &config_file, &flags));
    if let Some((configs, programs)) = own.and_then(|own| own.cni_directories.clone()) {
        (config.cni_directory, config.cni_program_directories) = (Some(configs), programs);
    }
    // A config that comes with a read-only system is overridden from /etc.
    let beside_read_only = config_file.starts_with("/usr/share/").then(|| known.config_file.to_owned());
    let usual_directory =
        own.map(|own| own.data_directory.as_str()).or(config_error.is_none().then_some(known.data_directory));
    let data_directory =
        own_config.map(|own| own.data_directory.as_str()).or(config.data_directory.as_deref()).or(usual_directory);
    let runtime = Runtime {
        name: known.name.to_owned(),
        bundled: own.is_some(),
        settings_place: own_config
            .and_then(|own| own.settings_place.clone())
            .or(config.settings_place.take())
            .or(beside_read_only),
        config_version: config.version,
        installed: discovery.unit(&unit).is_some()
            || !fs.lacks(&socket)
            || search_path.iter().any(|directory| fs.exists(&join(directory, known.program))),
        data_directory: data_directory.unwrap_or_default().to_owned(),
        cni: cni_settings(&config, known.name != CONTAINERD.name),
        next_start: own
            .is_none()
            .then(|| next_start(discovery, config.next_start, config.programs, &unit, &search_path)),
        proxy_file: ["HTTPS_PROXY", "https_proxy"].into_iter().find_map(|name| file_that_sets(discovery, &unit, name)),
        sandbox_image: config.sandbox_image,
        registries: config.registries,
        cri_disabled_by: config.cri_disabled_by,
        unit_is_guessed: false,
        config_error,
        unit,
        socket,
        config_file,
        search_path,
    };
    // A runtime starts only with a config that it can read, so what that last held is the best that is known.
    let previous = discovery.job.previous.as_ref().map(|layout| &layout.runtime);
    let has_broken = |previous: &&Runtime| {
        runtime.config_error.is_some() && previous.config_error.is_none() && previous.socket == runtime.socket
    };
    match previous.filter(has_broken) {
        Some(previous) => Runtime { next_start: runtime.next_start, ..previous.clone() },
        None => runtime,
    }
}

fn next_start(
    discovery: &Discovery<'_>,
    read: NextStart,
    programs: Vec<String>,
    unit: &str,
    search_path: &[String],
) -> NextStart {
    let fs = discovery.fs;
    // Removing a file changes its directory.
    let changed = |file: &String| fs.metadata(file).or_else(|_| fs.metadata(parent(file))).ok();
    let is_edited = |file: &&String| {
        fs.metadata(file).is_ok_and(|it| it.is_file() && discovery.edit_after_start(unit, &it).is_some())
    };
    NextStart {
        edited_files: read.files.iter().filter(is_edited).cloned().collect(),
        edited: read.files.iter().filter_map(changed).filter_map(|it| discovery.edit_after_start(unit, &it)).max(),
        missing_program: programs
            .into_iter()
            .find(|name| search_path.iter().all(|directory| fs.lacks(&join(directory, name)))),
        ..read
    }
}

fn search_path(discovery: &Discovery<'_>, unit: &str, command: &Expanded, own: Option<&OwnRuntime>) -> Vec<String> {
    let environment = environment::of_process(discovery.fs, discovery.unit(unit).map_or(0, |unit| unit.main_pid));
    let path = environment.get("PATH").or(command.environment.get("PATH")).map_or(DEFAULT_PATH, String::as_str);
    let mut directories: Vec<String> = path.split(':').map(String::from).collect();
    // containerd also looks beside itself.
    let home =
        command.argv.first().map(|program| parent(program).to_owned()).or(own.map(|own| own.program_directory.clone()));
    directories.extend(home.filter(|home| !directories.contains(home)));
    directories
}

fn cni_settings(config: &RuntimeConfig, skips_unusable: bool) -> CniSettings {
    let set = Some(config.cni_program_directories.clone()).filter(|directories| !directories.is_empty());
    CniSettings {
        directory: config.cni_directory.clone().unwrap_or("/etc/cni/net.d".to_owned()),
        program_directories: set.unwrap_or_else(|| USUAL_CNI_PROGRAM_DIRECTORIES.map(String::from).into()),
        needs_loopback: false,
        further_configs: 0,
        skips_unusable,
        network: config.cni_network.clone(),
    }
}
