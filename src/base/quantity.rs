//! The kubelet's eviction thresholds.

/// A percentage of `total`, or a Kubernetes quantity. `100%` turns a threshold off.
pub fn level(text: &str, total: u64) -> Option<u64> {
    if let Some(percent) = text.strip_suffix('%') {
        return percent
            .parse::<f64>()
            .ok()
            .filter(|percent| (0.0..=100.0).contains(percent))
            .map(|percent| if text == "100%" { 0 } else { (total as f64 * percent / 100.0) as u64 });
    }
    let (unit, number, letters) = match text.strip_suffix('i') {
        Some(rest) => (1024.0_f64, rest, "KMGTPE"),
        None => (1000.0, text, "kMGTPE"),
    };
    let scaled = letters.chars().zip(1..).find_map(|(letter, power)| Some((number.strip_suffix(letter)?, power)));
    let (digits, power) = scaled.or(text.strip_suffix('m').map(|digits| (digits, -1))).unwrap_or((text, 0));
    digits.parse::<f64>().ok().map(|value| (value * unit.powi(power)) as u64)
}

#[cfg(test)]
mod tests {
    use super::level;

    #[test]
    fn percentages_and_quantities_are_read_as_the_kubelet_reads_them() {
        let of_1000 = |text| level(text, 1000);
        assert_eq!(["10%", "7.5%", "0%", "100%"].map(of_1000), [100, 75, 0, 0].map(Some));
        assert_eq!(["100Mi", "1.5Gi", "2G"].map(of_1000), [100 << 20, 3 << 29, 2_000_000_000].map(Some));
        assert_eq!(["3k", "1e3", "42"].map(of_1000), [3000, 1000, 42].map(Some));
        assert_eq!(["lots", "5i"].map(of_1000), [None; 2]);
    }
}
