//! `nodeready silence` and `nodeready maintenance`.

use std::time::Duration;

use serde_json::json;

use super::arguments::Format;
use super::output::{Channel, complain, print};
use crate::base::clock::{Moment, parse_duration};
use crate::base::text::{nearest, one_line};
use crate::check::{self, Reason};
use crate::config::{Config, keys};
use crate::facts::silence::Silence;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::Host;
use crate::http::client::{self, Client};
use crate::http::control;
use crate::probe::state::silences::{Change, ChangeSilences, JOBS, Places, ReadSilences, StoreSilences};
use crate::render::Document;
use crate::report::Silenced;

const LONGEST: Duration = Duration::from_secs(30 * 86_400);
const POLL_SPACING: Duration = Duration::from_millis(50);
const POLLS: u32 = 100;

#[derive(clap::Args)]
pub struct Period {
    /// How long it lasts, such as 2h
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration, requires = "reason")]
    length: Option<Duration>,
    /// Why, for those who see it
    #[arg(long, value_name = "TEXT", requires = "length")]
    reason: Option<String>,
    /// End it now
    #[arg(long, conflicts_with = "length")]
    end: bool,
    /// List those that are in force, as with no other option
    #[arg(long, conflicts_with_all = ["length", "end"])]
    list: bool,
    /// The format
    #[arg(long, short, default_value = "text")]
    output: Format,
}

pub enum Subject<'a> {
    Node,
    /// `CHECK` or `CHECK/REASON`, or none for the list.
    Check(Option<&'a str>),
}

pub async fn apply(config: &Config, subject: Subject<'_>, period: &Period) -> Result<(), String> {
    let host = Host::start(config.text(&keys::HOST_ROOT))
        .map_err(|error| format!("cannot start the helper process: {error}"))?;
    let host = host.for_caller("silence", JOBS);
    let covers = match (subject, period.end || period.length.is_some()) {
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
    let change = match period.length.zip(period.reason.as_deref()) {
        Some((length, why)) => Change::Add(new(covers.clone(), length, why)?, length),
        None => Change::End(covers.clone()),
    };
    let (silences, has_ended_one) =
        host.run(ChangeSilences(Places::of(config), change)).await.map_err(|error| match ProbeError::from(error) {
            error if error.kind == ErrorKind::Denied => format!("this needs root: {error}"),
            error => error.to_string(),
        })?;
    if period.end && !has_ended_one {
        complain(&covers.map_or("the node was in no maintenance".to_owned(), |name| {
            format!("{} was not silenced", one_line(&name))
        }));
    }
    tell_daemon(config, &silences).await;
    if let Err(error) = host.run(StoreSilences(Places::of(config))).await {
        complain(&format!(
            "it is in force, but a reboot would undo it until the daemon can store it: {}",
            ProbeError::from(error)
        ));
    }
    show(&silences, period.output)
}

fn verified(config: &Config, name: &str) -> Result<String, String> {
    let own: Vec<String> = config.custom_checks().iter().map(|check| check.id()).collect();
    let (id, reason) = name.split_once('/').map_or((name, None), |(id, reason)| (id, Some(reason)));
    let is_any_checks = |reason: Reason| Reason::OF_UNKNOWN.contains(&reason) || own.iter().any(|it| it == id);
    let has_id = check::by_id(id).is_some() || own.iter().any(|it| it == id);
    if check::names().contains(&name)
        || (has_id && reason.is_none_or(|it| Reason::named(it).is_some_and(is_any_checks)))
    {
        return Ok(name.to_owned());
    }
    let right = nearest(name, check::names().into_iter().chain(own.iter().map(String::as_str))).unwrap_or_default();
    Err(format!("no check or reason is called `{}`; the nearest is `{right}`", one_line(name)))
}

fn new(covers: Option<String>, length: Duration, why: &str) -> Result<Silence, String> {
    if length < Duration::from_secs(1) || length > LONGEST {
        return Err("--for must be from 1s to 720h".to_owned());
    }
    if why.trim().is_empty() {
        return Err("--reason must say why".to_owned());
    }
    let own_name = || nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten().map(|user| user.name);
    let (by, now) = (std::env::var("SUDO_USER").ok().or_else(own_name).unwrap_or("root".to_owned()), Moment::now());
    let until = now.wall.checked_add(length).map_err(|error| error.to_string())?;
    // Every user of the host can read the file.
    Ok(Silence {
        covers,
        by: one_line(&by),
        why: crate::base::Redacted::line(why).to_string(),
        until,
        ends: now.tick.after(length),
    })
}

/// Returns once a running daemon goes by them, so that the work which they are for can begin.
async fn tell_daemon(config: &Config, silences: &[Silence]) {
    if client::order(config.control_socket(), control::SILENCES, Default::default()).await.is_err() {
        return;
    }
    let names = |all: Vec<Silenced>| {
        all.into_iter()
            .map(|it| (it.covers.map(|it| it.to_string()), it.until, it.why.to_string()))
            .collect::<std::collections::BTreeSet<_>>()
    };
    for _ in 0..POLLS {
        match (Client { config, needs_same_config: false }).report().await {
            Ok(report)
                if names(report.silences.iter().chain(&report.maintenance).cloned().collect())
                    == names(Silenced::in_force(silences, Moment::now())) =>
            {
                return;
            }
            Ok(_) => tokio::time::sleep(POLL_SPACING).await,
            Err(_) => break,
        }
    }
    complain("the daemon does not go by it yet: see nodeready status");
}

fn show(silences: &[Silence], format: Format) -> Result<(), String> {
    let (silences, maintenance): (Vec<Silenced>, Vec<Silenced>) =
        Silenced::in_force(silences, Moment::now()).into_iter().partition(|it| it.covers.is_some());
    match format {
        Format::Json => Channel::Stdout
            .write(&Document::json(&json!({"schema": 1, "maintenance": maintenance.first(), "silences": silences}))),
        Format::Text if silences.is_empty() && maintenance.is_empty() => {
            print("nothing is silenced, and the node is in no maintenance\n")
        }
        Format::Text => print(&maintenance.iter().chain(&silences).map(|it| format!("{it}\n")).collect::<String>()),
    }
}
