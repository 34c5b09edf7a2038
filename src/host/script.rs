//! Runs one of the operator's commands in a process group of its own, which ends with it.

use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use crate::facts::custom::OUTPUT_LIMIT;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin";
const POLL_MILLISECONDS: u8 = 20;

static GROUPS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

pub enum Ending {
    Exited(ExitStatus),
    TimedOut,
    Flooded,
}

/// How it ended, and what it had printed. Programs such as busybox go by the `name` that they are called.
pub fn run(program: &Path, name: &str, arguments: &[String], limit: Duration) -> std::io::Result<(Ending, String)> {
    let mut command = Command::new(program);
    command.arg0(name).args(arguments).env_clear().env("PATH", PATH).current_dir("/").process_group(0);
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let group = Pid::from_raw(child.id().cast_signed());
    groups().push(group);
    // It must not share the daemon's protection from the OOM killer.
    let _ = std::fs::write(format!("/proc/{group}/oom_score_adj"), "0");
    let (mut pipe, mut output, deadline) = (child.stdout.take(), Vec::new(), Instant::now() + limit);
    let cut_short = loop {
        // It stays a zombie for now, so that its pid cannot pass to another group before the kill.
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        let has_exited = waitid(Id::Pid(group), flags) != Ok(WaitStatus::StillAlive);
        let has_more = read_some(&mut pipe, &mut output);
        match () {
            () if output.len() > OUTPUT_LIMIT => break Some(Ending::Flooded),
            () if has_exited && !has_more => break None,
            () if Instant::now() >= deadline => break (!has_exited).then_some(Ending::TimedOut),
            () => {}
        }
    };
    let _ = killpg(group, Signal::SIGKILL);
    let _ = child.kill();
    groups().retain(|other| *other != group);
    let status = child.wait()?;
    Ok((cut_short.unwrap_or(Ending::Exited(status)), String::from_utf8_lossy(&output).into_owned()))
}

/// For a helper that is about to exit.
pub fn kill_all() {
    for group in groups().iter() {
        let _ = killpg(*group, Signal::SIGKILL);
    }
}

fn groups() -> std::sync::MutexGuard<'static, Vec<Pid>> {
    GROUPS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits a moment for output, and says whether any came.
fn read_some(pipe: &mut Option<ChildStdout>, output: &mut Vec<u8>) -> bool {
    let mut watched: Vec<PollFd<'_>> = pipe.iter().map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
    let (Ok(1), Some(open)) = (poll(&mut watched, POLL_MILLISECONDS), pipe.as_mut()) else { return false };
    let mut chunk = [0; 16384];
    let count = open.read(&mut chunk).unwrap_or_default();
    output.extend(&chunk[..count]);
    if count == 0 {
        *pipe = None;
    }
    count > 0
}
