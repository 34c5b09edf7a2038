//! The operator's own checks, and reloading the config.

use std::os::unix::fs::PermissionsExt;

use crate::fake::{Directory, Node};
use crate::program::{eventually, run};

fn check(name: &str, fields: &str) -> String {
    format!("[[check]]\nname = '{name}'\n{fields}\n")
}

fn chmod(host: &Directory, path: &str, mode: u32) {
    std::fs::set_permissions(host.path(path), std::fs::Permissions::from_mode(mode)).unwrap();
}

#[test]
fn each_kind_passes_and_fails_in_its_own_stage() {
    let node = Node::healthy();
    let url = format!("url = 'http://127.0.0.1:{}/mine?key=s3cret'\nfix = 'Ask the storage team'", node.healthz.port);
    node.host.configure(
        &[
            check("a", "unit = 'agent.service'\nstage = 'runtime'"),
            check("b", &url),
            check("c", "file = '/run/provisioned'\nseverity = 'warn'\nstage = 'host'"),
            check("d", "command = ['/opt/plugin', 'two words', '$(s3cret)']"),
        ]
        .concat(),
    );
    node.host.program("/opt/plugin", "echo; echo \"disk is slow: $# $1\"; exit 1");
    let recording = node.host.path("/recording.json");
    let outcome = node.host.run(&["check", "--output", "json", "--record", recording.to_str().unwrap()]);
    let report = outcome.report();
    let troubles =
        "custom.a fail UnitMissing, custom.b fail CheckFailed, custom.c warn CheckFailed, custom.d fail CheckFailed";
    report.says(troubles, "disk is slow: 2 two words");
    assert_eq!(report.check("custom.b")["fix"], serde_json::json!(["Ask the storage team"]));
    assert_eq!(
        [&report.0["stages"]["host"], &report.0["stages"]["runtime"], &report.0["stages"]["control-plane"]],
        [true, false, true]
    );
    let as_recorded = outcome.out.replace("Ask the storage team", "The recorded config advises 'Ask the storage team'");
    assert_eq!(run(&["check", "--from", recording.to_str().unwrap(), "--output", "json"]).out, as_recorded);
    for output in [outcome.out, std::fs::read_to_string(recording).unwrap(), node.host.run(&["config"]).out] {
        assert!(output.contains("/opt/plugin") && !output.contains("s3cret"));
    }

    node.bus.set("agent", "active", "running");
    node.healthz.answer("/mine", 204, "");
    node.host.write("/run/provisioned", "");
    node.host.program("/opt/plugin", "exit 0");
    node.host.check().says("", "/opt/plugin succeeds");
    assert!(node.healthz.count("/mine?key=s3cret") > 0);
    node.host.program("/opt/plugin", "exit 2");
    assert_eq!(node.host.run(&["check"]).code, 3);
    let unknown = node.host.run(&["check", "--stage", "custom.e"]);
    assert!(unknown.code == 2 && unknown.err.contains("custom.d"));
    node.host.run(&["wait", "--strict", "custom.cc"]).is_one_error("the nearest is `custom.c`");
}

#[test]
fn a_command_that_hangs_or_floods_is_killed_with_its_children() {
    let host = Directory::bare();
    let pids = host.path("/pids");
    let child = format!("sleep 300 & echo $! >>{}", pids.display());
    host.program("/opt/hang", &format!("{child}; wait"));
    host.program("/opt/flood", &format!("{child}; yes"));
    host.program("/opt/leave", &child);
    host.configure(
        &["hang", "flood", "leave"]
            .map(|name| check(name, &format!("command = ['/opt/{name}']\ntimeout = '2s'\nstage = 'host'")))
            .concat(),
    );
    let report = host.check();
    assert!(
        report.troubles().ends_with("custom.flood fail OutputTooLarge, custom.hang fail CheckTimedOut"),
        "{}",
        report.troubles()
    );
    assert_eq!(report.check("custom.leave")["status"], "pass");

    host.configure(&check("hang", "command = ['/opt/hang']\ntimeout = '10s'"));
    let count = || std::fs::read_to_string(&pids).unwrap().lines().count();
    let (before, daemon) = (count(), host.serve());
    eventually("it runs", || count() > before);
    drop(daemon);
    for pid in std::fs::read_to_string(&pids).unwrap().lines() {
        let is_gone = || std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty();
        eventually("each child is gone", is_gone);
    }
}

#[test]
fn a_config_or_script_that_others_can_write_is_refused() {
    let host = Directory::bare();
    let trace = host.path("/ran");
    host.program("/opt/plugins/p", &format!(": >{}", trace.display()));
    host.program("/bin/sh", &format!(": >{}", trace.display()));
    std::os::unix::fs::symlink("/opt", host.path("/home/link")).unwrap();
    for (command, path, mode) in [
        ("'/opt/plugins/p'", "/opt/plugins/p", 0o775),
        ("'/opt/plugins/p'", "/opt", 0o777),
        ("'/bin/sh', '-o', 'errexit', '/opt/plugins/p'", "/opt/plugins/p", 0o757),
        ("'/bin/sh', 'opt/plugins/p'", "/opt/plugins/p", 0o757),
        ("'/home/link/plugins/p'", "/home", 0o777),
    ] {
        host.configure(&check("p", &format!("command = [{command}]")));
        chmod(&host, path, mode);
        let report = host.check();
        assert_eq!(report.check("custom.p")["reason"], "Untrusted");
        assert!(report.check("custom.p")["commands"][0].as_str().unwrap().ends_with(&format!("chmod go-w {path}")));
        chmod(&host, path, 0o755);
    }
    chmod(&host, "/conf.d/00-machine.toml", 0o666);
    host.run(&["check"]).is_one_error("00-machine.toml can be written by others");
    assert!(!trace.exists());
}

#[test]
fn a_reload_takes_a_good_file_without_a_blip_and_keeps_the_old_config_for_a_bad_one() {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    let history = daemon.get("/v1/history").body;
    node.host.configure("pods.require = []\nhttp.remote-detail = true");
    daemon.reload();
    eventually("it reloads", || daemon.has_logged("reloaded the config"));

    assert_eq!((daemon.get("/ready?fresh").code, daemon.get("/v1/history").body), (200, history));
    assert_eq!(daemon.get("/ready/custom.mark").code, 404);

    node.host.configure(&check("mark", "file = '/run/mark'"));
    daemon.reload();
    eventually("the new check counts", || daemon.get("/ready").body.contains("/run/mark does not exist"));
    assert_eq!([daemon.get("/ready/custom.mark").code, daemon.get("/ready?exclude=custom.mark").code], [503, 200]);

    node.host.configure("[[check]]\nnome = 'mark'");
    daemon.reload();
    eventually("it says so", || daemon.has_logged("keeping the old config"));
    assert!(daemon.has_logged("config.toml:5: unknown key `nome`"));
    assert!(daemon.get("/ready?fresh").body.starts_with("custom.mark"));
    assert!(daemon.get("/metrics").body.contains("nodeready_config_reload_successful 0"));
    node.host.run(&["config", "--quiet"]).is_one_error("nome");
}
