//! Takes what matters from a Node or a Pod, one field at a time, and leaves specs and secrets behind.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;

use crate::base::clock::{Moment, Tick};
use crate::base::quantity;
use crate::base::text::{bounded, one_line};
use crate::config::conditions;
use crate::facts::cluster::{
    ANSWER_PREFIX, CHECKS_CONDITION, ChartPod, Condition, Container, Node, OWN_MESSAGE, OwnAnnotations, Pod,
    REQUEST_LIMIT, REQUEST_PREFIX, STATUS_ANNOTATION, Taint, is_request_id,
};
use crate::facts::devices::Count;
use crate::facts::needs::{Uses, is_device};
use crate::facts::pod_spec::secrets::{SecretSources, without_command};
use crate::facts::pod_spec::{items, sandbox_spec, volume_marks};
use crate::facts::registries::registry_of;
use crate::facts::runtime::{Run, RunState};
use crate::facts::starts::{CANARY_NAME, NAME_LABEL, Request, Unstarted};

const NODE_CRITICAL_PRIORITY: i64 = 2_000_001_000;

const MIRROR: &str = "kubernetes.io/config.mirror";
/// Such pods stay until somebody deletes them, often by the thousand.
const REFUSAL_COUNTS: std::time::Duration = std::time::Duration::from_secs(3600);
const CONTAINER_LIMIT: usize = 16;
const HOOK_WITHHELD: &str = "the hook's output is withheld, since it may show a Secret";
const ADDRESS_LIMIT: usize = 64;
/// Of a Node's devices, of its CSI drivers, and of its requests.
const NAME_LIMIT: usize = 64;
const CSI_NODE_IDS: &str = "csi.volume.kubernetes.io/nodeid";

/// The server's clock as one of its replies showed it. Ours may differ by any amount.
#[derive(Clone, Copy)]
pub struct ServerClock(pub Moment);

impl ServerClock {
    pub fn of(headers: &hyper::HeaderMap) -> Option<ServerClock> {
        let date = jiff::fmt::rfc2822::parse(headers.get(hyper::header::DATE)?.to_str().ok()?).ok()?;
        Some(ServerClock(Moment { wall: date.timestamp(), tick: Tick::now() }))
    }

    pub fn now(self) -> Timestamp {
        self.0.wall.checked_add(Tick::now().since(self.0.tick)).unwrap_or(self.0.wall)
    }

    fn tick_at(self, date: Timestamp) -> Tick {
        let micros = date.as_microsecond().saturating_sub(self.0.wall.as_microsecond());
        Tick(self.0.tick.0.saturating_add_signed(micros))
    }
}

fn text(value: &Value) -> String {
    one_line(value.as_str().unwrap_or_default())
}

fn prose(value: &Value) -> String {
    value.as_str().map(bounded).unwrap_or_default()
}

fn date(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok().filter(|date| *date > Timestamp::UNIX_EPOCH)
}

fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == kind)
}

pub fn node(object: &Value) -> Node {
    let taint = |taint: &Value| Taint {
        key: text(&taint["key"]),
        value: text(&taint["value"]),
        effect: text(&taint["effect"]),
        time_added: None,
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
    let is_own = |it: &&Value| it["message"].as_str().is_some_and(|message| message.starts_with(OWN_MESSAGE));
    let own = items(&object["status"]["conditions"]).iter().filter(is_own).filter_map(|it| it["type"].as_str());
    let internal = items(&object["status"]["addresses"]).iter().filter(|it| it["type"] == "InternalIP");
    Node {
        version: text(&object["metadata"]["resourceVersion"]).parse().unwrap_or_default(),
        kubelet_version: text(&object["status"]["nodeInfo"]["kubeletVersion"]),
        cordoned: object["spec"]["unschedulable"] == true,
        pod_subnets: items(&object["spec"]["podCIDRs"]).iter().map(text).collect(),
        taints: items(&object["spec"]["taints"]).iter().map(taint).collect(),
        pod_limit: text(&object["status"]["allocatable"]["pods"]).parse().ok(),
        addresses: Some(internal.filter_map(|it| it["address"].as_str()?.parse().ok()).take(ADDRESS_LIMIT).collect()),
        devices: devices(&object["status"]),
        csi_drivers: csi_drivers(&object["metadata"]["annotations"]),
        server_clock: None,
        annotations: own_annotations(&object["metadata"]["annotations"]),
        has_provider: object["spec"]["providerID"].as_str().is_some_and(|id| !id.is_empty()),
        ready: of_node("Ready"),
        checks: of_node(CHECKS_CONDITION),
        repair_conditions: own
            .filter_map(|kind| Some((one_line(kind), of_node(kind)?)))
            .take(2 * conditions::COUNT_LIMIT)
            .collect(),
    }
}

fn own_annotations(all: &Value) -> OwnAnnotations {
    let by_id = |prefix: &'static str| {
        let named = all.as_object().into_iter().flatten().filter_map(move |(name, value)| {
            Some((name.strip_prefix(prefix).filter(|id| is_request_id(id))?.to_owned(), value.as_str()?))
        });
        named.take(NAME_LIMIT)
    };
    OwnAnnotations {
        status: all[STATUS_ANNOTATION].as_str().map(String::from),
        requests: by_id(REQUEST_PREFIX)
            .map(|(id, text)| (id, (text.len() <= REQUEST_LIMIT).then(|| text.to_owned())))
            .collect(),
        answers: by_id(ANSWER_PREFIX).map(|(id, _)| id).collect(),
    }
}

