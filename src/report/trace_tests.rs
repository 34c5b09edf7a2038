//! Replays the lab's traces on their own clock, and holds each to its scenario and to what the daemon did on the node.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value as Json;

use super::trace::{FORMAT, Line, Outcome, Trace};
use super::{Evaluator, Report, State};
use crate::base::clock::{Moment, Tick};
use crate::check::Status;
use crate::config::{Config, Value};
use crate::facts::{Facts, SlotSet, slots};

/// One round, on a node that is not ready.
const SLACK: Duration = Duration::from_secs(1);

fn path(below: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(below)
}

fn lines(name: &str) -> impl Iterator<Item = Line> {
    let file = std::fs::File::open(path(&format!("traces/{name}.jsonl.gz"))).unwrap();
    BufReader::new(GzDecoder::new(file)).lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap())
}

/// The config and the facts after the lines so far. It reads only what has changed, since reading costs half as much as judging.
#[derive(Default)]
struct Inputs(Trace, Config, Facts);

impl Inputs {
    fn advance(&mut self, changes: &BTreeMap<String, Json>, change: fn(&mut Json)) {
        let (Inputs(trace, config, facts), mut has_all) = (self, true);
        let whole = trace.apply(changes);
        let names = changes.keys().map(|pointer| pointer.strip_prefix("/facts/")?.split('/').next());
        for name in names.collect::<BTreeSet<_>>() {
            has_all &= name.is_some_and(|name| {
                change(&mut whole["facts"][name]);
                facts.read(name, &whole["facts"][name])
            });
        }
        if !has_all {
            change(&mut whole["facts"]);
            (*config, *facts) =
                (Config::deserialize(&whole["config"]).unwrap(), Facts::deserialize(&whole["facts"]).unwrap());
        }
    }
}

/// The rounds of a trace, each with the last mark before it: `apply`, `applied`, `undo`, or none.
type Rounds = Vec<(String, Tick, Outcome)>;

/// What the daemon concluded on the node, and what today's checks conclude. `turned_off` are checks to break.
fn replay(name: &str, turned_off: &[&str], change: fn(&mut Json)) -> [Rounds; 2] {
    let (mut inputs, mut state, mut known, mut mark) = (Inputs::default(), State::default(), Vec::new(), String::new());
    let (mut then, mut today) = (Rounds::new(), Rounds::new());
    for line in lines(name) {
        match line {
            Line::Start { format, checks, state: first } => {
                assert_eq!(format, FORMAT);
                (known, state) = (checks, *first);
            }
            Line::Mark(name) => mark = name,
            Line::Round { now, changes, outcome } => {
                inputs.advance(&changes, change);
                let Inputs(_, config, facts) = &mut inputs;
                turned_off.iter().for_each(|id| config.set(&format!("checks.{id}"), Value::Text("off".into()), "test"));
                let evaluator = Evaluator { only: Some(&known), ..Evaluator::new(config) };
                let report;
                (state, report) = evaluator.advance(state, facts, now);
                then.push((mark.clone(), now.tick, outcome));
                today.push((mark.clone(), now.tick, Outcome::of(&report)));
            }
        }
    }
    [then, today]
}

struct Scenario(String);

impl Scenario {
    fn field(&self, key: &str) -> &str {
        let mut header = self.0.lines().take_while(|line| !line.is_empty());
        header.find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).unwrap_or_default().trim_matches('\'')
    }

    /// `usual` is how the node was before the fault.
    fn is_met(&self, outcome: &Outcome, usual: &Outcome) -> bool {
        let may_warn =
            |id: &str| usual.troubles.contains_key(id) || self.field("may_warn").split(' ').any(|it| it == id);
        let warnings = outcome.troubles.iter().filter(|(id, (status, _))| *status != Status::Fail && !may_warn(id));
        let blamed: BTreeSet<&str> = match outcome.ready {
            true => warnings.map(|(id, _)| id.as_str()).collect(),
            false => outcome.causes.iter().map(String::as_str).collect(),
        };
        let groups = || self.field("cause").split_whitespace().map(|group| group.split('|').collect::<BTreeSet<_>>());
        outcome.ready == (self.field("verdict") != "not-ready")
            && groups().all(|group| !group.is_disjoint(&blamed))
            && blamed.iter().all(|id| groups().any(|group| group.contains(id)))
    }
}

