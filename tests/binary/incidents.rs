//! The commands during an incident: a broken config, many recordings, and mistyped names.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::fake::{Directory, Node};
use crate::program::{command, eventually, run};

const SWAP_ON: &str = "tests/recordings/swap-on.json";
const HEALTHY: &str = "tests/recordings/healthy.json";
const TYPO: &str = "/conf.d/9.toml";

fn text_of(host: &Directory, path: &str) -> String {
    host.path(path).display().to_string()
}

#[test]
fn a_typo_in_the_config_leaves_the_tools_of_an_incident_working() {
    let node = Node::healthy();
    node.host.configure("pods.ignore = ['a/b']\n");
    let _daemon = node.host.serve_until_ready();
    let bundle = text_of(&node.host, "/b.tar.gz");
    // With the last, the sound part is no longer the daemon's config.
    for (typo, main) in [
        ("pods.requir = []", "pods.ignore = ['a/b']"),
        ("", "pods.ignore = ['a/b']\n[oops"),
        ("", "pods.ignor = ['a/b']"),
    ] {
        node.host.write(TYPO, typo);
        node.host.configure(main);
        for arguments in [
            &["maintenance", "--for", "1h", "--reason", "disk"][..],
            &["maintenance", "--end"],
            &["silence", "host.swap", "--for", "1h", "--reason", "known"],
            &["silence", "host.swap", "--end"],
            &["history"],
            &["status"],
            &["wait", "--timeout", "30s"],
            &["inspect", &bundle],
        ] {
            let outcome = node.host.run(arguments);
            assert_eq!(outcome.code, 0, "{main} {arguments:?}: {}", outcome.err);
            assert!(outcome.err.contains("going on without this part of the config: "), "{}", outcome.err);
        }
        assert_eq!([node.host.run(&["config"]).code, node.host.run(&["check"]).code], [2, 2]);
    }
}

#[test]
fn nothing_is_called_ready_by_a_part_of_the_config() {
    let node = Node::healthy();
    node.host.write(TYPO, "pods.requir = ['shop/web']");
    let waited = node.host.run(&["wait", "--timeout", "30s", "-o", "json"]);
    assert_eq!((waited.code, &waited.report().0["error"]["code"]), (2, &json!("bad-config")));

    let bundle = text_of(&node.host, "/b.tar.gz");
    assert!(node.host.run(&["inspect", &bundle]).out.starts_with("cannot tell: nodeready.config"));
    let replayed = run(&["check", "--from", &bundle, "-o", "json"]);
    assert_eq!(replayed.code, 3);
    replayed.report().says("nodeready.config unknown CannotProbe", "9.toml:1: unknown key `pods.requir`");

    node.host.write(TYPO, "publish.node-conditon = true");
    assert_eq!(node.host.run(&["wait", "--timeout", "30s"]).code, 0);
}

#[test]
fn nothing_is_written_where_a_typo_leaves_the_place_in_doubt() {
    let host = Directory::bare();
    for typo in ["state.directry = '/state'", "state.directory = 'state'", "state.directory = '/state"] {
        host.write(TYPO, typo);
        host.run(&["maintenance", "--for", "1h", "--reason", "disk"]).is_one_error("`state.directory` is not known");
        host.run(&["history"]).is_one_error("`state.directory` is not known");
        assert!(!host.path("/silences.json").exists());
    }
    host.write(TYPO, "state.directory = '/state'\npods.requir = []");
    assert_eq!(host.run(&["maintenance", "--for", "1h", "--reason", "disk"]).code, 0);
    assert!(host.path("/state/silences.json").exists());
}

