//! `nodeready wait`: asks for fresh facts until the answer has been yes for long enough.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep, sleep_until};

use super::arguments::{Output, Question};
use super::canary::{self, Interrupts, NoResult};
use super::output::{Channel, complain, error_as_json, refuse};
use super::progress::Progress;
use super::source::Source;
use super::{Exit, check};
use crate::base::Stage;
use crate::check::{POD_TRAFFIC, START};
use crate::config::Config;
use crate::http::client::Client;
use crate::monitor::Monitor;
use crate::probe::Mode;
use crate::render;
use crate::render::{Document, ErrorCode};
use crate::report::{Readiness, Selection, Target, Verdict};

/// What somebody has just set going, such as a new DaemonSet, shows within this time.
const FAIL_FAST_AFTER: Duration = Duration::from_secs(4);

/// A node that is being fixed gets time for that, and its kubelet for removing the last canary.
const CANARY_SPACING: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Terms {
    /// Zero for none.
    pub timeout: Duration,
    pub stable_for: Duration,
    pub fail_fast: bool,
    pub canary: bool,
}

pub async fn wait(daemon: Client<'_>, question: &Question, terms: Terms) -> Result<Exit, String> {
    let Terms { timeout, stable_for, fail_fast, canary } = terms;
    if !timeout.is_zero() && stable_for >= timeout {
        return Err(format!("--stable-for {stable_for:?} cannot be met within --timeout {timeout:?}"));
    }
    let is_jsonl = question.output == Some(Output::Jsonl);
    let interrupts =
        if canary { Some(Interrupts::for_canary()?) } else { is_jsonl.then(Interrupts::new).transpose()? };
    let deadline = (!timeout.is_zero()).then(|| Instant::now() + timeout);
    let source = Source::new(daemon, question.selection(), deadline);
    let mut waiter =
        Waiter { source, deadline, interrupts, fail_fast, last: None, progress: Progress::new(question.output) };
    let proven = if canary { waiter.until_canary_starts(daemon.config, question.selection()).await } else { Ok(()) };
    let is_unproven = proven.is_err();
    let outcome = match proven {
        Ok(()) => waiter.until_stable(stable_for).await,
        Err(stop) => Err(stop),
    };
    waiter.progress.finish();

    let (event, exit) = match outcome {
        Ok(()) => ("ready", Exit::Ready),
        Err(Stop::Error(why)) => return Err(why),
        Err(Stop::Canary(NoResult::Interrupted)) if is_jsonl => ("interrupted", Exit::CannotTell),
        Err(Stop::Canary(NoResult::Interrupted)) => return Ok(Exit::CannotTell),
        Err(Stop::Canary(NoResult::Refused(why))) => {
            refuse(ErrorCode::CanaryRefused, &format!("no canary was started, since {why}"));
            return Ok(Exit::CannotTell);
        }
        Err(Stop::Lasting(id, state)) => {
            complain(&format!("gave up, because {id} is not expected to pass by itself"));
            ("gave-up", state.into())
        }
        Err(Stop::OutOfTime | Stop::Canary(NoResult::OutOfTime)) => {
            let note = match (waiter.last.as_ref().is_some_and(|verdict| verdict.report.ready), is_unproven) {
                (_, true) => "; the canary has not started".to_owned(),
                (true, _) => format!("; it is ready, but has not been so for {stable_for:?}"),
                (false, _) => String::new(),
            };
            complain(&format!("timed out after {timeout:?}{note}"));
            ("timeout", Exit::NotReady)
        }
    };
    // A hung component can make the first round outlast a short timeout, and its causes are still wanted.
    let last = match waiter.last {
        None => waiter.source.old_verdict().await,
        last => last,
    };
    match last {
        // Without a canary's word, the other checks' yes is no answer.
        Some(verdict) if is_unproven && verdict.report.ready => {
            conclude(event, &verdict.selection.apply(&verdict.report.doubted()), question)
        }
        Some(verdict) => conclude(event, &verdict, question),
        None => {
            error_as_json(ErrorCode::CannotProbe, &format!("{event}, before the first answer"));
            Ok(())
        }
    }
    .map(|()| exit)
}

fn conclude(event: &'static str, verdict: &Verdict, question: &Question) -> Result<(), String> {
    match question.output {
        Some(Output::Jsonl) => Channel::Stdout.write(&Document::event(Some(event), verdict)),
        output => Channel::Stdout.show(verdict, output),
    }
}