fn chart_pod(object: &Value) -> Option<ChartPod> {
    let labels = &object["metadata"]["labels"];
    // A DaemonSet's pod has it.
    let revision = one_line(labels["controller-revision-hash"].as_str()?);
    match labels[NAME_LABEL].as_str()? {
        "nodeready" if object["spec"]["hostPID"] == true => Some(ChartPod::Daemon),
        CANARY_NAME => Some(ChartPod::Canary { revision }),
        _ => None,
    }
}

fn devices(status: &Value) -> BTreeMap<String, Count> {
    let count = |value: &Value| value.as_str().and_then(|text| quantity::level(text, 0)).unwrap_or_default();
    let device = |(name, capacity): (&String, &Value)| {
        (one_line(name), Count { capacity: count(capacity), allocatable: count(&status["allocatable"][name]) })
    };
    let resources = status["capacity"].as_object().into_iter().flatten();
    resources.filter(|(name, _)| is_device(name)).take(NAME_LIMIT).map(device).collect()
}

fn csi_drivers(annotations: &Value) -> BTreeSet<String> {
    let ids: Option<Value> = annotations[CSI_NODE_IDS].as_str().and_then(|text| serde_json::from_str(text).ok());
    ids.iter().filter_map(Value::as_object).flatten().take(NAME_LIMIT).map(|(name, _)| one_line(name)).collect()
}

pub fn pod(object: &Value, clock: ServerClock) -> Pod {
    let (metadata, spec, status) = (&object["metadata"], &object["spec"], &object["status"]);
    let always_restarted = spec["restartPolicy"].as_str().is_none_or(|policy| policy == "Always");
    let init = items(&spec["initContainers"])
        .iter()
        .map(|init| container(init, &status["initContainerStatuses"], init["restartPolicy"] != "Always"));
    let main =
        items(&spec["containers"]).iter().map(|main| container(main, &status["containerStatuses"], !always_restarted));
    let specs = items(&spec["initContainers"]).iter().chain(items(&spec["containers"]));
    let pod = Pod {
        namespace: text(&metadata["namespace"]),
        name: text(&metadata["name"]),
        uid: text(&metadata["uid"]),
        created: date(&metadata["creationTimestamp"]),
        deleting: metadata["deletionTimestamp"].is_string(),
        mirror_of: metadata["annotations"][MIRROR].as_str().map(one_line),
        node_critical: spec["priorityClassName"] == "system-node-critical"
            || spec["priority"] == NODE_CRITICAL_PRIORITY,
        daemon_set: items(&metadata["ownerReferences"])
            .iter()
            .find(|owner| owner["kind"] == "DaemonSet")
            .map(|owner| text(&owner["name"])),
        phase: text(&status["phase"]),
        host_network: spec["hostNetwork"] == true,
        uses_host_resolver: spec["dnsPolicy"] == "Default" && spec["hostNetwork"] != true,
        mounts_cni: items(&spec["volumes"])
            .iter()
            .any(|volume| text(&volume["hostPath"]["path"]).split(['/', '-']).any(|part| part == "cni")),
        awaits_sandbox: condition(object, "PodReadyToStartContainers")
            .filter(|it| it["status"] == "False")
            .and_then(|it| date(&it["lastTransitionTime"])),
        ready: condition(object, "Ready").is_some_and(|ready| ready["status"] == "True"),
        containers: init.chain(main).collect(),
        registries: specs
            .take(CONTAINER_LIMIT)
            .filter_map(|it| Some(one_line(registry_of(it["image"].as_str()?))))
            .collect(),
        request: request(object, clock),
        // The kubelet's last act is to set the grace period to nothing. What is left then is held by a finalizer.
        stop_by: date(&metadata["deletionTimestamp"])
            .filter(|_| metadata["deletionGracePeriodSeconds"] != 0)
            .map(|at| clock.tick_at(at)),
        of_chart: chart_pod(object),
        secret_sources: SecretSources::of(spec),
    };
    without_own_words(pod)
}

