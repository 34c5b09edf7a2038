//! The helper process.
//!
//! It reads `ID CALLER MILLISECONDS WATCHERS JOB JSON` lines, and answers each with `ID TAG TEXT`. A line that ends
//! after `CALLER` asks whether that caller has a job running, and is answered at once. `changed WATCHERS` comes unasked.

use std::io::{BufRead, Write};
use std::time::{Duration, Instant};

use super::pool::{Pool, Task};
use super::watcher::Watcher;
use super::{HostFs, JobKind};

/// The job's result follows, as JSON.
pub(super) const DONE: &str = "done";
/// The caller has a job that has not returned.
pub(super) const BLOCKED: &str = "blocked";
/// What went wrong in the helper follows.
pub(super) const BROKEN: &str = "broken";
pub(super) const CHANGED: &str = "changed";

/// Serves until the parent closes its end, which also happens when the parent is killed.
pub fn serve(root: Option<&str>, kinds: &[JobKind]) -> std::io::Result<()> {
    let _ = nix::sys::prctl::set_name(c"nodeready-files");
    super::hardening::keep_code_resident();
    let (fs, pool) = (HostFs::new(root), Pool::start()?);
    let mut watcher = None;
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        let mut words = line.splitn(6, ' ');
        let mut number = || words.next()?.parse::<u64>().ok();
        let (Some(id), Some(caller), deadline) = (number(), number(), number().map(Duration::from_millis)) else {
            continue;
        };
        let watchers = number().filter(|watchers| *watchers != 0);
        if watchers.is_some() && watcher.is_none() {
            watcher = Some(Watcher::start(fs.clone(), |changed| send(format!("{CHANGED} {changed}\n")))?);
        }
        let kind = words.next().and_then(|name| kinds.iter().find(|kind| kind.name == name));
        match (deadline, pool.running_for(caller), kind) {
            (None, Some(_), _) => reply(id, BLOCKED, ""),
            (None, None, _) => reply(id, BROKEN, "could not run the job in time"),
            // Both tries have timed out already, and a third would only make the caller wait.
            (Some(deadline), Some(running), _) if running >= deadline.saturating_mul(2) => reply(id, BLOCKED, ""),
            (Some(_), _, None) => reply(id, BROKEN, "does not know the job"),
            (Some(deadline), _, Some(&kind)) => {
                let (fs, request) =
                    (fs.for_one_job(watcher.clone().zip(watchers)), words.next().unwrap_or_default().to_owned());
                let work = Box::new(move || {
                    let (tag, text) = run(kind, &fs, &request);
                    reply(id, tag, &text);
                });
                pool.submit(Task { caller, expires: Instant::now() + deadline, work });
            }
        }
    }
    super::program::kill_all();
    Ok(())
}

fn run(kind: JobKind, fs: &HostFs, request: &str) -> (&'static str, String) {
    match std::panic::catch_unwind(|| (kind.run)(fs, request)) {
        Ok(Ok(json)) => (DONE, json),
        _ => (BROKEN, format!("failed at its {} job, which is a bug in nodeready", kind.name)),
    }
}

fn reply(id: u64, tag: &str, text: &str) {
    send(format!("{id} {tag} {text}\n"));
}

fn send(line: String) {
    let _ = std::io::stdout().lock().write_all(line.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_panics_is_the_helpers_own_error() {
        let kind = JobKind { name: "sums", run: |_, _| panic!("on purpose") };
        let (tag, text) = run(kind, &HostFs::new(Some("/nowhere")), "");
        assert_eq!((tag, text.as_str()), (BROKEN, "failed at its sums job, which is a bug in nodeready"));
    }
}