enum Stop {
    OutOfTime,
    /// This check is not expected to pass by itself.
    Lasting(String, Readiness),
    Canary(NoResult),
    Error(String),
}

struct Waiter<'a> {
    source: Source<'a>,
    deadline: Option<Instant>,
    /// With a canary, which has to be removed first, and with a last line to print.
    interrupts: Option<Interrupts>,
    fail_fast: bool,
    last: Option<Verdict>,
    progress: Progress,
}

/// Ends `work` early at the deadline or at a signal.
async fn until_stopped<T>(
    deadline: Option<Instant>,
    interrupts: &mut Option<Interrupts>,
    work: impl Future<Output = Result<T, Stop>>,
) -> Result<T, Stop> {
    tokio::select! {
    outcome = work => outcome,
    Some(()) = OptionFuture::from(deadline.map(sleep_until)) => Err(Stop::OutOfTime),
    Some(()) = OptionFuture::from(interrupts.as_mut().map(Interrupts::any)) => Err(Stop::Canary(NoResult::Interrupted)),
    }
}

impl Waiter<'_> {
    async fn until_stable(&mut self, stable_for: Duration) -> Result<(), Stop> {
        let work = async {
            let (mut ready_since, mut lasting_since) = (None, None);
            loop {
                let verdict = self.source.next_verdict().await.map_err(Stop::Error)?;
                self.progress.show(&verdict);
                let lasting = verdict
                    .lasting()
                    .filter(|_| self.fail_fast)
                    .map(|cause| Stop::Lasting(cause.id.clone(), verdict.state));
                lasting_since = lasting.as_ref().map(|_| lasting_since.unwrap_or_else(Instant::now));
                if verdict.report.ready && !stable_for.is_zero() && self.source.has_broken(&verdict).await {
                    ready_since = None;
                }
                ready_since = verdict.report.ready.then(|| ready_since.unwrap_or_else(Instant::now));
                let headline = render::headline(&verdict);
                self.last = Some(verdict);
                if let Some(stop) =
                    lasting.filter(|_| lasting_since.is_some_and(|since| since.elapsed() >= FAIL_FAST_AFTER))
                {
                    return Err(stop);
                }
                match ready_since {
                    Some(since) if since.elapsed() >= stable_for => return Ok(()),
                    Some(_) => self.progress.say(format!("{headline}; it must stay so for {stable_for:?}")),
                    None => self.progress.say(headline),
                }
            }
        };
        until_stopped(self.deadline, &mut self.interrupts, work).await
    }

    /// A canary is tried once all else is ready, since it may be what clears `pods.start`.
    async fn until_canary_starts(&mut self, config: &Config, asked: Selection) -> Result<(), Stop> {
        let (mut others, mut with_starts) = (asked.clone(), asked.clone());
        let of_canary = [START.id, POD_TRAFFIC.id].map(String::from);
        others.exclude.extend(of_canary.clone());
        others.strict.retain(|id| !of_canary.contains(id));
        if of_canary.iter().any(|id| id == asked.target.name()) {
            others.target = Target::Stage(Stage::Runtime);
        }
        with_starts.strict.extend(of_canary);
        self.source.selection = others;
        let monitor = Monitor::start(config, Mode::Once).map_err(Stop::Error)?;
        let mut failed = None;
        loop {
            self.until_stable(Duration::ZERO)
                .await
                .inspect_err(|_| self.last = self.last.take().filter(|it| !it.report.ready).or(failed.take()))?;
            self.last = failed.take();
            self.progress.say("starting a canary".to_owned());
            let observe = async || Ok(check::observe(&monitor, config.clone()).await);
            until_stopped(self.deadline, &mut self.interrupts, observe()).await?;
            let Some(interrupts) = &mut self.interrupts else { return Ok(()) };
            let canary = canary::run(&monitor, interrupts, self.deadline).await.map_err(Stop::Canary)?;
            if canary.has_passed() {
                self.source.note_canary(canary);
                self.source.selection = asked;
                return Ok(());
            }
            let verdict =
                with_starts.apply(&until_stopped(self.deadline, &mut self.interrupts, observe()).await?.replay());
            self.progress.show(&verdict);
            self.progress.say(render::headline(&verdict));
            (failed, self.last) = (Some(verdict.clone()), Some(verdict));
            until_stopped(self.deadline, &mut self.interrupts, sleep(CANARY_SPACING).map(Ok)).await?;
        }
    }
}
