//! Command lines: a unit's, as systemd would expand it, and the flags in one.

use std::collections::BTreeMap;

use crate::facts::unit::Command;
use crate::host::HostFs;

/// The kernel's limit on one argument.
const WORD_LIMIT: usize = 128 << 10;

const ADDING_UP: [&str; 3] = ["eviction-hard", "eviction-soft", "feature-gates"];

/// Long flags by name. The last of a name wins, but for those that add up, and one with no value has an empty one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flags(pub BTreeMap<String, String>);

impl Flags {
    pub fn of<const N: usize>(pairs: [(&str, String); N]) -> Flags {
        Flags(pairs.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    pub fn parse(words: &[String]) -> Flags {
        let mut flags = Flags::default();
        for (name, value) in Flags::pairs(words) {
            let earlier = flags.get(&name).filter(|_| ADDING_UP.contains(&name.as_str()));
            flags.set(&name, earlier.map_or(value.clone(), |earlier| format!("{earlier},{value}")));
        }
        flags
    }

    /// Every flag in order, repeated ones too.
    pub fn pairs(words: &[String]) -> Vec<(String, String)> {
        let mut pairs = Vec::new();
        let mut words = words.iter().peekable();
        while let Some(word) = words.next() {
            let Some(flag) = word.strip_prefix("--").filter(|flag| !flag.is_empty()) else { continue };
            // The value of a flag such as `--kubelet-arg` is another program's flag.
            let is_value = |next: &&String| !next.starts_with('-') || flag.ends_with("-arg") || flag.ends_with("-args");
            let (name, value) =
                flag.split_once('=').unwrap_or_else(|| (flag, words.next_if(is_value).map_or("", String::as_str)));
            pairs.push((name.replace('_', "-"), value.to_owned()));
        }
        pairs
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| means_on(value))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn owned(&self, name: &str) -> Option<String> {
        self.get(name).map(String::from)
    }

    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).map(|value| value.split(',').map(str::trim).collect()).unwrap_or_default()
    }
}

/// As Go reads a boolean flag.
pub fn means_on(value: &str) -> bool {
    !["false", "f", "0"].contains(&value.to_lowercase().as_str())
}

#[derive(Default)]
pub struct Expanded {
    pub argv: Vec<String>,
    pub environment: BTreeMap<String, String>,
    /// The environment file from which each flag came.
    pub flag_files: BTreeMap<String, String>,
    /// False if an environment file was hidden from us.
    pub complete: bool,
}

pub fn expand(fs: &HostFs, command: &Command) -> Expanded {
    let mut expanded = Expanded { complete: true, ..Expanded::default() };
    let pairs = command.environment.iter().filter_map(|pair| pair.split_once('='));
    expanded.environment.extend(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let mut files_by_variable = BTreeMap::new();
    for file in &command.environment_files {
        let Ok(text) = fs.text(file) else {
            expanded.complete &= fs.lacks(file);
            continue;
        };
        for (name, value) in parse_environment(&text) {
            files_by_variable.insert(name.clone(), file);
            expanded.environment.insert(name, value);
        }
    }
    for word in &command.argv {
        let Some(variable) = word.strip_prefix('$').filter(|name| !name.starts_with(['{', '$'])) else {
            expanded.argv.push(substitute(word, &expanded.environment));
            continue;
        };
        let value = expanded.environment.get(variable).map_or("", String::as_str);
        let words = shlex::split(value).unwrap_or_else(|| value.split_whitespace().map(String::from).collect());
        if let Some(&file) = files_by_variable.get(variable) {
            expanded.flag_files.extend(Flags::parse(&words).0.into_keys().map(|flag| (flag, file.clone())));
        }
        expanded.argv.extend(words);
    }
    expanded
}

fn substitute(word: &str, environment: &BTreeMap<String, String>) -> String {
    let (mut done, mut rest) = (String::new(), word);
    while done.len() < WORD_LIMIT
        && let Some((before, after)) = rest.split_once("${")
        && let Some((name, after)) = after.split_once('}')
    {
        done.extend([before, environment.get(name).map_or("", String::as_str)]);
        rest = after;
    }
    done + rest
}

/// An `EnvironmentFile=`. Unlike a shell, systemd keeps the spaces in an unquoted value.
fn parse_environment(text: &str) -> Vec<(String, String)> {
    let text = text.replace("\r\n", "\n");
    let mut pairs = Vec::new();
    let mut rest = text.as_str();
    while !rest.is_empty() {
        let (line, next) = rest.split_once('\n').unwrap_or((rest, ""));
        match line.split_once('=').filter(|_| !line.trim_start().starts_with(['#', ';'])) {
            Some((name, _)) => {
                let mut chars = rest[name.len() + 1..].trim_start_matches([' ', '\t']).chars();
                pairs.push((name.trim().to_owned(), take_value(&mut chars)));
                rest = chars.as_str();
            }
            None => rest = next,
        }
    }
    pairs
}

fn take_value(chars: &mut std::str::Chars<'_>) -> String {
    let mut value = String::new();
    let mut quote = None;
    // Quotes count only before the first unquoted character.
    let mut bare = false;
    while let Some(c) = chars.next() {
        match (c, quote) {
            ('\n', None) => break,
            ('"' | '\'', None) if !bare => quote = Some(c),
            (_, Some(open)) if c == open => quote = None,
            ('\\', None | Some('"')) => value.extend(chars.next().filter(|&next| next != '\n')),
            _ => {
                bare |= quote.is_none();
                value.push(c);
            }
        }
    }
    value.trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    #[test]
    fn environment_files_are_read_as_systemd_reads_them() {
        for text in [
            "ARGS=--a=1 --b two",
            "ARGS=\"--a=1 --b two\"\n",
            "\u{feff}# ARGS=--c\r\n ARGS = '--a=1 --b two' \r\n",
            "ARGS=--old\nARGS=\"--a=1 \\\n  --b two\"",
            "ARGS=\"--a=1\n--b two\"\n;X=1",
            "ARGS=--a=\"1\" --b 'two'",
        ] {
            let host = Fixture::with(&[("/env", text)]);
            let command = Command {
                argv: ["x", "$ARGS", "$UNSET", "--dir=${HOME}/d"].map(String::from).into(),
                environment: vec!["HOME=/h".into(), "ARGS=--overridden".into()],
                environment_files: vec!["/absent".into(), "/env".into()],
            };
            let expanded = expand(&host.fs, &command);
            assert_eq!(expanded.argv, ["x", "--a=1", "--b", "two", "--dir=/h/d"], "{text:?}");
            assert_eq!(Flags::parse(&expanded.argv).get("b"), Some("two"));
            assert_eq!(expanded.flag_files["a"], "/env");
            assert!(expanded.complete);
        }
    }
}
