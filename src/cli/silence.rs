//! `nodeready silence` and `nodeready maintenance`.

use std::time::Duration;

use serde_json::json;

use crate::base::Redacted;
use crate::base::clock::Moment;
use crate::base::text::{nearest, one_line};
use crate::check::{self, Reason};
use crate::config::custom::ID_PREFIX;
use crate::config::{Config, keys};
use crate::console::{Channel, complain, print};
use crate::console::{Format, Period};
use crate::facts::silence::Silence;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::Host;
use crate::http::client::{self, Client};
use crate::http::control;
use crate::render::Document;
use crate::report::Silenced;
use crate::store::history::{self, Happening, Line};
use crate::store::silences::{ChangeSilences, Changed, Edit, JOBS, Paths, ReadSilences, StoreSilences};

const LONGEST: Duration = Duration::from_secs(30 * 86_400);
const POLL_SPACING: Duration = Duration::from_millis(50);
const POLLS: u32 = 100;

pub enum Subject<'a> {
    Node,
    /// `CHECK` or `CHECK/REASON`, or none for the list.
    Check(Option<&'a str>),
}

pub async fn apply(config: &Config, subject: Subject<'_>, period: &Period) -> Result<(), String> {
    let helper = Host::start(config.text(&keys::HOST_ROOT))
        .map_err(|error| format!("cannot start the helper process: {error}"))?;
    let host = helper.for_caller("silence", JOBS);
    let covers = match (subject, period.is_change()) {
        (Subject::Node, true) => None,
        (Subject::Check(Some(name)), true) if period.end => Some(name.to_owned()),
        (Subject::Check(Some(name)), true) => Some(verified(config, name)?),
        (Subject::Check(None), true) => return Err("name the check, as CHECK or CHECK/REASON".to_owned()),
        (Subject::Check(Some(_)), false) => return Err("give --for and --reason, or --end".to_owned()),
        (_, false) => {
            let silences =
                host.run(ReadSilences::of_config(config)).await.map_err(|error| ProbeError::from(error).to_string())?;
            return show(&silences, period.output);
        }
    };
    // Every user of the host can read the file.
    let why = period.reason.as_deref().map(|why| Redacted::line(why).to_string());
    let added = period.length.zip(why.clone()).map(|(length, why)| new(covers.clone(), length, why)).transpose()?;
    let change = match added.clone().zip(period.length) {
        Some((silence, length)) => Edit::Add(silence, length),
        None => Edit::End { covers: covers.clone(), by: user(), why },
    };
    let changed =
        host.run(ChangeSilences(Paths::of(config), change)).await.map_err(|error| match ProbeError::from(error) {
            error if error.kind == ErrorKind::Denied => format!("this needs root: {error}"),
            error => error.to_string(),
        })?;
    let lines = history_lines(changed.ended.as_slice(), added.as_slice());
    changed.warning.iter().chain(&surprises(&changed, &covers, added.as_ref())).for_each(|words| complain(words));
    tell_daemon(config, &host, &covers).await;
    if let Err(error) = host.run(StoreSilences(Paths::of(config))).await {
        let state = if period.end {
            "it has ended, but a reboot would bring it back"
        } else {
            "it is in force, but a reboot would undo it"
        };
        complain(&format!("{state} until the daemon can store that: {}", ProbeError::from(error)));
    } else if !lines.is_empty() {
        let append = history::Append { directory: config.state_directory().to_owned(), lines };
        if let Err(error) = helper.for_caller("history", history::JOBS).run(append).await {
            complain(&format!("cannot write it in the history: {}", ProbeError::from(error)));
        }
    }
    show(&changed.left, period.output)
}

fn history_lines(ended: &[Silence], added: &[Silence]) -> Vec<String> {
    let now = Moment::now();
    let ended = Silenced::in_force(ended, now).into_iter().map(Happening::Unsilenced);
    let happenings = ended.chain(Silenced::in_force(added, now).into_iter().map(Happening::Silenced));
    happenings.filter_map(|happening| Line::new(0, now.whole_second(), happening).stored()).collect()
}

