//! Reads the config file and its `conf.d`.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use super::installation::Installation;
use crate::base::text::one_line;
use crate::check;
use crate::config::{Config, Flaw, Value, conditions, keys, merge_sound_part};
use crate::facts::trust::Untrusted;
use crate::host::pod::Chart;
use crate::host::{HostFs, Owners, Trusted, read_regular_file};
use crate::report::verify_conditions;

const SIZE_LIMIT: u64 = 1 << 20;
const FILE_LIMIT: usize = 256;

/// Loads `file`, or the default one if it exists, and then `conf.d/*.toml` beside it. `listen` is from the flag.
pub fn load(file: Option<&Path>, listen: &[SocketAddr]) -> Result<Config, String> {
    let config = load_sound_part(file, listen)?;
    config.flaws.first().map(|flaw| flaw.message.clone()).map_or(Ok(config), Err)
}

/// As `load`, with each error in `flaws`. It fails only without the file that was named.
pub fn load_sound_part(file: Option<&Path>, listen: &[SocketAddr]) -> Result<Config, String> {
    let usual = Installation::detect().config_file;
    let main = file.unwrap_or(&usual);
    let (mut config, mut flaws) = (Config::default(), Vec::new());
    if let Some(directory) = Installation::detect().state_directory {
        config.set(keys::STATE_DIRECTORY.name, Value::Text(directory), "the snap");
    }
    match Chart::of_this_pod().filter(|_| file.is_none()) {
        Some(chart) => flaws.extend(merge_values(&mut config, &chart.config)),
        None => flaws.extend(merge_files(&mut config, main, file.is_some())?),
    }
    if let Some((root, setting)) = config.text(&keys::HOST_ROOT).zip(config.get(&keys::HOST_ROOT))
        && !Path::new(root).is_dir()
    {
        let why = format!("{}: `host.root` must be a directory, and {root} is none", setting.origin);
        flaws.push(Flaw::of_value(why, keys::HOST_ROOT.name));
    }
    // After an error, a condition may only seem wrong because its check was left out.
    if flaws.is_empty() {
        flaws.extend(verify_conditions(&config).err().map(|why| Flaw::of_value(why, conditions::TABLE)));
    }
    if !listen.is_empty() {
        config.set(keys::HTTP_LISTEN.name, Value::List(listen.iter().map(ToString::to_string).collect()), "--listen");
    }
    config.flaws = flaws;
    Ok(config)
}

fn merge_files(config: &mut Config, main: &Path, is_named: bool) -> Result<Vec<Flaw>, String> {
    let mut flaws = Vec::new();
    let drop_ins = drop_ins(main).map_err(|why| flaws.push(Flaw::of_file(why))).unwrap_or_default();
    let is_absent = matches!(main.symlink_metadata(), Err(error) if error.kind() == ErrorKind::NotFound);
    for path in (is_named || !is_absent).then(|| main.to_owned()).into_iter().chain(drop_ins) {
        match read(&path) {
            Ok(text) => flaws.extend(merge_sound_part(config, &shown(&path), &text, &check::names())),
            Err(why) if is_named && path == main => return Err(why),
            Err(why) => flaws.push(Flaw::of_file(why)),
        }
    }
    Ok(flaws)
}

/// The chart gives them as JSON, since Helm's TOML has a decimal point in every number.
fn merge_values(config: &mut Config, json: &str) -> Vec<Flaw> {
    const ORIGIN: &str = "the chart's config";
    match serde_json::from_str::<toml::Table>(json) {
        Ok(table) => merge_sound_part(config, ORIGIN, &table.to_string(), &check::names()),
        Err(error) => vec![Flaw::of_file(format!("{ORIGIN}: {}", one_line(&error.to_string())))],
    }
}

/// A config can name commands, which run as root.
fn read(path: &Path) -> Result<String, String> {
    let (name, absolute) = (shown(path), std::path::absolute(path).unwrap_or(path.to_owned()));
    // Its absence is no flaw of trust.
    path.metadata().map_err(|error| format!("{name}: {error}"))?;
    let trusted = Trusted::path(&HostFs::new(Some("/")), &absolute.to_string_lossy(), Owners::Root)
        .map_err(|untrusted| format!("{name}: {}", refusal(&untrusted)))?;
    let bytes = read_regular_file(&trusted, SIZE_LIMIT).map_err(|error| format!("{name}: {error}"))?;
    String::from_utf8(bytes).map_err(|_| format!("{name}: not UTF-8 text; save it as UTF-8"))
}

pub fn refusal(untrusted: &Untrusted) -> String {
    format!("refused, since {}. Fix: {}", one_line(&untrusted.to_string()), untrusted.fix())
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
