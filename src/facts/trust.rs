//! Why root does not believe a file, a process or a socket.

use serde::{Deserialize, Serialize};

use super::{ErrorKind, ProbeError};
use crate::base::text::shell_word;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Untrusted {
    /// The path that has the flaw, which may be a directory or link on the way. Or the process.
    pub subject: String,
    pub flaw: Flaw,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Flaw {
    Owner,
    LinkOwner,
    Writable,
    /// A name that is free, in a directory such as /tmp.
    Absent,
    HardLink,
    Unreadable,
    ProcessOwner,
    /// Such a process is root's, with the name, flags and environment that its caller chose.
    Setuid,
    InPod,
}

impl Flaw {
    pub fn words(self) -> &'static str {
        match self {
            Flaw::Owner | Flaw::ProcessOwner => "belongs to another user",
            Flaw::LinkOwner => "is a link that belongs to another user",
            Flaw::Writable => "can be written by others",
            Flaw::Absent => "does not exist, and any user could create it",
            Flaw::HardLink => "is a hard link that any user could have made",
            Flaw::Unreadable => "cannot be examined",
            Flaw::Setuid => "is a setuid program that any user could have started",
            Flaw::InPod => "belongs to a pod",
        }
    }

    /// The command that removes the flaw, up to the path.
    pub fn cure(self) -> Option<&'static str> {
        match self {
            Flaw::Owner => Some("chown root"),
            Flaw::Writable => Some("chmod go-w"),
            _ => None,
        }
    }

    pub fn is_of_process(self) -> bool {
        matches!(self, Flaw::ProcessOwner | Flaw::Setuid | Flaw::InPod)
    }
}

/// For a flaw that no command removes.
pub const MOVE_IT: &str = "Use a path in a directory that only root can write";

impl Untrusted {
    pub fn command(&self) -> Option<String> {
        Some(format!("{} {}", self.flaw.cure()?, shell_word(&self.subject)))
    }

    pub fn fix(&self) -> String {
        self.command().unwrap_or_else(|| MOVE_IT.to_owned())
    }

    /// The error of a probe that needed `path`.
    pub fn refusing(&self, path: &str) -> ProbeError {
        ProbeError::new(ErrorKind::Untrusted, format!("{path} is not used, since {self}"))
    }
}

impl std::fmt::Display for Untrusted {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {}", self.subject, self.flaw.words())
    }
}
