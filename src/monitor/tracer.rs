//! Writes each round to a trace, on a thread of its own, so that no answer waits for it.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use crate::host::{HostFs, Owners, Trusted};
use crate::render::Document;
use crate::report::trace::{Line, Outcome, Trace};
use crate::report::{Round, State};

const SIZE_LIMIT: u64 = 64 << 20;
const QUEUE_LIMIT: usize = 64;

/// With the state that it left.
type Traced = (Round, Outcome, State);

pub struct Tracer(SyncSender<Traced>);

impl Tracer {
    pub fn appending_to(path: &Path) -> io::Result<Tracer> {
        let trusted =
            Trusted::path(&HostFs::new(Some("/")), &std::path::absolute(path)?.to_string_lossy(), Owners::Root);
        let path = trusted.map_err(|why| io::Error::other(why.to_string()))?;
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&*path)?;
        let (sender, rounds) = sync_channel(QUEUE_LIMIT);
        std::thread::Builder::new().spawn(move || {
            if let Err(error) = write(file, &rounds) {
                tracing::warn!("the trace ends here: {error}");
            }
        })?;
        Ok(Tracer(sender))
    }

    /// If the writer is behind, this round is left out, and the next has its changes.
    pub fn note(&self, round: Round, outcome: Outcome, state: State) {
        let _ = self.0.try_send((round, outcome, state));
    }
}

fn write(mut file: std::fs::File, rounds: &Receiver<Traced>) -> io::Result<()> {
    let mut append = |line: Line| {
        if file.metadata()?.len() >= SIZE_LIMIT {
            return Err(io::Error::other(format!("it has reached {} MiB", SIZE_LIMIT >> 20)));
        }
        file.write_all(Document::json_line(serde_json::to_value(line)?).as_bytes())
    };
    let Ok((_, _, state)) = rounds.recv() else { return Ok(()) };
    append(Trace::start(state))?;
    let mut trace = Trace::default();
    rounds.iter().try_for_each(|(round, outcome, _)| append(trace.add(&round, outcome)))
}
