use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;

/// The last two are as JSON and Go's `%q` write one.
const CODES: &[&str] =
    &["\x1b[0m", "\x1b[m", "\x1b[1;38;5;208m", "\x1b[K", "\x1b]8;;\x1b\\", r"\u001b[36m", r"\x1b[36m"];

fn rows(table: &str) -> Vec<String> {
    table.lines().filter(|line| !line.starts_with('#')).map(|line| line.replace("~~", "")).collect()
}

fn secrets() -> Vec<String> {
    rows(include_str!("../../../tests/secrets/forms.txt"))
}

fn diagnoses() -> Vec<String> {
    rows(include_str!("../../../tests/secrets/diagnoses.txt"))
}

fn leaks(text: &str) -> bool {
    ["s3cr3t", "S3CR3T", "Sunshine", "26282628"].iter().any(|secret| text.contains(secret))
}

#[test]
fn secrets_go_wherever_they_stand_and_a_second_pass_changes_nothing() {
    assert!(secrets().len() >= 60 && secrets().iter().all(|line| leaks(line)));
    let placed = |line: &String| {
        [line.clone(), format!("E1229 10:00:00 a.go:7] {line} (retrying)"), format!("msg={line:?} n=1")]
    };
    let wrong = secrets()
        .iter()
        .flat_map(placed)
        .map(Redacted::line)
        .filter(|clean| leaks(clean) || Redacted::line(clean) != *clean)
        .collect::<Vec<_>>();
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn no_secret_shields_the_next() {
    let all = secrets();
    let pairs =
        all.iter().flat_map(|first| all.iter().map(move |second| Redacted::line(format!("{first} ; {second}"))));
    assert_eq!(pairs.filter(|clean| leaks(clean)).take(12).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn diagnoses_stay() {
    assert!(diagnoses().len() >= 30);
    let changed: Vec<Redacted> =
        diagnoses().iter().filter(|line| Redacted::line(line) != line.as_str()).map(Redacted::line).collect();
    assert_eq!(changed, [""; 0]);
}

#[test]
fn what_follows_a_secret_stays() {
    assert_eq!(Redacted::line(r#"token="a b" status=403"#), r#"token="[redacted]" status=403"#);
    assert_eq!(Redacted::line("dial http://bob:pw@proxy:3128 refused"), "dial http://[redacted]@proxy:3128 refused");
}

#[test]
fn a_secret_goes_from_every_line_that_it_spans() {
    let body = "s3cr3t".repeat(11);
    let key = ["-----BEGIN RSA PRIVATE KEY-----", &body, &body, "s3cr3t", "-----END RSA PRIVATE KEY-----"];
    let yaml = ["- name: DB_PASSWORD", "  value: Sunshine", "password: |", "  Sunshine"];
    for lines in [&key[..], &key[..3], &key[1..], &yaml] {
        for wrap in ["{}", "2026-12-29T10:00:00Z INFO {}"] {
            let text: String = lines.iter().map(|line| wrap.replace("{}", line) + "\n").collect();
            let clean = Redacted::lines(&format!("{text}exit status 1")).join("\n");
            assert!(!leaks(&clean) && clean.ends_with("exit status 1") && !leaks(&Redacted::line(&text)), "{clean}");
        }
    }
    assert!(!leaks(&Redacted::lines(&key.map(|line| format!(r#"{{"log":"{line}"}}"#)).join("\n")).concat()));
}

proptest! {
    #![proptest_config(crate::fuzz::tests::seeded())]

    #[test]
    fn a_value_goes_whatever_stands_around_it(value in "[A-Z][ -~é]{7,30}[A-Z]", around in ["[ -~é]{0,9}", "[ -~é]{0,9}"]) {
        let (mut values, mut lines) = (Values::default(), [around.join(&value)]);
        values.add(value.as_bytes());
        values.mask(&mut lines);
        prop_assert!(!lines[0].contains(&value) && lines[0].contains(MARK), "{lines:?}");
    }

    #[test]
    fn colour_never_changes_what_is_redacted(
        line in select([secrets(), diagnoses()].concat()),
        codes in proptest::collection::vec((any::<Index>(), select(CODES)), 1..5),
    ) {
        let mut pieces: Vec<String> = line.chars().map(String::from).collect();
        for (place, code) in codes {
            pieces.insert(place.index(pieces.len() + 1), code.to_owned());
        }
        prop_assert_eq!(Redacted::line(pieces.concat()), Redacted::line(&line));
    }

    #[test]
    fn any_mix_of_names_and_quotes_is_scanned_without_a_panic(
        line in "(token|Password|--pass|Cookie|value|PRIVATE KEY|-----END|-----BEGIN|://|é|%3A|%22|mysql|-p|-u|is|/bot1|:false|[a-z]|[ =:@\"'\\\\<>,\\[\n]){1,12}"
    ) {
        prop_assert!(!Redacted::line(&line).contains(is_unsafe));
    }
}
