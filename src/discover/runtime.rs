//! Finds the container runtime, and what only its config files can tell.

use toml::{Table, Value};

use super::command::Flags;
use super::discovery::{Discovery, USUAL, candidate};
use super::plan::Plan;
use super::runtimes::{CONTAINERD, CRI_O, KnownRuntime, RUNTIMES};
use crate::base::text::{file_name, fits, join, line_number, parent};
use crate::config::keys;
use crate::facts::kubelet::RUNTIME_ENDPOINT;
use crate::facts::layout::{Kubelet, Runtime};
use crate::facts::runtime::CniSettings;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::HostFs;

/// What systemd gives a service.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const IMPORT_LIMIT: usize = 64;
const USUAL_CNI_PROGRAM_DIRECTORIES: [&str; 3] = ["/opt/cni/bin", "/usr/libexec/cni", "/usr/lib/cni"];

// Each setting's place in the config of containerd 1, containerd 2 and CRI-O.
const CRI_1: &str = "io.containerd.grpc.v1.cri";
const CRI_2: &str = "io.containerd.cri.v1.runtime";
const SANDBOX_IMAGE: &[&[&str]] = &[
    &["plugins", CRI_1, "sandbox_image"],
    &["plugins", "io.containerd.cri.v1.images", "pinned_images", "sandbox"],
    &["crio", "image", "pause_image"],
];
const CNI_DIRECTORY: &[&[&str]] = &[
    &["plugins", CRI_1, "cni", "conf_dir"],
    &["plugins", CRI_2, "cni", "conf_dir"],
    &["crio", "network", "network_dir"],
];
const CNI_PROGRAM_DIRECTORIES: &[&[&str]] = &[
    &["plugins", CRI_1, "cni", "bin_dir"],
    &["plugins", CRI_2, "cni", "bin_dirs"],
    &["plugins", CRI_2, "cni", "bin_dir"],
    &["crio", "network", "plugin_dirs"],
];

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
    let known: &KnownRuntime =
        RUNTIMES.iter().find(|known| file_name(known.socket) == file_name(&socket)).unwrap_or(&CONTAINERD);
    let own =
        plan.runtime.as_ref().filter(|own| own.socket.trim_start_matches("/var") == socket.trim_start_matches("/var"));
    let candidates = [candidate(own.map(|own| &own.unit), USUAL), candidate(Some(known.unit), "the socket's name")];
    let unit = discovery.choose_or(&keys::RUNTIME_UNIT, candidates, known.unit);

    // The unit of a distribution's own runtime runs a wrapper or a supervisor, whose flags are not the runtime's.
    let command = if own.is_some() { Default::default() } else { discovery.command(&unit) };
    let short = command.argv.iter().skip_while(|word| *word != "-c").nth(1).cloned();
    let named_config = Flags::parse(&command.argv).owned("config").or(short);
    let config_file = discovery.choose_or(
        &keys::RUNTIME_CONFIG_FILE,
        [candidate(named_config, "the unit's flags"), candidate(own.map(|own| &own.config_file), USUAL)],
        known.config_file,
    );
    let pid = discovery.unit(&unit).map_or(0, |unit| unit.main_pid);
    let live_path =
        fs.process_words(pid, "environ").iter().find_map(|pair| pair.strip_prefix("PATH=").map(String::from));
    let path = live_path.or(command.environment.get("PATH").cloned()).unwrap_or(DEFAULT_PATH.to_owned());
    let mut search_path: Vec<String> = path.split(':').map(String::from).collect();
    // containerd also looks beside itself.
    let home =
        command.argv.first().map(|program| parent(program).to_owned()).or(own.map(|own| own.program_directory.clone()));
    search_path.extend(home.filter(|home| !search_path.contains(home)));

    let files = config_files(discovery, &config_file, known);
    let setting = |paths: &[&[&str]]| last_setting(&files, paths);
    let text = |paths: &[&[&str]]| {
        setting(paths).and_then(Value::as_str).filter(|text| !text.is_empty()).map(crate::base::redact::redact)
    };
    let directories = setting(CNI_PROGRAM_DIRECTORIES)
        .map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    let directories: Vec<String> =
        directories.into_iter().flatten().filter_map(Value::as_str).map(String::from).collect();
    Runtime {
        data_directory: Flags::parse(&command.argv)
            .owned("root")
            .or(own.map(|own| own.data_directory.clone()))
            .or(text(&[&["root"], &["crio", "root"]]))
            .or_else(|| shared_storage(fs).filter(|_| known.name == CRI_O.name))
            .unwrap_or(known.data_directory.to_owned()),
        sandbox_image: text(SANDBOX_IMAGE),
        cni: CniSettings {
            directory: text(CNI_DIRECTORY).unwrap_or("/etc/cni/net.d".to_owned()),
            program_directories: if directories.is_empty() {
                USUAL_CNI_PROGRAM_DIRECTORIES.map(String::from).into()
            } else {
                directories
            },
            needs_loopback: false,
            skips_unusable: known.name == CRI_O.name,
        },
        name: known.name.to_owned(),
        bundled: own.is_some(),
        settings_place: own.and_then(|own| own.settings_place.clone()),
        installed: discovery.unit(&unit).is_some()
            || !fs.lacks(&socket)
            || search_path.iter().any(|directory| fs.exists(&join(directory, known.program))),
        cri_disabled_by: if known.name == CONTAINERD.name { cri_disabled_by(&files) } else { None },
        oci_runtime: if known.name == CRI_O.name { crio_runtime(&files) } else { None },
        unit,
        socket,
        config_file,
        search_path,
    }
}

