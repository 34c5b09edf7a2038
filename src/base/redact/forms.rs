//! Secrets that show by their own form.

use std::ops::Range;

use super::looks::{is_base64, is_mail_address, is_mixed, is_random_in_both_cases};
use super::rules::{LEAD_INS, PREFIXES};
use super::{MARK, range_in, words};

pub fn find(text: &str, secrets: &mut Vec<Range<usize>>) {
    private_keys(text, secrets);
    for (start, word) in words(text, |c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.' | '~')) {
        let word = word.trim_end_matches('.');
        if word.len() >= 16 && (has_vendor_prefix(word) || is_bootstrap_token(&text[..start], word)) {
            secrets.push(start..start + word.len());
        }
    }
    for (start, word) in words(text, |c| c.is_ascii_alphanumeric() || matches!(c, '+' | '/')) {
        if word.len() >= 40 && is_base64(word) {
            secrets.push(start..start + word.len());
        } else if word.len() >= 20 {
            let random = word.split(['+', '/']).filter(|part| part.len() >= 20 && is_random_in_both_cases(part));
            secrets.extend(random.map(|part| range_in(text, part)));
        }
    }
    let mut previous = "";
    for (start, word) in words(text, |c| !c.is_whitespace() && !matches!(c, '"' | '\'' | '\\')) {
        // Most words have none of the signs that these forms need.
        let has_sign = word.bytes().rev().skip(1).any(|byte| matches!(byte, b':' | b'/' | b'$' | b'{'));
        let by_itself = has_sign.then(|| user_info(word).or_else(|| after_lead_in(word))).flatten();
        secrets.extend(by_itself.or_else(|| after_word(previous, word)).map(|it| start + it.start..start + it.end));
        if has_sign {
            secrets.extend(after_bot_id(word).into_iter().chain(of_bgp_peers(word)).map(|it| range_in(text, it)));
        }
        previous = word;
    }
}

/// Either end of one may be cut off.
fn private_keys(text: &str, secrets: &mut Vec<Range<usize>>) {
    const EDGE: &str = "PRIVATE KEY";
    let mut begun = None;
    for (at, _) in text.match_indices(EDGE) {
        let Some(dashes) = text[..at].rfind("-----") else { continue };
        if text[dashes..].starts_with("-----BEGIN") {
            begun = begun.or(Some(dashes));
        } else if text[dashes..].starts_with("-----END") {
            let end = text[at..].find("-----").map_or(text.len(), |dashes| at + dashes + 5);
            secrets.push(begun.take().unwrap_or(dashes)..end);
        }
    }
    secrets.extend(begun.map(|begun| begun..text.len()));
}

/// A name such as `sk-learn-worker-5d8f7` only begins like one.
fn has_vendor_prefix(word: &str) -> bool {
    let fits = |&(prefix, least): &(&str, usize)| {
        let is_distinct = prefix.len() > 4 || !prefix.ends_with(['-', '_']) || prefix.starts_with("gh");
        word.starts_with(prefix) && word.len() >= least && (is_distinct || word.contains(char::is_uppercase))
    };
    PREFIXES.iter().any(fits)
}

fn is_bootstrap_token(before: &str, word: &str) -> bool {
    let is_part = |part: &str, length| {
        part.len() == length && part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    !before.ends_with('/') && word.split_once('.').is_some_and(|(id, secret)| is_part(id, 6) && is_part(secret, 16))
}

/// `scheme://user:password@host`, or the same with no scheme, as in a proxy's address or MySQL's.
fn user_info(word: &str) -> Option<Range<usize>> {
    let at = word.rmatch_indices('@').map(|(at, _)| at).find(|&at| !word[at..].starts_with("@sha"))?;
    if let Some(start) = word[..at].find("://").map(|scheme| scheme + 3) {
        let authority = word[start..at].split('/').next()?;
        let has_password = authority.split_once(':').is_some_and(|(_, rest)| rest.parse::<u16>().is_err());
        return (authority.len() == at - start || (has_password && !authority.starts_with('['))).then_some(start..at);
    }
    if let Some(login) =
        ["jdbc:oracle:thin:", "jdbc:oracle:oci:"].iter().find_map(|driver| word[..at].split_once(driver))
    {
        return Some(range_in(word, login.1.split_once('/')?.1));
    }
    let colon = word[..at].find(':')?;
    let is_address = ["@tcp(", "@unix("].iter().any(|protocol| word[at..].starts_with(protocol));
    let is_path = word[colon..at].contains('/') && !word[..colon].to_ascii_lowercase().contains("proxy");
    // Kubernetes and the clouds put a prefix before a user's name.
    let is_user = word[..at].rfind(':').is_some_and(|last| is_mail_address(&word[last + 1..]));
    (is_address || !(is_path || is_user || word.contains(".service"))).then_some(colon + 1..at)
}

fn after_lead_in(word: &str) -> Option<Range<usize>> {
    let lead_ins = LEAD_INS.iter().filter(|lead_in| word.len() > lead_in.len() && word.contains(**lead_in));
    lead_ins.filter_map(|lead_in| Some(word.find(lead_in)? + lead_in.len()..word.len())).next()
}

/// Telegram's `/bot123:SECRET/method`.
fn after_bot_id(word: &str) -> Option<&str> {
    let (id, rest) = word.split_once("/bot")?.1.split_once(':')?;
    rest.split('/').next().filter(|_| id.parse::<u64>().is_ok())
}

/// kube-vip's `ADDRESS:AS:PASSWORD:MULTIHOP`, of which there may be several.
fn of_bgp_peers(word: &str) -> impl Iterator<Item = &str> {
    word.split(',').filter_map(|peer| {
        let mut fields = peer.strip_suffix(":false").or(peer.strip_suffix(":true"))?.rsplitn(3, ':');
        let (password, system, address) = (fields.next()?, fields.next()?, fields.next()?);
        (system.parse::<u32>().is_ok() && address.contains(['.', ']'])).then_some(password)
    })
}

fn after_word(previous: &str, word: &str) -> Option<Range<usize>> {
    // Oracle's programs take `user/password@database`.
    if ["sqlplus", "expdp", "impdp"].contains(&previous) {
        return Some(range_in(word, word.split_once('/')?.1.split('@').next()?));
    }
    let scheme = previous.rsplit(|c: char| !c.is_ascii_alphabetic()).next()?;
    let is_scheme = scheme.eq_ignore_ascii_case("bearer") || scheme.eq_ignore_ascii_case("basic");
    let is_word = || !is_mixed(word) && !word.chars().skip(1).any(char::is_uppercase) && !word.ends_with('=');
    (is_scheme && word.len() >= 8 && !word.starts_with(MARK) && !word.starts_with("realm=") && !is_word())
        .then_some(0..word.len())
}
