//! `nodeready gate add`, `remove` and `list`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::installation::Installation;
use crate::base::clock::parse_duration;
use crate::base::text::{file_name, one_line, parent};
use crate::base::{Stage, Subject};
use crate::config::{Config, UNIT_KINDS, ValueType, keys};
use crate::console::print;
use crate::discover::{known_units, ordering, subject_of};
use crate::host::program::run_tool;
use crate::host::{HostFs, Owners, Trusted};
use crate::report::gate::{Gate, drop_in};
use crate::store::replace_file;

const SYSTEMCTL_DEADLINE: Duration = Duration::from_secs(60);

/// For one of Kubernetes' own units, which a wrong verdict must not keep down for ever.
const USUAL_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Request {
    #[arg(value_parser = service_named)]
    unit: String,
    /// host, runtime, kubelet, control-plane or node [default: the latest that does not need the unit]
    #[arg(long, value_parser = Stage::named)]
    stage: Option<Stage>,
    /// Let the unit start after this long, whatever is wrong [default: as it was, or 5m for Kubernetes' units and none for others]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// Have no timeout
    #[arg(long, conflicts_with = "timeout")]
    strict: bool,
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = parse_duration(text)?;
    if timeout.as_secs() == 0 {
        Err("give a second or more, or --strict for no timeout".to_owned())
    } else {
        Ok(timeout)
    }
}

/// Completes a name as systemctl does.
pub fn service_named(name: &str) -> Result<String, String> {
    if name.rsplit_once('.').is_some_and(|(_, kind)| kind != "service" && UNIT_KINDS.contains(&kind)) {
        return Err("only a service can be gated; order another unit after nodeready-wait@STAGE.service".to_owned());
    }
    let stem = name.strip_suffix(".service").unwrap_or(name);
    let unit = format!("{stem}.service");
    if stem.is_empty() || stem.starts_with('-') || stem.ends_with('@') || !ValueType::Unit.accepts_word(&unit) {
        return Err("that is not the name of a service".to_owned());
    }
    Ok(unit)
}

/// Our own root and not PID 1's, so that a gate added in a chroot stays in it.
pub fn own_root(config: &Config) -> HostFs {
    HostFs::new(config.text(&keys::HOST_ROOT).or(Some("/")))
}

pub fn add(config: &Config, request: &Request, config_file: Option<&Path>) -> Result<(), String> {
    let (fs, installation) = (own_root(config), Installation::detect());
    let shown = systemctl(&fs, &["show", "--property=Id,LoadState,TimeoutStartUSec,ExecStart", &request.unit]);
    let property = |name: &str| shown.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    // An alias must not hide what the unit is.
    let unit = property("Id").and_then(|id| service_named(id).ok()).unwrap_or(request.unit.clone());
    if unit == installation.service || unit == "nodeready.service" || unit.starts_with("nodeready-wait@") {
        return Err(format!("{unit} would wait for itself"));
    }
    // A unit such as k3s-backup only has a name like those that k3s's installer gives.
    let is_namesake = unit.starts_with("k3s-")
        && property("ExecStart").is_some_and(|line| !line.contains(" server") && !line.contains(" agent"));
    let subject = match subject_of(&unit, config).filter(|_| !is_namesake) {
        Some(subject) => subject,
        None if property("LoadState") == Some("not-found") => return Err(format!("there is no unit {unit}")),
        None if precedes_kubernetes(&fs, config, &unit) => Subject::Prerequisite,
        None => Subject::Workload,
    };
    let earlier = fs.text(&drop_in::path(&unit)).unwrap_or_default();
    let usual = drop_in::parse(&earlier)
        .map_or((subject != Subject::Workload).then_some(USUAL_TIMEOUT), |gate| gate.opens_after);
    let gate = Gate::new(&unit, subject, request.stage, request.timeout.or(usual).filter(|_| !request.strict))?;
    // A limit that is not known may be none at all, and a guess could end a slow start.
    let start_limit = drop_in::own_start_limit(&earlier)
        .or(property("TimeoutStartUSec"))
        .and_then(|limit| parse_duration(limit).ok());
    let mut program = vec![installation.program.display().to_string()];
    if let Some(file) = config_file {
        let file = std::path::absolute(file).map_err(|error| format!("{}: {error}", file.display()))?;
        program.extend(["--config".to_owned(), file.display().to_string()]);
    }
    let path = drop_in::path(&unit);
    let (file, text) = (trusted_place(&fs, &path)?, drop_in::render(&gate, &program, start_limit));
    let made = file.parent().map_or(Ok(()), std::fs::create_dir_all);
    made.and_then(|()| replace_file(&file, text.as_bytes(), 0o644)).map_err(|error| refusal(&path, &error))?;
    systemctl(&fs, &["daemon-reload"]);
    print(&format!("wrote {path}\nFrom its next start, {unit} {}.\n", gate.describe()))?;
    if gate.subject == Subject::Workload && gate.opens_after.is_none() {
        print(
            "If multi-user.target wants it, that waits too, and so does cloud-init's last stage, which may be what joins this host.\n",
        )?;
    }
    Ok(())
}

