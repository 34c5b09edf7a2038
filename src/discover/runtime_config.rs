//! What only a runtime's own config can tell. Each runtime has its own format and rules.

use toml::{Table, Value};

use super::command::Flags;
use super::discovery::Discovery;
use crate::base::text::{bounded, fits, join, parent};
use crate::facts::kubelet::Driver;
use crate::facts::layout::NextStart;
use crate::facts::registries::RegistrySettings;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::HostFs;

pub(super) const FILE_LIMIT: usize = 64;
/// The CRI plugin of containerd 1, and of containerd 2.
pub(super) const CRI_1: &str = "io.containerd.grpc.v1.cri";
const CRI_2: &str = "io.containerd.cri.v1.runtime";

/// What is not set is absent.
#[derive(Default)]
pub struct RuntimeConfig {
    pub socket: Option<String>,
    pub data_directory: Option<String>,
    pub sandbox_image: Option<String>,
    pub cni_directory: Option<String>,
    pub cni_program_directories: Vec<String>,
    pub cri_disabled_by: Option<(String, String)>,
    /// The file or directory to edit, where that is not the main file.
    pub settings_place: Option<String>,
    pub version: Option<i64>,
    /// The name of the CNI network to use, whatever sorts first.
    pub cni_network: Option<String>,
    pub next_start: NextStart,
    /// Those that it names for every container.
    pub programs: Vec<String>,
    pub registries: RegistrySettings,
}