/// A status can quote the pod, and the API server does not tell the values that would have to be masked in that.
fn without_own_words(mut pod: Pod) -> Pod {
    let mut errors: Vec<&mut String> = Vec::new();
    for (reason, message) in pod.containers.iter_mut().filter_map(|container| container.waiting.as_mut()) {
        if reason.ends_with("HookError") {
            *message = HOOK_WITHHELD.to_owned();
        }
        errors.push(message);
    }
    let unstarted = pod.request.iter_mut().flat_map(|request| &mut request.containers);
    errors.extend(unstarted.filter_map(|container| Some(&mut container.error.as_mut()?.0)));
    if pod.secret_sources.is_in_command {
        errors.into_iter().for_each(|error| *error = without_command(error));
    }
    pod
}

fn request(object: &Value, clock: ServerClock) -> Option<Request> {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    let lists = [("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")].into_iter();
    let all = lists
        .flat_map(|(specs, statuses)| items(&object["spec"][specs]).iter().map(move |spec| (spec, &status[statuses])));
    let containers: Vec<Unstarted> =
        all.filter_map(|(spec, statuses)| unstarted(spec, statuses)).take(CONTAINER_LIMIT).collect();
    let has_failed = containers.iter().any(|it| it.error.is_some() || it.pull_error.is_some());
    let is_waiting = match status["phase"].as_str() {
        Some("Succeeded" | "Failed") => false,
        Some("Running") => condition(object, "PodReadyToStartContainers").is_some_and(|it| it["status"] == "False"),
        _ => true,
    };
    // One that was evicted has had containers.
    let is_refused =
        status["phase"] == "Failed" && status["reason"].is_string() && items(&status["containerStatuses"]).is_empty();
    // The kubelet runs no mirror.
    let is_wanted = metadata["deletionTimestamp"].is_null() && metadata["annotations"][MIRROR].is_null();
    let scheduled = condition(object, "PodScheduled").and_then(|it| date(&it["lastTransitionTime"]));
    let bound =
        scheduled.or(date(&metadata["creationTimestamp"])).map_or(Tick::now(), |at| clock.tick_at(at).min(Tick::now()));
    let is_news = if is_refused {
        Tick::now().since(bound) < REFUSAL_COUNTS
    } else {
        status["reason"].is_null() && (is_waiting || has_failed)
    };
    let (marks, has_other_volumes) = (is_wanted && is_news).then(|| volume_marks(object))?;
    Some(Request {
        bound,
        sandbox: sandbox_spec(object),
        volume_marks: Some(marks),
        has_other_volumes,
        refusal: is_refused.then(|| (text(&status["reason"]), prose(&status["message"]))),
        containers,
        uses: Uses::of(object),
    })
}

fn unstarted(spec: &Value, statuses: &Value) -> Option<Unstarted> {
    let status = items(statuses).iter().find(|status| status["name"] == spec["name"]).unwrap_or(&Value::Null);
    let (state, waiting) = (&status["state"], &status["state"]["waiting"]);
    let ended = if state["terminated"].is_object() { &state["terminated"] } else { &status["lastState"]["terminated"] };
    let message_if = |reasons: [&str; 2]| {
        reasons.iter().any(|reason| waiting["reason"] == *reason).then(|| prose(&waiting["message"]))
    };
    let start_error = (ended["reason"] == "StartError").then(|| (prose(&ended["message"]), date(&ended["finishedAt"])));
    let error =
        start_error.or(message_if(["CreateContainerError", "RunContainerError"]).map(|message| (message, None)));
    let pull_error = message_if(["ErrImagePull", "ImagePullBackOff"]);
    (!state["running"].is_object() && (ended.is_null() || error.is_some() || pull_error.is_some())).then(|| Unstarted {
        name: text(&spec["name"]),
        image: text(&spec["image"]),
        error,
        pull_error,
    })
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
    fn a_status_loses_a_hooks_output_and_a_command_that_holds_a_secret() {
        let told = |program: &str, reason: &str, message: &str| {
            let variable = serde_json::json!({"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}});
            let status = serde_json::json!({"name": "c", "state": {"waiting": {"reason": reason, "message": message}}});
            let spec = serde_json::json!({"containers": [{"name": "c", "command": [program], "env": [variable]}]});
            let object = serde_json::json!({"spec": spec, "status": {"containerStatuses": [status]}});
            serde_json::to_string(&pod(&object, ServerClock(Moment::default()))).unwrap()
        };
        let error = r#"exec: "db -pplum": executable file not found in $PATH"#;
        let masked = told("db -p$(A)", "RunContainerError", error);
        assert!(!masked.contains("plum") && masked.matches("executable file not found").count() == 2, "{masked}");
        assert!(told("db -pplum", "RunContainerError", error).contains("plum"));
        assert!(!told("db", "PostStartHookError", "command 'login' exited with 1: plum").contains("plum"));
    }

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
