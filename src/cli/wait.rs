//! `nodeready wait`: asks for fresh facts until the answer has been yes for long enough.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep, sleep_until};

use super::canary::{self, Interrupts, NoResult};
use super::deadlock::Lookout;
use super::progress::ProgressLine;
use super::source::{Source, start_own_probes};
use super::{Exit, Failure, check};
use crate::base::Stage;
use crate::check::{POD_TRAFFIC, START};
use crate::config::Config;
use crate::console::{Channel, complain, error_as_json, refuse};
use crate::console::{Output, Question, Terms};
use crate::facts::starts::CanaryOutcome;
use crate::http::client::Client;
use crate::probe::Mode;
use crate::render;
use crate::render::{Document, ErrorCode};
use crate::report::{Baseline, Readiness, Selection, Target, Verdict};

/// What somebody has just set going, such as a new DaemonSet, shows within this time.
const FAIL_FAST_AFTER: Duration = Duration::from_secs(4);

/// A node that is being fixed gets time for that, and its kubelet for removing the last canary.
const CANARY_SPACING: Duration = Duration::from_secs(10);

const ETCD_REDUNDANCY: &str = "etcd.redundancy";

pub async fn wait(daemon: Client<'_>, question: &Question, terms: &Terms) -> Result<Exit, Failure> {
    let Terms { timeout, stable_for, fail_fast, canary, upgrade, .. } = *terms;
    terms.verify()?;
    let baseline = terms.read_baseline()?;
    let upgrade = upgrade || baseline.is_some();
    let mut selection = question.selection();
    selection.strict.extend(upgrade.then(|| ETCD_REDUNDANCY.to_owned()));
    let (needs_canary, canary) = (canary, canary || upgrade);
    let is_jsonl = question.output == Some(Output::Jsonl);
    let interrupts =
        if canary { Some(Interrupts::for_canary()?) } else { is_jsonl.then(Interrupts::new).transpose()? };
    let deadline = (!timeout.is_zero()).then(|| Instant::now() + timeout);
    let source = Source::new(daemon, selection.clone(), deadline);
    let lookout = Lookout::new(daemon.config);
    let mut waiter = Waiter {
        source,
        lookout,
        deadline,
        interrupts,
        fail_fast,
        last: None,
        progress: ProgressLine::new(question.output),
    };
    let proven = if canary { waiter.until_canary_starts(daemon.config, selection, needs_canary).await } else { Ok(()) };
    let is_unproven = proven.is_err();
    // The canary may be what ends a warning, so it does not wait for that.
    waiter.source.baseline = baseline;
    let outcome = match proven {
        Ok(()) => waiter.until_stable(stable_for).await,
        Err(stop) => Err(stop),
    };
    waiter.progress.finish();

    let (event, exit) = match outcome {
        Ok(()) => ("ready", Exit::Ready),
        Err(Stop::Error(why)) if !daemon.config.is_whole() => return Err(Failure(ErrorCode::BadConfig, why)),
        Err(Stop::Error(why)) => return Err(why.into()),
        Err(Stop::Deadlock(why)) => {
            complain(&why);
            ("gave-up", Exit::NotReady)
        }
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
    if let Some(verdict) = &waiter.last {
        Baseline::worse_in(verdict).for_each(|what| complain(&format!("worse than the baseline: {what}")));
    }
    // A hung component can make the first round outlast a short timeout, and its causes are still wanted.
    let last = match waiter.last {
        None => waiter.source.old_verdict().await,
        last => last,
    };
    match last {
        // Without a canary's word, the other checks' yes is no answer.
        Some(verdict) if is_unproven && verdict.report.ready => {
            conclude(event, &verdict.selection.apply(&verdict.report.stale()), question)
        }
        Some(verdict) => conclude(event, &verdict, question),
        None => {
            error_as_json(ErrorCode::CannotProbe, &format!("{event}, before the first answer"));
            Ok(())
        }
    }?;
    Ok(exit)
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
    Deadlock(String),
    Canary(NoResult),
    Error(String),
}

struct Waiter<'a> {
    source: Source<'a>,
    lookout: Lookout,
    deadline: Option<Instant>,
    /// With a canary, which has to be removed first, and with a last line to print.
    interrupts: Option<Interrupts>,
    fail_fast: bool,
    last: Option<Verdict>,
    progress: ProgressLine,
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
                let deadlock = self.lookout.deadlock(&verdict);
                self.last = Some(verdict);
                if let Some(why) = deadlock {
                    return Err(Stop::Deadlock(why));
                }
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
    /// Unless it `is_needed`, a host that runs no pods does without.
    async fn until_canary_starts(&mut self, config: &Config, asked: Selection, is_needed: bool) -> Result<(), Stop> {
        let (mut others, mut with_starts) = (asked.clone(), asked.clone());
        let of_canary = [START.id, POD_TRAFFIC.id].map(String::from);
        others.exclude.extend(of_canary.clone());
        others.strict.retain(|id| !of_canary.contains(id));
        if of_canary.iter().any(|id| id == asked.target.name()) {
            others.target = Target::Stage(Stage::Runtime);
        }
        with_starts.strict.extend(of_canary);
        self.source.selection = others;
        let monitor = start_own_probes(config, Mode::Once).map_err(Stop::Error)?;
        let mut failed = None;
        loop {
            self.until_stable(Duration::ZERO)
                .await
                .inspect_err(|_| self.last = self.last.take().filter(|it| !it.report.ready).or(failed.take()))?;
            self.last = failed.take();
            let observe = async || Ok(check::observe(&monitor, config.clone()).await);
            until_stopped(self.deadline, &mut self.interrupts, observe()).await?;
            if !is_needed && monitor.facts().layout.known().is_some_and(|layout| !layout.role.runs_pods()) {
                self.source.selection = asked;
                return Ok(());
            }
            self.progress.say("starting a canary".to_owned());
            let Some(interrupts) = &mut self.interrupts else { return Ok(()) };
            let canary = canary::run(&monitor, interrupts, self.deadline).await.map_err(Stop::Canary)?;
            let (has_started, has_traffic) = (
                canary.outcome == CanaryOutcome::Started,
                canary.traffic.iter().all(|it| it.failures().next().is_none()),
            );
            let report = match has_started && has_traffic {
                true => None,
                false => Some(until_stopped(self.deadline, &mut self.interrupts, observe()).await?.replay()),
            };
            let Some(report) = report.filter(|it| !has_started || check::lacks_traffic(it)) else {
                self.source.note_canary(canary);
                self.source.selection = asked;
                return Ok(());
            };
            let verdict = with_starts.apply(&report);
            self.progress.show(&verdict);
            self.progress.say(render::headline(&verdict));
            (failed, self.last) = (Some(verdict.clone()), Some(verdict));
            until_stopped(self.deadline, &mut self.interrupts, sleep(CANARY_SPACING).map(Ok)).await?;
        }
    }
}
