//! `check --from` and `diff`: the commands that read recordings, and not this host.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Exit, Failure, answer};
use crate::base::text::one_line;
use crate::config::Config;
use crate::console::recording_file::load;
use crate::console::{Channel, complain, print, show_odd};
use crate::console::{Format, Output, Question};
use crate::fleet::odd::Comparison;
use crate::render::comparison::{self, Groups};
use crate::render::{self, Document, ErrorCode};
use crate::report::{Diff, Profile, Readiness, Report};

pub fn check(files: &[PathBuf], question: &Question, config: Option<&Config>) -> Result<Exit, Failure> {
    let (selection, output) = (question.selection(), question.output);
    if let [file] = files
        && output != Some(Output::Jsonl)
    {
        return Ok(answer(&selection, output, &replay(file, config).map_err(bad_file)?, Channel::Stdout)?);
    }

    let write = |document: Document| Channel::Stdout.write(&document);
    if output == Some(Output::Json) {
        write(Document::start_of_reports())?;
    }
    let (mut groups, mut states, mut errors) = (Groups::default(), Vec::new(), Vec::new());
    for file in files {
        let name = one_line(&file.to_string_lossy());
        let verdict = replay(file, config).map_err(bad_file).and_then(|report| {
            selection.verify(&report).map_err(|why| format!("{name}: {why}"))?;
            Ok(selection.apply(&report))
        });
        match verdict {
            Ok(verdict) => {
                match output {
                    Some(Output::Json) => write(Document::next_report(&name, &verdict, states.is_empty()))?,
                    Some(Output::Jsonl) => write(Document::report_line(&name, &verdict))?,
                    Some(Output::Brief) => print(&format!("{name}: {}", render::brief(&verdict)))?,
                    _ => {}
                }
                verdict.report.notices.iter().for_each(|notice| complain(&format!("{name}: {notice}")));
                groups.add(&name, &verdict);
                states.push(verdict.state);
            }
            // One damaged file must not hide what the others show.
            Err(Failure(code, why)) => {
                complain(&why);
                let mut error = render::error(code, &why);
                error["file"] = name.into();
                if output == Some(Output::Jsonl) {
                    write(Document::json_line(error.clone()))?;
                }
                errors.push(error);
            }
        }
    }
    match output {
        Some(Output::Json) => write(Document::end_of_reports(&totals(&groups, &errors)))?,
        Some(Output::Jsonl | Output::Brief) => {}
        _ => print(&groups.text())?,
    }
    let worst_first = [Readiness::NotReady, Readiness::Inapplicable, Readiness::CannotTell];
    let worst = worst_first.into_iter().find(|state| states.contains(state));
    Ok(if errors.is_empty() { worst.unwrap_or(Readiness::Ready).into() } else { Exit::Usage })
}

/// A recording brings its own config, so that it gives the same report on any machine.
fn replay(file: &Path, config: Option<&Config>) -> Result<Report, String> {
    let mut recording = load(file)?;
    match config {
        Some(config) => recording.replace_config(config.clone()),
        None => recording.config = recording.config.with_quoted_fixes(),
    }
    Ok(recording.replay())
}

/// As with any command that exits with 2, `error` says why.
fn totals(groups: &Groups, errors: &[Value]) -> Value {
    let by_file: Vec<Value> = errors.iter().map(|it| json!({"file": it["file"], "error": it["error"]})).collect();
    let mut totals = json!({"groups": groups.largest_first(), "errors": by_file});
    if let Some(first) = errors.first() {
        totals["error"] = first["error"].clone();
    }
    totals
}

fn bad_file(why: String) -> Failure {
    Failure(ErrorCode::BadFile, why)
}

/// It exits as diff(1) does.
pub fn diff(files: &[PathBuf], format: Format) -> Result<Exit, Failure> {
    let [good, bad] = files else { return diff_many(files, format) };
    let diff = Diff::between([&load(good).map_err(bad_file)?, &load(bad).map_err(bad_file)?]);
    match format {
        Format::Json => Channel::Stdout.write(&Document::json(&diff))?,
        Format::Text => print(&comparison::diff(&diff))?,
    }
    Ok(if diff.is_empty() { Exit::Ready } else { Exit::NotReady })
}

fn diff_many(files: &[PathBuf], format: Format) -> Result<Exit, Failure> {
    let (mut comparison, mut is_whole) = (Comparison::default(), true);
    for file in files {
        match load(file) {
            Ok(recording) => comparison.add(&file.to_string_lossy(), Profile::of(&recording)),
            // One damaged file must not hide what the others show.
            Err(why) => {
                complain(&why);
                is_whole = false;
            }
        }
    }
    let exit = show_odd(&comparison, format)?;
    Ok(if is_whole { exit } else { Exit::Usage })
}
