//! `nodeready wait`: asks for fresh facts until the answer has been yes for long enough.

use std::io::IsTerminal;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::{Instant, sleep, sleep_until};

use super::arguments::{Output, Question};
use super::canary::{self, Interrupts, NoResult};
use super::output::{Channel, complain};
use super::source::Source;
use super::{Exit, check};
use crate::base::Stage;
use crate::check::START;
use crate::config::Config;
use crate::facts::starts::CanaryOutcome;
use crate::http::client::Client;
use crate::monitor::Monitor;
use crate::probe::Mode;
use crate::render;
use crate::render::Document;
use crate::report::{Selection, Target, Verdict};

const SPINNER_TICK: Duration = Duration::from_millis(120);

/// A node that is being fixed gets time for that, and its kubelet for removing the last canary.
const CANARY_SPACING: Duration = Duration::from_secs(10);

pub async fn wait(
    daemon: Client<'_>,
    question: &Question,
    timeout: Duration,
    stable_for: Duration,
    with_canary: bool,
) -> Result<Exit, String> {
    if !timeout.is_zero() && stable_for >= timeout {
        return Err(format!("--stable-for {stable_for:?} cannot be met within --timeout {timeout:?}"));
    }
    let (deadline, interrupts) =
        ((!timeout.is_zero()).then(|| Instant::now() + timeout), with_canary.then(Interrupts::new).transpose()?);
    let source = Source::new(daemon, question.selection(), deadline);
    let mut waiter = Waiter { source, deadline, interrupts, last: None, progress: Progress::new(question.output) };
    let proven =
        if with_canary { waiter.until_canary_starts(daemon.config, question.selection()).await } else { Ok(()) };
    let is_unproven = proven.is_err();
    let outcome = match proven {
        Ok(()) => waiter.until_stable(stable_for).await,
        Err(stop) => Err(stop),
    };
    waiter.progress.finish();
    let exit = match outcome {
        Ok(()) => Exit::Ready,
        Err(Stop::Error(why)) => return Err(why),
        Err(Stop::Canary(NoResult::Interrupted)) => return Ok(Exit::CannotTell),
        Err(Stop::Canary(NoResult::Refused(why))) => {
            complain(&format!("no canary was started, since {why}"));
            return Ok(Exit::CannotTell);
        }
        Err(Stop::OutOfTime | Stop::Canary(NoResult::OutOfTime)) => {
            // A hung component can make the first round outlast a short timeout, and its causes are still wanted.
            if waiter.last.is_none() {
                waiter.last = waiter.source.old_verdict().await;
            }
            let note = match (waiter.last.as_ref().is_some_and(|verdict| verdict.report.ready), is_unproven) {
                (_, true) => "; the canary has not started".to_owned(),
                (true, _) => format!("; it is ready, but has not been so for {stable_for:?}"),
                (false, _) => String::new(),
            };
            complain(&format!("timed out after {timeout:?}{note}"));
            Exit::NotReady
        }
    };
    if let Some(verdict) = &waiter.last {
        // Without a canary's word, the other checks' yes is no answer.
        let doubted = (is_unproven && verdict.report.ready).then(|| verdict.selection.apply(&verdict.report.doubted()));
        Channel::Stdout.show(doubted.as_ref().unwrap_or(verdict), question.output)?;
    }
    Ok(exit)
}

enum Stop {
    OutOfTime,
    Canary(NoResult),
    Error(String),
}

struct Waiter<'a> {
    source: Source<'a>,
    deadline: Option<Instant>,
    /// With a canary, which has to be removed first.
    interrupts: Option<Interrupts>,
    last: Option<Verdict>,
    progress: Progress,
}

/// Ends `work` early at the deadline or at a signal.
async fn until_stopped<T>(
    deadline: Option<Instant>,
    interrupts: &mut Option<Interrupts>,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, Stop> {
    tokio::select! {
    outcome = work => outcome.map_err(Stop::Error),
    Some(()) = OptionFuture::from(deadline.map(sleep_until)) => Err(Stop::OutOfTime),
    Some(()) = OptionFuture::from(interrupts.as_mut().map(Interrupts::any)) => Err(Stop::Canary(NoResult::Interrupted)),
    }
}

impl Waiter<'_> {
    async fn until_stable(&mut self, stable_for: Duration) -> Result<(), Stop> {
        let work = async {
            let mut ready_since = None;
            loop {
                let verdict = self.source.next_verdict().await?;
                if verdict.report.ready && !stable_for.is_zero() && self.source.has_broken(&verdict).await {
                    ready_since = None;
                }
                ready_since = verdict.report.ready.then(|| ready_since.unwrap_or_else(Instant::now));
                let headline = render::headline(&verdict);
                self.last = Some(verdict);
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
        others.exclude.push(START.id.to_owned());
        others.strict.retain(|id| id != START.id);
        others.target = if asked.target.name() == START.id { Target::Stage(Stage::Runtime) } else { others.target };
        with_starts.strict.push(START.id.to_owned());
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
            if canary.outcome == CanaryOutcome::Started {
                self.source.note_canary(canary);
                self.source.selection = asked;
                return Ok(());
            }
            let verdict =
                with_starts.apply(&until_stopped(self.deadline, &mut self.interrupts, observe()).await?.replay());
            self.progress.say(render::headline(&verdict));
            (failed, self.last) = (Some(verdict.clone()), Some(verdict));
            until_stopped(self.deadline, &mut self.interrupts, sleep(CANARY_SPACING).map(Ok)).await?;
        }
    }
}

/// A live line on a terminal, and otherwise one plain line for each change.
struct Progress {
    spinner: Option<ProgressBar>,
    said: String,
    quiet: bool,
}

impl Progress {
    fn new(output: Option<Output>) -> Progress {
        let is_live = std::io::stderr().is_terminal()
            && anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never;
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").ok().filter(|_| is_live);
        let spinner = style.map(|style| ProgressBar::new_spinner().with_style(style).with_message("probing"));
        spinner.iter().for_each(|spinner| spinner.enable_steady_tick(SPINNER_TICK));
        Progress { spinner, said: String::new(), quiet: output == Some(Output::Brief) }
    }

    fn say(&mut self, line: String) {
        if line != self.said {
            // For `systemctl status` of nodeready-wait@.service.
            let _ = sd_notify::notify(&[sd_notify::NotifyState::Status(&line)]);
        }
        match &self.spinner {
            Some(spinner) => spinner.set_message(line.clone()),
            None if line != self.said && !self.quiet => {
                drop(Channel::Stderr.write(&Document::text(&format!("waiting: {line}"))))
            }
            None => {}
        }
        self.said = line;
    }

    fn finish(&self) {
        self.spinner.iter().for_each(ProgressBar::finish_and_clear);
    }
}