#[test]
fn the_json_of_many_files_names_each_file_and_each_error() {
    let whole = run(&["check", "-o", "json", "--from", SWAP_ON, "gone.json", HEALTHY]);
    let report = whole.report().0;
    assert_eq!((whole.code, &report["error"]["code"]), (2, &json!("bad-file")));
    assert_eq!(report["errors"], json!([{"file": "gone.json", "error": report["error"]}]));
    assert_eq!(
        (&report["reports"][1]["file"], &report["reports"][1]["report"]["ready"]),
        (&json!(HEALTHY), &json!(true))
    );
    assert_eq!(report["groups"][0]["files"], json!([SWAP_ON]));
    assert_eq!(run(&["check", "-o", "json", "--from", "a", "b"]).report().0["errors"][1]["file"], "b");
    assert_eq!(run(&["check", "-o", "json", "--from", SWAP_ON, HEALTHY]).report().0.get("error"), None);

    let lines = run(&["check", "-o", "jsonl", "--from", SWAP_ON, "gone.json", HEALTHY]).out;
    let line = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap();
        json!([line["file"], line["ready"], line["error"]["code"]])
    };
    assert_eq!(
        json!(lines.lines().map(line).collect::<Vec<_>>()),
        json!([[SWAP_ON, false, null], ["gone.json", null, "bad-file"], [HEALTHY, true, null]])
    );
}

#[test]
fn many_files_take_no_more_memory_than_a_few() {
    let host = Directory::bare();
    let peak_after = |count: usize| {
        // It stops at the last file, which is a pipe that stays open.
        let arguments = [&["check", "-o", "json", "--from"][..], &vec![SWAP_ON; count], &["gone.json", "-"]].concat();
        let [out, err] = ["/out", "/err"].map(|name| std::fs::File::create(host.path(name)).unwrap());
        let mut child = command(&arguments).stdin(Stdio::piped()).stdout(out).stderr(err).spawn().unwrap();
        eventually("it has read them", || host.path("/err").metadata().unwrap().len() > 0);
        let printed = std::fs::read_to_string(host.path("/out")).unwrap().matches("\"report\": {").count();
        let peak = procfs::process::Process::new(child.id() as i32).unwrap().status().unwrap().vmhwm.unwrap();
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_eq!(printed, count);
        peak
    };
    let (few, many) = (peak_after(5), peak_after(100));
    assert!(many < few + 2048, "{few} KiB, and then {many} KiB");
}

#[test]
fn diff_shows_a_silence_that_changes_the_verdict() {
    let node = Node::healthy();
    node.host.write("/proc/sys/net/ipv4/ip_forward", "0\n");
    let [before, after] = ["/before.json", "/after.json"].map(|name| text_of(&node.host, name));
    assert_eq!(node.host.run(&["check", "--record", &before]).code, 1);
    node.host.run(&["silence", "network.forwarding", "--for", "1h", "--reason", "known"]);
    assert_eq!(node.host.run(&["check", "--record", &after]).code, 0);
    let diff = run(&["diff", &after, &before]);
    assert!(
        diff.code == 1 && diff.out.contains("network.forwarding\n    - silenced: fail (ForwardingOff)"),
        "{}",
        diff.out
    );
    assert_eq!(run(&["diff", &after, &after]).code, 0);
}

#[test]
fn a_recording_or_bundle_replaces_only_an_earlier_one() {
    let host = Directory::bare();
    let [notes, link, recording, bundle] = ["/notes", "/link", "/r.json", "/b.tar.gz"].map(|name| text_of(&host, name));
    host.write("/notes", "{\"format\": \"mine\"}");
    std::os::unix::fs::symlink(&notes, &link).unwrap();
    for (writer, own, other) in [(&["check", "--record"][..], &recording, &bundle), (&["inspect"], &bundle, &recording)]
    {
        // As mktemp leaves it, and then as the last run has.
        std::fs::write(own, "").unwrap();
        for _ in 0..2 {
            assert_eq!(host.run(&[writer, &[own]].concat()).err, "");
            assert_eq!(run(&["check", "--from", own]).code, 1);
        }
        for taken in [&notes, &link, other].into_iter().filter(|file| std::fs::exists(file).unwrap()) {
            let before = std::fs::read(taken).unwrap();
            host.run(&[writer, &[taken]].concat()).is_one_error("it exists, and is no");
            assert_eq!(std::fs::read(taken).unwrap(), before);
        }
    }
}

