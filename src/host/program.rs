//! Runs a program under a deadline and a size limit, in a process group of its own, which ends with it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use super::trust::first_line_of_script;
use super::{HostFs, Trusted};
use crate::base::lock;
use crate::facts::{ErrorKind, ProbeError};

/// What systemd gives a service.
pub const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const TOOL_DIRECTORIES: [&str; 4] = ["/usr/bin", "/bin", "/usr/sbin", "/sbin"];
const TOOL_OUTPUT_LIMIT: usize = 4 << 20;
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

/// One of the host's own tools, or the one at that path. One that is not installed is `Missing`.
pub fn find_tool(fs: &HostFs, name: &str) -> Result<Trusted<Command>, ProbeError> {
    let found =
        TOOL_DIRECTORIES.iter().map(|directory| crate::base::text::join(directory, name)).find(|it| !fs.lacks(it));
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
    lock(&GROUPS).push(group);
    // It must not share the daemon's protection from the OOM killer.
    let _ = std::fs::write(format!("/proc/{group}/oom_score_adj"), "0");
    let watched = watch(&mut child, Instant::now() + limit, output_limit);
    let _ = killpg(group, Signal::SIGKILL);
    let _ = child.kill();
    lock(&GROUPS).retain(|other| *other != group);
    let (status, (cut_short, printed)) = (child.wait()?, watched?);
    let [text, errors] = printed.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(Output { ending: cut_short.unwrap_or(Ending::Exited(status)), text, errors })
}

/// Reads its stdout and stderr until it exits, or has to be cut short.
fn watch(child: &mut Child, deadline: Instant, output_limit: usize) -> io::Result<(Option<Ending>, [Vec<u8>; 2])> {
    // Linux 4.18 has no pidfd, so a pipe that closes at the exit stands in.
    let ((exit, running), pid) = (io::pipe()?, Pid::from_raw(child.id().cast_signed()));
    std::thread::Builder::new().spawn(move || {
        // It stays a zombie for now, so that its pid cannot pass to another group before the kill.
        while waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT) == Err(Errno::EINTR) {}
        drop(running);
    })?;
    let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from), Some(exit.into())];
    let (mut pipes, mut printed) = (pipes.map(|pipe| pipe.map(File::from)), <[Vec<u8>; 3]>::default());
    let cut_short = loop {
        let has_exited = pipes[2].is_none();
        let patience = if has_exited { Duration::ZERO } else { deadline - Instant::now() };
        let has_more = read_some(&mut pipes, &mut printed, patience);
        printed[1].truncate(ERRORS_LIMIT);
        match () {
            () if printed[0].len() > output_limit => break Some(Ending::Flooded),
            () if has_exited && !has_more => break None,
            () if Instant::now() >= deadline => break pipes[2].is_some().then_some(Ending::TimedOut),
            () => {}
        }
    };
    let [text, errors, _] = printed;
    Ok((cut_short, [text, errors]))
}

/// For a helper that is about to exit.
pub fn kill_all() {
    for group in lock(&GROUPS).iter() {
        let _ = killpg(*group, Signal::SIGKILL);
    }
}

/// Waits for output, and says whether any came.
fn read_some(pipes: &mut [Option<File>], printed: &mut [Vec<u8>], patience: Duration) -> bool {
    let mut watched: Vec<PollFd<'_>> =
        pipes.iter().flatten().map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
    let _ = poll(&mut watched, PollTimeout::try_from(patience.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX));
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

/// Why a file that exists cannot be started with "No such file": what it names on its first line is not there.
pub fn missing_interpreter(fs: &HostFs, program: &str) -> Option<String> {
    let line = first_line_of_script(fs, program)?;
    let interpreter = line.split_whitespace().next()?;
    if line.ends_with('\r') {
        return Some(format!("{program} has Windows line endings (CRLF); save it with LF"));
    }
    fs.lacks(interpreter).then(|| format!("{program} needs the interpreter {interpreter}, which is missing"))
}
