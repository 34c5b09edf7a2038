//! Reads from a pod's spec whether the pod has a say in its own start. Whatever is not known to be harmless counts as one.

pub mod secrets;

use serde_json::Value;

use super::starts::Demands;
use crate::base::quantity;

/// No runtime or network plugin acts on annotations that begin with these.
#[rustfmt::skip]
const HARMLESS_ANNOTATIONS: &[&str] = &[
    "kubectl.kubernetes.io/", "kubeadm.kubernetes.io/", "batch.kubernetes.io/", "controller.kubernetes.io/",
    "kubernetes.io/description", "kubernetes.io/limit-ranger", "cluster-autoscaler.kubernetes.io/", "karpenter.sh/",
    "checksum/", "prometheus.io/", "helm.sh/", "meta.helm.sh/", "argocd.argoproj.io/", "ad.datadoghq.com/", "fluentbit.io/",
    "openshift.io/scc", "components.gke.io/", "cni.projectcalico.org/containerID", "cni.projectcalico.org/podIP",
];
const NETWORK_WORDS: &[&str] = &["cni", "network", "bandwidth", "apparmor", "seccomp"];
const SPECIAL_FIELDS: &[&str] = &[
    "runtimeClassName",
    "dnsConfig",
    "setHostnameAsFQDN",
    "hostnameOverride",
    "shareProcessNamespace",
    "resourceClaims",
    "resources",
];
const PLAIN_CONTAINER_FIELDS: &[&str] = &[
    "name",
    "image",
    "imagePullPolicy",
    "command",
    "args",
    "ports",
    "resources",
    "volumeMounts",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "resizePolicy",
];
/// runc itself starts within the pod's limits, and the kernel refuses absurd ones. Memory is in bytes, and CPU in thousandths.
const SANE_MEMORY: std::ops::Range<u64> = 32 << 20..1 << 50;
const AMPLE_MEMORY: u64 = 128 << 20;
const SANE_CPU: std::ops::Range<u64> = 100..1_024_000;
/// The directory of its logs is called `NAMESPACE_NAME_UID`, and a file's name has 255 bytes at most.
const NAME_LIMIT: usize = 255 - 2 - 36;
const TOKEN_MOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    }
}

pub fn demands(pod: &Value) -> Demands {
    let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
    let annotations = metadata["annotations"].as_object().into_iter().flatten().map(|(key, _)| key);
    let unknown: Vec<&String> =
        annotations.filter(|key| !HARMLESS_ANNOTATIONS.iter().any(|start| key.starts_with(start))).collect();
    let mut containers = items(&spec["initContainers"]).iter().chain(items(&spec["containers"]));
    let is_special = SPECIAL_FIELDS.iter().any(|field| is_set(&spec[field]))
        || spec["hostUsers"] == false
        || has_special_context(&spec["securityContext"])
        || containers.any(is_special_container)
        || ["namespace", "name"].iter().filter_map(|field| metadata[field].as_str()).map(str::len).sum::<usize>()
            > NAME_LIMIT
        || unknown.iter().any(|key| NETWORK_WORDS.iter().any(|word| key.contains(word)));
    match () {
        () if is_special => Demands::Special,
        () if unknown.is_empty() => Demands::Plain,
        () => Demands::Unknown,
    }
}

fn has_special_context(context: &Value) -> bool {
    ["sysctls", "seLinuxOptions", "appArmorProfile", "procMount"].iter().any(|field| is_set(&context[field]))
        || context["seccompProfile"]["type"] == "Localhost"
        || (is_set(&context["runAsGroup"]) && context["runAsUser"].is_null())
        || items(&context["supplementalGroups"]).len() > 16
}

fn is_special_container(container: &Value) -> bool {
    let is_sane = |(resource, limit): (&String, &Value)| {
        let text = limit.as_str().map_or_else(|| limit.to_string(), String::from);
        let thousandths = || {
            text.strip_suffix('m')
                .map_or_else(|| Some((text.parse::<f64>().ok()? * 1000.0) as u64), |it| it.parse().ok())
        };
        match resource.as_str() {
            "memory" => quantity::level(&text, 0).is_some_and(|bytes| SANE_MEMORY.contains(&bytes)),
            "cpu" => thousandths().is_some_and(|share| SANE_CPU.contains(&share)),
            other => other == "ephemeral-storage",
        }
    };
    items(&container["ports"]).iter().any(|port| is_set(&port["hostPort"]))
        || has_special_context(&container["securityContext"])
        || !container["resources"]["limits"].as_object().into_iter().flatten().all(is_sane)
}

