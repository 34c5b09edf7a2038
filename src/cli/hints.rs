//! Says what to type, for a word that the grammar does not know and whose meaning is plain.

use std::path::Path;

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue, Error};

use crate::base::text::{one_line, shell_word};
use crate::report::Target;

/// What other tools call our commands.
const SYNONYMS: &[(&[&str], &str)] = &[
    (&["bundle", "support-bundle", "collect", "dump", "diagnose"], "inspect"),
    (&["version"], "--version"),
    (&["log", "logs", "events"], "history"),
    (&["list", "checks", "describe"], "explain"),
    (&["ready", "health", "report", "show"], "status"),
    (&["mute", "ignore"], "silence"),
    (&["start", "run", "daemon"], "serve"),
    (&["record"], "check --record FILE"),
    (&["replay"], "check --from FILE"),
    (&["pod", "why"], "pods"),
    (&["canary"], "check --canary"),
];

pub fn add_to(error: &mut Error) {
    let word = |kind| match error.get(kind) {
        Some(ContextValue::String(word)) => Some(word.as_str()),
        _ => None,
    };
    let meant = word(ContextKind::InvalidSubcommand).and_then(for_command).or_else(|| {
        let (word, typed) = (word(ContextKind::InvalidArg)?, std::env::args_os().collect::<Vec<_>>());
        let command = ["check", "status", "wait"].into_iter().find(|command| typed.iter().any(|it| it == command))?;
        for_operand(command, word)
    });
    if let Some(meant) = meant {
        error.remove(ContextKind::SuggestedSubcommand);
        let tip = StyledStr::from(format!("try: nodeready {}", one_line(&meant)));
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
    }
}

fn for_command(word: &str) -> Option<String> {
    let synonym = SYNONYMS.iter().find(|(words, _)| words.contains(&word)).map(|(_, command)| (*command).to_owned());
    synonym.or_else(|| for_operand("status", word))
}

fn for_operand(command: &str, word: &str) -> Option<String> {
    if Target::named(word).is_ok() {
        Some(format!("{command} --stage {}", shell_word(word)))
    } else {
        Path::new(word).is_file().then(|| format!("check --from {}", shell_word(word)))
    }
}
