//! `/metrics`, and the alert rules that rest on it.

use std::collections::BTreeSet;

use regex_lite::Regex;

use crate::fake::Node;
use crate::program::{eventually, tool};

fn sample(metrics: &str, series: &str) -> Option<f64> {
    metrics
        .lines()
        .find_map(|line| line.strip_prefix("nodeready_")?.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn metrics_follow_the_node_and_answer_when_it_is_broken() {
    let node = Node::healthy();
    node.configure_kubelet(node.healthz.port, "evictionHard: {nodefs.available: 1000T}");
    node.host.run(&["silence", "host.swap", "--for", "1h", "--reason", "\"} 1"]);
    node.host.write("/conf.d/flag.toml", "[[check]]\nname = 'flag'\nfile = '/flag'\nseverity = 'warn'");
    let daemon = node.host.serve_until_ready();
    eventually("it warns", || daemon.report("").check("custom.flag")["status"] == "warn");
    let healthy = daemon.get("/metrics").body;
    assert_eq!(sample(&healthy, "ready{stage=\"node\"}"), Some(1.0));
    assert!(healthy.contains("nodeready_warning{check=\"custom.flag\",reason="), "{healthy}");
    assert!(sample(&healthy, "disk_headroom_bytes{holds=\"kubelet\"}").unwrap() < -9e14);
    assert!(
        sample(&healthy, "certificate_expiry_timestamp_seconds{owner=\"kubelet\",purpose=\"client\"}").unwrap() > 1.7e9
    );
    for series in ["probe_duration_seconds{probe=\"healthz\"}", "probe_age_seconds{probe=\"pod-watch\"}"] {
        assert!((0.0..40.0).contains(&sample(&healthy, series).unwrap()), "{series}");
    }

    node.kill_kubelet("Error: unknown flag: --x\"} 1\nforged 1");
    eventually("it is broken", || daemon.get("/ready").body.contains("has no flag"));
    let broken = daemon.get("/metrics");
    assert_eq!(broken.code, 200);
    for (series, value) in [
        ("ready{stage=\"runtime\"}", Some(1.0)),
        ("ready{stage=\"kubelet\"}", Some(0.0)),
        ("host_ready", Some(0.0)),
        ("check_status{check=\"kubelet.unit\",status=\"fail\"}", Some(1.0)),
        ("check_status{check=\"kubelet.unit\",status=\"pass\"}", None),
        ("cause{check=\"kubelet.unit\",reason=\"UnknownFlag\",scope=\"host\"}", Some(1.0)),
    ] {
        assert_eq!(sample(&broken.body, series), value, "{series}");
    }
    let plain = Regex::new(r#"^nodeready_\w+(\{(\w+="[\w.-]*",?)+\})? [-\d.e]+$"#).unwrap();
    assert_eq!(broken.body.lines().find(|line| !line.starts_with('#') && !plain.is_match(line)), None);

    let names = |text: &str| {
        Regex::new(r"nodeready_[a-z_]+")
            .unwrap()
            .find_iter(text)
            .map(|it| it.as_str().to_owned())
            .collect::<BTreeSet<_>>()
    };
    let served = names(&(healthy + &broken.body));
    assert!(names(include_str!("../../packaging/chart/files/alerts.yml")).is_subset(&served));
    assert_eq!(names(include_str!("../../docs/fleet.md")), served);
}

#[test]
#[ignore = "needs tests/tools"]
fn promtool_accepts_the_metrics_and_the_rules() {
    let node = Node::healthy();
    node.bus.set("etcd", "inactive", "dead");
    let daemon = node.host.serve();
    daemon.get("/ready?fresh");
    node.host.write("/metrics", &daemon.get("/metrics").body);
    let metrics = std::fs::File::open(node.host.path("/metrics")).unwrap();
    assert!(tool("promtool", &["check", "metrics"]).stdin(metrics).status().unwrap().success());
    let rules = ["check", "rules", "packaging/chart/files/alerts.yml", "packaging/chart/files/controller-alerts.yml"];
    assert!(tool("promtool", &rules).status().unwrap().success());
    assert!(tool("promtool", &["test", "rules", "tests/alerts.yml"]).status().unwrap().success());
}
