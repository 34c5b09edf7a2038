//! The history as text, in which an incident takes a few lines.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::{Filter, Timeline};
use crate::base::clock::{between, date, span};
use crate::base::text::{one_line, shell_word};
use crate::check::{Reason, Status};
use crate::report::changes::Change;
use crate::store::history::{Happening, Line};

/// Changes that are closer than this belong to one incident.
const PAUSE: Duration = Duration::from_secs(600);
/// For fewer, a line that stands for them gains nothing.
const LEAST_FOLDED: usize = 4;
const NAME_LIMIT: usize = 4;
const ALL_PASSED: &Happening = &Happening::Ready(true);

struct Row<'a> {
    time: Timestamp,
    happening: &'a Happening,
}

impl<'a> Row<'a> {
    fn change(&self) -> Option<&'a Change> {
        if let Happening::Change(change) = self.happening { Some(change) } else { None }
    }

    fn ready(&self) -> Option<bool> {
        self.change().map(|change| change.ready).or(matches!(self.happening, Happening::Ready(_)).then_some(true))
    }
}

pub fn text(timeline: &Timeline, filter: &Filter, folds: bool) -> String {
    let rows = rows(&timeline.lines, filter);
    let shown = |row: &Row<'_>| line(row.time, row.ready(), &words(timeline, row.happening));
    let mut text = String::new();
    for part in parts(&rows) {
        let minor: Vec<&Change> =
            part.iter().filter(|(_, is_minor)| *is_minor).filter_map(|(row, _)| row.change()).collect();
        let folds = folds && minor.len() >= LEAST_FOLDED;
        text.extend(part.iter().filter(|(_, is_minor)| !(folds && *is_minor)).map(|(row, _)| shown(row)));
        if let Some((last, _)) = part.last().filter(|_| folds) {
            text += &line(last.time, part.iter().rev().find_map(|(row, _)| row.ready()), &summary(&minor));
        }
    }
    if text.is_empty() {
        let when = filter.start.since.map_or("in that time".to_owned(), |since| format!("since {}", date(since)));
        return format!("no check has changed {when}\n");
    }
    text
}

fn line(time: Timestamp, ready: Option<bool>, words: &str) -> String {
    format!("{}  {:9}  {words}\n", date(time), ready.map_or("", |ready| if ready { "ready" } else { "not ready" }))
}

pub fn words(timeline: &Timeline, happening: &Happening) -> String {
    match happening {
        Happening::Change(Change { check, from, to, silenced, summary, reason, .. }) => {
            let silence = if *silenced && reason.is_some() { ", silenced" } else { "" };
            format!("{} ({} -> {}{silence}): {summary}", one_line(check), from.name(), to.name())
        }
        Happening::Started(uptime) => {
            format!("nodeready started, {} after the host", span(Duration::from_secs(*uptime)))
        }
        Happening::Ready(_) => "every check that counts has passed".to_owned(),
        Happening::Silenced(silence) => silence.to_string(),
        Happening::Unsilenced(silence) => format!("this has ended: {silence}"),
        Happening::Note(note) => note.to_string(),
        Happening::Recording(name) => {
            format!("to see this moment: nodeready check --from {}", shell_word(&timeline.path_of(name)))
        }
    }
}

fn summary(changes: &[&Change]) -> String {
    let mut checks: Vec<String> = Vec::new();
    for check in changes.iter().map(|change| one_line(&change.check)) {
        checks.extend((!checks.contains(&check)).then_some(check));
    }
    let unnamed = checks.split_off(checks.len().min(NAME_LIMIT)).len();
    let others = if unnamed > 0 { format!(" and {unnamed} more") } else { String::new() };
    format!("{} more changes, of {}{others}; --all shows them", changes.len(), checks.join(", "))
}

/// A cause speaks for the checks that it blocks, and each start has checks that wait for their first probe.
fn is_news(Change { from, to, reason, .. }: &Change) -> bool {
    let was_quiet = *from <= Status::Pass || *from == Status::Blocked;
    *to != Status::Blocked
        && !(was_quiet && *to <= Status::Pass)
        && reason.as_deref() != Some(Reason::NotProbedYet.name())
}

/// The news, and whatever else it takes to show each change of the verdict.
fn rows<'a>(lines: &'a [Line], filter: &Filter) -> Vec<Row<'a>> {
    let (mut rows, mut is_ready, mut has_been_ready) = (Vec::<Row<'_>>::new(), false, false);
    for (index, line) in lines.iter().enumerate() {
        let mut row = Row { time: line.time, happening: &line.happening };
        let is_told_next = |ready| {
            let same_moment = lines[index + 1..].iter().take_while(|next| next.time == line.time);
            same_moment
                .map(|next| &next.happening)
                .any(|it| matches!(it, Happening::Change(it) if it.ready == ready && is_news(it)))
        };
        match row.happening {
            _ if !filter.checks.is_empty() => {}
            Happening::Started(_) => (is_ready, has_been_ready) = (false, false),
            Happening::Change(Change { from: Status::Unknown, to, ready: true, .. })
                if *to <= Status::Pass && !has_been_ready =>
            {
                row.happening = ALL_PASSED
            }
            Happening::Ready(_) if is_ready => continue,
            Happening::Change(it) if !is_news(it) && (it.ready == is_ready || is_told_next(it.ready)) => continue,
            _ => {}
        }
        is_ready = row.ready().unwrap_or(is_ready);
        has_been_ready |= is_ready;
        rows.extend(filter.keeps(line).then_some(row));
    }
    rows
}

