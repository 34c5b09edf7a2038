//! The daemon's end of the helper.

use std::collections::HashMap;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::{mpsc, oneshot};

use super::Job;
use crate::facts::{ErrorKind, ProbeError};

const RESTART_PAUSE: Duration = Duration::from_secs(1);

struct Request {
    line: String,
    reply: oneshot::Sender<String>,
}

#[derive(Clone)]
pub struct Host {
    requests: mpsc::Sender<Request>,
}

impl Host {
    pub fn start(root: Option<&str>) -> std::io::Result<Host> {
        let root = root.map(String::from);
        let mut helper = spawn(root.as_deref())?;
        let (requests, mut queue) = mpsc::channel(64);
        tokio::spawn(async move {
            while relay(&mut helper, &mut queue).await.is_err() {
                tracing::warn!("the helper process ended; starting another");
                tokio::time::sleep(RESTART_PAUSE).await;
                if let Ok(next) = spawn(root.as_deref()) {
                    helper = next;
                }
            }
        });
        Ok(Host { requests })
    }

    pub async fn run<J: Job>(&self, job: J) -> Result<J::Output, ProbeError> {
        let broken = |error: serde_json::Error| {
            ProbeError::new(ErrorKind::Failed, format!("the helper's {} job: {error}", J::NAME))
        };
        let (reply, replied) = oneshot::channel();
        let line = format!("{} {}", J::NAME, serde_json::to_string(&job).map_err(broken)?);
        let exchange = async {
            self.requests.send(Request { line, reply }).await.ok()?;
            replied.await.ok()
        };
        match tokio::time::timeout(J::DEADLINE, exchange).await {
            // As bytes, so that this and a recording share one copy of the facts' parsers.
            Ok(Some(text)) => serde_json::from_slice(text.as_bytes()).map_err(broken)?,
            Ok(None) => Err(ProbeError::new(ErrorKind::Closed, "the helper process ended")),
            Err(_) => Err(ProbeError::timeout(&format!("reading the host's files ({})", J::NAME), J::DEADLINE)),
        }
    }
}

fn spawn(root: Option<&str>) -> std::io::Result<Child> {
    // This path stays valid when an upgrade replaces the file. A helper that hangs must not hold our
    // output open, so it gets none of it.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("nodeready").arg("helper").args(root).env_remove("NOTIFY_SOCKET");
    // glibc would give each of its threads a heap and a cache, which together outweigh all that it holds.
    command.env("GLIBC_TUNABLES", "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0");
    // It ends when its input does, and not by a signal meant for us, since it has commands to kill first.
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
}

/// Carries requests to one helper. Returns an error when it is gone, and `Ok` when nobody will ask again.
async fn relay(helper: &mut Child, queue: &mut mpsc::Receiver<Request>) -> std::io::Result<()> {
    let gone = || std::io::Error::from(std::io::ErrorKind::BrokenPipe);
    let mut input = helper.stdin.take().ok_or_else(gone)?;
    let mut output = BufReader::new(helper.stdout.take().ok_or_else(gone)?).lines();
    let mut waiting: HashMap<u64, oneshot::Sender<String>> = HashMap::new();
    let mut last_id = 0;
    loop {
        tokio::select! {
            request = queue.recv() => {
                let Some(request) = request else { return Ok(()) };
                last_id += 1;
                waiting.retain(|_, reply| !reply.is_closed());
                waiting.insert(last_id, request.reply);
                input.write_all(format!("{last_id} {}\n", request.line).as_bytes()).await?;
            }
            line = output.next_line() => {
                let line = line?.ok_or_else(gone)?;
                if let Some((id, text)) = line.split_once(' ')
                    && let Some(reply) = id.parse().ok().and_then(|id: u64| waiting.remove(&id))
                {
                    let _ = reply.send(text.to_owned());
                }
            }
        }
    }
}
