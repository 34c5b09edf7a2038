//! What an error means that is not the node's. These rows choose words, and no verdict rests on them.

use super::blame::Fault;
use super::errors;
use super::waiting::Waiting;
use crate::base::text::mentions;
use crate::facts::starts::Step;

pub struct Meaning {
    steps: &'static [Step],
    /// One of these is in the error or its reason, in small letters. A pod may write any, which makes it count less.
    words: &'static [&'static str],
    pub fault: Fault,
    /// `NAME` stands for the first name that the error quotes.
    summary: &'static str,
    pub fix: &'static str,
}

const OF_DATA: &[Step] = &[Step::Volumes, Step::Container];
const OF_RUNTIME: &[Step] = &[Step::Sandbox, Step::Container];
const IMAGE: &[Step] = &[Step::Image];

/// The first that fits counts.
#[rustfmt::skip]
const MEANINGS: &[Meaning] = &[
    Meaning { steps: OF_DATA, words: &["services have not yet been read", "failed to sync secret cache", "failed to sync configmap cache", "failed to fetch token"], fault: Fault::Cluster,
        summary: "the kubelet does not get what the pod needs from the API server", fix: "Check the API server, and that the pod's service account exists" },
    Meaning { steps: OF_DATA, words: &["configmap \"kube-root-ca.crt\" not found"], fault: Fault::Cluster,
        summary: "its namespace has no ConfigMap kube-root-ca.crt", fix: "Check kube-controller-manager, which makes it" },
    Meaning { steps: OF_DATA, words: &["couldn't find key", "references non-existent"], fault: Fault::Pod,
        summary: "its Secret or ConfigMap lacks a key that it names", fix: "Add the key, or correct its name in the pod's spec" },
    Meaning { steps: OF_DATA, words: &["secret \""], fault: Fault::Pod,
        summary: "the Secret NAME does not exist in its namespace", fix: "Create the Secret, or correct its name in the pod's spec" },
    Meaning { steps: OF_DATA, words: &["configmap \""], fault: Fault::Pod,
        summary: "the ConfigMap NAME does not exist in its namespace", fix: "Create the ConfigMap, or correct its name in the pod's spec" },
    Meaning { steps: OF_DATA, words: &["hostpath type check failed"], fault: Fault::Pod,
        summary: "this node lacks a host path that it mounts", fix: "Correct the path, or keep the pod to nodes that have it" },
    Meaning { steps: IMAGE, words: &["invalidimagename"], fault: Fault::Pod,
        summary: "the name of its image is not valid", fix: "Correct the image in the pod's spec" },
    Meaning { steps: IMAGE, words: &["errimageneverpull"], fault: Fault::Pod,
        summary: "its image is not on this node, and its pull policy is Never", fix: "Import the image, or change imagePullPolicy" },
    Meaning { steps: IMAGE, words: &["not found", "manifest unknown", "name unknown", "no match for platform"], fault: Fault::Pod,
        summary: "the registry has no image of that name and tag for this machine", fix: "Correct the image in the pod's spec, or push it" },
    Meaning { steps: IMAGE, words: &["unauthorized", "denied", "403 forbidden", "no basic auth"], fault: Fault::Pod,
        summary: "the registry refuses its image: the name is wrong, or it needs credentials", fix: "Correct the image in the pod's spec, or give the pod imagePullSecrets" },
    Meaning { steps: IMAGE, words: &["toomanyrequests", "429 too many"], fault: Fault::Cluster,
        summary: "the registry limits how often it is asked", fix: "Sign in to the registry, or use a mirror" },
    Meaning { steps: IMAGE, words: &["no such host", "dial tcp: lookup"], fault: Fault::Unknown,
        summary: "the registry in its image's name cannot be resolved", fix: "Correct the image in the pod's spec. If the name is right, fix this host's DNS" },
    Meaning { steps: OF_RUNTIME, words: &["exec: ", "executable file", "not executable", "is not a regular file", "open executable", "in $path", "no command specified", "argument list too long"], fault: Fault::Pod,
        summary: "its command cannot be run", fix: "Correct the command in the pod's spec, or the image's entrypoint" },
    Meaning { steps: OF_RUNTIME, words: &["chdir to cwd", "not a directory"], fault: Fault::Pod,
        summary: "its working directory or a mount point cannot be made", fix: "Correct workingDir or mountPath in the pod's spec" },
    Meaning { steps: OF_RUNTIME, words: &["runasnonroot", "unable to find user", "unable to find group", "no users found", "no groups found"], fault: Fault::Pod,
        summary: "it cannot run as the user that it asks for", fix: "Correct runAsUser in the pod's spec, or the image's user" },
    Meaning { steps: OF_RUNTIME, words: &["oom-killed", "memory limit too low"], fault: Fault::Pod,
        summary: "its memory limit is too low for it to start", fix: "Raise the limit in the pod's spec" },
    Meaning { steps: OF_RUNTIME, words: &["apparmor profile not found", "cannot load seccomp profile"], fault: Fault::Pod,
        summary: "this node lacks the security profile that it names", fix: "Install the profile, or correct its name in the pod's spec" },
    Meaning { steps: OF_RUNTIME, words: &["no runtime for", "failed to find runtime handler"], fault: Fault::Pod,
        summary: "this node lacks the handler of its RuntimeClass", fix: "Add the handler to the runtime's config, or keep the pod to nodes that have it" },
];

/// `None` also for an error that has a known cause on the node, such as a missing program of the runtime's.
pub fn find(pod: &Waiting<'_>) -> Option<&'static Meaning> {
    let error = pod.error?.text;
    let said = format!("{} {}", pod.reason.unwrap_or_default(), errors::unwrapped(error));
    let meaning = MEANINGS.iter().find(|it| it.steps.contains(&pod.step) && it.fits(&said))?;
    (!OF_RUNTIME.contains(&pod.step) || errors::known(pod.kind, error).is_none()).then_some(meaning)
}

impl Meaning {
    pub fn fits(&self, error: &str) -> bool {
        mentions(error, self.words)
    }

    pub fn summary(&self, error: &str) -> String {
        let is_name =
            |name: &&str| name.len() <= 253 && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        self.summary.replace("NAME", error.split('"').nth(1).filter(is_name).unwrap_or("that it names"))
    }
}
