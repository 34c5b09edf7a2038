//! Secrets that show by their place in a command line.

use std::ops::Range;

use super::looks::is_mixed;
use super::named::quoted;
use super::rules::{LEADING_WORDS, SECRET_FLAGS, USER_FLAGS};
use super::{MARK, range_in, words};

pub fn find(text: &str, secrets: &mut Vec<Range<usize>>) {
    let has_flag = text.as_bytes().windows(2).any(|pair| matches!(pair, [b' ' | b'"' | b'\'', b'-']));
    // A list of arguments may be written as JSON, or as Go prints it.
    let arguments = words(text, |c| !c.is_whitespace() && !matches!(c, '"' | '\'' | '`' | '\\' | ',' | '[' | ']'));
    let (mut flags, mut earlier): (&[&str], _) = (&[], ["", ""]);
    for (start, word) in arguments {
        let whole = |from: usize| argument(text, start + from);
        let attached = || flags.iter().find(|flag| word.len() > flag.len() && word.starts_with(**flag));
        let secret = match word.starts_with('-').then(|| word.split_once('=')).flatten() {
            Some((flag, _)) if is_user_flag(flag) => password_of(whole(flag.len() + 1)),
            _ if word.starts_with('-') => attached().map(|flag| whole(flag.len())),
            _ if is_user_flag(earlier[1]) => password_of(whole(0)),
            _ if flags.contains(&earlier[1]) => Some(whole(0)),
            _ if follows_leading_words(earlier) && (is_mixed(word) || text[..start].ends_with(['\'', '"'])) => {
                Some(whole(0))
            }
            _ => None,
        };
        let is_masked = |secret: &&str| secret.trim_start_matches('[').starts_with(MARK.trim_matches(['[', ']']));
        secrets.extend(secret.filter(|secret| !is_masked(secret)).map(|secret| range_in(text, secret)));

        let program = || word.rsplit(['/', '=', '(']).next().unwrap_or(word);
        let known = |program| SECRET_FLAGS.iter().find(|(programs, _)| programs.contains(&program));
        if let Some((_, own)) = has_flag.then(program).and_then(known) {
            flags = own;
        } else if !flags.is_empty() && ends_command(word, &text[start + word.len()..]) {
            flags = &[];
        }
        earlier = [earlier[1], word];
    }
}

/// The argument that goes on from `start`. In quotes it may hold spaces.
fn argument(text: &str, start: usize) -> &str {
    let opening = text[..start].strip_suffix(['"', '\'']).map(|before| before.trim_end_matches('\\').len());
    let rest = &text[start..];
    let bare = || rest.split(|c: char| c.is_whitespace() || "\"'\\]".contains(c)).next().unwrap_or(rest);
    quoted(&text[opening.unwrap_or(start)..]).unwrap_or_else(bare)
}

/// `sshpass` runs another program, whose flags are its own.
fn ends_command(word: &str, after: &str) -> bool {
    word.ends_with([';', '|', '&', ':']) || after.starts_with(", ") || ["ssh", "scp"].contains(&word)
}

fn is_user_flag(word: &str) -> bool {
    word.starts_with('-') && USER_FLAGS.iter().any(|ending| word.ends_with(ending))
}

/// `1000:1000` is a user and a group, and `system:kube-proxy` a user of Kubernetes.
fn password_of(pair: &str) -> Option<&str> {
    let (user, password) = pair.split_once([':', '%'])?;
    let is_other = user.parse::<u32>().is_ok() || ["system", password].contains(&user) || password.starts_with("//");
    (!is_other).then_some(password)
}

fn follows_leading_words([first, second]: [&str; 2]) -> bool {
    LEADING_WORDS.iter().any(|[one, other]| {
        second.eq_ignore_ascii_case(other) && (one.is_empty() && second == *other || first.eq_ignore_ascii_case(one))
    })
}