/// Splits the rows where the line for the minor ones belongs: before a pause, a start or a recovery that is shown.
fn parts<'a, 'b>(rows: &'b [Row<'a>]) -> Vec<Vec<(&'b Row<'a>, bool)>> {
    let (mut parts, mut incident) = (Vec::<Vec<_>>::new(), Incident::default());
    for row in rows {
        let is_apart = matches!(row.happening, Happening::Started(_)) || !is_recent(incident.last, row.time);
        if is_apart {
            incident = Incident::default();
        }
        incident.last = Some(row.time);
        let is_minor = row.change().is_some_and(|change| incident.is_minor(change));
        match parts.last_mut() {
            Some(part) if !is_apart && (is_minor || row.ready() != Some(true)) => part.push((row, is_minor)),
            _ => parts.push(vec![(row, is_minor)]),
        }
    }
    parts
}

fn is_recent(earlier: Option<Timestamp>, now: Timestamp) -> bool {
    earlier.and_then(|earlier| between(earlier, now)).is_some_and(|pause| pause < PAUSE)
}

#[derive(Default)]
struct Incident<'a> {
    last: Option<Timestamp>,
    is_down: bool,
    /// When each check last got each status and reason.
    seen: HashMap<(&'a str, &'static str, Option<&'a str>, bool), Timestamp>,
    /// The checks that have failed since the node was last ready, in their order.
    failed: Vec<&'a str>,
}

impl<'a> Incident<'a> {
    /// A repeat is minor. So is all that happens while the node is down, but for the first failure of each check,
    /// and each new reason of the check that failed first.
    fn is_minor(&mut self, change: &'a Change) -> bool {
        let (check, was_down) = (change.check.as_str(), std::mem::replace(&mut self.is_down, !change.ready));
        let key = (check, change.to.name(), change.reason.as_deref(), change.silenced);
        let is_repeat = is_recent(self.seen.insert(key, change.time), change.time);
        let is_cause = change.to == Status::Fail && self.failed.iter().skip(1).all(|it| *it != check);
        if change.ready {
            self.failed.clear();
        } else if change.to == Status::Fail && !self.failed.contains(&check) {
            self.failed.push(check);
        }
        is_repeat || (was_down && !change.ready && !is_cause)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each line is `SECOND CHECK FROM TO REASON READY`. Gives the text without its dates.
    fn shown(changes: &str, filter: &Filter, folds: bool) -> Vec<String> {
        let line = |line: &str| {
            let [second, check, from, to, reason, ready] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                panic!()
            };
            let time = Timestamp::from_second(second.parse().unwrap()).unwrap();
            let change = json!({"seq": 1, "time": time, "check": check, "from": from, "to": to, "reason": reason,
                "scope": "host", "summary": reason, "ready": ready == "yes"});
            Line::new(1, time, Happening::Change(serde_json::from_value(change).unwrap()))
        };
        let timeline = Timeline { lines: changes.lines().map(line).collect(), ..Timeline::default() };
        text(&timeline, filter, folds).lines().map(|line| line[25..].to_owned()).collect()
    }

    #[test]
    fn a_restart_loop_takes_a_few_lines_that_name_each_cause_and_the_end() {
        let round = |at: u32| {
            format!(
                "{at} runtime.unit warn fail RestartLoop no\n{at} pods.system pass unknown Timeout no\n\
                 {at} runtime.unit fail warn Restarted no\n{at} pods.system unknown pass - no\n"
            )
        };
        let changes = format!(
            "0 runtime.unit pass fail Exited no\n{}70 host.swap pass fail SwapOn no\n75 host.swap fail pass - no\n\
             80 runtime.unit warn pass - yes\n9000 runtime.unit pass fail Exited no",
            (1..=6).map(|it| round(it * 10)).collect::<String>()
        );
        assert_eq!(
            shown(&changes, &Filter::default(), true),
            [
                "not ready  runtime.unit (pass -> fail): Exited",
                "not ready  runtime.unit (warn -> fail): RestartLoop",
                "not ready  host.swap (pass -> fail): SwapOn",
                "not ready  24 more changes, of pods.system, runtime.unit, host.swap; --all shows them",
                "ready      runtime.unit (warn -> pass): -",
                "not ready  runtime.unit (pass -> fail): Exited",
            ]
        );
        assert_eq!(shown(&changes, &Filter::default(), false).len(), changes.lines().count());
    }

    #[test]
    fn flaps_fold_into_a_line_with_the_last_verdict() {
        let flaps: String = (0..100).map(|at| format!("{at} a pass fail Gone no\n{at} a fail pass - yes\n")).collect();
        let text = shown(&(flaps + "100 a pass fail Gone no"), &Filter::default(), true);
        assert_eq!(
            text[1..],
            ["ready      a (fail -> pass): -", "not ready  199 more changes, of a; --all shows them"]
        );
    }

    #[test]
    fn a_blocked_check_shows_when_it_is_asked_for_or_alone_changes_the_verdict() {
        let changes = "0 a warn pass - yes\n1 b pass blocked X no\n1 a pass fail X no\n2 a fail pass - no\n3 b blocked pass - yes";
        let checks = |filter| shown(changes, &filter, true).iter().map(|line| &line[11..12]).collect::<String>();
        assert_eq!(
            [checks(Filter::default()), checks(Filter { checks: vec!["b".into()], ..Filter::default() })],
            ["aaab", "bb"]
        );
    }
}
