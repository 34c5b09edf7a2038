//! Takes the requests of `kubectl nodeready` from the Node, one a second and each once, and puts the answers there.

mod commands;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

pub use self::commands::JOBS;
use crate::base::text::one_line;
use crate::config::keys;
use crate::console::Exit;
use crate::facts::ProbeError;
use crate::facts::cluster::{OwnAnnotations, REQUEST_LIMIT};
use crate::monitor::Monitor;
use crate::net::backoff::backoff;
use crate::probe::api::Target;
use crate::publish::{Writer, reachable_node, server_now};
use crate::request::{Answer, LIFETIME, Request};
use crate::store::answers::{self, RemoveAnswers, WriteAnswer};
use crate::store::boot_file::BootFile;

const SPACING: Duration = Duration::from_secs(1);
const PROCESS_LIMIT: usize = 4;
/// Of those on the Node at once. For one more, the oldest that is complete goes.
const ANSWER_LIMIT: usize = 8;
/// More than can be taken while one is fresh, by a clock that is ahead too.
const REMEMBERED: usize = 2 * (LIFETIME.as_secs() / SPACING.as_secs()) as usize + 1;

enum Progress {
    Running,
    Unsent(String),
    Sent(Instant),
}

struct Server {
    monitor: Monitor,
    config_file: Option<PathBuf>,
    writer: Writer,
    /// By id, oldest first.
    open: Vec<(String, Progress)>,
    /// Each ends with its id and its annotation.
    running: JoinSet<(String, String)>,
    /// The ids whose files may exist. `None` until an earlier daemon's are gone.
    files: Option<Vec<String>>,
    /// When the next request may be taken. Answers do not wait for that.
    next_turn: Instant,
}

pub async fn answer_requests(monitor: Monitor, config_file: Option<PathBuf>) {
    let (mut snapshots, writer) = (monitor.subscribe(), Writer::new(&monitor));
    let mut server = Server {
        monitor,
        config_file,
        writer,
        open: Vec::new(),
        running: JoinSet::new(),
        files: None,
        next_turn: Instant::now(),
    };
    let (mut failures, mut has_more) = (0_u32, false);
    loop {
        let due_in = match () {
            () if has_more => server.next_turn - Instant::now(),
            () if server.open.is_empty() => Duration::MAX,
            () => LIFETIME,
        };
        tokio::select! {
            biased;
            Some(Ok((id, answer))) = server.running.join_next() => {
                server.open.iter_mut().filter(|it| it.0 == id).for_each(|it| it.1 = Progress::Unsent(answer.clone()));
            }
            changed = timeout(due_in, snapshots.changed()) => {
                if matches!(changed, Ok(Err(_))) {
                    return;
                }
            }
        }
        let outcome = server.advance().await;
        if let (Err(error), 0) = (&outcome, failures) {
            tracing::warn!("cannot answer a request on the Node, and will go on trying: {error}");
        }
        has_more = outcome != Ok(false);
        failures = outcome.map_or(failures.saturating_add(1), |_| 0);
        if failures > 0 {
            sleep(backoff(failures)).await;
        } else if !has_more {
            server.writer.hang_up();
        }
    }
}

impl Server {
    /// Returns whether it has to look again at the next turn.
    async fn advance(&mut self) -> Result<bool, ProbeError> {
        let is_on = self.monitor.config().is_on(&keys::KUBECTL_REQUESTS);
        let Some((target, seen)) = self.monitor.with_facts(reachable_node) else { return Ok(false) };
        let OwnAnnotations { mut requests, answers, .. } = self.writer.newest(seen).annotations;
        let next = requests.pop_first().filter(|_| is_on);
        self.open
            .retain(|(id, it)| !matches!(it, Progress::Sent(at) if at.elapsed() >= LIFETIME || !answers.contains(id)));
        if next.is_some() && self.open.len() >= ANSWER_LIMIT {
            let oldest = self.open.iter().position(|(_, it)| matches!(it, Progress::Sent(_)));
            oldest.into_iter().for_each(|index| drop(self.open.remove(index)));
        }
        let unknown = answers.into_iter().filter(|id| self.open.iter().all(|it| it.0 != *id)).collect();
        self.write_answers(&target, unknown).await?;
        self.remove_files().await;
        let Some((id, text)) = next.filter(|_| self.open.len() < ANSWER_LIMIT) else { return Ok(false) };
        if Instant::now() >= self.next_turn {
            self.writer.take_request(&target, &id).await?;
            self.start(id, text);
            self.next_turn = Instant::now() + SPACING;
        }
        Ok(true)
    }

