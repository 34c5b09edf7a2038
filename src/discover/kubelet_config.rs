//! The kubelet's configuration from its file, drop-ins and flags, merged in the kubelet's order.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Map, Value};

use super::command::Flags;
use crate::base::quantity;
use crate::base::text::{bounded, file_name, join, parent};
use crate::facts::kubelet::{
    DRIVER_FROM_CRI, EVICTION_DEFAULTS, EVICTION_HARD, FIELDS, Field, MERGE_EVICTION, STATIC_POD_PATH, Settings, Shape,
    TLS_CERT_FILE,
};
use crate::facts::layout::KubeletConfig;
use crate::facts::settings::is_public;
use crate::facts::{ErrorKind, ProbeError, if_present};
use crate::host::HostFs;

const KIND: &str = "KubeletConfiguration";
const DROP_IN_DEPTH: u32 = 4;
/// Even a hash of these would say something about a secret.
const SECRET_FIELDS: &[&str] = &["staticPodURLHeader", "--manifest-url-header"];
/// These may name an account, or be a secret address.
const PRIVATE_FIELDS: &[&str] = &["providerID", "--provider-id", "staticPodURL", "--manifest-url"];

pub fn assemble(fs: &HostFs, file: Option<&str>, flags: &Flags) -> KubeletConfig {
    let mut config = KubeletConfig { files: file.map(String::from).into_iter().collect(), ..KubeletConfig::default() };
    if let Some(directory) = flags.get("config-dir") {
        config.problem = add_drop_ins(fs, directory, DROP_IN_DEPTH, &mut config.files).err();
        config
            .flaws
            .extend(fs.lacks(directory).then(|| format!("{directory}, which --config-dir names, does not exist")));
    }
    let mut merged = Value::Object(Map::new());
    let main = file;
    for file in &config.files {
        match fs.yaml(file) {
            Ok(patch) if patch["kind"].as_str().is_some_and(|kind| kind != KIND) => {
                let why = format!("{file}: its first document is of the kind {}, and not a {KIND}", patch["kind"]);
                config.problem.get_or_insert(ProbeError::new(ErrorKind::Invalid, why));
            }
            Ok(patch) => {
                config.flaws.extend(flaws(&patch).into_iter().map(|flaw| format!("{file}: {flaw}")));
                merge_patch(&mut merged, patch);
                if Some(file.as_str()) == main {
                    add_eviction_defaults(&mut merged);
                }
            }
            Err(error) => config.problem = config.problem.or(Some(error)),
        }
    }
    config.settings = Settings::pick(&merged);
    for field in [STATIC_POD_PATH, TLS_CERT_FILE] {
        if let (Some(file), Some(path)) = (file, config.settings.text(&field)) {
            config.settings.values.insert(field.name.to_owned(), join(parent(file), &path).into());
        }
    }
    // With no main file there are no defaults. With no flags either, nothing is known yet.
    if file.is_none() && !flags.0.is_empty() {
        config.settings.values.entry(EVICTION_HARD.name.to_owned()).or_insert(Value::Object(Map::new()));
    }
    apply_flags(&mut config.settings, flags);

    let fields = merged.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), value.to_string()));
    let flags = flags.0.iter().map(|(name, value)| (format!("--{name}"), value.clone()));
    let public = fields.chain(flags).filter(|(name, _)| !SECRET_FIELDS.contains(&name.as_str()));
    for (name, value) in public {
        config.digests.insert(name.clone(), digest(&value));
        if !PRIVATE_FIELDS.contains(&name.as_str()) && is_public(&name, &value) {
            config.values.insert(name, bounded(value.trim_matches('"')));
        }
    }
    config
}

/// The kubelet fills them in as it loads its main file, so drop-ins merge over them and a flag replaces them.
fn add_eviction_defaults(main: &mut Value) {
    let wants_them = main[EVICTION_HARD.name].is_null() || main[MERGE_EVICTION.name] == true;
    if let (true, Some(fields)) = (wants_them, main.as_object_mut()) {
        let mut levels: Value = EVICTION_DEFAULTS.iter().copied().collect();
        merge_patch(&mut levels, fields.remove(EVICTION_HARD.name).unwrap_or(Value::Object(Map::new())));
        fields.insert(EVICTION_HARD.name.to_owned(), levels);
    }
}

