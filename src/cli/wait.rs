//! `nodeready wait`: asks for fresh facts until the answer has been yes for long enough.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::Instant;

use super::Exit;
use super::arguments::{Output, Question};
use super::output::{Channel, complain};
use super::source::Source;
use crate::http::client::Client;
use crate::render;
use crate::render::Document;
use crate::report::Verdict;

const SPINNER_TICK: Duration = Duration::from_millis(120);

pub async fn wait(
    daemon: Client<'_>,
    question: &Question,
    timeout: Duration,
    stable_for: Duration,
) -> Result<Exit, String> {
    if !timeout.is_zero() && stable_for >= timeout {
        return Err(format!("--stable-for {stable_for:?} cannot be met within --timeout {timeout:?}"));
    }
    let mut waiter = Waiter {
        source: Source::new(daemon, question.selection(), (!timeout.is_zero()).then(|| Instant::now() + timeout)),
        last: None,
        progress: Progress::new(question.output),
    };
    let limit = if timeout.is_zero() { Duration::MAX } else { timeout };
    let outcome = tokio::time::timeout(limit, waiter.until_stable(stable_for)).await;
    waiter.progress.finish();
    let exit = match outcome {
        Ok(done) => done.map(|()| Exit::Ready)?,
        Err(_) => {
            // A hung component can make the first round outlast a short timeout, and its causes are still wanted.
            if waiter.last.is_none() {
                waiter.last = waiter.source.old_verdict().await;
            }
            let was_ready = waiter.last.as_ref().is_some_and(|verdict| verdict.report.ready);
            let note = if was_ready {
                format!("; it is ready, but has not been so for {stable_for:?}")
            } else {
                String::new()
            };
            complain(&format!("timed out after {timeout:?}{note}"));
            Exit::NotReady
        }
    };
    if let Some(verdict) = &waiter.last {
        Channel::Stdout.show(verdict, question.output)?;
    }
    Ok(exit)
}

struct Waiter<'a> {
    source: Source<'a>,
    last: Option<Verdict>,
    progress: Progress,
}

impl Waiter<'_> {
    async fn until_stable(&mut self, stable_for: Duration) -> Result<(), String> {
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
        let spinner = style.map(|style| ProgressBar::new_spinner().with_style(style).with_message("probing"));
        spinner.iter().for_each(|spinner| spinner.enable_steady_tick(SPINNER_TICK));
        Progress { spinner, said: String::new(), quiet: output == Output::Brief }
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
