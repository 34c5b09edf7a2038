//! For a probe of many targets: a target's timeout counts the second time in a row.

use std::collections::BTreeSet;

use crate::facts::ProbeError;

#[derive(Default)]
pub struct Strikes<K> {
    /// The targets that timed out in the last run.
    struck: BTreeSet<K>,
    is_second_try: bool,
}

impl<K: Ord> Strikes<K> {
    /// Returns a target's first timeout as the error of the whole run, which the scheduler then repeats at once.
    pub fn confirm<'a>(&mut self, errors: impl Iterator<Item = (K, &'a ProbeError)>) -> Result<(), ProbeError> {
        let earlier = std::mem::take(&mut self.struck);
        let mut first = None;
        for (target, error) in errors.filter(|(_, error)| error.needs_repeating()) {
            // A second error in a row would count against every target.
            if !self.is_second_try && !earlier.contains(&target) {
                first = Some(error.clone());
            }
            self.struck.insert(target);
        }
        self.is_second_try = first.is_some();
        first.map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::ErrorKind;

    #[test]
    fn a_first_timeout_repeats_the_run_but_never_twice_in_a_row() {
        let (mut strikes, timeout) = (Strikes::default(), ProbeError::new(ErrorKind::Timeout, ""));
        let runs: [&[u8]; 6] = [&[1], &[1, 2], &[1, 2], &[2, 3], &[], &[2]];
        let repeats = runs.map(|targets| strikes.confirm(targets.iter().map(|&it| (it, &timeout))).is_err());
        assert_eq!(repeats, [true, false, false, true, false, true]);
    }
}
