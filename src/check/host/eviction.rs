//! The levels at which the kubelet reports pressure, turns new pods away and evicts.

use serde_json::Value;

use crate::base::quantity::level;
use crate::check::View;
use crate::facts::kubelet::{EVICTION_DEFAULTS, EVICTION_HARD, EVICTION_SOFT};

pub struct Threshold {
    /// As the kubelet's flags write it, such as `nodefs.available<10%`.
    pub text: String,
    pub level: u64,
}

impl Threshold {
    /// Whether `free` is under it, or clear of it by less than a tenth.
    pub fn is_near(&self, free: u64) -> bool {
        free < self.level.saturating_add(self.level / 10)
    }
}

/// The higher of a signal's hard and soft thresholds, since either sets the Node's condition at once.
pub fn threshold(view: &View<'_>, signal: &str, total: u64) -> Option<Threshold> {
    let settings = view.kubelet_settings();
    let [hard, soft] = [EVICTION_HARD, EVICTION_SOFT].map(|field| settings.get(&field));
    // Where the configuration is known, it has them already.
    let has_defaults = hard.is_none();
    let default = EVICTION_DEFAULTS
        .iter()
        .find(|(name, _)| *name == signal && has_defaults)
        .map(|(_, level)| (*level).to_owned());
    let of = |table: Option<Value>| {
        table?.get(signal).map(|level| level.as_str().map_or_else(|| level.to_string(), String::from))
    };
    let parse = |text: String| Some(Threshold { level: level(&text, total)?, text: format!("{signal}<{text}") });
    [of(hard).or(default), of(soft)].into_iter().flatten().filter_map(parse).max_by_key(|threshold| threshold.level)
}
