//! Finds the container runtime, and what only its config files can tell.

use toml::{Table, Value};

use super::command::Flags;
use super::discover::{Survey, clue};
use super::distribution::{CONTAINERD, CRI_O, KnownRuntime, RUNTIMES};
use super::{Kubelet, Runtime};
use crate::config::keys;
use crate::facts::kubelet::RUNTIME_ENDPOINT;
use crate::host::HostFs;
use crate::text::{file_name, fits, join, parent};

/// What systemd gives a service.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const IMPORT_LIMIT: usize = 64;

pub fn find(survey: &mut Survey<'_>, kubelet: &Kubelet) -> Runtime {
    let fs = survey.fs;
    let endpoint = kubelet.settings().text(&RUNTIME_ENDPOINT).map(|url| url.trim_start_matches("unix://").to_owned());
    // A kubelet with a config and no endpoint in it uses containerd's; before that, any runtime may come.
    let undecided = kubelet.on_disk.problem.is_some() || !kubelet.joined;
    let in_use = RUNTIMES.iter().find(|known| undecided && (survey.unit_in_use(known.unit) || fs.exists(known.socket)));
    let clues =
        [clue(endpoint, "the kubelet's configuration"), clue(in_use.map(|known| known.socket), "the runtime in use")];
    let socket = survey.choose_or(&keys::RUNTIME_SOCKET, clues, CONTAINERD.socket);
    let known: &KnownRuntime =
        RUNTIMES.iter().find(|known| file_name(known.socket) == file_name(&socket)).unwrap_or(&CONTAINERD);
    let unit = survey.choose_or(&keys::RUNTIME_UNIT, [clue(Some(known.unit), "the socket's name")], known.unit);

    let command = survey.command(&unit);
    let named_config = Flags::parse(&command.argv).owned("config");
    let config_file =
        survey.choose_or(&keys::RUNTIME_CONFIG_FILE, [clue(named_config, "the unit's flags")], known.config_file);
    let pid = survey.unit(&unit).map_or(0, |unit| unit.main_pid);
    let live_path =
        fs.process_words(pid, "environ").iter().find_map(|pair| pair.strip_prefix("PATH=").map(String::from));
    let path = live_path.or(command.environment.get("PATH").cloned()).unwrap_or(DEFAULT_PATH.to_owned());
    let mut search_path: Vec<String> = path.split(':').map(String::from).collect();
    // containerd also looks beside itself.
    let home = command.argv.first().map(|program| parent(program).to_owned());
    search_path.extend(home.filter(|home| !search_path.contains(home)));

    Runtime {
        name: known.name.to_owned(),
        installed: survey.unit(&unit).is_some()
            || !fs.lacks(&socket)
            || search_path.iter().any(|folder| fs.exists(&join(folder, known.program))),
        cri_disabled_by: if known.name == CONTAINERD.name { cri_disabled_by(fs, &config_file) } else { None },
        oci_runtime: if known.name == CRI_O.name { crio_runtime(fs, &config_file) } else { None },
        unit,
        socket,
        config_file,
        search_path,
    }
}

fn read_toml(fs: &HostFs, path: &str) -> Table {
    fs.text(path).ok().and_then(|text| text.parse().ok()).unwrap_or_default()
}

fn strings<'a>(table: &'a Table, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    table.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

/// containerd's `disabled_plugins` adds up across a file and its imports.
fn cri_disabled_by(fs: &HostFs, main: &str) -> Option<(String, String)> {
    let mut files = vec![main.to_owned()];
    for index in 0..IMPORT_LIMIT {
        let file = files.get(index)?.clone();
        let table = read_toml(fs, &file);
        let is_cri = |plugin: &&str| {
            matches!(*plugin, "cri" | "io.containerd.grpc.v1.cri") || plugin.starts_with("io.containerd.cri.v1.")
        };
        if let Some(plugin) = strings(&table, "disabled_plugins").find(is_cri) {
            return Some((file, plugin.to_owned()));
        }
        // From 2.2 on, containerd imports this folder unasked.
        let implicit = (index == 0 && !table.contains_key("imports")).then_some("conf.d/*.toml");
        for pattern in strings(&table, "imports").chain(implicit) {
            let pattern = join(parent(&file), pattern);
            files.extend(fs.list(parent(&pattern)).into_iter().flatten().filter(|path| fits(&pattern, path)));
        }
    }
    None
}

/// The path of CRI-O's default OCI runtime, if its config names one.
fn crio_runtime(fs: &HostFs, main: &str) -> Option<String> {
    let files = [main.to_owned()].into_iter().chain(fs.list(&format!("{main}.d")).unwrap_or_default());
    let sections: Vec<Value> =
        files.filter_map(|file| read_toml(fs, &file).get("crio")?.get("runtime").cloned()).collect();
    let default = sections.iter().rev().find_map(|section| section.get("default_runtime")?.as_str())?;
    let path =
        sections.iter().rev().find_map(|section| section.get("runtimes")?.get(default)?.get("runtime_path")?.as_str());
    Some(path.filter(|path| !path.is_empty()).unwrap_or(default).to_owned())
}
