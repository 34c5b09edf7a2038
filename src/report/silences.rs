//! The silences and the maintenance that are in force, as a report shows them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::Redacted;
use crate::base::clock::{Moment, date, whole_second};
use crate::check::{Finding, Status};
use crate::facts::silence::Silence;

const COUNT_LIMIT: usize = 64;

/// `name` is `CHECK` or `CHECK/REASON`.
pub(super) fn is_name_of(name: &str, check: &str, reason: Option<&str>) -> bool {
    name.split_once('/').map_or(name == check, |(id, own)| id == check && Some(own) == reason)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silenced {
    /// `CHECK` or `CHECK/REASON`. Maintenance has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub covers: Option<Redacted>,
    pub by: Redacted,
    pub why: Redacted,
    pub until: Timestamp,
}

impl Silenced {
    pub fn in_force(silences: &[Silence], now: Moment) -> Vec<Silenced> {
        let shown = |silence: &Silence| {
            let (covers, until) = (silence.covers.as_ref().map(Redacted::line), whole_second(silence.end(now)?));
            Some(Silenced { covers, by: Redacted::line(&silence.by), why: Redacted::line(&silence.why), until })
        };
        silences.iter().take(COUNT_LIMIT).filter_map(shown).collect()
    }

    pub fn of<'a>(silences: &'a [Silenced], check: &str, reason: Option<&str>) -> Option<&'a Silenced> {
        let fits = |name: &str| is_name_of(name, check, reason);
        silences.iter().filter(|it| it.covers.as_deref().is_some_and(fits)).max_by_key(|it| it.until)
    }

    pub(super) fn is_silenced(silences: &[Silenced], check: &str, finding: &Finding) -> bool {
        finding.status > Status::Pass && Silenced::of(silences, check, finding.reason.map(|it| it.name())).is_some()
    }
}

impl std::fmt::Display for Silenced {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.covers {
            Some(covers) => write!(out, "{covers} is silenced")?,
            None => out.write_str("the node is in maintenance")?,
        }
        write!(out, " until {}, by {}: {}", date(self.until), self.by, self.why)
    }
}