pub fn remove(config: &Config, unit: &str) -> Result<(), String> {
    let fs = own_root(config);
    let id = service_named(systemctl(&fs, &["show", "--property=Id", "--value", unit]).trim());
    let unit = id.as_deref().ok().filter(|_| !fs.exists(&drop_in::path(unit))).unwrap_or(unit);
    let path = drop_in::path(unit);
    let file = trusted_place(&fs, &path)?;
    match std::fs::remove_file(&file) {
        Ok(()) => {
            // This fails, as it should, where the directory holds other drop-ins.
            let _ = file.parent().map(std::fs::remove_dir);
            systemctl(&fs, &["daemon-reload"]);
            print(&format!("removed {path}\n"))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => print(&format!("{unit} has no gate\n")),
        Err(error) => Err(refusal(&path, &error)),
    }
}

pub fn list(config: &Config, only: Option<&str>) -> Result<(), String> {
    let fs = own_root(config);
    let directories = fs.list(drop_in::DIRECTORY).unwrap_or_default();
    let units = directories.iter().filter_map(|directory| file_name(directory).strip_suffix(".d"));
    let line = |unit: &str| {
        let gate = drop_in::parse(&fs.text(&drop_in::path(unit)).ok()?);
        let words =
            gate.map_or("has a gate that was edited, or written by a newer nodeready".to_owned(), |it| it.describe());
        Some(format!("{} {words}\n", one_line(unit)))
    };
    let lines: String = units.filter(|unit| only.is_none_or(|only| only == *unit)).filter_map(line).collect();
    match only {
        _ if !lines.is_empty() => print(&lines),
        Some(unit) => print(&format!("{unit} has no gate\n")),
        None => print("no unit has a gate\n"),
    }
}

/// Whether one of Kubernetes' units is ordered after `unit`, however indirectly.
fn precedes_kubernetes(fs: &HostFs, config: &Config, unit: &str) -> bool {
    let parts = known_units(fs, config);
    // Before systemd 245 it takes one unit at a time.
    let earlier: String = parts
        .iter()
        .map(|part| systemctl(fs, &["list-dependencies", "--after", "--all", "--plain", "--full", "--no-pager", part]))
        .collect();
    if earlier.is_empty() {
        ordering::precedes(fs, unit, &parts)
    } else {
        earlier.split_whitespace().any(|word| word == unit)
    }
}

/// Empty where systemd does not run, as while an image is built. It will read the file when it starts.
fn systemctl(fs: &HostFs, arguments: &[&str]) -> String {
    run_tool(fs, "systemctl", arguments, SYSTEMCTL_DEADLINE).map(|output| output.text).unwrap_or_default()
}

/// Only the directory counts, since whatever has the file's name is replaced or removed, and never followed.
fn trusted_place(fs: &HostFs, path: &str) -> Result<PathBuf, String> {
    let directory = Trusted::path(fs, parent(path), Owners::Root)
        .map_err(|untrusted| format!("cannot change {path}: {}", super::config_files::refusal(&untrusted)))?;
    Ok(directory.join(file_name(path)))
}

fn refusal(path: &str, error: &std::io::Error) -> String {
    let hint = if error.kind() == ErrorKind::PermissionDenied { "; run this as root" } else { "" };
    format!("cannot change {path}: {error}{hint}")
}
