//! What a condition was last raised for, and in which boot.
//!
//! It is kept at the end of the condition's message, since a host that needs a repair may have no disk that takes a write.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;

use crate::base::name_of;

const START: &str = " [v1 ";

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Raised,
    Cleared,
    /// It was cleared, and the fault came back after a reboot.
    Returned,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Memory {
    pub phase: Phase,
    /// When that phase began.
    pub date: Timestamp,
    pub boot: String,
    pub checks: BTreeSet<String>,
}

impl Memory {
    pub fn entering(self, phase: Phase, now: Timestamp) -> Memory {
        Memory { phase, date: if self.phase == phase { self.date } else { now }, ..self }
    }

    pub fn in_message(message: &str) -> Option<Memory> {
        let words: Vec<&str> = message.rsplit_once(START)?.1.strip_suffix(']')?.split(' ').collect();
        let [phase, date, "boot", boot, "checks", checks @ ..] = &words[..] else { return None };
        Some(Memory {
            phase: [Phase::Raised, Phase::Cleared, Phase::Returned].into_iter().find(|it| name_of(it) == *phase)?,
            date: date.parse().ok()?,
            boot: (*boot).to_owned(),
            checks: checks.iter().map(|check| (*check).to_owned()).collect(),
        })
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{START}{} {} boot {} checks", name_of(self.phase), self.date, self.boot)?;
        self.checks.iter().try_for_each(|check| write!(out, " {check}"))?;
        out.write_str("]")
    }
}
