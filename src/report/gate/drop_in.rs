//! The file that gates a unit. It outlasts the release that wrote it, so `gate hold` must keep taking its line.

use std::time::Duration;

use clap::ValueEnum;

use super::Gate;
use crate::base::{Stage, Subject};
use crate::facts::unit::GATE_DROP_IN;

pub const DIRECTORY: &str = "/etc/systemd/system";
const HEADER: &str = "# Written by `nodeready gate add`, in format 1. `nodeready gate remove` takes it away.";
const OWN_LIMIT: &str = "# The wait counts against this. Without the gate it is ";
/// For the gate's own start and exit, on a host that is booting.
const MARGIN: Duration = Duration::from_secs(30);

pub fn path(unit: &str) -> String {
    format!("{DIRECTORY}/{unit}.d/{GATE_DROP_IN}")
}

/// `program` is nodeready's path and global flags. `start_limit` is the unit's own, `None` if it has none.
pub fn render(gate: &Gate, program: &[String], start_limit: Option<Duration>) -> String {
    let program = program.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");
    let subject = gate.subject.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
    let (stage, timeout) = (gate.stage.name(), gate.opens_after.unwrap_or_default().as_secs());
    let limit = match start_limit.zip(gate.opens_after) {
        Some((own, wait)) => own.max(wait + MARGIN).as_secs().to_string(),
        None => "infinity".to_owned(),
    };
    let own = start_limit.map_or("infinity".to_owned(), |own| own.as_secs().to_string());
    format!(
        "{HEADER}\n[Service]\n\
         # With `-` the unit starts even if nodeready is gone. With `+` the gate sees the host, and not the unit's sandbox.\n\
         ExecStartPre=-+{program} gate hold %n --subject {subject} --stage {stage} --timeout {timeout}\n\
         {OWN_LIMIT}{own}\n\
         TimeoutStartSec={limit}\n"
    )
}

pub fn parse(text: &str) -> Option<Gate> {
    let line = text.lines().find(|line| line.starts_with("ExecStartPre="))?;
    let value = |flag: &str| line.rsplit_once(&format!(" --{flag} "))?.1.split_whitespace().next();
    let timeout = crate::base::clock::parse_duration(value("timeout")?).ok()?;
    Some(Gate {
        subject: Subject::from_str(value("subject")?, false).ok()?,
        stage: Stage::named(value("stage")?).ok()?,
        opens_after: Some(timeout).filter(|timeout| !timeout.is_zero()),
    })
}

/// The unit's own start limit, which systemd no longer shows once the drop-in has replaced it.
pub fn own_start_limit(text: &str) -> Option<&str> {
    text.lines().find_map(|line| line.strip_prefix(OWN_LIMIT))
}

fn quote(word: &str) -> String {
    let escape = |c: char| match c {
        '%' | '$' => format!("{c}{c}"),
        c if c.is_ascii() && !c.is_ascii_alphanumeric() && !"/-_.".contains(c) => format!("\\x{:02x}", c as u32),
        c => c.to_string(),
    };
    word.chars().map(escape).collect()
}
