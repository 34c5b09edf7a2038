//! The levels at which the kubelet reports pressure, turns new pods away and evicts.

use serde_json::Value;

use crate::check::View;
use crate::facts::kubelet::{EVICTION_HARD, EVICTION_SOFT, MERGE_EVICTION};

const DEFAULTS: &[(&str, &str)] = &[
    ("memory.available", "100Mi"),
    ("nodefs.available", "10%"),
    ("nodefs.inodesFree", "5%"),
    ("imagefs.available", "15%"),
    ("imagefs.inodesFree", "5%"),
];

pub struct Threshold {
    /// As the kubelet's flags write it, such as `nodefs.available<10%`.
    pub text: String,
    pub level: u64,
}

/// The higher of a signal's hard and soft thresholds, since either sets the Node's condition at once.
pub fn threshold(view: &View<'_>, signal: &str, total: u64) -> Option<Threshold> {
    let settings = view.kubelet_settings();
    let [hard, soft] = [EVICTION_HARD, EVICTION_SOFT].map(|field| settings.get(&field));
    // Setting any hard threshold drops the defaults of all the others.
    let has_defaults = hard.is_none() || settings.switch(&MERGE_EVICTION) == Some(true);
    let default =
        DEFAULTS.iter().find(|(name, _)| *name == signal && has_defaults).map(|(_, level)| (*level).to_owned());
    let of = |table: Option<Value>| {
        table?.get(signal).map(|level| level.as_str().map_or_else(|| level.to_string(), String::from))
    };
    let parse = |text: String| Some(Threshold { level: level(&text, total)?, text: format!("{signal}<{text}") });
    [of(hard).or(default), of(soft)].into_iter().flatten().filter_map(parse).max_by_key(|threshold| threshold.level)
}

/// A percentage of `total`, or a Kubernetes quantity. `100%` turns a threshold off.
fn level(text: &str, total: u64) -> Option<u64> {
    if let Some(percent) = text.strip_suffix('%') {
        return percent
            .parse::<f64>()
            .ok()
            .filter(|_| text != "100%")
            .map(|percent| (total as f64 * percent / 100.0) as u64);
    }
    let (unit, powers) = match text.strip_suffix('i') {
        Some(rest) => (1024.0_f64, (rest, "KMGTPE")),
        None => (1000.0, (text, "kMGTPE")),
    };
    let (number, letters) = powers;
    let scaled = letters.chars().zip(1..).find_map(|(letter, power)| Some((number.strip_suffix(letter)?, power)));
    let (digits, power) = scaled.unwrap_or((text, 0));
    digits.parse::<f64>().ok().map(|value| (value * unit.powi(power)) as u64)
}

#[cfg(test)]
mod tests {
    use super::level;

    #[test]
    fn percentages_and_quantities_are_read_as_the_kubelet_reads_them() {
        let levels = ["10%", "7.5%", "0%", "100%", "100Mi", "1.5Gi", "2G", "3k", "1e3", "42", "lots", "5i"]
            .map(|text| level(text, 1000));
        let expected = [
            Some(100),
            Some(75),
            Some(0),
            None,
            Some(100 << 20),
            Some(3 << 29),
            Some(2_000_000_000),
            Some(3000),
            Some(1000),
            Some(42),
            None,
            None,
        ];
        assert_eq!(levels, expected);
    }
}
