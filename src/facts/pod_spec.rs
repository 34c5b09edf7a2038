//! Reads from a pod's spec whether the pod has a say in its own sandbox. Whatever is not known to be harmless counts as one.

pub mod secrets;

use serde_json::Value;

use super::starts::SandboxSpec;
use crate::base::quantity;

/// No runtime or network plugin acts on annotations that begin with these.
#[rustfmt::skip]
const HARMLESS_ANNOTATIONS: &[&str] = &[
    "kubectl.kubernetes.io/", "kubeadm.kubernetes.io/", "batch.kubernetes.io/", "controller.kubernetes.io/",
    "kubernetes.io/description", "kubernetes.io/limit-ranger", "cluster-autoscaler.kubernetes.io/", "karpenter.sh/",
    "checksum/", "prometheus.io/", "helm.sh/", "meta.helm.sh/", "argocd.argoproj.io/", "ad.datadoghq.com/", "fluentbit.io/",
    "openshift.io/scc", "components.gke.io/", "cni.projectcalico.org/containerID", "cni.projectcalico.org/podIP",
];
const SPECIAL_FIELDS: &[&str] = &[
    "runtimeClassName",
    "dnsConfig",
    "setHostnameAsFQDN",
    "hostnameOverride",
    "shareProcessNamespace",
    "resourceClaims",
    "resources",
];
/// runc itself starts within the pod's limits, and the kernel refuses absurd ones. Memory is in bytes, and CPU in thousandths.
const SANE_MEMORY: std::ops::Range<u64> = 32 << 20..1 << 50;
const SANE_CPU: std::ops::Range<u64> = 100..1_024_000;
/// The directory of its logs is called `NAMESPACE_NAME_UID`, and a file's name has 255 bytes at most.
const NAME_LIMIT: usize = 255 - 2 - 36;
const VOLUME_LIMIT: usize = 32;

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

pub fn sandbox_spec(pod: &Value) -> SandboxSpec {
    let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
    let mut annotations = metadata["annotations"].as_object().into_iter().flatten().map(|(key, _)| key);
    let mut containers = items(&spec["initContainers"]).iter().chain(items(&spec["containers"]));
    let is_special = SPECIAL_FIELDS.iter().any(|field| is_set(&spec[field]))
        || spec["hostUsers"] == false
        || has_special_context(&spec["securityContext"])
        || containers.any(is_special_container)
        || ["namespace", "name"].iter().filter_map(|field| metadata[field].as_str()).map(str::len).sum::<usize>()
            > NAME_LIMIT
        || annotations.any(|key| !HARMLESS_ANNOTATIONS.iter().any(|start| key.starts_with(start)));
    if is_special { SandboxSpec::Special } else { SandboxSpec::Plain }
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

/// With whether the pod has any other volume.
pub fn volume_marks(pod: &Value) -> (Vec<String>, bool) {
    const KINDS: [(&str, &str); 4] =
        [("projected", "projected"), ("secret", "secret"), ("configMap", "configmap"), ("downwardAPI", "downward-api")];
    let mark = |volume: &Value| {
        let name = volume["name"].as_str()?;
        match KINDS.iter().find(|(field, _)| volume[field].is_object()) {
            Some((_, plugin)) => Some(format!("volumes/kubernetes.io~{plugin}/{name}/..data")),
            None => volume["emptyDir"].is_object().then(|| format!("plugins/kubernetes.io~empty-dir/{name}/ready")),
        }
    };
    let volumes = items(&pod["spec"]["volumes"]);
    let marks: Vec<String> = volumes.iter().filter_map(mark).take(VOLUME_LIMIT).collect();
    let has_others = marks.len() < volumes.len();
    (marks, has_others)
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
            (limited(json!({"cpu": "0.5", "memory": "64Mi"})), SandboxSpec::Plain),
            (annotated("prometheus.io/scrape"), SandboxSpec::Plain),
            (
                secured(json!({"runAsUser": 1, "runAsGroup": 1, "seccompProfile": {"type": "RuntimeDefault"}})),
                SandboxSpec::Plain,
            ),
            (annotated("example.com/anything"), SandboxSpec::Special),
            (annotated("kubernetes.io/ingress-bandwidth"), SandboxSpec::Special),
            (json!({"spec": {"runtimeClassName": "gvisor"}}), SandboxSpec::Special),
            (json!({"metadata": {"namespace": "shop", "name": "a".repeat(250)}}), SandboxSpec::Special),
            (secured(json!({"runAsGroup": 1})), SandboxSpec::Special),
            (secured(json!({"sysctls": [{"name": "net.ipv4.tcp_syncookies"}]})), SandboxSpec::Special),
            (with(json!({"ports": [{"hostPort": 80}]})), SandboxSpec::Special),
            (limited(json!({"memory": "1Mi"})), SandboxSpec::Special),
            (limited(json!({"cpu": "1m"})), SandboxSpec::Special),
            (limited(json!({"cpu": "900M"})), SandboxSpec::Special),
        ] {
            assert_eq!(sandbox_spec(&pod), expected, "{pod}");
        }
    }
}
