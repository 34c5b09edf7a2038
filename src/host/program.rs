//! Runs one of the host's programs, under a deadline and a size limit.

use std::io::Read;
use std::os::fd::AsFd;
use std::process::{ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::HostFs;
use crate::facts::{ErrorKind, ProbeError};

const OUTPUT_LIMIT: usize = 4 << 20;

/// What it printed in time. A program that is not installed is `Missing`.
pub fn output_of(fs: &HostFs, name: &str, arguments: &[&str], limit: Duration) -> Result<String, ProbeError> {
    let program = ["/usr/bin", "/bin"]
        .map(|directory| format!("{directory}/{name}"))
        .into_iter()
        .find(|program| fs.exists(program));
    let program = program.ok_or_else(|| ProbeError::new(ErrorKind::Missing, format!("{name} is not installed")))?;
    let mut command = Command::new(fs.locate(&program));
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(|error| ProbeError::io(&program, &error))?;
    let deadline = Instant::now() + limit;
    let output = child.stdout.take().map(|pipe| read_until(pipe, deadline)).unwrap_or_default();
    let _ = child.kill();
    let _ = child.wait();
    if output.is_empty() && Instant::now() + Duration::from_millis(10) >= deadline {
        return Err(ProbeError::new(ErrorKind::Failed, format!("{name} gave nothing in {} s", limit.as_secs())));
    }
    Ok(String::from_utf8_lossy(&output).into_owned())
}

fn read_until(mut pipe: ChildStdout, deadline: Instant) -> Vec<u8> {
    let (mut output, mut chunk) = (Vec::new(), [0; 16384]);
    while output.len() < OUTPUT_LIMIT
        && let Ok(left) = PollTimeout::try_from(deadline.saturating_duration_since(Instant::now()))
        && poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], left) == Ok(1)
        && let Ok(count @ 1..) = pipe.read(&mut chunk)
    {
        output.extend(&chunk[..count]);
    }
    output
}
