//! The journal and systemd. Each is written to by a thread of its own, so that one that stalls stalls no answer.

use std::io::Write;
use std::sync::mpsc::{SyncSender, sync_channel};

use sd_notify::NotifyState;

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

pub fn start_logging() -> Result<(), String> {
    let log = NonBlockingWriter::start("log", |line| drop(std::io::stderr().write_all(line)))?;
    let subscriber = tracing_subscriber::fmt().with_writer(move || log.clone()).with_target(false);
    // The journal dates each line itself.
    if std::env::var_os("JOURNAL_STREAM").is_some() {
        subscriber.without_time().init()
    } else {
        subscriber.init()
    }
    std::panic::set_hook(Box::new(|panic| tracing::error!("{}", crate::base::redact::redact(&panic.to_string()))));
    Ok(())
}
