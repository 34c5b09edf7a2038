//! Tells what was drawn at random from what a person wrote.

fn count(text: &str, kind: fn(&u8) -> bool) -> usize {
    text.bytes().filter(kind).count()
}

/// How often a new word would begin with no punctuation before it: twice in `NoSuchKey`, and four times in `s3cr3t`.
fn changes(text: &str) -> usize {
    let is_change = |(index, pair): &(usize, &[u8])| match **pair {
        [one, next] if !one.is_ascii_alphanumeric() || !next.is_ascii_alphanumeric() => false,
        [one, next] if one.is_ascii_digit() || next.is_ascii_digit() => one.is_ascii_digit() != next.is_ascii_digit(),
        [b'a'..=b'z', b'A'..=b'Z'] => true,
        [b'A'..=b'Z', b'a'..=b'z'] => text.as_bytes()[..*index].last().is_some_and(u8::is_ascii_uppercase),
        _ => false,
    };
    text.as_bytes().windows(2).enumerate().filter(is_change).count()
}

/// Random letters and digits change their kind at about every second place, and names at every fifth or fewer.
pub fn is_random(text: &str) -> bool {
    let changes = changes(text);
    changes >= 3 && changes * 4 >= count(text, u8::is_ascii_alphanumeric)
}

/// Paths, digests and names in camel case have far fewer capitals than random bytes give.
fn has_both_cases(word: &str) -> bool {
    count(word, u8::is_ascii_uppercase).min(count(word, u8::is_ascii_lowercase)) * 5 >= word.len()
}

pub fn is_base64(word: &str) -> bool {
    has_both_cases(word) && word.contains(|c: char| c.is_ascii_digit() || c == '+')
}

/// No id of Kubernetes or of a runtime looks like this, since those have one case.
pub fn is_random_in_both_cases(word: &str) -> bool {
    is_base64(word) && changes(word) * 3 >= word.len()
}

/// Letters with digits or signs among them, which no word of a sentence has.
pub fn is_mixed(word: &str) -> bool {
    word.contains(char::is_alphabetic) && word.contains(|c: char| c.is_ascii_digit() || "!@#$%^&*+".contains(c))
}

/// As `OPS-4711` or `#4711`.
pub fn is_ticket(word: &str) -> bool {
    let project = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_project = project.trim_end_matches(['-', '#']).bytes().all(|byte| byte.is_ascii_uppercase());
    is_project && (1..=10).contains(&project.len()) && (1..=8).contains(&(word.len() - project.len()))
}

/// As `alice@example.com`. The address of a server has a port or a path, or is one word.
pub fn is_mail_address(word: &str) -> bool {
    let Some((person, domain)) = word.trim_end_matches([',', '.', ';', ':', ')', ']']).split_once('@') else {
        return false;
    };
    let is_name = |text: &str| text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-' | b'_'));
    let has_country = domain.rsplit_once('.').is_some_and(|(_, last)| last.bytes().all(|it| it.is_ascii_lowercase()));
    is_name(person) && changes(person) == 0 && is_name(domain) && has_country
}