fn read_toml(fs: &HostFs, path: &str) -> Result<Table, ProbeError> {
    let text = fs.text(path)?;
    // The parser's own message quotes the file, which may hold a registry's password.
    text.parse().map_err(|error: toml::de::Error| {
        let line = line_number(&text, error.span().unwrap_or_default().start);
        ProbeError::new(ErrorKind::Invalid, format!("{path}: not valid TOML at line {line}"))
    })
}

fn strings<'a>(table: &'a Table, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    table.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

/// The main file, its drop-ins and its imports. A later one overrides an earlier.
fn config_files(discovery: &Discovery<'_>, main: &str, known: &KnownRuntime) -> Vec<(String, Table)> {
    let fs = discovery.fs;
    let mut paths = vec![main.to_owned()];
    // containerd reads such a directory only if it imports it.
    if known.name == CRI_O.name {
        paths.extend(fs.list(&format!("{main}.d")).unwrap_or_default());
    }
    let mut files = Vec::new();
    while let Some(file) = paths.get(files.len()).filter(|_| files.len() < IMPORT_LIMIT).cloned() {
        let table = discovery.optional(&file, read_toml);
        // From 2.2 on, containerd imports this directory unasked.
        let implicit = (files.is_empty() && !table.contains_key("imports")).then_some("conf.d/*.toml");
        for pattern in strings(&table, "imports").chain(implicit).take(IMPORT_LIMIT) {
            let pattern = join(parent(&file), pattern);
            let found = fs.list(parent(&pattern)).unwrap_or_default();
            let new: Vec<String> = found
                .into_iter()
                .filter(|path| fits(&pattern, path) && !paths.contains(path))
                .take(IMPORT_LIMIT)
                .collect();
            paths.extend(new);
        }
        files.push((file, table));
    }
    files
}

fn last_setting<'a>(files: &'a [(String, Table)], paths: &[&[&str]]) -> Option<&'a Value> {
    let at = |table: &'a Table, path: &[&str]| {
        let (first, rest) = path.split_first()?;
        rest.iter().try_fold(table.get(*first)?, |value, key| value.get(key))
    };
    files.iter().rev().find_map(|(_, table)| paths.iter().find_map(|path| at(table, path)))
}

/// containerd's `disabled_plugins` adds up across a file and its imports.
fn cri_disabled_by(files: &[(String, Table)]) -> Option<(String, String)> {
    let is_cri = |plugin: &&str| matches!(*plugin, "cri" | CRI_1) || plugin.starts_with("io.containerd.cri.v1.");
    files
        .iter()
        .find_map(|(file, table)| Some((file.clone(), strings(table, "disabled_plugins").find(is_cri)?.to_owned())))
}

/// The path of CRI-O's default OCI runtime, if its config names one.
fn crio_runtime(files: &[(String, Table)]) -> Option<String> {
    let default = last_setting(files, &[&["crio", "runtime", "default_runtime"]])?.as_str()?;
    let path =
        last_setting(files, &[&["crio", "runtime", "runtimes", default, "runtime_path"]]).and_then(Value::as_str);
    Some(path.filter(|path| !path.is_empty()).unwrap_or(default).to_owned())
}

/// CRI-O shares its store with Podman.
fn shared_storage(fs: &HostFs) -> Option<String> {
    Some(read_toml(fs, "/etc/containers/storage.conf").ok()?.get("storage")?.get("graphroot")?.as_str()?.to_owned())
}