pub fn is_plain_container(pod: &Value, container: &Value) -> bool {
    let mut fields = container.as_object().into_iter().flatten();
    fields.all(|(field, value)| PLAIN_CONTAINER_FIELDS.contains(&field.as_str()) || !is_set(value))
        && items(&container["volumeMounts"]).iter().all(|mount| is_token_mount(pod, mount))
        && container["terminationMessagePath"].as_str().is_none_or(|path| path == "/dev/termination-log")
        // Another container, or files that an earlier run left in memory, can use up the pod's limits.
&& items(&pod["spec"]["containers"]).len() + items(&pod["spec"]["initContainers"]).len() == 1
&& container["resources"]["limits"]["memory"].as_str().is_none_or(|limit| quantity::level(limit, 0) >= Some(AMPLE_MEMORY))
&& !is_set(&pod["spec"]["securityContext"])
        && !is_set(&pod["spec"]["hostAliases"])
        // The kernel and the runtime refuse a long or binary command in many different words.
        && ["command", "args"].iter().map(|list| container[list].to_string()).all(|text| text.len() < 4096 && !text.contains("\\u"))
}

fn is_token_mount(pod: &Value, mount: &Value) -> bool {
    let is_projected = |volume: &Value| volume["name"] == mount["name"] && volume["projected"].is_object();
    mount["mountPath"] == TOKEN_MOUNT
        && mount.as_object().is_some_and(|fields| fields.len() == 3 && fields.contains_key("readOnly"))
        && items(&pod["spec"]["volumes"]).iter().any(is_projected)
}

pub fn volume_marks(pod: &Value) -> Option<Vec<String>> {
    const KINDS: [(&str, &str); 4] =
        [("projected", "projected"), ("secret", "secret"), ("configMap", "configmap"), ("downwardAPI", "downward-api")];
    let mark = |volume: &Value| {
        let name = volume["name"].as_str()?;
        match KINDS.iter().find(|(field, _)| volume[field].is_object()) {
            Some((_, plugin)) => Some(format!("volumes/kubernetes.io~{plugin}/{name}/..data")),
            None => volume["emptyDir"].is_object().then(|| format!("plugins/kubernetes.io~empty-dir/{name}/ready")),
        }
    };
    Some(items(&pod["spec"]["volumes"])).filter(|volumes| volumes.len() <= 32)?.iter().map(mark).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_is_plain_only_if_it_asks_for_nothing_that_could_fail_its_sandbox() {
        let with = |container: Value| json!({"spec": {"containers": [container]}});
        let limited = |limits: Value| with(json!({"resources": {"limits": limits}}));
        let annotated = |key: &str| json!({"metadata": {"annotations": {key: "x"}}});
        let secured = |context: Value| json!({"spec": {"securityContext": context}});
        for (pod, expected) in [
            (limited(json!({"cpu": "0.5", "memory": "64Mi"})), Demands::Plain),
            (annotated("prometheus.io/scrape"), Demands::Plain),
            (
                secured(json!({"runAsUser": 1, "runAsGroup": 1, "seccompProfile": {"type": "RuntimeDefault"}})),
                Demands::Plain,
            ),
            (annotated("example.com/anything"), Demands::Unknown),
            (annotated("kubernetes.io/ingress-bandwidth"), Demands::Special),
            (json!({"spec": {"runtimeClassName": "gvisor"}}), Demands::Special),
            (json!({"metadata": {"namespace": "shop", "name": "a".repeat(250)}}), Demands::Special),
            (secured(json!({"runAsGroup": 1})), Demands::Special),
            (secured(json!({"sysctls": [{"name": "net.ipv4.tcp_syncookies"}]})), Demands::Special),
            (with(json!({"ports": [{"hostPort": 80}]})), Demands::Special),
            (limited(json!({"memory": "1Mi"})), Demands::Special),
            (limited(json!({"cpu": "1m"})), Demands::Special),
            (limited(json!({"cpu": "900M"})), Demands::Special),
        ] {
            assert_eq!(demands(&pod), expected, "{pod}");
        }
    }

    #[test]
    fn a_container_is_plain_only_if_nothing_else_in_its_pod_can_starve_it() {
        let is_plain = |containers: Value| {
            let pod = json!({"spec": {"containers": containers}});
            is_plain_container(&pod, &pod["spec"]["containers"][0])
        };
        assert!(is_plain(json!([{"name": "a", "command": ["sleep"]}])));
        assert!(!is_plain(json!([{"name": "a"}, {"name": "b"}])));
        assert!(!is_plain(json!([{"name": "a", "resources": {"limits": {"memory": "64Mi"}}}])));
        assert!(!is_plain(json!([{"name": "a", "workingDir": "/x"}])));
    }
}
