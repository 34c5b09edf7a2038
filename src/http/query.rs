//! The query string of `/ready` and `/v1/report`.

use std::time::Duration;

use crate::base::clock::parse_duration;
use crate::base::text::one_line;
use crate::report::{Selection, Target, excludable, strict_named};

const KEYS: [&str; 9] =
    ["stable-for", "verbose", "fresh", "fresh-limit", "wait", "stage", "exclude", "strict", "scope"];

#[derive(Debug, Default)]
pub struct Query {
    pub selection: Selection,
    pub verbose: bool,
    pub fresh: bool,
    pub fresh_limit: Option<Duration>,
    pub wait: Duration,
    pub stable_for: Duration,
}

impl Query {
    /// A wrong value is an error, and so is a key that is nearly one of ours. Callers add others to defeat caches.
    pub fn parse(text: &str) -> Result<Query, String> {
        let mut query = Query::default();
        for (key, value) in form_urlencoded::parse(text.as_bytes()) {
            let is_on = !matches!(&*value, "0" | "false");
            let checks =
                |named: fn(&str) -> Result<String, String>| value.split(',').map(named).collect::<Result<Vec<_>, _>>();
            match (&*key, &*value) {
                ("verbose", _) => query.verbose = is_on,
                ("fresh", _) => query.fresh = is_on,
                ("fresh-limit", _) => query.fresh_limit = Some(parse_duration(&one_line(&value))?),
                ("wait", _) => query.wait = parse_duration(&one_line(&value))?,
                ("stable-for", _) => query.stable_for = parse_duration(&one_line(&value))?,
                ("stage", name) => query.selection.target = Target::named(name).map_err(|why| one_line(&why))?,
                ("exclude", _) => query.selection.exclude.extend(checks(excludable)?),
                ("strict", _) => query.selection.strict.extend(checks(strict_named)?),
                ("scope", scope @ ("host" | "cluster")) => query.selection.host_only = scope == "host",
                ("scope", other) => return Err(format!("scope must be host or cluster, not `{}`", one_line(other))),
                (other, _) => {
                    if let Some(meant) = meant(other) {
                        return Err(format!("unknown key `{}`; the nearest is `{meant}`", one_line(other)));
                    }
                }
            }
        }
        if !query.stable_for.is_zero() && query.stable_for >= query.wait {
            return Err("stable-for needs a longer wait, such as stable-for=10s&wait=1m".to_owned());
        }
        Ok(query)
    }

    /// What asks for fresh facts for `selection`.
    pub fn fresh_for(selection: &Selection, limit: Duration) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_key_only("fresh").append_pair("fresh-limit", &format!("{}ms", limit.as_millis()));
        query.append_pair("stage", selection.target.name());
        query.append_pair("scope", if selection.host_only { "host" } else { "cluster" });
        query.extend_pairs(selection.exclude.iter().map(|id| ("exclude", id)));
        query.extend_pairs(selection.strict.iter().map(|id| ("strict", id))).finish()
    }
}

fn meant(key: &str) -> Option<&'static str> {
    let key = Some(key).filter(|key| key.len() < 20)?.trim_matches(['-', '?', '[', ']', ' ']).to_lowercase();
    KEYS.into_iter().find(|known| strsim::osa_distance(&key, known) <= if known.len() > 6 { 2 } else { 1 })
}