/// Is given the main config file, and the runtime's flags.
pub type Reader = fn(&Discovery<'_>, &str, &Flags) -> RuntimeConfig;

pub fn containerd(discovery: &Discovery<'_>, main: &str, flags: &Flags) -> RuntimeConfig {
    let files = with_imports(discovery, main);
    let version = files.first().and_then(|(_, table)| table.get("version")?.as_integer());
    let images = ["plugins", "io.containerd.cri.v1.images", "pinned_images", "sandbox"];
    let cni = |plugin, key| ["plugins", plugin, "cni", key];
    let (next_start, program) = next_start(discovery.fs, &files, version);
    RuntimeConfig {
        socket: flags.owned("address").or(text(&files, &[&["grpc", "address"]])),
        data_directory: flags.owned("root").or(text(&files, &[&["root"]])),
        // The old key is carried over only from a file of an older version.
        sandbox_image: text(&files, &[&images])
            .or(text(&files, &[&["plugins", CRI_1, "sandbox_image"]]).filter(|_| version < Some(3))),
        version,
        cni_network: None,
        cni_directory: text(&files, &[&cni(CRI_1, "conf_dir"), &cni(CRI_2, "conf_dir")]),
        cni_program_directories: texts(
            &files,
            &[&cni(CRI_1, "bin_dir"), &cni(CRI_2, "bin_dirs"), &cni(CRI_2, "bin_dir")],
        ),
        cri_disabled_by: cri_disabled_by(&files),
        settings_place: None,
        next_start,
        programs: program.into_iter().collect(),
        registries: super::registries::of_containerd(&files),
    }
}

/// With the OCI runtime that the files name.
fn next_start(fs: &HostFs, files: &[(String, Table)], version: Option<i64>) -> (NextStart, Option<String>) {
    let imports =
        files.iter().flat_map(|(file, table)| strings(table, "imports").map(|import| join(parent(file), import)));
    let missing_import =
        imports.take(FILE_LIMIT).find(|import| !import.contains('*') && fs.lacks(import)).as_deref().map(bounded);
    let next = NextStart {
        files: files.iter().map(|(file, _)| file.clone()).collect(),
        missing_import,
        ..NextStart::default()
    };
    // The first version names its tables otherwise.
    if version < Some(2) && files.iter().any(|(_, table)| table.contains_key("plugins")) {
        return (next, None);
    }
    let setting = |keys: &[&str]| {
        let [old, new] = [CRI_1, CRI_2].map(|plugin| [&["plugins", plugin, "containerd"], keys].concat());
        last_setting(files, &[&new, &old])
    };
    let name = setting(&["default_runtime_name"]).and_then(Value::as_str).unwrap_or("runc");
    if name != "runc" && setting(&["runtimes", name]).is_none() {
        return (NextStart { missing_handler: Some(bounded(name)), ..next }, None);
    }
    let options = setting(&["runtimes", name, "options"]).and_then(Value::as_table);
    let option =
        |wanted: &str| options?.iter().find(|(key, _)| key.eq_ignore_ascii_case(wanted)).map(|(_, value)| value);
    let kind = setting(&["runtimes", name, "runtime_type"]).and_then(Value::as_str);
    let is_systemd = option("SystemdCgroup").and_then(Value::as_bool) == Some(true);
    let driver = if is_systemd { Driver::Systemd } else { Driver::Cgroupfs };
    let driver = kind.is_none_or(|kind| kind.starts_with("io.containerd.runc.")).then_some(driver);
    (
        NextStart { driver, ..next },
        option("BinaryName").and_then(Value::as_str).filter(|name| !name.is_empty()).map(bounded),
    )
}

/// The file is Docker's. cri-dockerd itself has only flags.
pub fn cri_dockerd(discovery: &Discovery<'_>, main: &str, flags: &Flags) -> RuntimeConfig {
    RuntimeConfig {
        data_directory: discovery.optional(main, read_json)["data-root"]
            .as_str()
            .filter(|it| !it.is_empty())
            .map(bounded),
        next_start: NextStart { files: vec![main.to_owned()], ..NextStart::default() },
        sandbox_image: flags.owned("pod-infra-container-image"),
        cni_directory: flags.owned("cni-conf-dir"),
        cni_program_directories: flags.list("cni-bin-dir").iter().map(ToString::to_string).collect(),
        ..RuntimeConfig::default()
    }
}

fn read_json(fs: &HostFs, path: &str) -> Result<serde_json::Value, ProbeError> {
    let text = fs.text(path)?;
    let invalid = |error: serde_json::Error| {
        ProbeError::new(ErrorKind::Invalid, format!("{path}: not valid JSON at line {}", error.line()))
    };
    // Docker accepts an empty file.
    if text.trim().is_empty() { Ok(serde_json::Value::Null) } else { serde_json::from_str(&text).map_err(invalid) }
}

/// containerd's main file and its imports. A later one overrides an earlier.
fn with_imports(discovery: &Discovery<'_>, main: &str) -> Vec<(String, Table)> {
    let (mut paths, mut files) = (vec![main.to_owned()], Vec::new());
    while let Some(file) = paths.get(files.len()).filter(|_| files.len() < FILE_LIMIT).cloned() {
        let table = discovery.optional(&file, HostFs::toml);
        // From 2.2 on, containerd imports this directory unasked.
        let implicit = (files.is_empty() && !table.contains_key("imports")).then_some("conf.d/*.toml");
        for pattern in strings(&table, "imports").chain(implicit).take(FILE_LIMIT) {
            let pattern = join(parent(&file), pattern);
            let found = discovery.optional(parent(&pattern), HostFs::list).into_iter();
            let new: Vec<String> =
                found.filter(|path| fits(&pattern, path) && !paths.contains(path)).take(FILE_LIMIT).collect();
            paths.extend(new);
        }
        files.push((file, table));
    }
    files
}

fn strings<'a>(table: &'a Table, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    table.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

pub(super) fn last_setting<'a>(files: &'a [(String, Table)], paths: &[&[&str]]) -> Option<&'a Value> {
    let at = |table: &'a Table, path: &[&str]| {
        let (first, rest) = path.split_first()?;
        rest.iter().try_fold(table.get(*first)?, |value, key| value.get(key))
    };
    files.iter().rev().find_map(|(_, table)| paths.iter().find_map(|path| at(table, path)))
}

pub(super) fn texts(files: &[(String, Table)], paths: &[&[&str]]) -> Vec<String> {
    let values =
        last_setting(files, paths).map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    values.into_iter().flatten().filter_map(Value::as_str).filter(|text| !text.is_empty()).map(bounded).collect()
}

pub(super) fn text(files: &[(String, Table)], paths: &[&[&str]]) -> Option<String> {
    texts(files, paths).pop()
}

/// containerd's `disabled_plugins` adds up across a file and its imports.
fn cri_disabled_by(files: &[(String, Table)]) -> Option<(String, String)> {
    let is_cri = |plugin: &&str| matches!(*plugin, "cri" | CRI_1) || plugin.starts_with("io.containerd.cri.v1.");
    files
        .iter()
        .find_map(|(file, table)| Some((file.clone(), strings(table, "disabled_plugins").find(is_cri)?.to_owned())))
}
