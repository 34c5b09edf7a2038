//! Spares the rules for secrets the lines that they have passed before, as they have nearly all of a round's.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::base::Redacted;

/// More than one round words.
const GENERATION: usize = 256;

thread_local! {
    /// The newer and the older generation. Each line came out of the rules as it went in.
    static PASSED: RefCell<[BTreeSet<Redacted>; 2]> = RefCell::default();
}

/// The same as `Redacted::line`.
pub fn redacted(text: impl AsRef<str>) -> Redacted {
    let text = text.as_ref();
    PASSED.with_borrow_mut(|[newer, older]| {
        if let Some(line) = newer.get(text) {
            return line.clone();
        }
        let line = older.take(text).unwrap_or_else(|| Redacted::line(text));
        if newer.len() >= GENERATION {
            *older = std::mem::take(newer);
        }
        newer.extend((line == text).then(|| line.clone()));
        line
    })
}

/// The same as `Redacted::whole`.
pub fn redacted_whole(text: &str) -> Redacted {
    Some(redacted(text)).filter(|line| *line == text).unwrap_or_else(|| Redacted::whole(text))
}

#[test]
fn a_secret_goes_each_time_and_few_lines_are_kept() {
    for index in 0..3 * GENERATION {
        assert_eq!(redacted("password=hunter2"), "password=[redacted]");
        assert_eq!(*redacted(format!("{index} mounts")), format!("{index} mounts"));
    }
    PASSED.with_borrow(|passed| assert!(passed.iter().all(|lines| (1..=GENERATION).contains(&lines.len()))));
}
