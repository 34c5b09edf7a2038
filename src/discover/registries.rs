//! The settings by which containerd reaches registries.

use toml::{Table, Value};

use super::runtime_config::{CRI_1, last_setting};
use crate::base::Url;
use crate::base::text::bounded;
use crate::facts::registries::RegistrySettings;

const IMAGES_PLUGIN: &str = "io.containerd.cri.v1.images";
const ENTRY_LIMIT: usize = 64;
/// With any of these, containerd 2.1 does without its transfer service.
const OF_LOCAL_PULLS: [(&str, bool); 4] = [
    ("use_local_image_pull", true),
    ("discard_unpacked_layers", true),
    ("image_pull_with_sync_fs", true),
    ("disable_snapshot_annotations", false),
];
const USUAL_DOWNLOADS: i64 = 3;

fn setting<'a>(files: &'a [(String, Table)], keys: &[&str]) -> Option<&'a Value> {
    let places =
        [&["plugins", IMAGES_PLUGIN][..], &["plugins", CRI_1], &["plugins", CRI_1, "containerd"], &["plugins", "cri"]];
    let paths = places.map(|place| [place, keys].concat());
    last_setting(files, &paths.each_ref().map(Vec::as_slice))
}

fn entries<'a>(files: &'a [(String, Table)], table: &str) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    setting(files, &["registry", table]).and_then(Value::as_table).into_iter().flatten().take(ENTRY_LIMIT)
}

pub fn of_containerd(files: &[(String, Table)]) -> RegistrySettings {
    let text = |value: Option<&Value>| value?.as_str().filter(|it| !it.is_empty()).map(bounded);
    // Parsing drops a login.
    let urls = |mirror: &Value| {
        let endpoints = mirror.get("endpoint").and_then(Value::as_array).into_iter().flatten();
        endpoints.filter_map(|it| Some(Url::of_registry(it.as_str()?)?.to_string())).take(ENTRY_LIMIT).collect()
    };
    let tls = |(host, config): (&String, &Value)| {
        let tls = config.get("tls")?;
        Some((
            bounded(host),
            (text(tls.get("ca_file")), tls.get("insecure_skip_verify") == Some(&Value::Boolean(true))),
        ))
    };
    let has_old_tables = |file: &&(String, Table)| {
        let file = std::slice::from_ref(*file);
        entries(file, "mirrors").next().is_some() || entries(file, "configs").any(|it| tls(it).is_some())
    };
    RegistrySettings {
        config_path: text(setting(files, &["registry", "config_path"])),
        mirrors: entries(files, "mirrors").map(|(name, mirror)| (bounded(name), urls(mirror))).collect(),
        tls: entries(files, "configs").filter_map(tls).collect(),
        old_tables_file: files.iter().rfind(has_old_tables).map(|(file, _)| file.clone()),
        pulls_locally: OF_LOCAL_PULLS
            .iter()
            .any(|&(key, value)| setting(files, &[key]) == Some(&Value::Boolean(value)))
            || setting(files, &["max_concurrent_downloads"]).is_some_and(|it| it.as_integer() != Some(USUAL_DOWNLOADS))
            || ["mirrors", "configs", "auths"].iter().any(|table| entries(files, table).next().is_some()),
    }
}