fn shortfall(name: &str, turned_off: &[&str]) -> Result<(), String> {
    let scenario = Scenario(
        std::fs::read_to_string(path(&format!("lab/scenarios/{}", crate::base::text::file_name(name)))).unwrap(),
    );
    let [then, today] = replay(name, turned_off, |_| {});
    let last = |rounds: &Rounds, wanted: &str| rounds.iter().rfind(|(mark, ..)| mark == wanted).map(|it| it.2.clone());
    let usual = last(&then, "").ok_or("no round comes before the fault")?;
    let settled = last(&today, "applied").ok_or("no round follows the fault")?;
    let require = |holds: bool, otherwise: String| if holds { Ok(()) } else { Err(format!("{name}: {otherwise}")) };
    require(scenario.is_met(&settled, &usual), format!("it ends with {settled:?}"))?;
    require(Some(&settled) == last(&then, "applied").as_ref(), format!("the reasons are now {settled:?}"))?;

    let first_met = |rounds: &Rounds| {
        let mut during = rounds.iter().filter(|(mark, ..)| mark.starts_with("appl"));
        during.find(|(_, _, outcome)| scenario.is_met(outcome, &usual)).map(|(_, at, _)| *at).unwrap_or_default()
    };
    let later = first_met(&today).since(first_met(&then));
    require(later <= SLACK, format!("the verdict comes {later:?} later"))?;

    let flips = |rounds: &Rounds| rounds.windows(2).filter(|pair| pair[0].2.ready != pair[1].2.ready).count();
    require(
        flips(&today) <= flips(&then),
        format!("the verdict changes {} times, and did {}", flips(&today), flips(&then)),
    )?;
    let not_ready = |rounds: &Rounds| rounds.iter().filter(|(_, _, outcome)| !outcome.ready).count();
    let is_healthy = scenario.field("verdict") != "not-ready";
    require(!is_healthy || not_ready(&today) <= not_ready(&then), "a healthy node is not ready for longer".to_owned())?;

    let lingers = |end: &Outcome| !end.ready || end.troubles.keys().any(|id| !usual.troubles.contains_key(id));
    let end = last(&today, "undo");
    require(!end.as_ref().is_some_and(lingers), format!("after the undo it has {end:?}"))
}

/// The state and the last report of one daemon.
#[derive(Default)]
struct Daemon(State, Report);

impl Daemon {
    fn round(&mut self, evaluator: &Evaluator<'_>, facts: &Facts, now: Moment) {
        (self.0, self.1) = evaluator.advance(std::mem::take(&mut self.0), facts, now);
    }
}

/// Holds a daemon that judges only when it has to against one that does so each second.
fn oversleeping(name: &str) -> Result<(), String> {
    let (mut read, mut known, mut inputs) = (Inputs::default(), Vec::new(), None);
    let (mut busy, mut idle) = (Daemon::default(), Daemon::default());
    let mut last: Option<Moment> = None;
    for line in lines(name) {
        let (now, changes) = match line {
            Line::Start { checks, state, .. } => {
                (known, busy.0, idle.0, last, inputs) = (checks, *state.clone(), *state, None, None);
                continue;
            }
            Line::Mark(_) => continue,
            Line::Round { now, changes, .. } => (now, changes),
        };
        let mut step = |now: Moment, config: &Config, facts: &Facts| {
            let evaluator = Evaluator { only: Some(&known), ..Evaluator::new(config) };
            let present = (config.clone(), undated(facts, idle.1.awaits, now.tick));
            busy.round(&evaluator, facts, now);
            if inputs.as_ref() != Some(&present) || idle.1.recheck_at.is_some_and(|due| due <= now.tick) {
                idle.round(&evaluator, facts, now);
                inputs = Some((config.clone(), undated(facts, idle.1.awaits, now.tick)));
            }
            let differs = |(one, other): &(&super::Entry, &super::Entry)| {
                !one.has_verdict_of(other) || (&one.summary, one.transient) != (&other.summary, other.transient)
            };
            busy.1.checks.iter().zip(&idle.1.checks).find(differs).map_or(Ok(()), |it| Err(format!("{name}: {it:?}")))
        };
        if let Some(from) = last {
            for passed in (1..now.tick.since(from.tick).as_secs()).map(Duration::from_secs) {
                step(Moment { tick: from.tick.after(passed), wall: from.wall + passed }, &read.1, &read.2)?;
            }
        }
        read.advance(&changes, |_| {});
        step(now, &read.1, &read.2)?;
        last = Some(now);
    }
    Ok(())
}

