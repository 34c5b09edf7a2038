//! Verdicts for a caller who waits: from the daemon, or else from probes of our own.

use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};

use crate::base::clock::Tick;
use crate::check::Scope;
use crate::config::Config;
use crate::facts::starts::Canary;
use crate::http::client::Client;
use crate::monitor::Monitor;
use crate::probe::Mode;
use crate::report::{Baseline, Report, Selection, Verdict};

const POLL_SPACING: Duration = Duration::from_secs(1);
/// After this long a wait stops hurrying the probes, since a unit may wait for days.
const HURRY_LIMIT: Duration = Duration::from_secs(300);
/// For a last answer that names the probes that are late.
const LAST_WORD: Duration = Duration::from_millis(250);

pub struct Source<'a> {
    daemon: Client<'a>,
    pub selection: Selection,
    pub baseline: Option<Baseline>,
    /// Once no daemon has answered.
    own: Option<Monitor>,
    began: Instant,
    /// When the caller gives up.
    deadline: Option<Instant>,
    due: Instant,
    /// Whether to ask for fresh facts although the usual ones say no.
    hurries: bool,
    /// The number of the last change that `has_broken` saw, and whether that was our own.
    seen: Option<(u64, bool)>,
}

/// With a part of the config left out, they could say yes to a node that lacks what that part asks for.
pub fn start_own_probes(config: &Config, mode: Mode) -> Result<Monitor, String> {
    if !config.is_whole() {
        return Err("this wait has to probe by itself, which takes a config with no error".to_owned());
    }
    Monitor::start(config, mode)
}

impl<'a> Source<'a> {
    pub fn new(daemon: Client<'a>, selection: Selection, deadline: Option<Instant>) -> Source<'a> {
        Source {
            daemon,
            selection,
            baseline: None,
            own: None,
            began: Instant::now(),
            deadline,
            due: Instant::now(),
            hurries: true,
            seen: None,
        }
    }

    /// A yes always rests on facts gathered after this call.
    pub async fn next_verdict(&mut self) -> Result<Verdict, String> {
        sleep_until(self.due).await;
        self.due = Instant::now() + POLL_SPACING;
        // A frozen daemon still accepts connections, which the plain request finds out sooner.
        let mut verdict = self.ask(None).await?;
        self.selection.verify(&verdict.report)?;
        if verdict.report.ready || self.hurries {
            let left =
                self.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
            // With too little time left, every probe would seem late.
            verdict = self.ask(Some(if left > 2 * POLL_SPACING { left - LAST_WORD } else { Duration::MAX })).await?;
        }
        // A whole fleet may be waiting for one API server, which must not be asked each second by all of them.
        let is_shared = verdict.obstacles().iter().any(|entry| entry.scope == Scope::Cluster);
        self.hurries = !is_shared && self.began.elapsed() < HURRY_LIMIT;
        Ok(verdict)
    }

    /// The daemon is told by whoever runs it.
    pub fn note_canary(&self, canary: Canary) {
        self.own.iter().for_each(|monitor| monitor.note_canary(canary.clone()));
    }

    /// `fresh` is how long to wait for fresh facts, if they are wanted.
    async fn ask(&mut self, fresh: Option<Duration>) -> Result<Verdict, String> {
        if self.own.is_none() {
            let report = match fresh {
                Some(limit) => self.daemon.fresh_report(&self.selection, limit).await,
                None => self.daemon.report().await,
            };
            if let Ok(report) = report {
                return Ok(self.judge(report));
            }
        }
        let monitor = self.own.take().map_or_else(|| start_own_probes(self.daemon.config, Mode::Command), Ok)?;
        let monitor = self.own.insert(monitor);
        let asked = match fresh {
            Some(limit) => {
                monitor.note_root();
                monitor.refresh_for(&self.selection, limit).await
            }
            None => Tick::default(),
        };
        let report = monitor.latest().report_since(asked, &self.selection);
        Ok(self.judge(report))
    }

    fn judge(&self, mut report: Report) -> Verdict {
        self.baseline.iter().for_each(|baseline| baseline.fail_what_is_worse(&mut report));
        self.selection.apply(&report)
    }

    /// Whether the answer may have been no at some time since the last call, though `verdict` is yes.
    pub async fn has_broken(&mut self, verdict: &Verdict) -> bool {
        let changes = match &self.own {
            Some(monitor) => Some(monitor.latest().changes.iter().cloned().collect()),
            None => self.daemon.history().await.ok().map(|history| history.changes),
        };
        let Some(changes) = changes else { return true };
        let (last, is_own) = (changes.last().map_or(0, |change| change.seq), self.own.is_some());
        let Some((seen, _)) =
            self.seen.replace((last, is_own)).filter(|&(seen, was_own)| seen <= last && was_own == is_own)
        else {
            return true;
        };
        let new: Vec<_> = changes.iter().filter(|change| change.seq > seen).collect();
        new.len() as u64 != last - seen || new.iter().any(|change| change.breaks(&verdict.report, &self.selection))
    }

    /// What is known without a new run, which is never a yes.
    pub async fn old_verdict(&self) -> Option<Verdict> {
        let report = match &self.own {
            Some(monitor) => monitor.latest().report.clone(),
            None => timeout(POLL_SPACING, self.daemon.report()).await.ok()?.ok()?,
        };
        let verdict = self.selection.apply(&report);
        Some(if verdict.report.ready { self.selection.apply(&report.stale()) } else { verdict })
    }
}
