//! Reads a pod's error from one line of the kubelet's log, as text or as JSON.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use crate::base::text::bounded;
use crate::facts::starts::{Action, PodError};

const SYNC_ERROR: &str = "Error syncing pod, skipping";
const SETUP_ERRORS: [&str; 2] = ["failed to ensure that the pod", "network is not ready"];
/// Newer kubelets put this before a failed stop.
const OF_STOPPING: &str = "error killing terminating pod: ";

/// A pod can get text into a line, so each part is taken only from its own place.
///
/// A pod whose uid is in `without_directory` has got no further than its set-up, whatever its error says.
pub fn parse_error(line: &str, at: Timestamp, without_directory: &BTreeSet<String>) -> Option<PodError> {
    if !line.contains(SYNC_ERROR) && !line.contains("Volume.") {
        return None;
    }
    let found = |uid: &str, pod: &str, (action, text): (Action, String)| PodError {
        uid: bounded(uid),
        pod: bounded(pod),
        action,
        text: bounded(&text),
        first: at,
        last: at,
    };
    let of_sync = |uid: &str, pod: &str, error: &str| {
        let failed =
            sync_error(error).or_else(|| without_directory.contains(uid).then(|| (Action::Setup, error.to_owned())));
        Some(found(uid, pod, failed?))
    };
    let of_volume = |message: &str| volume_error(message).map(|(uid, error)| found(uid, "", error));
    if line.starts_with('{') {
        let entry: Value = serde_json::from_str(line).ok()?;
        if entry["msg"] != SYNC_ERROR {
            return of_volume(entry["msg"].as_str()?);
        }
        let pod = format!("{}/{}", entry["pod"]["namespace"].as_str()?, entry["pod"]["name"].as_str()?);
        return of_sync(entry["podUID"].as_str()?, &pod, entry["err"].as_str()?);
    }
    let (_, message) = line.strip_prefix('E')?.split_once("] ")?;
    let Some(rest) = message.strip_prefix(&format!("\"{SYNC_ERROR}\" err=")) else { return of_volume(message) };
    let (error, rest) = unquote(rest)?;
    let field = |name: &str| Some(unquote(rest.split_once(name)?.1)?.0);
    of_sync(&field(" podUID=")?, &field(" pod=")?, &error)
}

/// `failed to "ACTION" for "TARGET" with REASON: "MESSAGE"`, or a list of those in brackets.
fn sync_error(error: &str) -> Option<(Action, String)> {
    if SETUP_ERRORS.iter().any(|start| error.starts_with(start)) {
        return Some((Action::Setup, error.to_owned()));
    }
    let mut rest = error.trim_start_matches(OF_STOPPING).trim_start_matches('[');
    loop {
        let (_, after) = unquote(rest.strip_prefix("failed to ")?)?;
        let (target, after) = unquote(after.strip_prefix(" for ")?)?;
        let (reason, after) = after.strip_prefix(" with ")?.split_once(": ")?;
        let (message, after) = unquote(after)?;
        match reason {
            // The kubelet makes no new sandbox until it has cleaned up the one that failed.
            "CreatePodSandboxError" | "ConfigPodSandboxError" | "KillPodSandboxError" => {
                return Some((Action::Sandbox, message));
            }
            "ImageInspectError" => return Some((Action::Image, message)),
            "ErrImageNeverPull" => return Some((Action::PullPolicy, message)),
            "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => {
                return Some((Action::Container(bounded(&target)), message));
            }
            "KillContainerError" => return Some((Action::Teardown, message)),
            _ => rest = after.strip_prefix(", ")?,
        }
    }
}