/// The kubelet decodes a file strictly, though configz may change a field's type.
fn flaws(file: &Value) -> Vec<String> {
    let unnamed =
        ["kind", "apiVersion"].into_iter().filter(|name| file[name].is_null()).map(|name| format!("it has no {name}"));
    let of_field = |field: &Field| {
        let (name, value) = (field.name, file.pointer(&format!("/{}", field.name))?);
        let wanted = match (field.shape, value) {
            (_, Value::Null)
            | (Shape::Text(_) | Shape::OptionalText(_), Value::String(_))
            | (Shape::List, Value::Array(_))
            | (Shape::Switch(_), Value::Bool(_)) => return None,
            (Shape::Number(_), value) if value.is_i64() => return None,
            (Shape::Thresholds, Value::Object(levels)) => {
                let (signal, level) =
                    levels.iter().find(|(_, it)| it.as_str().and_then(|text| quantity::level(text, 1)).is_none())?;
                return Some(format!("{signal} of {name} is {level}, and not a quantity such as \"100Mi\" or \"10%\""));
            }
            (Shape::Text(_) | Shape::OptionalText(_), _) => "text",
            (Shape::Switch(_), _) => "true or false",
            (Shape::Number(_), _) => "a whole number",
            (Shape::Thresholds, _) => "a map",
            (Shape::List, _) => "a list",
        };
        Some(format!("{name} is not {wanted}"))
    };
    unnamed.chain(FIELDS.iter().filter_map(of_field)).collect()
}

fn apply_flags(settings: &mut Settings, flags: &Flags) {
    for field in FIELDS {
        if let Some(value) = flags.0.get(field.flag).and_then(|text| field.parse_flag(text)) {
            settings.values.insert(field.name.to_owned(), value);
        }
    }
    for (gate, state) in flags.list("feature-gates").iter().filter_map(|pair| pair.split_once('=')) {
        if gate == file_name(DRIVER_FROM_CRI.name)
            && let Some(value) = DRIVER_FROM_CRI.parse_flag(state)
        {
            settings.values.insert(DRIVER_FROM_CRI.name.to_owned(), value);
        }
    }
}

fn add_drop_ins(fs: &HostFs, directory: &str, depth: u32, files: &mut Vec<String>) -> Result<(), ProbeError> {
    for path in if_present(fs.list(directory))?.unwrap_or_default() {
        if !fs.metadata(&path).is_ok_and(|meta| meta.is_dir()) {
            files.extend(path.ends_with(".conf").then_some(path));
        } else if depth > 0 && !fs.locate(directory).join(file_name(&path)).is_symlink() {
            add_drop_ins(fs, &path, depth - 1, files)?;
        }
    }
    Ok(())
}

/// RFC 7386: maps merge, null removes, and anything else replaces.
fn merge_patch(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (name, value) in patch {
                if value.is_null() {
                    target.remove(&name);
                } else {
                    merge_patch(target.entry(name).or_insert(Value::Null), value);
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

fn digest(text: &str) -> String {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    format!("{:08x}", hasher.finish() >> 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eviction_defaults_come_with_the_main_file_alone() {
        let host = crate::host::fixture::Fixture::with(&[
            ("/plain", "a: 1"),
            ("/own", "evictionHard: {pid.available: '9'}"),
            ("/merged", "mergeDefaultEvictionSettings: true\nevictionHard: {pid.available: '9'}"),
            ("/d/1.conf", "evictionHard: {pid.available: '9'}"),
        ]);
        for (file, flags, memory) in [
            (Some("/plain"), "--config-dir=/d", Some("100Mi")),
            (Some("/own"), "--v=1", None),
            (Some("/merged"), "--v=1", Some("100Mi")),
            (Some("/merged"), "--eviction-hard=pid.available<9", None),
            (Some("/plain"), "--eviction-hard=memory.available<1Gi --eviction-hard=pid.available<9", Some("1Gi")),
            (None, "--v=1", None),
        ] {
            let levels = assemble(&host.fs, file, &Flags::parse(&shlex::split(flags).unwrap()))
                .settings
                .get(&EVICTION_HARD)
                .unwrap();
            assert_eq!(levels["memory.available"].as_str(), memory, "{file:?} {flags}");
        }
        let flaws = assemble(&host.fs, None, &Flags::of([("config-dir", "/gone".into())])).flaws;
        assert_eq!(flaws, ["/gone, which --config-dir names, does not exist"]);
    }
}
