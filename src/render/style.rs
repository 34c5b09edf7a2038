//! Colours. The text always carries them, and the output stream strips them where they are not wanted.

use anstyle::{AnsiColor, Style};

use crate::check::Status;
use crate::report::Readiness;

pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();

pub fn of_status(status: Status) -> Style {
    match status {
        Status::Pass => AnsiColor::Green.on_default(),
        Status::Warn => AnsiColor::Yellow.on_default(),
        Status::Unknown => AnsiColor::Magenta.on_default(),
        Status::Fail => AnsiColor::Red.on_default().bold(),
        Status::Blocked | Status::Skipped => DIM,
    }
}

pub fn of_state(state: Readiness) -> Style {
    of_status(match state {
        Readiness::Ready => Status::Pass,
        Readiness::CannotTell => Status::Unknown,
        Readiness::NotReady | Readiness::Inapplicable => Status::Fail,
    })
}
