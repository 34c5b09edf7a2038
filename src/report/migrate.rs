//! Brings recordings of an earlier format up to the present one.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Recording;
use crate::facts::custom::Outcome;
use crate::facts::{Fact, ProbeError};

#[derive(Deserialize)]
struct Format1 {
    rounds: Vec<Round1>,
}

#[derive(Deserialize)]
struct Round1 {
    facts: Facts1,
}

#[derive(Deserialize)]
struct Facts1 {
    #[serde(default)]
    custom: Fact<BTreeMap<String, Result<Outcome, ProbeError>>>,
}

/// Format 1 has one fact for all of the operator's checks.
pub fn from_format_1(bytes: &[u8], recording: &mut Recording) -> serde_json::Result<()> {
    let Format1 { rounds } = serde_json::from_slice(bytes)?;
    for (round, Round1 { facts: Facts1 { custom } }) in recording.rounds.iter_mut().zip(rounds) {
        for (name, outcome) in custom.known().into_iter().flatten() {
            let fact = round.facts.custom_checks.entry(name.clone()).or_default();
            fact.record(custom.tried, outcome.clone());
            // An error got there only at its second try.
            fact.failures *= 2;
        }
    }
    Ok(())
}