    async fn write_answers(&mut self, target: &Target, to_remove: Vec<String>) -> Result<(), ProbeError> {
        let unsent = self.open.iter().filter_map(|(id, it)| match it {
            Progress::Unsent(answer) => Some((id.clone(), Some(answer.clone()))),
            _ => None,
        });
        let changes: Vec<_> = unsent.chain(to_remove.into_iter().map(|id| (id, None))).collect();
        if !changes.is_empty() {
            self.writer.patch_answers(target, &changes).await?;
        }
        for (_, progress) in self.open.iter_mut().filter(|(_, it)| matches!(it, Progress::Unsent(_))) {
            *progress = Progress::Sent(Instant::now());
        }
        Ok(())
    }

    async fn remove_files(&mut self) {
        let keep: Vec<String> = self.open.iter().map(|(id, _)| id.clone()).collect();
        if self.files.replace(keep.clone()).is_none_or(|files| files.iter().any(|id| !keep.contains(id)))
            && let Err(error) = self.monitor.host.for_caller("answers", answers::JOBS).run(RemoveAnswers { keep }).await
        {
            tracing::warn!("cannot remove an answer's file: {}", ProbeError::from(error));
        }
    }

    fn start(&mut self, id: String, text: Option<String>) {
        if self.open.iter().any(|it| it.0 == id && !matches!(it.1, Progress::Sent(_))) {
            return;
        }
        let (monitor, config_file) = (self.monitor.clone(), self.config_file.clone());
        let is_busy = self.running.len() >= PROCESS_LIMIT;
        let request = match text {
            _ if !is_new(&monitor, &id) => Err("that request has been carried out already".to_owned()),
            Some(text) => Request::parse(&text, monitor.with_facts(server_now).wall),
            None => Err(format!("the request is larger than {REQUEST_LIMIT} bytes")),
        };
        self.open.retain(|it| it.0 != id);
        self.open.push((id.clone(), Progress::Running));
        let answer = async move |monitor: Monitor, id: String| {
            let (request, command) = match request {
                Ok(both) => both,
                Err(why) => return Answer::refusal(Exit::Usage, &why),
            };
            tracing::info!("kubectl asks for: {}", one_line(&request.arguments.join(" ")));
            match commands::from_memory(&monitor, &command) {
                Some(answer) => answer,
                None if is_busy => Answer::refusal(
                    Exit::CannotTell,
                    &format!("the node works on {PROCESS_LIMIT} requests already. Try again later"),
                ),
                None => commands::in_process(&monitor.host, &id, request, &command, config_file).await,
            }
        };
        self.running.spawn(async move {
            let answer = std::panic::AssertUnwindSafe(answer(monitor.clone(), id.clone())).catch_unwind().await;
            let answer =
                answer.unwrap_or_else(|_| Answer::refusal(Exit::CannotTell, "the request has met a bug in nodeready"));
            let annotation = with_file(&monitor, &id, answer).await;
            (id, annotation)
        });
    }
}

/// Remembers it, also for the next daemon.
fn is_new(monitor: &Monitor, id: &str) -> bool {
    let file = BootFile::named(&monitor.config(), "requests");
    let mut taken: VecDeque<String> = file.load().unwrap_or_default();
    if taken.iter().any(|known| known == id) {
        return false;
    }
    taken.push_front(id.to_owned());
    taken.truncate(REMEMBERED);
    file.save(&taken);
    true
}

/// Gives the annotation, once a file has what that lacks.
async fn with_file(monitor: &Monitor, id: &str, answer: Answer) -> String {
    let (annotation, is_less) = answer.annotation();
    if !is_less {
        return annotation;
    }
    let job = WriteAnswer { id: id.to_owned(), json: serde_json::json!(answer).to_string() };
    match monitor.host.for_caller("answers", answers::JOBS).run(job).await {
        Ok(()) => annotation,
        Err(error) => {
            let why = format!(
                "{}nodeready: the node cannot write the whole answer: {}",
                answer.messages,
                ProbeError::from(error)
            );
            answer.saying(why).annotation().0
        }
    }
}