/// What the user may not expect of a change: it has met somebody else's, or has ended nothing.
fn surprises(changed: &Changed, covers: &Option<String>, added: Option<&Silence>) -> Vec<String> {
    let shown = |silence: &Silence| Silenced::in_force(std::slice::from_ref(silence), Moment::now()).pop();
    let others: Vec<&Silence> = changed.left.iter().filter(|it| it.covers == *covers && Some(*it) != added).collect();
    let outcome = match (added, &changed.ended) {
        (Some(new), old) => old
            .as_ref()
            .filter(|old| old.until > new.until)
            .and_then(shown)
            .map(|old| format!("this replaces a longer one: {old}")),
        (None, Some(old)) => {
            shown(old).filter(|_| old.by != user() || !others.is_empty()).map(|old| format!("this has ended: {old}"))
        }
        (None, None) if !others.is_empty() => Some("none has that reason, so nothing has ended".to_owned()),
        (None, None) => Some(covers.as_ref().map_or("the node was in no maintenance".to_owned(), |name| {
            format!("{} was not silenced", one_line(name))
        })),
    };
    let staying = others.into_iter().filter_map(shown).map(|other| format!("another one stays in force: {other}"));
    outcome.into_iter().chain(staying).collect()
}

fn verified(config: &Config, name: &str) -> Result<String, String> {
    let own: Vec<String> = config.custom_checks().iter().map(|check| check.id()).collect();
    let (id, reason) = name.split_once('/').map_or((name, None), |(id, reason)| (id, Some(reason)));
    // A config that has an error may have lost the very check that is meant.
    let is_own = own.iter().any(|it| it == id) || (!config.is_whole() && id.starts_with(ID_PREFIX));
    let is_any_checks = |reason: Reason| Reason::OF_UNKNOWN.contains(&reason) || is_own;
    let has_id = check::by_id(id).is_some() || is_own;
    if check::names().contains(&name)
        || (has_id && reason.is_none_or(|it| Reason::named(it).is_some_and(is_any_checks)))
    {
        return Ok(name.to_owned());
    }
    let right = nearest(name, check::names().into_iter().chain(own.iter().map(String::as_str))).unwrap_or_default();
    Err(format!("no check or reason is called `{}`; the nearest is `{right}`", one_line(name)))
}

fn user() -> String {
    let own_name = || nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten().map(|user| user.name);
    one_line(&std::env::var("SUDO_USER").ok().or_else(own_name).unwrap_or("root".to_owned()))
}

fn new(covers: Option<String>, length: Duration, why: String) -> Result<Silence, String> {
    if length < Duration::from_secs(1) || length > LONGEST {
        return Err("--for must be from 1s to 720h, which is 30d".to_owned());
    }
    if why.trim().is_empty() {
        return Err("--reason must say why".to_owned());
    }
    let now = Moment::now();
    let until = now.wall.checked_add(length).map_err(|error| error.to_string())?;
    Ok(Silence { covers, by: user(), why, until, ends: now.tick.after(length) })
}

/// Returns once a running daemon agrees with the file on `covers`, so that the work which it is for can begin.
async fn tell_daemon(config: &Config, host: &Host, covers: &Option<String>) {
    if client::order(config.control_socket(), control::SILENCES, Default::default()).await.is_err() {
        return;
    }
    let covers = covers.as_ref().map(Redacted::line);
    let end = |all: Vec<Silenced>| all.into_iter().filter(|it| it.covers == covers).map(|it| it.until).max();
    for _ in 0..POLLS {
        // Another command may have changed the file since.
        let file = host.run(ReadSilences::of_config(config)).await;
        let (Ok(file), Ok(report)) = (file, Client { config, needs_same_config: false }.report().await) else { break };
        if end(report.silences.into_iter().chain(report.maintenance).collect())
            == end(Silenced::in_force(&file, Moment::now()))
        {
            return;
        }
        tokio::time::sleep(POLL_SPACING).await;
    }
    complain("the daemon does not go by it yet: see nodeready status");
}

fn show(silences: &[Silence], format: Format) -> Result<(), String> {
    let (silences, maintenance): (Vec<Silenced>, Vec<Silenced>) =
        Silenced::in_force(silences, Moment::now()).into_iter().partition(|it| it.covers.is_some());
    match format {
        Format::Json => Channel::Stdout.write(&Document::json(
            &json!({"schema": 1, "maintenance": maintenance.first(), "all_maintenance": maintenance, "silences": silences}),
        )),
        Format::Text if silences.is_empty() && maintenance.is_empty() => {
            print("nothing is silenced, and the node is in no maintenance\n")
        }
        Format::Text => print(&maintenance.iter().chain(&silences).map(|it| format!("{it}\n")).collect::<String>()),
    }
}
