//! Holds docs/openapi.yaml against the daemon's real answers.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::fake::Node;
use crate::program::{Daemon, eventually, tool};

const LOCATION: &str = "file:///openapi.json";

/// Clients must allow for new fields, but here a field that the document lacks is a fault.
fn document() -> Value {
    let mut document: Value = serde_saphyr::from_str(include_str!("../../docs/openapi.yaml")).unwrap();
    for schema in
        document["components"]["schemas"].as_object_mut().unwrap().values_mut().filter(|it| it["type"] == "object")
    {
        schema["additionalProperties"] = false.into();
    }
    document
}

/// Returns the route and code that it has shown to be as documented.
fn conforms(daemon: &Daemon, route: &str, target: &str, headers: &str) -> String {
    let (document, answer) = (document(), daemon.request("GET", target, headers));
    let (response, kind) = (
        &document["paths"][route]["get"]["responses"][answer.code.to_string()],
        answer.head.split("content-type: ").nth(1).unwrap(),
    );
    let response = response["$ref"].as_str().map_or(response, |at| document.pointer(&at[1..]).unwrap());
    let kind = kind.split([';', '\r']).next().unwrap();
    let mut schema = response["content"][kind]["schema"].clone();
    assert!(schema.is_object(), "{target}: {} with {kind} is not documented", answer.code);
    schema["$defs"] = document["components"]["schemas"].clone();
    let schema = serde_json::from_str(&schema.to_string().replace("#/components/schemas/", "#/$defs/")).unwrap();

    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.enable_format_assertions();
    compiler.add_resource(LOCATION, schema).unwrap();
    let compiled = compiler.compile(LOCATION, &mut schemas).unwrap();
    let body =
        if kind == "application/json" { serde_json::from_str(&answer.body).unwrap() } else { json!(answer.body) };
    schemas.validate(&body, compiled).unwrap_or_else(|error| panic!("{target}: {error:#}"));
    format!("{route} {}", answer.code)
}

#[test]
fn every_documented_answer_is_given_and_every_answer_is_documented() {
    let node = Node::healthy();
    node.host.configure("[[check]]\nname = 'mine'\nfile = '/etc/resolv.conf'");
    let (daemon, document, mut seen) = (node.host.serve(), document(), BTreeSet::new());
    let routes = document["paths"].as_object().unwrap();
    let mut ask_all = || {
        for route in routes.keys().filter(|route| *route != "/v1/watch") {
            for (namespace, name, query) in [
                ("shop", "kubelet", ""),
                ("shop", "kubelet.unit", "?verbose"),
                ("_", "nonsense", ""),
                ("shop", "node", "?scope=all&since=x"),
            ] {
                let target = route.replace("{name}", name).replace("{namespace}", namespace) + query;
                seen.extend(
                    ["", "Accept: application/json\r\n"].map(|headers| conforms(&daemon, route, &target, headers)),
                );
            }
        }
    };
    assert_eq!(daemon.get("/ready?wait=30s").code, 200);
    ask_all();
    node.kill_kubelet("Error: no");
    eventually("it is broken", || daemon.get("/v1/history").body.contains("blocked_by"));
    ask_all();

    seen.insert(conforms(&daemon, "/v1/watch", "/v1/watch?since=x", ""));
    let codes = |(route, item): (&String, &Value)| {
        item["get"]["responses"].as_object().unwrap().keys().map(|code| format!("{route} {code}")).collect::<Vec<_>>()
    };
    let unavailable: Vec<String> = routes.iter().flat_map(codes).filter(|answer| !seen.contains(answer)).collect();
    // Other tests have the stream, a daemon that stops, a caller on another host, and pods that cannot be listed.
    let of_pods =
        ["/v1/pods 403", "/v1/pods 503", "/v1/pods/{namespace}/{name} 403", "/v1/pods/{namespace}/{name} 503"];
    assert_eq!(unavailable, [&["/livez 503"][..], &of_pods, &["/v1/report 503", "/v1/watch 200"]].concat());
    let offered = daemon.get("/nowhere").body.replace("STAGE", "{name}").replace("CHECK", "{name}");
    assert_eq!(offered.split_whitespace().find(|word| word.starts_with('/') && !routes.contains_key(*word)), None);
}

#[test]
#[ignore = "needs tests/tools"]
fn the_document_is_valid_openapi() {
    assert!(tool("openapi-spec-validator", &["docs/openapi.yaml"]).status().unwrap().success());
}

#[test]
#[ignore = "needs tests/tools"]
fn schemathesis_finds_no_mismatch() {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    // It would hold an answer for any time that it thinks of, and a watch never ends.
    node.host.write("/schemathesis.toml", "[parameters]\nwait = '0s'\nfresh = false\n");
    let checks = "status_code_conformance,content_type_conformance,response_headers_conformance,response_schema_conformance,unsupported_method";
    let (document, url) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/docs/openapi.yaml"), format!("http://{}", daemon.address));
    let mut schemathesis =
        tool("schemathesis", &["run", document, "--url", &url, "--checks", checks, "--exclude-path", "/v1/watch"]);
    schemathesis.args(["--max-examples", "30", "--seed", "1", "--suppress-health-check", "all"]).env("NO_PROXY", "*");
    assert!(schemathesis.current_dir(node.host.path("/")).status().unwrap().success());
}
