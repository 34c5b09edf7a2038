//! The Grafana dashboard and the guide's scrape config, against a real Prometheus.

use serde_json::Value;

use crate::fake::{Directory, Node};
use crate::program::{Running, eventually, tool};

#[test]
#[ignore = "needs tests/tools"]
fn every_query_of_the_dashboard_returns_data() {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    node.kill_kubelet("Error: unknown flag: --gone");
    let scrape = format!(
        "scrape_configs: [{{job_name: nodeready, scrape_interval: 1s, static_configs: [{{targets: ['{}']}}]}}]",
        daemon.address
    );
    node.host.write("/prometheus.yml", &scrape);
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut server = tool("prometheus", &["--log.level=error", "--web.listen-address", &address]);
    server
        .arg("--config.file")
        .arg(node.host.path("/prometheus.yml"))
        .arg("--storage.tsdb.path")
        .arg(node.host.path("/data"));
    let _server = Running(server.spawn().unwrap());

    let dashboard: Value = serde_json::from_str(include_str!("../../packaging/chart/files/dashboard.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let variable = dashboard["templating"]["list"][1]["query"]
        .as_str()
        .unwrap()
        .trim_start_matches("label_values(")
        .trim_end_matches(", instance)");
    let queries: Vec<&str> = targets.map(|target| target["expr"].as_str().unwrap()).chain([variable]).collect();
    assert!(queries.len() >= 8);
    for query in queries.iter().map(|query| query.replace("$node", &daemon.address)) {
        let ask = || tool("promtool", &["query", "instant", &format!("http://{address}"), &query]).output().unwrap();
        eventually(&query, || String::from_utf8(ask().stdout).unwrap().contains("=>"));
    }
}

#[test]
#[ignore = "needs tests/tools"]
fn promtool_accepts_the_guides_scrape_config() {
    let (host, guide) = (Directory::bare(), include_str!("../../docs/fleet.md"));
    let config = guide.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    // Debian builds Prometheus without Kubernetes discovery, so the nodes are listed, as the guide says for that case.
    let listed = "static_configs: [{targets: ['node1:9440']}]";
    assert!(guide.contains(listed));
    host.write("/prometheus.yml", &config.replace("kubernetes_sd_configs: [{role: node}]", listed));
    assert!(tool("promtool", &["check", "config"]).arg(host.path("/prometheus.yml")).status().unwrap().success());
}
