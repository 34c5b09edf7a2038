//! `check --from` and `diff`: the commands that read recordings, and not this host.

use std::path::PathBuf;

use serde_json::json;

use super::arguments::{Format, Output, Question};
use super::output::{Channel, complain, print};
use super::recording_file::load;
use super::{Exit, Failure, answer};
use crate::base::text::one_line;
use crate::config::Config;
use crate::render::{self, Answer, Document, ErrorCode, comparison};
use crate::report::{Diff, Readiness, Report, Verdict};

/// A recording brings its own config, so that it gives the same report on any machine.
pub fn check(files: &[PathBuf], question: &Question, config: Option<&Config>) -> Result<Exit, Failure> {
    let selection = question.selection();
    let replay = |file: &PathBuf| -> Result<Report, String> {
        let mut recording = load(file)?;
        recording.config = config.cloned().unwrap_or_else(|| recording.config.with_quoted_fixes());
        Ok(recording.replay())
    };
    if let [file] = files {
        return Ok(answer(&selection, question.output, &replay(file).map_err(bad_file)?, Channel::Stdout)?);
    }

    let judge = |file: &PathBuf| {
        let (report, name) = (replay(file)?, one_line(&file.to_string_lossy()));
        selection.verify(&report).map_err(|why| format!("{name}: {why}"))?;
        Ok((name, selection.apply(&report)))
    };
    // One damaged file must not hide what the others show.
    let verdicts: Vec<(String, Verdict)> =
        files.iter().filter_map(|file| judge(file).inspect_err(|why: &String| complain(why)).ok()).collect();
    match question.output {
        Some(Output::Json) => {
            let reports: Vec<_> =
                verdicts.iter().map(|(file, verdict)| json!({"file": file, "report": Answer::of(verdict)})).collect();
            Channel::Stdout.write(&Document::json(
                &json!({"schema": 1, "groups": comparison::groups(&verdicts), "reports": reports}),
            ))
        }
        Some(Output::Jsonl) => {
            verdicts.iter().try_for_each(|(_, verdict)| Channel::Stdout.write(&Document::event(None, verdict)))
        }
        Some(Output::Brief) => print(
            &verdicts.iter().map(|(file, verdict)| format!("{file}: {}", render::brief(verdict))).collect::<String>(),
        ),
        _ => print(&comparison::grouped(&verdicts)),
    }?;
    let worst_first = [Readiness::NotReady, Readiness::Inapplicable, Readiness::CannotTell];
    let worst = worst_first.into_iter().find(|state| verdicts.iter().any(|(_, verdict)| verdict.state == *state));
    Ok(if verdicts.len() < files.len() { Exit::Usage } else { worst.unwrap_or(Readiness::Ready).into() })
}

fn bad_file(why: String) -> Failure {
    Failure(ErrorCode::BadFile, why)
}

/// It exits as diff(1) does.
pub fn diff([good, bad]: [&PathBuf; 2], format: Format) -> Result<Exit, Failure> {
    let diff = Diff::between([&load(good).map_err(bad_file)?, &load(bad).map_err(bad_file)?]);
    match format {
        Format::Json => Channel::Stdout.write(&Document::json(&diff))?,
        Format::Text => print(&comparison::diff(&diff))?,
    }
    Ok(if diff.is_empty() { Exit::Ready } else { Exit::NotReady })
}
