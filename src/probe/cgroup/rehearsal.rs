//! Does what a runtime does for a container, inside the cgroup that systemd has delegated to us.

use std::fs::OpenOptions;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use cgroups_rs::fs::MaxValue;
use cgroups_rs::fs::pid::PidController;

use crate::facts::cgroup::{MOUNT, Rehearsal, RehearsalStep};
use crate::host::read_regular_file;

const SCRATCH: &str = "rehearsal";
/// A cgroup that enables controllers for its children may hold no process, so ours move here.
const LEAF: &str = "daemon";
const TRIAL_LIMIT: MaxValue = MaxValue::Value(64);

pub fn rehearse(mount: &Path, cgroup: &str) -> Rehearsal {
    let own = mount.join(cgroup.trim_start_matches('/'));
    let scratch = own.join(SCRATCH);
    let tried = vacate(&own)
        .and_then(|()| step(RehearsalStep::Make, make(&scratch)))
        .and_then(|()| exercise(mount, &own, &scratch));
    let removed = std::fs::remove_dir(&scratch);
    Rehearsal {
        path: format!("{MOUNT}{cgroup}"),
        failure: tried.and_then(|()| step(RehearsalStep::Remove, removed)).err(),
    }
}

fn vacate(own: &Path) -> Result<(), (RehearsalStep, i32)> {
    step(RehearsalStep::Make, make(&own.join(LEAF)))?;
    for pid in step(RehearsalStep::Move, read(&own.join("cgroup.procs")))?.lines() {
        match write(&own.join(LEAF).join("cgroup.procs"), pid) {
            Err(error) if error.raw_os_error() == Some(nix::libc::ESRCH) => {}
            moved => step(RehearsalStep::Move, moved)?,
        }
    }
    Ok(())
}

fn exercise(mount: &Path, own: &Path, scratch: &Path) -> Result<(), (RehearsalStep, i32)> {
    // Our unit asks for no controller, since that would mask the very fault that we look for.
    let offered = step(RehearsalStep::ReadBack, read(&own.join("cgroup.controllers")))?;
    if !offered.split_whitespace().any(|controller| controller == "pids") {
        return Ok(());
    }
    let control = own.join("cgroup.subtree_control");
    step(RehearsalStep::Enable, write(&control, "+pids"))?;
    let pids = PidController::new(scratch.to_owned(), mount.to_owned(), true);
    let limit = pids.set_pid_max(TRIAL_LIMIT).and_then(|()| pids.get_pid_max());
    step(RehearsalStep::Disable, write(&control, "-pids"))?;
    if limit.is_ok_and(|limit| limit == TRIAL_LIMIT) { Ok(()) } else { Err((RehearsalStep::ReadBack, nix::libc::EIO)) }
}

fn step<T>(step: RehearsalStep, outcome: io::Result<T>) -> Result<T, (RehearsalStep, i32)> {
    outcome.map_err(|error| (step, error.raw_os_error().unwrap_or(nix::libc::EIO)))
}

/// One that a killed daemon left behind is used again.
fn make(cgroup: &Path) -> io::Result<()> {
    std::fs::create_dir(cgroup)
        .or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

fn read(file: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&read_regular_file(file, 1 << 16)?).into_owned())
}

fn write(file: &Path, text: &str) -> io::Result<()> {
    OpenOptions::new().write(true).open(file)?.write_all(text.as_bytes())
}
