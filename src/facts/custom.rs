//! What came of one of the operator's own checks.

use serde::{Deserialize, Serialize};

use super::trust::Untrusted;

/// A command that prints more is killed.
pub const OUTPUT_LIMIT: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Exists,
    Answered {
        code: u16,
    },
    /// `code` is `None` after a signal. `message` is the first line that it printed.
    Exited {
        code: Option<i32>,
        message: String,
    },
    Flooded,
    Logged(Matches),
    /// It was not run, since `path` has this `flaw`, which the command `cure` fixes, if any does.
    Untrusted {
        path: String,
        flaw: String,
        cure: String,
    },
}

impl Outcome {
    pub fn untrusted(Untrusted { subject, flaw }: Untrusted) -> Outcome {
        Outcome::Untrusted {
            path: subject,
            flaw: flaw.words().to_owned(),
            cure: flaw.cure().unwrap_or_default().to_owned(),
        }
    }
}

/// The lines of a log that match a pattern, since the last that ends it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Matches {
    pub total: u64,
    /// When the newest came, oldest first. They are as many as the check needs.
    pub times: Vec<crate::base::clock::Tick>,
    pub line: String,
}
