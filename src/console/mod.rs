//! What the two programs have in common: options, the files that they read, output and exit codes.

pub mod bundle;
mod options;
mod output;
pub mod recording_file;

use serde::{Deserialize, Serialize};

pub use self::options::{Filter, Format, HistoryOptions, Output, Period, Question, Since, Terms};
pub use self::output::{Channel, complain, error_as_json, print, refuse};
use crate::check::Fault;
use crate::fleet::odd::Comparison;
use crate::render::{Document, ErrorCode};
use crate::report::{Pods, Readiness, Report, Selection};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    Ready = 0,
    NotReady = 1,
    Usage = 2,
    CannotTell = 3,
}

impl From<Readiness> for Exit {
    fn from(state: Readiness) -> Exit {
        match state {
            Readiness::Ready => Exit::Ready,
            Readiness::NotReady | Readiness::Inapplicable => Exit::NotReady,
            Readiness::CannotTell => Exit::CannotTell,
        }
    }
}

/// Why a command has no answer.
pub struct Failure(pub ErrorCode, pub String);

impl From<String> for Failure {
    fn from(why: String) -> Failure {
        Failure(ErrorCode::BadRequest, why)
    }
}

impl Exit {
    pub fn of_code(code: i32) -> Option<Exit> {
        [Exit::Ready, Exit::NotReady, Exit::Usage, Exit::CannotTell].into_iter().find(|exit| *exit as i32 == code)
    }
}

/// Ends the program, with JSON too for a caller who asked for that.
pub fn exit_with_usage(error: &clap::Error) -> ! {
    if error.use_stderr() {
        error_as_json(ErrorCode::BadRequest, error.to_string().split("\n\n").next().unwrap_or_default());
    }
    error.exit()
}

pub fn answer(
    selection: &Selection,
    output: Option<Output>,
    report: &Report,
    channel: Channel,
) -> Result<Exit, String> {
    selection.verify(report)?;
    let verdict = selection.apply(report);
    channel.show(&verdict, output)?;
    Ok(verdict.state.into())
}

/// `only` is the pod that was asked about.
pub fn show_pods(list: &Pods, only: Option<&str>, format: Format) -> Result<Exit, String> {
    Channel::Stdout.write(&Document::pods(list, only, format == Format::Json))?;
    Ok(if list.pods.iter().any(|pod| pod.fault == Fault::Node) { Exit::NotReady } else { Exit::Ready })
}

/// It exits as diff(1) does.
pub fn show_odd(comparison: &Comparison, format: Format) -> Result<Exit, String> {
    let odd = comparison.odd();
    Channel::Stdout.write(&if format == Format::Json { Document::json(&odd) } else { Document::text(&odd.text()) })?;
    Ok(if odd.is_empty() { Exit::Ready } else { Exit::NotReady })
}

pub fn bundle_name(node: &str, now: jiff::Timestamp) -> String {
    format!("nodeready-{}-{}.tar.gz", crate::base::text::safe_name(node), now.strftime("%Y%m%dT%H%M%SZ"))
}
