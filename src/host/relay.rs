//! Carries requests to the helper process, and replaces one that has ended or answers nothing.

use std::collections::BTreeMap;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::helper::CHANGED;
use super::watcher::Callers;

const PING_SPACING: Duration = Duration::from_secs(1);
/// Pings are counted and not timed, so that a pause of both processes is no silence. They take less than most jobs' deadlines.
const PING_LIMIT: u32 = 4;
/// No request has this id, and no caller this number.
const PING: &[u8] = b"0 0\n";
const BACKLOG_LIMIT: usize = 4 << 20;
const RESTART_PAUSE: Duration = Duration::from_secs(1);
/// glibc would give each thread a heap and a cache, and keep what one large job has freed. Those outweigh all that the helper holds.
const SMALL_HEAP: &str =
    "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0:glibc.malloc.top_pad=32768";

pub struct Request {
    pub line: String,
    pub reply: oneshot::Sender<String>,
}

struct Helper {
    process: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    unsent: Vec<u8>,
}

struct Relay {
    queue: mpsc::Receiver<Request>,
    /// By id.
    waiting: BTreeMap<u64, Request>,
    last_id: u64,
    changed: watch::Sender<Callers>,
}

pub fn start(root: Option<&str>, changed: watch::Sender<Callers>) -> io::Result<mpsc::Sender<Request>> {
    let root = root.map(String::from);
    let helper = Helper::spawn(root.as_deref())?;
    let (requests, queue) = mpsc::channel(64);
    tokio::spawn(Relay { queue, waiting: BTreeMap::new(), last_id: 0, changed }.run(helper, root));
    Ok(requests)
}

impl Relay {
    async fn run(mut self, mut helper: Helper, root: Option<String>) {
        let mut resent_up_to = 0;
        while let Err(why) = self.carry(&mut helper).await {
            tracing::warn!("the helper process {why}; starting another");
            sleep(RESTART_PAUSE).await;
            match Helper::spawn_aside(root.clone()).await {
                Ok(next) => drop(tokio::spawn(std::mem::replace(&mut helper, next).end())),
                Err(error) => {
                    tracing::warn!("cannot start a helper process: {error}");
                    continue;
                }
            }
            // Only once, since a job may be what ends the helper.
            self.waiting.retain(|id, request| *id > resent_up_to && !request.reply.is_closed());
            self.waiting.iter().for_each(|(id, request)| helper.send(*id, request));
            resent_up_to = self.last_id;
            // Its watches have ended with it.
            self.changed.send_replace(Callers::MAX);
        }
    }

    /// Returns what is wrong with the helper, or `Ok` when nobody will ask again.
    async fn carry(&mut self, helper: &mut Helper) -> Result<(), &'static str> {
        const ENDED: &str = "has ended";
        let (mut pings, mut next_ping) = (0, Instant::now() + PING_SPACING);
        loop {
            tokio::select! {
                biased;
                line = helper.output.next_line() => {
                    self.deliver(&line.ok().flatten().ok_or(ENDED)?);
                    (pings, next_ping) = (0, Instant::now() + PING_SPACING);
                }
                written = helper.input.write(&helper.unsent), if !helper.unsent.is_empty() => {
                    helper.unsent = helper.unsent.split_off(written.map_err(|_| ENDED)?);
                }
                request = self.queue.recv() => {
                    let Some(request) = request else { return Ok(()) };
                    if self.waiting.is_empty() {
                        next_ping = Instant::now() + PING_SPACING;
                    }
                    self.last_id += 1;
                    // A helper that is silent and cannot be replaced must not gather a backlog.
                    if helper.unsent.len() < BACKLOG_LIMIT {
                        helper.send(self.last_id, &request);
                    }
                    self.waiting.insert(self.last_id, request);
                }
                () = sleep_until(next_ping), if !self.waiting.is_empty() || pings > 0 => {
                    if pings == PING_LIMIT {
                        return Err("answers nothing");
                    }
                    self.waiting.retain(|_, request| !request.reply.is_closed());
                    helper.unsent.extend(PING);
                    (pings, next_ping) = (pings + 1, Instant::now() + PING_SPACING);
                }
            }
        }
    }

    fn deliver(&mut self, line: &str) {
        let Some((id, text)) = line.split_once(' ') else { return };
        if id == CHANGED {
            self.changed.send_modify(|changed| *changed |= text.parse().unwrap_or(Callers::MAX));
        } else if let Some(request) = id.parse().ok().and_then(|id: u64| self.waiting.remove(&id)) {
            let _ = request.reply.send(text.to_owned());
        }
    }
}

impl Helper {
    fn spawn(root: Option<&str>) -> io::Result<Helper> {
        // A helper that hangs must not hold our output open, so it gets none of it.
        let mut command = Command::from(super::Trusted::own_program().into_command());
        command.arg("helper").args(root).env_remove("NOTIFY_SOCKET");
        command.env("GLIBC_TUNABLES", SMALL_HEAP);
        // It ends when its input does, and not by a signal meant for us, since it has commands to kill first.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn()?;
        let (input, output) = process.stdin.take().zip(process.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Helper { process, input, output: BufReader::new(output).lines(), unsent: Vec::new() })
    }

    /// Starting a program blocks while its disk hangs, which must not stop the answers.
    async fn spawn_aside(root: Option<String>) -> io::Result<Helper> {
        let (runtime, (sender, spawned)) = (tokio::runtime::Handle::current(), oneshot::channel());
        std::thread::Builder::new().spawn(move || {
            let _context = runtime.enter();
            let _ = sender.send(Helper::spawn(root.as_deref()));
        })?;
        spawned.await.map_err(io::Error::other)?
    }

    fn send(&mut self, id: u64, request: &Request) {
        self.unsent.extend(format!("{id} {}\n", request.line).as_bytes());
    }

    /// One that was only stopped gets the chance to kill its commands.
    async fn end(self) {
        let Helper { mut process, input, .. } = self;
        drop(input);
        if let Some(pid) = process.id() {
            let _ = kill(Pid::from_raw(pid.cast_signed()), Signal::SIGCONT);
        }
        if timeout(RESTART_PAUSE, process.wait()).await.is_err() {
            let _ = process.kill().await;
        }
    }
}
