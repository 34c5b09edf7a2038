//! Runs a program under a deadline and a size limit, in a process group of its own, which ends with it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use super::fs::open_regular_file;
use super::{HostFs, Trusted};
use crate::facts::{ErrorKind, ProbeError};

const TOOL_DIRECTORIES: [&str; 4] = ["/usr/bin", "/bin", "/usr/sbin", "/sbin"];
const TOOL_OUTPUT_LIMIT: usize = 4 << 20;
const LONGEST_POLL_MILLISECONDS: u8 = 20;

const ERRORS_LIMIT: usize = 8 << 10;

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
    /// The start of its stderr.
    pub errors: String,
}

/// One of the host's own tools. One that is not installed is `Missing`.
pub fn find_tool(fs: &HostFs, name: &str) -> Result<Trusted<Command>, ProbeError> {
    let found = TOOL_DIRECTORIES.iter().map(|directory| format!("{directory}/{name}")).find(|it| !fs.lacks(it));
    let program = found.ok_or_else(|| ProbeError::new(ErrorKind::Missing, format!("{name} is not installed")))?;
    Trusted::command(fs, &program, &[])
        .map_err(|why| ProbeError::new(ErrorKind::Unimplemented, format!("{program} is not run, since {why}")))
}

pub fn run_tool(fs: &HostFs, name: &str, arguments: &[&str], limit: Duration) -> Result<Output, ProbeError> {
    let mut tool = find_tool(fs, name)?;
    tool.args(arguments);
    let program = fs.name_of(tool.get_program().as_ref());
    run(&mut tool, limit, TOOL_OUTPUT_LIMIT)
        .map_err(|error| ProbeError::internal(format!("nodeready cannot start {program}: {error}")))
}

pub fn run(command: &mut Trusted<Command>, limit: Duration, output_limit: usize) -> io::Result<Output> {
    run_with_input(command, Stdio::null(), limit, output_limit)
}

pub fn run_with_input(
    command: &mut Trusted<Command>,
    input: Stdio,
    limit: Duration,
    output_limit: usize,
) -> io::Result<Output> {
    let mut child = command.process_group(0).stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let group = Pid::from_raw(child.id().cast_signed());
    groups().push(group);
    // It must not share the daemon's protection from the OOM killer.
    let _ = std::fs::write(format!("/proc/{group}/oom_score_adj"), "0");
    let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
    let (mut pipes, mut printed, deadline) =
        (pipes.map(|pipe| pipe.map(File::from)), [Vec::new(), Vec::new()], Instant::now() + limit);
    let mut patience = 0;
    let cut_short = loop {
        // It stays a zombie for now, so that its pid cannot pass to another group before the kill.
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        let has_exited = waitid(Id::Pid(group), flags) != Ok(WaitStatus::StillAlive);
        let has_more = read_some(&mut pipes, &mut printed, patience);
        printed[1].truncate(ERRORS_LIMIT);
        patience = if has_more { 0 } else { LONGEST_POLL_MILLISECONDS.min(patience + 1) };
        match () {
            () if printed[0].len() > output_limit => break Some(Ending::Flooded),
            () if has_exited && !has_more => break None,
            () if Instant::now() >= deadline => break (!has_exited).then_some(Ending::TimedOut),
            () => {}
        }
    };
    let _ = killpg(group, Signal::SIGKILL);
    let _ = child.kill();
    groups().retain(|other| *other != group);
    let status = child.wait()?;
    let [text, errors] = printed.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(Output { ending: cut_short.unwrap_or(Ending::Exited(status)), text, errors })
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
fn read_some(pipes: &mut [Option<File>; 2], printed: &mut [Vec<u8>; 2], milliseconds: u8) -> bool {
    let mut watched: Vec<PollFd<'_>> =
        pipes.iter().flatten().map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
    let _ = poll(&mut watched, milliseconds);
    let ready: Vec<bool> = watched.iter().map(|pipe| pipe.any() == Some(true)).collect();
    let (mut chunk, mut has_come) = ([0; 16384], false);
    let open = pipes.iter_mut().zip(printed).filter(|(pipe, _)| pipe.is_some());
    for ((pipe, bytes), _) in open.zip(ready).filter(|(_, is_ready)| *is_ready) {
        match pipe.as_mut().map(|open| open.read(&mut chunk)) {
            Some(Ok(count @ 1..)) => {
                bytes.extend(&chunk[..count]);
                has_come = true;
            }
            _ => *pipe = None,
        }
    }
    has_come
}

/// What follows `#!`.
pub(super) fn first_line_of_script(fs: &HostFs, program: &str) -> Option<String> {
    let mut head = Vec::new();
    open_regular_file(&fs.locate(program)).ok()?.take(256).read_to_end(&mut head).ok()?;
    Some(String::from_utf8_lossy(head.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?).into_owned())
}

/// Why a file that exists cannot be started with "No such file": what it names on its first line is not there.
pub fn missing_interpreter(fs: &HostFs, program: &str) -> Option<String> {
    let line = first_line_of_script(fs, program)?;
    let interpreter = line.split_whitespace().next()?;
    if line.ends_with('\r') {
        return Some(format!("{program} has Windows line endings (CRLF); save it with LF"));
    }
    fs.lacks(interpreter).then(|| format!("{program} needs the interpreter {interpreter}, which is missing"))
}
