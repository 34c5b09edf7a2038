//! The helper process. It reads `ID JOB JSON` lines and answers each with `ID JSON`.

use std::collections::HashMap;
use std::io::{BufRead, Write};
use std::sync::mpsc::{SyncSender, sync_channel};

use super::{HostFs, Job};
use crate::facts::{ErrorKind, ProbeError};

/// Requests beyond this wait behind a job that hangs. They are dropped, and their callers time out.
const QUEUE_LIMIT: usize = crate::config::custom::COUNT_LIMIT;

pub struct Lane {
    name: &'static str,
    is_concurrent: bool,
    run: fn(&HostFs, &str) -> serde_json::Result<String>,
}

impl Lane {
    pub const fn of<J: Job>() -> Lane {
        Lane {
            name: J::NAME,
            is_concurrent: J::IS_CONCURRENT,
            run: |fs, request| serde_json::to_string(&serde_json::from_slice::<J>(request.as_bytes())?.run(fs)),
        }
    }

    fn start(&'static self, fs: HostFs) -> std::io::Result<SyncSender<(String, String)>> {
        let (queue, requests) = sync_channel::<(String, String)>(QUEUE_LIMIT);
        std::thread::Builder::new().name(self.name.into()).spawn(move || {
            for (id, request) in requests {
                if !self.is_concurrent {
                    self.answer(&fs, &id, &request);
                    continue;
                }
                let (own_fs, own_id) = (fs.clone(), id.clone());
                if let Err(error) = std::thread::Builder::new().spawn(move || self.answer(&own_fs, &own_id, &request)) {
                    reply(&id, &failure(&format!("cannot start a thread: {error}")));
                }
            }
        })?;
        Ok(queue)
    }

    fn answer(&self, fs: &HostFs, id: &str, request: &str) {
        let outcome = std::panic::catch_unwind(|| (self.run)(&fs.for_one_job(), request)).ok().and_then(Result::ok);
        reply(id, &outcome.unwrap_or_else(|| failure(&format!("the helper failed at its {} job", self.name))));
    }
}

fn failure(why: &str) -> String {
    serde_json::json!({ "Err": ProbeError::new(ErrorKind::Failed, why) }).to_string()
}

fn reply(id: &str, json: &str) {
    let _ = std::io::stdout().lock().write_all(format!("{id} {json}\n").as_bytes());
}

/// Serves until the parent closes its end, which also happens when the parent is killed.
pub fn serve(root: Option<&str>, lanes: &'static [Lane]) -> std::io::Result<()> {
    let _ = nix::sys::prctl::set_name(c"nodeready-files");
    crate::host::hardening::keep_code_resident();
    let fs = HostFs::new(root);
    let start = |lane: &'static Lane| Ok((lane.name, lane.start(fs.clone())?));
    let queues = lanes.iter().map(start).collect::<std::io::Result<HashMap<_, _>>>()?;
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        let mut parts = line.splitn(3, ' ');
        if let (Some(id), Some(queue), Some(request)) =
            (parts.next(), parts.next().and_then(|name| queues.get(name)), parts.next())
        {
            let _ = queue.try_send((id.to_owned(), request.to_owned()));
        }
    }
    super::script::kill_all();
    Ok(())
}
