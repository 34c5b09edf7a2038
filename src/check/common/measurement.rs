//! The numbers behind a verdict. They change all the time, so they are in no summary or fix.

use serde::{Deserialize, Serialize};

use crate::base::Redacted;
use crate::check::redact::redacted;

/// A warning ends once this part of the whole is free beyond the level at which it began.
const WARNING_MARGIN: u64 = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// What is counted, and in which unit. This and `of` are metric labels, so they hold nothing from the node.
    pub resource: Redacted,
    /// Tells apart several of one resource.
    pub of: Redacted,
    pub used: u64,
    /// The check fails, or the kubelet evicts pods, once `used` reaches this.
    pub limit: u64,
    pub text: Redacted,
}

impl Measurement {
    pub fn new(
        resource: &'static str,
        of: &'static str,
        [used, limit]: [u64; 2],
        text: impl AsRef<str>,
    ) -> Measurement {
        Measurement { resource: redacted(resource), of: redacted(of), used, limit, text: redacted(text) }
    }
}

/// Where a quantity stands to the level at which its check warns.
#[derive(Clone, Copy, PartialEq)]
pub enum Nearness {
    Near,
    /// Just clear of that level, which does not end a warning.
    Clearing,
}

/// `headroom` is what is left before the failure. It is near when that is under `percent` of `total`.
pub fn nearness(headroom: u64, total: u64, percent: u64) -> Option<Nearness> {
    let level = u64::try_from(u128::from(total) * u128::from(percent) / 100).unwrap_or(u64::MAX);
    match headroom {
        _ if headroom < level => Some(Nearness::Near),
        _ if headroom < level.saturating_add(total / WARNING_MARGIN) => Some(Nearness::Clearing),
        _ => None,
    }
}

/// Rounded to the nearest.
pub fn percent(part: u64, total: u64) -> u128 {
    (u128::from(part) * 100 + u128::from(total) / 2).checked_div(total.into()).unwrap_or_default()
}

pub fn size(bytes: u64) -> String {
    const GIB: u64 = 1 << 30;
    if bytes < GIB { format!("{} MiB", bytes >> 20) } else { format!("{:.1} GiB", bytes as f64 / GIB as f64) }
}
