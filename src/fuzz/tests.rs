//! Seeded, so that a failure repeats. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` try others.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    " ", "\n", "\r\n", "\t", "\u{feff}", "\0", "\x1b[2J", "\u{9b}", "\u{202e}", "é", "\"", "'", "\\", "#", "=", ": ", ",", "-", "--",
    "---\n", "{", "}", "[", "]", "$", "${A}", "$(x)", "A=", "*", "&a ", "*a", "%", "<", "/", "0", "-1", "1e999", "99999999999999999999",
    "5s", "http://", "[::1]", ":", "@", "wait=", "exclude=", "[[check]]\n", "name = ", "t stderr P ", "password", "Error: ",
    "-----BEGIN PRIVATE KEY-----", "--healthz-port", "evictionHard", "kubelet-arg+", "imports", "ExecStartPre=", "MemTotal:",
    " -j ", " ! ", " -s ", "--mark ", "3,1,2,-;", "INFO: task ", "[[condition]]\n", "{\"nftables\": [",
];

fn junk() -> impl Strategy<Value = String> {
    proptest::collection::vec(select(PIECES), 0..16).prop_map(|pieces| pieces.concat())
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), junk().prop_map(Value::from)];
    leaf.prop_recursive(3, 16, 4, |inner| {
        let list = proptest::collection::vec(inner.clone(), 0..4).prop_map(Value::from);
        prop_oneof![list, (junk(), inner).prop_map(|(key, value)| json!({key: value}))]
    })
}

pub fn recordings() -> Vec<std::path::PathBuf> {
    let directory = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings")).unwrap();
    let mut files: Vec<_> = directory.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

pub fn seeded() -> ProptestConfig {
    let usual = ProptestConfig::default();
    let rng_seed = if usual.rng_seed == RngSeed::Random { RngSeed::Fixed(9440) } else { usual.rng_seed };
    ProptestConfig { rng_seed, failure_persistence: None, ..usual }
}

#[test]
fn most_changes_to_a_sample_get_past_its_parser() {
    let is_parsed = |bytes: &[u8]| sample(bytes, tempfile::tempdir().unwrap().path());
    let choices = 0..samples().len() as u8;
    assert_eq!(Vec::from_iter(seeds().filter(|seed| !is_parsed(seed)).map(|seed| seed[0])), [0; 0]);
    let changed: Vec<bool> =
        choices.flat_map(|choice| (0..250).step_by(25).map(move |place| is_parsed(&[choice, place, b'1']))).collect();
    assert!(changed.iter().filter(|it| **it).count() > changed.len() / 2 && changed.contains(&false));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_is_read_or_refused_and_stays_text(junk in junk()) {
        text(junk.as_bytes());
    }

    #[test]
    fn any_change_to_a_sample_is_read_or_refused(choice: u8, place: u8, junk in junk()) {
        sample(&[&[choice, place], junk.as_bytes()].concat(), tempfile::tempdir().unwrap().path());
    }

    #[test]
    fn a_list_is_cut_as_a_whole_parser_would_cut_it(fields in proptest::collection::vec(any_json(), 0..5), size in 1..40_usize) {
        let items: Vec<Value> = fields.iter().map(|field| json!({"spec": field})).collect();
        let list = serde_json::to_vec_pretty(&json!({"items": items, "metadata": {"other": items}})).unwrap();
        let (cut, rest) = split(&list, size);
        let parse = |bytes: &Vec<u8>| serde_json::from_slice::<Value>(bytes).unwrap();
        prop_assert_eq!(parse(&rest), json!({"items": vec![0; items.len()], "metadata": {"other": items}}));
        prop_assert_eq!(cut.iter().map(parse).collect::<Vec<_>>(), items);
    }

    #[test]
    fn a_real_nodes_facts_with_any_changes_keep_the_reports_rules(
        file in select(recordings()),
        changes in proptest::collection::vec((any::<Index>(), junk(), select(vec![0, 1, 255, 65535, u32::MAX.into(), u64::MAX])), 1..12),
    ) {
        let mut whole: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        let count = leaves(&mut whole["rounds"]).len();
        for (index, junk, number) in &changes {
            let mut changed = whole.clone();
            let leaf = leaves(&mut changed["rounds"]).swap_remove(index.index(count));
            *leaf = match leaf {
                Value::String(old) => format!("{old}{junk}").into(),
                Value::Bool(old) => (!*old).into(),
                _ => (*number).into(),
            };
            // A change that makes it no recording would hide the others.
            if Recording::parse(changed.to_string().as_bytes()).is_ok() {
                whole = changed;
            }
        }
        recording(whole.to_string().as_bytes());
    }
}
