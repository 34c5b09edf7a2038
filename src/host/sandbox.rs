//! Runs a command outside the service's sandbox, which hides devices and forbids much that root may do.

use std::process::{Command, ExitStatus};
use std::time::Duration;

use super::program::{self, Ending, Output};
use super::{HostFs, Trusted};
use crate::base::text::{fits, parent};

/// The unit sets it.
const VARIABLE: &str = "NODEREADY_SANDBOXED";
/// For systemd to start and stop the command's unit.
const OVERHEAD: Duration = Duration::from_secs(4);
/// systemd-run's own errors have the same exit status as a command's, so the unit says when it has begun and how it ended.
const BEGUN: &str = "nodeready-unit-begun";
const ENDED: &str = "nodeready-unit-ended-";

pub fn is_sandboxed() -> bool {
    std::env::var_os(VARIABLE).is_some_and(|value| value == "1")
}

/// The longest that `run_outside` takes.
pub fn time_outside(limit: Duration, devices: &[String]) -> Duration {
    if is_sandboxed() || !devices.is_empty() { limit + OVERHEAD } else { Duration::ZERO }
}

/// The properties that close every device to a unit but these, if any is named. A pattern is for the file's name.
fn only_devices(fs: &HostFs, devices: &[String]) -> Vec<String> {
    let found =
        devices.iter().flat_map(|name| fs.list(parent(name)).into_iter().flatten().filter(move |it| fits(name, it)));
    let policy = devices.first().map(|_| "DevicePolicy=closed".to_owned());
    found.map(|device| format!("DeviceAllow={device} rw")).chain(policy).collect()
}

/// `argv` is `command` by the host's paths. `None` with no sandbox and no `devices`, or where systemd could not start it.
pub fn run_outside(
    fs: &HostFs,
    command: &Trusted<Command>,
    argv: &[String],
    devices: &[String],
    limit: Duration,
    output_limit: usize,
) -> Option<Output> {
    let mut tool =
        (is_sandboxed() || !devices.is_empty()).then(|| program::find_tool(fs, "systemd-run").ok()).flatten()?;
    let properties = [
        format!("RuntimeMaxSec={}ms", limit.as_millis()),
        "TimeoutStopSec=3".to_owned(),
        // It runs every few seconds while the check fails.
        "LogLevelMax=err".to_owned(),
        format!("ExecStartPre=/bin/echo {BEGUN}"),
        format!("ExecStopPost=/bin/echo {ENDED}${{SERVICE_RESULT}}"),
    ];
    let variables = command
        .get_envs()
        .filter_map(|(name, value)| Some(format!("--setenv={}={}", name.display(), value?.display())));
    tool.args(["--quiet", "--pipe", "--wait", "--collect", "--no-ask-password", "--description=A check of nodeready"])
        .args(properties.into_iter().chain(only_devices(fs, devices)).map(|property| format!("--property={property}")))
        .args(variables)
        .arg("--")
        .args(argv.iter().map(|word| word.replace('$', "$$")));
    let output =
        program::run(&mut tool, time_outside(limit, devices), output_limit + BEGUN.len() + 2 * ENDED.len()).ok()?;
    let printed = output.text.strip_prefix(BEGUN)?.trim_start_matches('\n');
    let (text, result) = printed.rsplit_once(ENDED).unwrap_or((printed, ""));
    let ending = ending(result.trim(), output.ending);
    Some(Output { ending, text: text.to_owned(), errors: output.errors })
}

/// On a busy host the unit's last step can time out, which fails systemd-run whatever the command has done.
fn ending(result: &str, of_systemd_run: Ending) -> Ending {
    match (result, of_systemd_run) {
        ("success", _) => Ending::Exited(ExitStatus::default()),
        ("timeout", _) => Ending::TimedOut,
        ("", Ending::Exited(status)) if !status.success() => Ending::TimedOut,
        (_, ending) => ending,
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn only_the_units_own_word_makes_a_failure_the_commands() {
        let code = |result| match ending(result, Ending::Exited(ExitStatus::from_raw(1 << 8))) {
            Ending::Exited(status) => status.code(),
            _ => None,
        };
        assert_eq!(["success", "exit-code", "timeout", ""].map(code), [Some(0), Some(1), None, None]);
    }
}
