//! Runs a program under a deadline and a size limit, in a process group of its own, which ends with it.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use super::HostFs;
use crate::facts::{ErrorKind, ProbeError};

const TOOL_OUTPUT_LIMIT: usize = 4 << 20;
const LONGEST_POLL_MILLISECONDS: u8 = 20;

static GROUPS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

pub enum Ending {
    Exited(ExitStatus),
    TimedOut,
    Flooded,
}

pub struct Output {
    pub ending: Ending,
    /// What it had printed by then.
    pub text: String,
}

/// Runs one of the host's own tools. One that is not installed is `Missing`.
pub fn run_tool(fs: &HostFs, name: &str, arguments: &[&str], limit: Duration) -> Result<Output, ProbeError> {
    let program =
        ["/usr/bin", "/bin"].map(|directory| format!("{directory}/{name}")).into_iter().find(|it| !fs.lacks(it));
    let program = program.ok_or_else(|| ProbeError::new(ErrorKind::Missing, format!("{name} is not installed")))?;
    run(Command::new(fs.locate(&program)).args(arguments), limit, TOOL_OUTPUT_LIMIT)
        .map_err(|error| ProbeError::internal(format!("nodeready cannot start {program}: {error}")))
}

pub fn run(command: &mut Command, limit: Duration, output_limit: usize) -> io::Result<Output> {
    let mut child =
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let group = Pid::from_raw(child.id().cast_signed());
    groups().push(group);
    // It must not share the daemon's protection from the OOM killer.
    let _ = std::fs::write(format!("/proc/{group}/oom_score_adj"), "0");
    let (mut pipe, mut output, deadline) = (child.stdout.take(), Vec::new(), Instant::now() + limit);
    let mut patience = 0;
    let cut_short = loop {
        // It stays a zombie for now, so that its pid cannot pass to another group before the kill.
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        let has_exited = waitid(Id::Pid(group), flags) != Ok(WaitStatus::StillAlive);
        let has_more = read_some(&mut pipe, &mut output, patience);
        patience = if has_more { 0 } else { LONGEST_POLL_MILLISECONDS.min(patience + 1) };
        match () {
            () if output.len() > output_limit => break Some(Ending::Flooded),
            () if has_exited && !has_more => break None,
            () if Instant::now() >= deadline => break (!has_exited).then_some(Ending::TimedOut),
            () => {}
        }
    };
    let _ = killpg(group, Signal::SIGKILL);
    let _ = child.kill();
    groups().retain(|other| *other != group);
    let status = child.wait()?;
    Ok(Output {
        ending: cut_short.unwrap_or(Ending::Exited(status)),
        text: String::from_utf8_lossy(&output).into_owned(),
    })
}

/// For a helper that is about to exit.
pub fn kill_all() {
    for group in groups().iter() {
        let _ = killpg(*group, Signal::SIGKILL);
    }
}

fn groups() -> MutexGuard<'static, Vec<Pid>> {
    GROUPS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits for output, and says whether any came.
fn read_some(pipe: &mut Option<ChildStdout>, output: &mut Vec<u8>, milliseconds: u8) -> bool {
    let mut watched: Vec<PollFd<'_>> = pipe.iter().map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
    let (Ok(1), Some(open)) = (poll(&mut watched, milliseconds), pipe.as_mut()) else { return false };
    let mut chunk = [0; 16384];
    let count = open.read(&mut chunk).unwrap_or_default();
    output.extend(&chunk[..count]);
    if count == 0 {
        *pipe = None;
    }
    count > 0
}
