//! The journal and systemd. Each is written to by a thread of its own, so that one that stalls stalls no answer.

use std::io::Write;
use std::sync::mpsc::{SyncSender, sync_channel};

use sd_notify::NotifyState;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

use crate::base::Redacted;

/// More than this many waiting messages are dropped.
const QUEUE_LIMIT: usize = 256;

#[derive(Clone)]
pub struct NonBlockingWriter(SyncSender<Vec<u8>>);

impl NonBlockingWriter {
    fn start(name: &str, deliver: fn(&[u8])) -> Result<NonBlockingWriter, String> {
        let (queue, messages) = sync_channel::<Vec<u8>>(QUEUE_LIMIT);
        let thread = std::thread::Builder::new().name(name.into());
        let started = thread.spawn(move || messages.iter().for_each(|message| deliver(&message)));
        started.map(|_| NonBlockingWriter(queue)).map_err(|error| format!("cannot start a thread: {error}"))
    }

    pub fn to_systemd() -> Result<NonBlockingWriter, String> {
        NonBlockingWriter::start("notify", |state| {
            drop(sd_notify::notify(&[NotifyState::Custom(&String::from_utf8_lossy(state))]))
        })
    }

    pub fn notify(&self, state: NotifyState<'_>) {
        let _ = self.0.try_send(state.to_string().into());
    }
}

impl Write for NonBlockingWriter {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let _ = self.0.try_send(line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// It is given each message whole.
struct RedactingStderr;

impl Write for RedactingStderr {
    fn write(&mut self, message: &[u8]) -> std::io::Result<usize> {
        std::io::stderr().write_all(redacted(&String::from_utf8_lossy(message)).as_bytes()).map(|()| message.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// In `CHECK: STATUS: SUMMARY`, neither the check nor `pass` is the name of a secret.
fn redacted(message: &str) -> String {
    let parts: Vec<&str> = message.trim_end().splitn(3, ": ").collect();
    let is_check =
        |start: &str| matches!(start.split_whitespace().collect::<Vec<_>>()[..], [.., "INFO", id] if id.contains('.'));
    let is_change =
        matches!(parts[..], [start, status, _] if is_check(start) && status.chars().all(char::is_lowercase));
    let parts = if is_change { parts } else { vec![message.trim_end()] };
    parts.iter().map(Redacted::whole).collect::<Vec<_>>().join(": ") + "\n"
}

pub fn start_logging() -> Result<(), String> {
    let log = NonBlockingWriter::start("log", |line| drop(RedactingStderr.write(line)))?;
    log_to(move || log.clone());
    std::panic::set_hook(Box::new(|panic| tracing::error!("{}", panic.to_string().replace('\n', " "))));
    Ok(())
}

/// A command is silent unless `RUST_LOG` is set.
pub fn log_if_asked() {
    if std::env::var_os("RUST_LOG").is_some() {
        log_to(|| RedactingStderr);
    }
}

fn log_to(writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
    let usual = Targets::new().with_default(Level::INFO);
    let asked = std::env::var("RUST_LOG").ok().filter(|it| !it.is_empty()).map(|it| it.parse::<Targets>());
    let levels = asked.as_ref().and_then(|it| it.as_ref().ok()).unwrap_or(&usual).clone();
    // A library's debug lines may hold a peer's secrets.
    let most = usual.with_target("nodeready", Level::TRACE);
    let format = tracing_subscriber::fmt().with_writer(writer).with_target(false).with_max_level(Level::TRACE);
    // The journal dates each line itself.
    if std::env::var_os("JOURNAL_STREAM").is_some() {
        format.without_time().finish().with(levels).with(most).init()
    } else {
        format.finish().with(levels).with(most).init()
    }
    if let Some(Err(error)) = asked {
        tracing::warn!("RUST_LOG is not used: {error}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_passing_checks_summary_is_no_password() {
        for date in ["", "2027-01-01T03:00:00.123456Z "] {
            for change in ["pods.start: pass: a pod has started", "custom.flag: pass: /ok", "custom.token: fail: gone"]
            {
                let line = format!("{date} INFO {change}\n");
                assert_eq!(redacted(&line), line);
            }
        }
        assert!(!redacted(" INFO custom.db: fail: password=hunter2").contains("hunter2"));
        assert!(!redacted(" WARN cannot sign in: pass: hunter2").contains("hunter2"));
    }
}