#[test]
fn a_bundle_or_recording_reads_the_same_however_it_was_saved() {
    let host = Directory::bare();
    let [bundle, tar, unpacked, wide] = ["/b.tar.gz", "/b.tar", "/unpacked", "/wide.json"].map(|it| text_of(&host, it));
    host.run(&["inspect", &bundle]);
    let mut gunzipped = flate2::read::GzDecoder::new(std::fs::File::open(&bundle).unwrap());
    std::io::copy(&mut gunzipped, &mut std::fs::File::create(&tar).unwrap()).unwrap();
    tar::Archive::new(std::fs::File::open(&tar).unwrap()).unpack(&unpacked).unwrap();
    let recording = std::fs::read_to_string(host.path("/unpacked/nodeready/recording.json")).unwrap();
    let as_powershell = format!("\u{feff}{}", recording.replace('\n', "\r\n"));
    std::fs::write(&wide, as_powershell.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    let usual = run(&["check", "--from", &bundle]).out;
    assert!(usual.starts_with("not ready"));
    for file in [&tar, &unpacked, &format!("{unpacked}/nodeready"), &wide] {
        assert_eq!(run(&["check", "--from", file]).out, usual, "{file}");
    }
    for (name, cause) in [("report.json", "a command's JSON output"), ("report.txt", "does not begin as JSON")] {
        run(&["check", "--from", &format!("{unpacked}/nodeready/{name}")]).is_one_error(cause);
    }
}

#[test]
fn a_word_whose_meaning_is_plain_gets_a_hint() {
    for (typed, hint) in [
        (
            &["explain", "gpu"][..],
            "see `kernel.gpu`, `GpuError`, `GpuFailed`, `GpuDriverMissing` and `GpuDriverMismatch`",
        ),
        (&["explain", "xid"], "`GpuError`"),
        (&["explain", "host.swap/SwapOn"], "see `host.swap` and `SwapOn`"),
        (&["explain", "host.swp"], "the nearest is `host.swap`"),
        (&["bundle"], "try: nodeready inspect"),
        (&["version"], "try: nodeready --version"),
        (&["status", "kubelet"], "try: nodeready status --stage kubelet"),
        (&["wait", "host.swap"], "try: nodeready wait --stage host.swap"),
        (&["check", HEALTHY], "try: nodeready check --from tests/recordings/healthy.json"),
    ] {
        let outcome = run(typed);
        assert!(outcome.code == 2 && outcome.err.contains(hint), "{typed:?}: {}", outcome.err);
    }
}

#[test]
fn one_flag_asks_all_that_an_upgrade_needs() {
    let node = Node::healthy();
    if !nix::unistd::geteuid().is_root() {
        return node.host.run(&["wait", "--upgrade"]).is_one_error("needs root");
    }
    node.host.run(&["wait", "--upgrade", "--timeout", "10s"]).is_one_error("--stable-for 15s cannot be met");
    let arguments = ["wait", "--upgrade", "--stable-for", "0s", "--timeout", "6s", "-o", "json"];
    let unproven = node.host.run(&arguments);
    assert!(unproven.code == 1 && unproven.err.contains("the canary has not started"), "{}", unproven.err);

    node.host.configure("node.role = 'controller'");
    let without_pods = node.host.run(&[&arguments[..5], &["30s", "-o", "json"]].concat());
    assert_eq!(without_pods.code, 0, "{}", without_pods.err);
    assert_eq!(without_pods.report().0["question"]["strict"], json!(["etcd.redundancy"]));
}

#[test]
fn a_fix_marks_its_steps_and_takes_no_name_for_a_flag() {
    let steps =
        |file: &str, id: &str| run(&["check", "--from", file, "-o", "json"]).report().check(id)["steps"].clone();
    let of_runc = steps("tests/recordings/runc-needs-other-library.json", "runtime.programs");
    let marks = |step: &Value| json!([step["alternative"], step["destructive"], step["other_host"]]);
    assert_eq!([marks(&of_runc[0]), marks(&of_runc[1])], [json!([false, false, false]), json!([true, true, false])]);
    assert!(of_runc[1]["text"].as_str().unwrap().contains("(caution: "));

    let host = Directory::bare();
    let recording = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recordings/swap-on.json"));
    host.write("/forged.json", &recording.unwrap().replace("\"/swapfile\"", "\"--all\""));
    let first = &steps(&text_of(&host, "/forged.json"), "host.swap")[0];
    assert!(first["command"].is_null() && first["text"].as_str().unwrap().contains("read as a flag"), "{first}");
}
