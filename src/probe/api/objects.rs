//! Takes what matters from a Node or a Pod, one field at a time, and leaves specs and secrets behind.

use jiff::Timestamp;
use serde_json::Value;

use crate::base::text::{bounded, one_line};
use crate::facts::cluster::{CHECKS_CONDITION, Condition, Container, Node, Pod, Taint};
use crate::facts::runtime::{Run, RunState};

const NODE_CRITICAL_PRIORITY: i64 = 2_000_001_000;

fn text(value: &Value) -> String {
    one_line(value.as_str().unwrap_or_default())
}

fn prose(value: &Value) -> String {
    value.as_str().map(bounded).unwrap_or_default()
}

fn date(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok().filter(|date| *date > Timestamp::UNIX_EPOCH)
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == kind)
}

pub fn node(object: &Value) -> Node {
    let taint = |taint: &Value| Taint {
        key: text(&taint["key"]),
        value: text(&taint["value"]),
        effect: text(&taint["effect"]),
    };
    let of_node = |kind| {
        condition(object, kind).map(|it| Condition {
            status: text(&it["status"]),
            reason: text(&it["reason"]),
            message: prose(&it["message"]),
            heartbeat: date(&it["lastHeartbeatTime"]),
            since: date(&it["lastTransitionTime"]),
        })
    };
    Node {
        version: text(&object["metadata"]["resourceVersion"]).parse().unwrap_or_default(),
        kubelet_version: text(&object["status"]["nodeInfo"]["kubeletVersion"]),
        cordoned: object["spec"]["unschedulable"] == true,
        pod_subnets: items(&object["spec"]["podCIDRs"]).iter().map(text).collect(),
        taints: items(&object["spec"]["taints"]).iter().map(taint).collect(),
        ready: of_node("Ready"),
        checks: of_node(CHECKS_CONDITION),
    }
}

pub fn pod(object: &Value) -> Pod {
    let (metadata, spec, status) = (&object["metadata"], &object["spec"], &object["status"]);
    let always_restarted = spec["restartPolicy"].as_str().is_none_or(|policy| policy == "Always");
    let init = items(&spec["initContainers"])
        .iter()
        .map(|init| container(init, &status["initContainerStatuses"], init["restartPolicy"] != "Always"));
    let main =
        items(&spec["containers"]).iter().map(|main| container(main, &status["containerStatuses"], !always_restarted));
    Pod {
        namespace: text(&metadata["namespace"]),
        name: text(&metadata["name"]),
        uid: text(&metadata["uid"]),
        created: date(&metadata["creationTimestamp"]),
        deleting: metadata["deletionTimestamp"].is_string(),
        mirror_of: metadata["annotations"]["kubernetes.io/config.mirror"].as_str().map(one_line),
        node_critical: spec["priorityClassName"] == "system-node-critical"
            || spec["priority"] == NODE_CRITICAL_PRIORITY,
        daemon_set: items(&metadata["ownerReferences"])
            .iter()
            .find(|owner| owner["kind"] == "DaemonSet")
            .map(|owner| text(&owner["name"])),
        phase: text(&status["phase"]),
        host_network: spec["hostNetwork"] == true,
        mounts_cni: items(&spec["volumes"])
            .iter()
            .any(|volume| text(&volume["hostPath"]["path"]).split(['/', '-']).any(|part| part == "cni")),
        awaits_sandbox: condition(object, "PodReadyToStartContainers")
            .filter(|it| it["status"] == "False")
            .and_then(|it| date(&it["lastTransitionTime"])),
        ready: condition(object, "Ready").is_some_and(|ready| ready["status"] == "True"),
        containers: init.chain(main).collect(),
    }
}

fn container(spec: &Value, statuses: &Value, finishes: bool) -> Container {
    let name = text(&spec["name"]);
    let status = items(statuses).iter().find(|status| status["name"] == spec["name"]).unwrap_or(&Value::Null);
    let attempt = status["restartCount"].as_u64().and_then(|count| u32::try_from(count).ok()).unwrap_or_default();
    let run = |state: &Value, attempt: u32| {
        let (details, state) = [("running", RunState::Running), ("terminated", RunState::Exited)]
            .into_iter()
            .find_map(|(key, kind)| Some((state.get(key).filter(|details| details.is_object())?, kind)))?;
        let id = details["containerID"]
            .as_str()
            .or(status["containerID"].as_str().filter(|_| state == RunState::Running))
            .unwrap_or_default();
        Some(Run {
            container: name.clone(),
            id: crate::base::text::file_name(id).chars().filter(char::is_ascii_alphanumeric).take(13).collect(),
            attempt,
            state,
            started: date(&details["startedAt"]),
            finished: date(&details["finishedAt"]),
            exit_code: details["exitCode"].as_i64().and_then(|code| i32::try_from(code).ok()).unwrap_or_default(),
            reason: text(&details["reason"]),
            ..Run::default()
        })
    };
    let current = run(&status["state"], attempt);
    // While a container waits, its count is still that of the run that has ended.
    let previous = run(&status["lastState"], attempt.saturating_sub(current.is_some().into()));
    // The kubelet makes this one up for a container that has vanished from the runtime.
    let previous = previous.filter(|run| run.reason != "ContainerStatusUnknown");
    let waiting = &status["state"]["waiting"];
    Container {
        waiting: waiting.is_object().then(|| (text(&waiting["reason"]), prose(&waiting["message"]))),
        runs: previous.into_iter().chain(current).collect(),
        name,
        finishes,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_that_the_kubelet_made_up_does_not_end_the_live_one() {
        let vanished = serde_json::json!({"terminated": {"reason": "ContainerStatusUnknown", "exitCode": 137}});
        let statuses = serde_json::json!([{"name": "c", "containerID": "cri-o://abc", "state": {"running": {}}, "lastState": vanished}]);
        let runs = container(&serde_json::json!({"name": "c"}), &statuses, false).runs;
        assert_eq!(
            runs.iter().map(|run| (run.id.as_str(), run.state)).collect::<Vec<_>>(),
            [("abc", RunState::Running)]
        );
    }
}
