//! What each check and reason means, for `explain` and for the manual's page of checks.

use crate::base::text::{list, mentions, nearest, one_line};
use crate::check::{self, CHECKS, Check, Importance, Reason, custom};
use crate::config::custom::ID_PREFIX;

const SUGGESTION_LIMIT: usize = 10;
const CUSTOM: &str = "A `[[check]]` of the config. One that watches a unit has the reasons of `etcd.unit`.";

pub fn explain(name: Option<&str>) -> Result<String, String> {
    let Some(name) = name else {
        let width = CHECKS.iter().map(|check| check.id.len()).max().unwrap_or_default();
        return Ok(CHECKS.iter().map(|check| format!("{:width$}  {}\n", check.id, check.title)).collect());
    };
    if let Some(check) = check::by_id(name) {
        let reasons: String = check.reasons.iter().map(|reason| format!("\n{}", of_reason(*reason))).collect();
        return Ok(format!("{}: {}.\n{}\n{}\n{reasons}", check.id, check.title, check.why, stage_line(check)));
    }
    if name.starts_with(ID_PREFIX) {
        let reasons: String = custom::REASONS.iter().map(|reason| format!("\n{}", of_reason(*reason))).collect();
        return Ok(format!("{}: {CUSTOM}\n{reasons}", one_line(name)));
    }
    let Some(&reason) = Reason::ALL.iter().find(|reason| reason.name().eq_ignore_ascii_case(name)) else {
        return Err(format!("no check or reason is called `{}`; {}", one_line(name), suggestion(name)));
    };
    let givers = CHECKS.iter().filter(|check| check.reasons.contains(&reason));
    let givers: String = givers.map(|check| format!("\n{}: {}.\n{}\n", check.id, check.title, check.why)).collect();
    if custom::REASONS.contains(&reason) {
        return Ok(format!("{}\n{ID_PREFIX}NAME: {CUSTOM}\n", of_reason(reason)));
    }
    Ok(of_reason(reason) + if givers.is_empty() { "\nAny check may be unknown for this reason.\n" } else { &givers })
}

/// The names that hold the word, or else those whose description does, or else the one that is spelt most like it.
fn suggestion(word: &str) -> String {
    let of_checks = CHECKS.iter().map(|check| (check.id, format!("{} {}", check.title, check.why)));
    let all: Vec<_> = of_checks.chain(Reason::ALL.iter().map(|it| (it.name(), it.meaning().to_owned()))).collect();
    let (small, names) = (word.to_lowercase(), || all.iter().map(|(name, _)| *name));
    let is_word_of = |text: &str| text.split([' ', ',', '.', '\'']).any(|it| it.eq_ignore_ascii_case(word));
    // `CHECK/REASON` holds two names.
    let is_related = |name: &&str| mentions(name, &[&small]) || word.split('/').any(|part| part == *name);
    let mut found: Vec<&str> = names().filter(is_related).collect();
    if found.is_empty() {
        found = all.iter().filter(|(_, text)| is_word_of(text)).map(|(name, _)| *name).collect();
    }
    let quoted: Vec<String> = found.iter().take(SUGGESTION_LIMIT).map(|name| format!("`{name}`")).collect();
    match &quoted[..] {
        [] => format!("the nearest is `{}`", nearest(word, names()).unwrap_or_default()),
        [only] => format!("the nearest is {only}"),
        several => format!("see {}", list(several)),
    }
}

fn of_reason(reason: Reason) -> String {
    let (name, meaning, fix, remedy) = (reason.name(), reason.meaning(), reason.fix(), reason.remedy());
    format!("{name}: {meaning}\n  fix: {fix}\n  remedy: {} ({})\n", remedy.name(), remedy.meaning())
}

fn stage_line(check: &Check) -> String {
    format!(
        "Stage: {}.{}",
        check.stage.name(),
        match check.importance {
            Importance::Essential => " Essential.",
            Importance::CanFail | Importance::Explains | Importance::IfNeeded(_) => "",
            Importance::OnlyWarns | Importance::Advises => " It only warns.",
        }
    )
}

/// The text of `docs/checks.md`.
pub fn manual() -> String {
    let table = |reasons: &[Reason]| {
        let rows = reasons.iter().map(|reason| {
            format!("| `{}` | {} | {} | {} |\n", reason.name(), reason.meaning(), reason.fix(), reason.remedy().name())
        });
        format!("| Reason | Meaning | Fix | Remedy |\n|---|---|---|---|\n{}", rows.collect::<String>())
    };
    let section = |check: &Check| {
        format!(
            "\n## `{}`\n\n{}. {}\n\n{}\n\n{}",
            check.id,
            check.title,
            check.why,
            stage_line(check),
            table(check.reasons)
        )
    };
    format!(
        "# Checks\n\n<!-- Written by `nodeready explain --markdown > docs/checks.md`. -->\n\n\
         Checks are listed most fundamental first. `nodeready explain CHECK|REASON` prints the same.\n\
         [reference.md](reference.md#verdicts) says when an `unknown` check keeps its stage from being ready.\n\
         Any check may be `unknown` for these reasons:\n\n{}{}\n## `{ID_PREFIX}NAME`\n\n{CUSTOM}\n\n{}",
        table(Reason::OF_UNKNOWN),
        CHECKS.iter().map(section).collect::<String>(),
        table(custom::REASONS)
    )
}
