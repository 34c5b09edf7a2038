//! `nodeready wait`: asks for fresh facts until the answer has been yes for long enough.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::{Instant, sleep_until};

use super::Exit;
use super::arguments::{Output, Question};
use crate::config::Config;
use crate::daemon::Monitor;
use crate::http::client::fetch_report;
use crate::render;
use crate::report::{Report, Verdict};

const POLL_SPACING: Duration = Duration::from_secs(1);
const SPINNER_TICK: Duration = Duration::from_millis(120);

pub async fn wait(
    config: &Config,
    question: &Question,
    timeout: Duration,
    stable_for: Duration,
) -> Result<Exit, String> {
    if !timeout.is_zero() && stable_for >= timeout {
        return Err(format!("--stable-for {stable_for:?} cannot be met within --timeout {timeout:?}"));
    }
    let mut waiter = Waiter { config, own: None, last: None, progress: Progress::new(question.output) };
    let limit = if timeout.is_zero() { Duration::MAX } else { timeout };
    let outcome = tokio::time::timeout(limit, waiter.until_stable(question, stable_for)).await;
    waiter.progress.finish();
    let exit = match outcome {
        Ok(done) => done.map(|()| Exit::Ready)?,
        Err(_) => {
            waiter.settle_for_old_facts(question).await;
            let was_ready = waiter.last.as_ref().is_some_and(|verdict| verdict.report.ready);
            let note = if was_ready {
                format!("; it is ready, but has not been so for {stable_for:?}")
            } else {
                String::new()
            };
            super::complain(&format!("timed out after {timeout:?}{note}"));
            Exit::NotReady
        }
    };
    if let Some(verdict) = &waiter.last {
        super::show(verdict, question.output);
    }
    Ok(exit)
}

struct Waiter<'a> {
    config: &'a Config,
    /// Our own probes, once no daemon has answered.
    own: Option<Monitor>,
    last: Option<Verdict>,
    progress: Progress,
}

impl Waiter<'_> {
    async fn until_stable(&mut self, question: &Question, stable_for: Duration) -> Result<(), String> {
        let mut ready_since = None;
        loop {
            let asked = Instant::now();
            let verdict = question.selection().apply(&self.fresh_report().await?);
            ready_since = verdict.report.ready.then(|| ready_since.unwrap_or_else(Instant::now));
            let headline = render::headline(&verdict);
            self.last = Some(verdict);
            match ready_since {
                Some(since) if since.elapsed() >= stable_for => return Ok(()),
                Some(_) => self.progress.say(format!("{headline}; it must stay so for {stable_for:?}")),
                None => self.progress.say(headline),
            }
            sleep_until(asked + POLL_SPACING).await;
        }
    }

    async fn fresh_report(&mut self) -> Result<Report, String> {
        // A frozen daemon still accepts connections, which the plain request finds out sooner.
        if self.own.is_none()
            && fetch_report(self.config, false).await.is_ok()
            && let Ok(report) = fetch_report(self.config, true).await
        {
            return Ok(report);
        }
        let monitor = self.own.take().map_or_else(|| Monitor::start(self.config, false), Ok)?;
        Ok(self.own.insert(monitor).fresh_report().await.unwrap_or_else(|doubted| doubted))
    }

    /// A hung component can make the first round outlast a short timeout, and its causes are still wanted.
    async fn settle_for_old_facts(&mut self, question: &Question) {
        let report = match &self.own {
            _ if self.last.is_some() => return,
            Some(monitor) => Some(monitor.latest().report.clone()),
            None => {
                tokio::time::timeout(POLL_SPACING, fetch_report(self.config, false)).await.ok().and_then(Result::ok)
            }
        };
        let selection = question.selection();
        self.last = report.map(|report| match selection.apply(&report) {
            verdict if verdict.report.ready => selection.apply(&report.doubted()),
            verdict => verdict,
        });
    }
}

/// A live line on a terminal, and otherwise one plain line for each change.
struct Progress {
    spinner: Option<ProgressBar>,
    said: String,
    quiet: bool,
}

impl Progress {
    fn new(output: Output) -> Progress {
        let is_live = std::io::stderr().is_terminal()
            && anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never;
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").ok().filter(|_| is_live);
        let spinner = style.map(|style| ProgressBar::new_spinner().with_style(style).with_message("looking"));
        spinner.iter().for_each(|spinner| spinner.enable_steady_tick(SPINNER_TICK));
        Progress { spinner, said: String::new(), quiet: output == Output::Brief }
    }

    fn say(&mut self, line: String) {
        match &self.spinner {
            Some(spinner) => spinner.set_message(line.clone()),
            None if line != self.said && !self.quiet => drop(writeln!(anstream::stderr(), "waiting: {line}")),
            None => {}
        }
        self.said = line;
    }

    fn finish(&self) {
        self.spinner.iter().for_each(ProgressBar::finish_and_clear);
    }
}
