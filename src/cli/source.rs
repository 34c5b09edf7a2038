//! Verdicts for a caller who waits: from the daemon, or else from probes of our own.

use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};

use crate::check::Scope;
use crate::config::Config;
use crate::http::client::fetch_report;
use crate::monitor::Monitor;
use crate::probe::Mode;
use crate::report::{Report, Selection, Verdict};

const POLL_SPACING: Duration = Duration::from_secs(1);
/// After this long a wait stops hurrying the probes, since a unit may wait for days.
const HURRY_LIMIT: Duration = Duration::from_secs(300);

pub struct Source<'a> {
    config: &'a Config,
    selection: Selection,
    /// Once no daemon has answered.
    own: Option<Monitor>,
    began: Instant,
    due: Instant,
    /// Whether to ask for fresh facts although the usual ones say no.
    hurries: bool,
}

impl<'a> Source<'a> {
    pub fn new(config: &'a Config, selection: Selection) -> Source<'a> {
        Source { config, selection, own: None, began: Instant::now(), due: Instant::now(), hurries: true }
    }

    /// A yes always rests on facts gathered after this call.
    pub async fn next_verdict(&mut self) -> Result<Verdict, String> {
        sleep_until(self.due).await;
        self.due = Instant::now() + POLL_SPACING;
        // A frozen daemon still accepts connections, which the plain request finds out sooner.
        let mut verdict = self.ask(false).await?;
        self.selection.verify(&verdict.report)?;
        if verdict.report.ready || self.hurries {
            verdict = self.ask(true).await?;
        }
        // A whole fleet may be waiting for one API server, which must not be asked each second by all of them.
        let is_shared = verdict.obstacles().iter().any(|entry| entry.scope == Scope::Cluster);
        self.hurries = !is_shared && self.began.elapsed() < HURRY_LIMIT;
        Ok(verdict)
    }

    async fn ask(&mut self, fresh: bool) -> Result<Verdict, String> {
        if self.own.is_none()
            && let Ok(report) = fetch_report(self.config, fresh).await
        {
            return Ok(self.selection.apply(&report));
        }
        let monitor = self.own.take().map_or_else(|| Monitor::start(self.config, Mode::Command), Ok)?;
        let monitor = self.own.insert(monitor);
        let report = if fresh {
            monitor.fresh_report().await.unwrap_or_else(|doubted| doubted)
        } else {
            monitor.latest().report.clone()
        };
        Ok(self.selection.apply(&report))
    }

    /// What is known without a new run, which is never a yes.
    pub async fn old_verdict(&self) -> Option<Verdict> {
        let report: Report = match &self.own {
            Some(monitor) => monitor.latest().report.clone(),
            None => timeout(POLL_SPACING, fetch_report(self.config, false)).await.ok()?.ok()?,
        };
        let verdict = self.selection.apply(&report);
        Some(if verdict.report.ready { self.selection.apply(&report.doubted()) } else { verdict })
    }
}