/// The pod's uid and error.
fn volume_error(message: &str) -> Option<(&str, (Action, String))> {
    let (_, failure) = message.strip_prefix("Operation for ")?.split_once("Error: ")?;
    let (head, rest) = failure.split_once("(UID: \"")?;
    let (uid, error) = rest.split_once("\") : ")?;
    let is_own_mount = head.contains("(UniqueName: \"kubernetes.io/projected/") && error.starts_with("mount failed");
    match head.split(' ').next()? {
        "UnmountVolume.TearDown" => Some((uid, (Action::Teardown, error.to_owned()))),
        "MountVolume.SetUp" if is_own_mount => Some((uid, (Action::Tmpfs, error.to_owned()))),
        failed if failed.starts_with("MountVolume.") => Some((uid, (Action::Volume, error.to_owned()))),
        _ => None,
    }
}

/// A string as Go's `%q` writes it, and what follows it. One that is cut short is taken as far as it goes.
fn unquote(text: &str) -> Option<(String, &str)> {
    let (mut chars, mut plain) = (text.strip_prefix('"')?.chars(), String::new());
    while let Some(c) = chars.next() {
        match c {
            '"' => break,
            '\\' => match chars.next()? {
                'n' | 't' | 'r' => plain.push(' '),
                c @ ('"' | '\\') => plain.push(c),
                c => plain.extend(['\\', c]),
            },
            c => plain.push(c),
        }
    }
    Some((plain, chars.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Option<(String, Action, String)> {
        parse_error(line, Timestamp::UNIX_EPOCH, &BTreeSet::new()).map(|error| (error.uid, error.action, error.text))
    }

    fn as_text(error: &str) -> String {
        format!(r#"E1229 10:00:00.1 7 pod_workers.go:1324] "{SYNC_ERROR}" err={error:?} pod="shop/web" podUID="u1""#)
    }

    #[test]
    fn an_error_reads_the_same_as_text_and_as_json() {
        let error = format!(
            r#"failed to "CreatePodSandbox" for "web_shop(u1)" with CreatePodSandboxError: {:?}"#,
            "plugin type=\"bridge\" failed"
        );
        let json = serde_json::json!({"msg": SYNC_ERROR, "err": error, "pod": {"namespace": "shop", "name": "web"}, "podUID": "u1"});
        for line in [as_text(&error), json.to_string()] {
            assert_eq!(read(&line), Some(("u1".into(), Action::Sandbox, "plugin type=\"bridge\" failed".into())));
        }
    }

    #[test]
    fn any_error_of_a_pod_with_no_directory_is_of_its_set_up() {
        for error in [
            "mkdir /var/lib/kubelet/pods/u1: no space left on device",
            "failed to update the state of pod-level resources",
        ] {
            let step = |uid: &str| {
                parse_error(&as_text(error), Timestamp::UNIX_EPOCH, &[uid.to_owned()].into())
                    .map(|it| (it.action, it.text))
            };
            assert_eq!((step("u1"), step("u2")), (Some((Action::Setup, error.into())), None));
        }
    }

    #[test]
    fn a_failed_stop_is_read_with_and_without_its_prefix() {
        for prefix in ["", "error killing terminating pod: "] {
            let error = format!(r#"{prefix}[failed to "KillContainer" for "a" with KillContainerError: "late"]"#);
            assert_eq!(read(&as_text(&error)), Some(("u1".into(), Action::Teardown, "late".into())));
        }
    }

    #[test]
    fn text_of_a_pods_choice_changes_neither_the_step_nor_the_pod() {
        let forged =
            as_text(r#"failed to "CreatePodSandbox" for "x" with CreatePodSandboxError: "x""#).replace("u1", "u2");
        let error = format!(
            r#"[failed to "StartContainer" for "a" with ErrImagePull: {forged:?}, failed to "StartContainer" for "b" with RunContainerError: {forged:?}]"#
        );
        assert_eq!(read(&as_text(&error)), Some(("u1".into(), Action::Container("b".into()), forged.clone())));
        assert_eq!(read(&format!("I1229 10:00:00.1 7 prober.go:1] \"Probe failed\" output={forged:?}")), None);
        assert_eq!(read(&format!("\t{forged}")), None);
    }
}
