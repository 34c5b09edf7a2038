//! The query string of `/ready` and `/v1/report`.

use std::time::Duration;

use crate::base::clock::parse_duration;
use crate::base::text::one_line;
use crate::report::{Selection, check_named};

#[derive(Debug, Default)]
pub struct Query {
    pub selection: Selection,
    pub verbose: bool,
    pub fresh: bool,
    pub wait: Duration,
}

impl Query {
    /// Unknown keys are left alone, since callers add their own to defeat caches. A wrong value is an error.
    pub fn parse(text: &str) -> Result<Query, String> {
        let mut query = Query::default();
        for (key, value) in form_urlencoded::parse(text.as_bytes()) {
            let is_on = !matches!(&*value, "0" | "false");
            let checks = || value.split(',').map(check_named).collect::<Result<Vec<_>, _>>();
            match (&*key, &*value) {
                ("verbose", _) => query.verbose = is_on,
                ("fresh", _) => query.fresh = is_on,
                ("wait", _) => query.wait = parse_duration(&one_line(&value))?,
                ("exclude", _) => query.selection.exclude.extend(checks()?),
                ("strict", _) => query.selection.strict.extend(checks()?),
                ("scope", scope @ ("host" | "cluster")) => query.selection.host_only = scope == "host",
                ("scope", other) => return Err(format!("scope must be host or cluster, not `{}`", one_line(other))),
                _ => {}
            }
        }
        Ok(query)
    }
}
