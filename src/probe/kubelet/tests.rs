use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::facts::kubelet::{CGROUP_DRIVER, FAIL_CGROUP_V1, FIELDS, HEALTHZ_PORT};

/// The shape of configz at one minor version, as the kubelet's types define it.
fn body(minor: u32) -> Value {
    let mut config = json!({
        "enableServer": true, "staticPodPath": "/etc/kubernetes/manifests", "syncFrequency": "1m0s", "address": "0.0.0.0",
        "port": 10250, "tlsCertFile": "/var/lib/kubelet/pki/kubelet.crt", "healthzPort": 10248, "healthzBindAddress": "127.0.0.1",
        "authentication": {"webhook": {"enabled": true, "cacheTTL": "2m0s"}}, "clusterDNS": ["10.96.0.10"], "cgroupsPerQOS": true,
        "cgroupDriver": "systemd", "cpuManagerPolicy": "none", "maxPods": 110, "failSwapOn": true, "memorySwap": {},
        "evictionHard": {"memory.available": "100Mi"}, "memoryThrottlingFactor": 0.9, "registerNode": true,
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "logging": {"format": "text", "flushFrequency": 5_000_000_000_u64, "verbosity": 0},
    });
    if minor >= 28 {
        config["logging"]["flushFrequency"] = "5s".into();
    }
    if minor >= 36 {
        (config["apiVersion"], config["kind"]) =
            ("kubelet.config.k8s.io/v1beta1".into(), "KubeletConfiguration".into());
        config["failCgroupV1"] = true.into();
    }
    json!({"kubeletconfig": config})
}

fn parse(body: &Value) -> Settings {
    parse_configz(body.to_string().as_bytes()).unwrap()
}

#[test]
fn every_version_reads_the_same() {
    for (minor, refuses_v1) in [(27, None), (28, None), (36, Some(true))] {
        let settings = parse(&body(minor));
        assert_eq!(settings.text(&CGROUP_DRIVER).as_deref(), Some("systemd"));
        assert_eq!((settings.number(&HEALTHZ_PORT), settings.switch(&FAIL_CGROUP_V1)), (10248, refuses_v1));
        assert!(settings.odd.is_empty());
    }
    for foreign in ["", "Unauthorized", "{}", r#"{"kubeletconfig": 1}"#] {
        assert_eq!(parse_configz(foreign.as_bytes()), None);
    }
}

proptest! {
    #![proptest_config(crate::fuzz::tests::seeded())]

    #[test]
    fn one_retyped_or_dropped_field_costs_only_itself(
        minor in proptest::sample::select(&[27, 28, 36][..]),
        choice: proptest::sample::Index,
        replacement in proptest::option::of(proptest::sample::select(vec![
            json!(null), json!(true), json!(-1), json!(0.5), json!(u64::MAX), json!(7), json!(""), json!("5s"), json!([1]), json!({"a": {}}),
        ])),
    ) {
        let mut changed = body(minor);
        let config = changed["kubeletconfig"].as_object_mut().unwrap();
        let name = config.keys().nth(choice.index(config.len())).unwrap().clone();
        match replacement {
            Some(value) => config.insert(name.clone(), value),
            None => config.remove(&name),
        };
        let (before, after) = (parse(&body(minor)), parse(&changed));
        for field in FIELDS.iter().filter(|field| field.name != name) {
            prop_assert_eq!(before.get(field), after.get(field));
        }
        prop_assert!(after.odd.iter().all(|odd| *odd == name));
    }
}
