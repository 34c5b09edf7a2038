//! Removes secrets from other programs' words before they become facts.

use std::sync::OnceLock;

use regex_lite::Regex;

use super::text::{one_line, without_escapes};

/// More than `one_line` keeps, so that a secret is never cut before it is recognised.
const SCAN_LIMIT: usize = 16384;

/// What a secret's name ends in. It stands for `NAME` in the rules.
const NAMES: &str =
    r#"(?:password|passwd|token|secret|(?:api|access|private|secret|certificate)[_-]?key|key-data|"auth)"#;

/// Whether text in small letters can match at all. Most cannot, and the pattern costs a hundred times more.
type Hint = fn(&str) -> bool;

const RULES: &[(Hint, &str, &str)] = &[
    (|text| text.contains("-----begin"), r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*", "[redacted]"),
    (|text| text.contains('@'), r"(://)[^/\s]+@", "${1}[redacted]@"),
    // A password with a slash, or a proxy with no scheme. A port before a path and an image's digest are neither.
    (
        |text| text.contains('@'),
        r#"(://|(?i:proxy)[\\"'=: ]+)[^\s:/@"]+:\d*[^\s/\d]\S*@([^s\s]|s[^h]|sh[^a])"#,
        "${1}[redacted]@${2}",
    ),
    (|text| text.contains('@'), r#"((?i:proxy)[\\"'=: ]+)[^\s:/@"]+:\d+@"#, "${1}[redacted]@"),
    (
        |text| text.contains("bearer") || text.contains("basic"),
        r"(?i)\b(bearer|basic) +[a-z0-9._~+/=-]{8,}",
        "$1 [redacted]",
    ),
    (|text| text.contains("eyj"), r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_.-]+", "[redacted]"),
    // A kubeadm bootstrap token.
    (
        |text| text.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word.len() == 16),
        r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b",
        "[redacted]",
    ),
    (names_a_secret, r#"(?i)(NAME\\?["']?\s*[=:]\s*)(\\".*?(?:\\"|$)|"(?:[^"\\]|\\.)*"?|'[^']*'?)"#, "${1}[redacted]"),
    (names_a_secret, r#"(?i)(NAME(?: *= *|:))[^\s"']+"#, "${1}[redacted]"),
    // After "token: " prose goes on in short words; a secret is long or has a digit.
    (names_a_secret, r"(?i)(NAME: |--[a-z-]*NAME )(\S*\d\S*|\S{16,})", "${1}[redacted]"),
    // A line of a PEM body.
    (|text| text.len() >= 60 && !text.contains(' '), r"^[A-Za-z0-9+/]{60,}={0,2}$", "[redacted]"),
];

static COMPILED: [OnceLock<Regex>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];

fn names_a_secret(text: &str) -> bool {
    ["passw", "token", "secret", "key", "\"auth"].iter().any(|name| text.contains(name))
}

/// One safe line of `text`, without keys, tokens or passwords.
pub fn redact(text: &str) -> String {
    apply_rules(text, |hint, text| hint(text))
}

fn apply_rules(text: &str, is_worth_trying: fn(Hint, &str) -> bool) -> String {
    let text = without_escapes(text);
    let text = text.trim();
    let mut text = text[..text.floor_char_boundary(SCAN_LIMIT)].to_owned();
    let mut small = text.to_ascii_lowercase();
    for (&(hint, pattern, replacement), compiled) in RULES.iter().zip(&COMPILED) {
        if is_worth_trying(hint, &small) {
            let compile = || Regex::new(&pattern.replace("NAME", NAMES)).expect("a constant pattern");
            text = compiled.get_or_init(compile).replace_all(&text, replacement).into_owned();
            small = text.to_ascii_lowercase();
        }
    }
    one_line(&text)
}

/// Blanks private keys that span lines, which `redact` cannot see whole. Either end of one may be cut off.
pub fn drop_keys(lines: &mut [String]) {
    let is_body = |line: &str| line.trim().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    for index in 0..lines.len() {
        let (before, after) = lines.split_at_mut(index);
        let Some((edge, after)) = after.split_first_mut().filter(|(line, _)| line.contains("PRIVATE KEY-----")) else {
            continue;
        };
        let blank = |line: &mut String| *line = "[redacted]".to_owned();
        if edge.contains("-----BEGIN") {
            after.iter_mut().take_while(|line| is_body(line)).for_each(blank);
        } else {
            before.iter_mut().rev().take_while(|line| is_body(line)).for_each(blank);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRETS: &[&str] = &[
        "proxy http://bob:s3cr3tvalue@proxy:3128 refused",
        "proxy http://bob:p@s3cr3tvalue@proxy:3128 refused",
        "Authorization: Bearer s3cr3tvalue.abc",
        "join --token abcdef.s3cr3tvalue01234",
        "DB_PASSWORD=s3cr3tvalue retry",
        "password=\"two s3cr3tvalue\"",
        r#"{"token":"s3cr3tvalue"}"#,
        r#"err="bad {\"password\":\"s3cr3tvalue\"}""#,
        r#"err="bad password=\"two s3cr3tvalue\"""#,
        r#"{"password":"a b,s3cr3tvalue"}"#,
        r#"{"auth":"s3cr3tvalue"}"#,
        "password = 's3cr3tvalue'",
        "{Username:bob Password:s3cr3tvalue}",
        "AWS_SECRET_KEY=a,b&s3cr3tvalue",
        "api_key: s3cr3tvalue",
        "join --certificate-key s3cr3tvalue",
        "HTTPS_PROXY=bob:s3cr3tvalue@proxy:3128",
        "http://bob:a/s3cr3tvalue@squid:3128",
        "client-key-data: s3cr3tvalue",
        "jwt eyJhbGciOiJSUzI1.s3cr3tvalue.sig",
        "-----BEGIN EC PRIVATE KEY-----\ns3cr3tvalue",
        "MHcCAQEEIBs3cr3tvalueAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA",
    ];
    const DIAGNOSES: &[&str] = &[
        "failed to fetch token: connection refused",
        "unknown flag: --token-auth-fle",
        "pull https://registry:5000/v2/app@sha256:abc failed",
        "image kube-proxy:v1.34.1@sha256:abc",
        "dial https://10.0.0.1:6443/api: i/o timeout",
    ];
    /// The last two are as JSON and Go's `%q` write one.
    const CODES: &[&str] =
        &["\x1b[0m", "\x1b[m", "\x1b[1;38;5;208m", "\x1b[K", "\x1b]8;;\x1b\\", r"\u001b[36m", r"\x1b[36m"];

    #[test]
    fn secrets_go() {
        for line in SECRETS {
            let clean = redact(line);
            assert!(!clean.contains("s3cr3t") && clean.contains("[redacted]"), "{clean}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::fuzz::tests::seeded())]

        #[test]
        fn colour_never_changes_what_is_redacted(
            line in proptest::sample::select([SECRETS, DIAGNOSES].concat()),
            codes in proptest::collection::vec((proptest::prelude::any::<proptest::sample::Index>(), proptest::sample::select(CODES)), 1..5),
        ) {
            let mut pieces: Vec<String> = line.chars().map(String::from).collect();
            for (place, code) in codes {
                pieces.insert(place.index(pieces.len() + 1), code.to_owned());
            }
            proptest::prop_assert_eq!(redact(&pieces.concat()), redact(line));
        }

        #[test]
        fn no_hint_hides_a_match(
            line in "(Token|PASSWD|api-Key|key-data|\"auth|Basic |eyJ|proxy|://|[a-z0-9]{6}\\.[a-z0-9]{16}|[A-Z0-9]{30}|[ =:@\".-]){1,8}"
        ) {
            proptest::prop_assert_eq!(redact(&line), apply_rules(&line, |_, _| true));
        }
    }

    #[test]
    fn diagnoses_stay() {
        for line in DIAGNOSES {
            assert_eq!(redact(line), *line);
        }
    }
}