/// The facts without the times of their runs, but for those that are awaited, and whether they are stale.
fn undated(facts: &Facts, awaited: SlotSet, now: Tick) -> Facts {
    let mut facts = facts.clone();
    macro_rules! undate {
        ($($slot:ident)*) => {$(
            let (slot, fact) = (slots::$slot, (slots::$slot.get_mut)(&mut facts));
            let kept = |at: Tick| Tick(u64::from(now.since(at) > slot.max_age) + if awaited.overlaps(slot.set) { at.0 } else { 0 });
            fact.tried = kept(fact.tried);
            fact.last.iter_mut().for_each(|seen| seen.at = kept(seen.at));
        )*};
    }
    undate!(LAYOUT CGROUPS KNOWN_UNITS SYSTEMD JOURNAL HEALTHZ CONFIGZ RUNTIME SANDBOXES ETCD APISERVER CONTROLLER_MANAGER);
    undate!(SCHEDULER API NODES PODS RESOURCES STORAGE NETWORK CERTIFICATES SERVED ETCD_VOTERS SANDBOX_IMAGE STARTS);
    undate!(POD_ERRORS PROGRAMS KERNEL_LIMITS LOST_LAYERS SYSTEM ETCD_STATUS DELETED_FILES LINKS FIREWALL SERVICES DNS);
    undate!(DISKS KERNEL TIME_SYNC SILENCES CALLS LOOKUPS MIRRORS REGISTRIES PULL_QUEUE PROVIDER_ERRORS CSI);
    undate!(MOUNT_HELPERS MOUNTS HUNG_MOUNTS DATA_DISKS NVIDIA HANDLERS EXEC STALLS AGENTS);
    facts
}

/// Takes every `step`th, or all with `EVERY_TRACE=1`.
fn for_each_trace(step: usize, test: impl Fn(&str) -> Result<(), String> + Sync) {
    let files = glob::glob(path("traces/**/*.jsonl.gz").to_str().unwrap()).unwrap().map(Result::unwrap);
    let below = files.map(|file| file.strip_prefix(path("traces")).unwrap().display().to_string());
    let names: Vec<String> = below.map(|file| file.strip_suffix(".jsonl.gz").unwrap().to_owned()).collect();
    assert!(["healthy-worker", "crio-worker/healthy-worker"].iter().all(|it| names.iter().any(|name| name == it)));
    let step = if std::env::var_os("EVERY_TRACE").is_some() { 1 } else { step };
    let (waiting, failures) = (Mutex::new(names.iter().step_by(step)), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                let found: Vec<String> = std::iter::from_fn(next).filter_map(|name| test(name).err()).collect();
                failures.lock().unwrap().extend(found);
            });
        }
    });
    assert_eq!(failures.into_inner().unwrap(), [""; 0]);
}

#[test]
fn each_trace_gives_its_scenarios_verdict_as_soon_and_as_steadily_and_clears() {
    for_each_trace(1, |name| shortfall(name, &[]));
}

#[test]
fn rounds_that_nothing_asks_for_would_change_nothing() {
    // It judges each trace three times over, and many scenarios wait in the same way.
    for_each_trace(5, oversleeping);
}

/// Replaces what a pod, the kubelet, the runtime, a unit or a probe has said went wrong.
fn reword(facts: &mut Json) {
    let other = || Json::from("something else went wrong");
    match facts {
        Json::Array(items) => items.iter_mut().for_each(reword),
        Json::Object(fields) => {
            for (key, value) in fields {
                match (key.as_str(), value) {
                    (
                        "text" | "failed" | "pull_error" | "detail" | "quote" | "line" | "message",
                        value @ Json::String(_),
                    ) => {
                        *value = other();
                    }
                    ("last_lines", Json::Array(lines)) => lines.fill(other()),
                    ("error", Json::Array(text_and_time)) => text_and_time[0] = other(),
                    ("waiting" | "refusal", Json::Array(reason_and_text)) => reason_and_text[1] = other(),
                    (_, value) => reword(value),
                }
            }
        }
        _ => {}
    }
}

#[test]
fn with_each_error_in_other_words_a_node_is_as_ready_as_it_was() {
    for_each_trace(1, |name| {
        let [then, reworded] = replay(name, &[], reword).map(|rounds| {
            let mut course: Vec<bool> = rounds.iter().map(|(_, _, outcome)| outcome.ready).collect();
            course.dedup();
            (course, rounds.iter().rfind(|(mark, ..)| mark == "applied").map(|(_, _, outcome)| outcome.ready))
        });
        if then == reworded { Ok(()) } else { Err(format!("{name}: {then:?} has become {reworded:?}")) }
    });
}

#[test]
fn a_check_that_finds_nothing_fails_its_trace() {
    let said = shortfall("ip-forward-off", &["network.forwarding"]).unwrap_err();
    assert!(said.starts_with("ip-forward-off: it ends with Outcome { ready: true"), "{said}");
}
