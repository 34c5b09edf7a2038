//! Reads the config file and its `conf.d`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::installation::Installation;
use crate::base::text::{one_line, shell_word};
use crate::check;
use crate::config::{Config, keys, merge};
use crate::host::{HostFs, read_regular_file, writable_by_others};

const SIZE_LIMIT: u64 = 1 << 20;
const FILE_LIMIT: usize = 256;

/// Loads `file`, or the default one if it exists, and then `conf.d/*.toml` beside it.
pub fn load(file: Option<&Path>) -> Result<Config, String> {
    let usual = Installation::detect().config_file;
    let main = file.unwrap_or(&usual);
    let mut config = Config::default();
    if let Some(directory) = Installation::detect().state_directory {
        config.set(keys::STATE_DIRECTORY.name, crate::config::Value::Text(directory), "the snap");
    }
    for path in [main.to_owned()].into_iter().chain(drop_ins(main)?) {
        match read_regular_file(&path, SIZE_LIMIT) {
            Ok(bytes) => {
                let name = shown(&path);
                refuse_if_writable(&path)?;
                let text = String::from_utf8(bytes).map_err(|_| format!("{name}: not UTF-8 text; save it as UTF-8"))?;
                merge(&mut config, &name, &text, &check::names())?;
            }
            Err(error)
                if error.kind() == ErrorKind::NotFound && file.is_none() && path == main && !main.is_symlink() => {}
            Err(error) => return Err(format!("{}: {error}", shown(&path))),
        }
    }
    if let Some((root, setting)) = config.text(&keys::HOST_ROOT).zip(config.get(&keys::HOST_ROOT))
        && !Path::new(root).is_dir()
    {
        return Err(format!("{}: `host.root` must be a directory, and {root} is none", setting.origin));
    }
    Ok(config)
}

/// A config can name commands, which run as root.
fn refuse_if_writable(file: &Path) -> Result<(), String> {
    let absolute = std::path::absolute(file).unwrap_or(file.to_owned());
    let Some((path, flaw, cure)) = writable_by_others(&HostFs::new(Some("/")), &absolute.to_string_lossy()) else {
        return Ok(());
    };
    Err(format!(
        "{}: refused, since {} {flaw}. Fix: {cure} {}",
        shown(file),
        shown(&path),
        shell_word(&path.to_string_lossy())
    ))
}

fn shown(path: &Path) -> String {
    one_line(&path.to_string_lossy())
}

fn drop_ins(main: &Path) -> Result<Vec<PathBuf>, String> {
    let directory = main.with_file_name("conf.d");
    let entries = match std::fs::read_dir(&directory) {
        Ok(entries) => entries,
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Vec::new()),
        Err(error) => return Err(format!("{}: {error}", directory.display())),
    };
    // Editors leave hidden lock files such as `.#site.toml`.
    let wanted = |name: &str| name.ends_with(".toml") && !name.starts_with('.');
    let mut files: Vec<PathBuf> = entries
        .flatten()
        .filter(|entry| wanted(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect();
    if files.len() > FILE_LIMIT {
        return Err(format!("{}: holds more than {FILE_LIMIT} files", shown(&directory)));
    }
    files.sort();
    Ok(files)
}
