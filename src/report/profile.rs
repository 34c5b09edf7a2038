//! What `diff` compares of one of many nodes. It is small enough for an annotation.

use serde::{Deserialize, Serialize};

use super::Recording;
use super::settings::{Settings, VERSION, plain};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub node: String,
    pub role: String,
    /// The ids of the checks for which it is not ready.
    pub causes: Vec<String>,
    /// Those that are known, the most telling first.
    pub groups: Vec<(String, Settings)>,
}

impl Profile {
    pub fn of(recording: &Recording) -> Profile {
        let report = recording.replay();
        let versions =
            report.system.versions().into_iter().filter_map(|(name, it)| Some((name.to_owned(), it?.to_owned())));
        let known = recording.settings().into_iter().filter_map(|(name, group)| Some((name.to_owned(), group?)));
        Profile {
            groups: [(VERSION.to_owned(), plain(versions.collect()))].into_iter().chain(known).collect(),
            node: report.node.to_string(),
            role: report.role,
            causes: report.causes,
        }
    }
}
