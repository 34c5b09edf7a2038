//! Why a probe has no value.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::text::bounded;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// Not probed yet, or timed out only once.
    Pending,
    Stale,
    /// nodeready itself failed, so the peer was never asked.
    Internal,
    /// The recording is older than this fact.
    NotRecorded,
    Timeout,
    /// The peer hung up before it had answered.
    Closed,
    Refused,
    Missing,
    /// This process lacks the privilege to read it.
    Denied,
    /// A user other than root could have made or changed it, so it was not used.
    Untrusted,
    Tls,
    /// Our own credentials could not be loaded.
    Credentials,
    Unauthorized,
    Forbidden,
    /// The server sheds load, or has asked for a pause.
    Throttled,
    Unimplemented,
    Invalid,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProbeError {
    pub kind: ErrorKind,
    pub detail: String,
    /// What the peer itself wrote, which only root may see.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quote: Option<String>,
}

impl std::fmt::Display for ProbeError {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.quote {
            Some(quote) => write!(out, "{}: {quote}", self.detail),
            None => out.write_str(&self.detail),
        }
    }
}

impl std::error::Error for ProbeError {}

impl ProbeError {
    pub fn new(kind: ErrorKind, detail: impl AsRef<str>) -> ProbeError {
        ProbeError { kind, detail: bounded(detail.as_ref()), quote: None }
    }

    pub fn quoting(self, words: &str) -> ProbeError {
        ProbeError { quote: Some(bounded(words)).filter(|quote| !quote.is_empty()), ..self }
    }

    pub fn io(subject: &str, error: &std::io::Error) -> ProbeError {
        let kind = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ErrorKind::Missing,
            io::ErrorKind::PermissionDenied => ErrorKind::Denied,
            io::ErrorKind::ConnectionRefused => ErrorKind::Refused,
            io::ErrorKind::TimedOut => ErrorKind::Timeout,
            io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe | io::ErrorKind::UnexpectedEof => {
                ErrorKind::Closed
            }
            io::ErrorKind::InvalidData => ErrorKind::Invalid,
            // This process has run out of descriptors, which says nothing about what it wanted to open.
            _ if error.raw_os_error() == Some(syscalls::Errno::EMFILE.into_raw()) => ErrorKind::Internal,
            _ => ErrorKind::Failed,
        };
        ProbeError::new(kind, format!("{subject}: {error}"))
    }

    pub fn internal(detail: impl AsRef<str>) -> ProbeError {
        ProbeError::new(ErrorKind::Internal, detail)
    }

    pub fn timeout(subject: &str, limit: Duration) -> ProbeError {
        ProbeError::new(ErrorKind::Timeout, format!("{subject}: no answer in {} s", limit.as_secs()))
    }

    /// A read failed, so it says nothing about what is there, and the next may succeed.
    pub fn is_io(&self) -> bool {
        matches!(self.kind, ErrorKind::Failed | ErrorKind::Timeout | ErrorKind::Closed | ErrorKind::Internal)
    }

    /// A healthy host causes these now and then, so one alone is no evidence.
    pub fn needs_repeating(&self) -> bool {
        matches!(self.kind, ErrorKind::Timeout | ErrorKind::Closed | ErrorKind::Internal)
    }
}

impl ErrorKind {
    /// It says only that we could not ask, and nothing about the peer.
    pub fn is_ours(self) -> bool {
        matches!(
            self,
            ErrorKind::Pending
                | ErrorKind::Stale
                | ErrorKind::Internal
                | ErrorKind::NotRecorded
                | ErrorKind::Denied
                | ErrorKind::Untrusted
        )
    }
}

/// Tells what is absent from what could not be read.
pub fn if_present<T>(outcome: Result<T, ProbeError>) -> Result<Option<T>, ProbeError> {
    match outcome {
        Err(error) if error.kind == ErrorKind::Missing => Ok(None),
        outcome => outcome.map(Some),
    }
}
