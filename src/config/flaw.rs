//! An error in the config, and what is not known because of it.

use super::keys;

/// The keys that say where nodeready's own files are.
const PLACES: [&str; 3] = [keys::HOST_ROOT.name, keys::STATE_DIRECTORY.name, keys::HTTP_CONTROL_SOCKET.name];
/// No verdict depends on the keys of these tables.
const TABLES_OF_OUTPUT: [&str; 4] = ["http", "publish", "kubectl", super::conditions::TABLE];

#[derive(Clone, Debug, PartialEq)]
pub struct Flaw {
    /// It names the file, and the line if there is one.
    pub message: String,
    pub may_change_verdict: bool,
    /// Those of `PLACES` that the text may have been meant to set.
    pub places_in_doubt: Vec<&'static str>,
}

pub(super) fn bears_on_verdicts(key: &str) -> bool {
    !TABLES_OF_OUTPUT.contains(&table_of(key))
}

impl Flaw {
    /// For text that was not read at all.
    pub fn of_file(message: String) -> Flaw {
        Flaw { message, may_change_verdict: true, places_in_doubt: PLACES.into() }
    }

    pub fn of_value(message: String, key: &str) -> Flaw {
        Flaw::new(message, bears_on_verdicts(key), |place| place == key)
    }

    pub(super) fn of_unknown_key(message: String, key: &str) -> Flaw {
        let may_be_meant = |place| is_near(table_of(key), table_of(place)) || ends_like(key, place);
        Flaw::new(message, bears_on_verdicts(key), may_be_meant)
    }

    /// `lost` are the lines that the error may have spoilt.
    pub(super) fn of_syntax(message: String, lost: &[&str]) -> Flaw {
        let keys = || lost.iter().filter_map(|line| line.trim_start().split(['=', ':', ' ', '\t']).next());
        Flaw::new(message, true, |place| keys().any(|key| !key.starts_with('#') && ends_like(key, place)))
    }

    fn new(message: String, may_change_verdict: bool, doubts: impl Fn(&'static str) -> bool) -> Flaw {
        Flaw { message, may_change_verdict, places_in_doubt: PLACES.into_iter().filter(|it| doubts(it)).collect() }
    }
}

fn table_of(key: &str) -> &str {
    key.split('.').next().unwrap_or(key)
}

fn ends_like(key: &str, place: &str) -> bool {
    let [key, place] = [key, place].map(|it| it.rsplit('.').next().unwrap_or(it).trim_matches(['"', '\'']));
    is_near(key, place)
}

fn is_near(word: &str, right: &str) -> bool {
    word.len() <= right.len() + 1 && strsim::osa_distance(&word.to_lowercase(), right) <= 1
}
