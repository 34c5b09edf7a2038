//! What the runtime's errors mean. These rows choose words, and no verdict rests on them.

use crate::base::text::mentions;
use crate::check::FixStep;
use crate::facts::starts::{EMPTY_VOLUME, Kind, PAUSE_EXITS};

/// Each says only where an error was passed on. `*` stands for an id or a name.
#[rustfmt::skip]
const WRAPPERS: &[&str] = &[
    "Failed to create sandbox for pod \"*\": ", "rpc error: code = * desc = ", "failed to setup network for sandbox \"*\": ",
    "failed to start sandbox \"*\": ", "failed to create pod network sandbox *: ", "failed to create containerd container: ",
    "failed to create containerd task: ", "failed to start containerd task \"*\": ", "failed to create shim task: ",
    "failed to generate container \"*\" spec: ", "failed to get container spec opts: ", "container create failed: ",
    "OCI runtime create failed: ", "runc create failed: ", "unable to start container process: ", "error during container init: ",
];

pub struct Known {
    /// One of these is in the error, in small letters.
    words: &'static [&'static str],
    /// For a container, the unwrapped error must also begin with one of these, since a pod can put text anywhere else.
    steps: &'static [&'static str],
    pub cause: &'static str,
    fix: &'static str,
    command: Option<&'static str>,
}

impl Known {
    pub fn fix(&self) -> FixStep {
        self.command.map_or(self.fix.into(), |command| FixStep::with(self.fix, command))
    }
}

const NEW_STORE: &str = "Drain the node. Stop the kubelet and the runtime, move aside what is in the runtime's data directory, and reboot. The images are then pulled again";

/// The first that fits counts.
#[rustfmt::skip]
const KNOWN: &[Known] = &[
    Known { words: &["no ip addresses available in range set"], steps: &[],
        cause: "the CNI plugin has no address left", fix: "Free the addresses of pods that are gone, or give the node a larger subnet", command: None },
    Known { words: &["already has an ip address different from"], steps: &[],
        cause: "the CNI bridge has an address of another range", fix: "Drain the node, and remove the bridge's old address. This lists the bridges", command: Some("ip address show type bridge") },
    Known { words: &["failed to find plugin", "cni plugin not initialized"], steps: &[],
        cause: "a CNI plugin or its config is missing", fix: "Install the plugin that the CNI config names", command: None },
    Known { words: &["incompatible cni versions", "unsupported cni result version"], steps: &[],
        cause: "a plugin or the runtime does not know the config's cniVersion", fix: "Lower cniVersion in the CNI config, or upgrade the CNI plugins and the runtime", command: None },
    Known { words: &["check that the calico/node container is running", "subnet.env: no such file", "unable to connect to cilium", "dial tcp 127.0.0.1:50051", "/ipamd.sock"], steps: &[],
        cause: "the network plugin's agent has not prepared this node", fix: "Restart the network plugin's pod on this node, or move its CNI config aside if that plugin is gone", command: None },
    Known { words: &["veth pair: operation not supported", "unknown device type", "table does not exist (do you need to insmod"], steps: &[],
        cause: "the kernel lacks a feature that the CNI plugin needs", fix: "Install the modules of the running kernel, or drain the node and reboot into one that has them", command: None },
    Known { words: &["error while loading shared libraries", "did not terminate successfully: exit status 127", "exec format error", "failed to start shim"], steps: &["unable to retrieve oci runtime error", "failed to start shim"],
        cause: "a program that the runtime calls cannot run", fix: "Install the runtime's shim and runc or crun again, in versions that are built for this host", command: None },
    Known { words: &["apparmor_parser", "apparmor profile", "apparmor failed to apply profile"], steps: &["get apparmor_parser version", "load apparmor profile", "failed to load default apparmor profile", "unable to apply apparmor profile"],
        cause: "the runtime cannot apply its AppArmor profile", fix: "Install the apparmor package again, so that apparmor_parser works", command: None },
    Known { words: &["errno 524"], steps: &["unable to init seccomp"],
        cause: "the kernel has no room for a seccomp filter, since net.core.bpf_jit_limit is used up", fix: "Raise the limit", command: Some("sysctl -w net.core.bpf_jit_limit=$((2 * $(sysctl -n net.core.bpf_jit_limit)))") },
    Known { words: &["seccomp is not supported", "seccomp not supported", "error loading seccomp filter"], steps: &["unable to init seccomp", "failed to generate seccomp spec opts: seccomp is not supported", "seccomp: config provided but"],
        cause: "the runtime cannot apply its seccomp profile", fix: "Use a kernel and a runc or crun that are built with seccomp, and a libseccomp that they support", command: None },
    Known { words: &["session key"], steps: &["unable to join session keyring"],
        cause: "root's quota of keys, kernel.keys.root_maxkeys or root_maxbytes, is used up", fix: "Raise the quota", command: Some("sysctl -w kernel.keys.root_maxkeys=$((1000000 + $(sysctl -n kernel.keys.root_maxkeys))) kernel.keys.root_maxbytes=$((25000000 + $(sysctl -n kernel.keys.root_maxbytes)))") },
    Known { words: &["unable to apply cgroup configuration", "cgroups exist and are correctly applied"], steps: &["unable to apply cgroup configuration"],
        cause: "its cgroups cannot be made", fix: "Look for errors from systemd and the kernel", command: Some("journalctl -b -p warning -n 50 --no-pager") },
    Known { words: &["failed to stat parent", "missing parent", "parent snapshot", "content digest sha256"], steps: &["failed to stat parent", "failed to create snapshot: missing parent", "parent snapshot", "content digest"],
        cause: "the runtime's store has lost a snapshot or record of an image", fix: NEW_STORE, command: None },
    Known { words: &["signaturevalidationfailed"], steps: &["checking signature of"],
        cause: "the runtime's signature policy rejects their images",
        fix: "Accept the cluster's images, and the pause image, in CRI-O's policy.json. It is in /etc/crio or /etc/containers", command: None },
    Known { words: &["exchange full"], steps: &[],
        cause: "the CNI bridge has as many ports as it can have", fix: "Delete the bridge's ports that belong to no pod, or drain the node and reboot. This lists them", command: Some("bridge link show") },
    Known { words: &["failed to locate iptables", "neither iptables nor ip6tables usable"], steps: &[],
        cause: "the CNI plugin cannot run iptables", fix: "Install the iptables package", command: None },
    Known { words: &["failed to find network info for sandbox"], steps: &[],
        cause: "the CNI config that sorts first gives a pod no address", fix: "Move that config aside, so that the network plugin's own comes first", command: None },
    Known { words: &["mount failed"], steps: &[],
        cause: "the kubelet cannot mount a tmpfs", fix: "Repair the mount program, which the kubelet runs. Try it", command: Some("mount --version") },
    Known { words: &["failed to fetch token"], steps: &[],
        cause: "the API server gives the kubelet no token for them", fix: "See if other nodes get tokens. If they do, look for a webhook, a policy or a proxy that refuses this node's TokenRequests", command: None },
    Known { words: &[EMPTY_VOLUME], steps: &[],
        cause: "their Secrets and tokens are empty, since the kubelet's mounts do not reach the runtime", fix: "Remove what gives the kubelet or the runtime a mount namespace of its own, such as PrivateMounts= or ProtectHome=, and restart it. Then restart the pods that have started since", command: None },
    Known { words: &["failed to create network namespace for sandbox"], steps: &[],
        cause: "the runtime cannot make a network namespace", fix: "Check user.max_net_namespaces and fs.mount-max, and that /run/netns takes a mount", command: None },
    Known { words: &["failed to setup sandbox files", "failed to create sandbox root directory"], steps: &[],
        cause: "the runtime cannot write a sandbox's files", fix: "Make the directory that its error names writable again", command: None },
    Known { words: &["/ns/", "no running task found", "is not running", PAUSE_EXITS], steps: &[PAUSE_EXITS, "unable to create new parent process: namespace path", "open `/proc/", "failed to get sandbox container task", "sandbox container \""],
        cause: "the sandbox's pause program ends as soon as it starts",
        fix: "Remove the sandbox image and pull it again. It may be damaged, or built for another architecture", command: None },
];

/// What a plugin says when it cannot reach the cluster or a registry, which all nodes would say at once.
const REMOTE: &[&str] =
    &["https://", "dial tcp", "unauthorized", "clusterinformation", "pod annotation", "failed to pull"];

/// The part of an error that matters.
pub fn unwrapped(mut error: &str) -> &str {
    let strip = |error: &'_ str, wrapper: &str| -> Option<usize> {
        let Some((start, end)) = wrapper.split_once('*') else {
            return error.starts_with(wrapper).then_some(wrapper.len());
        };
        let (name, _) = error.strip_prefix(start)?.split_once(end).filter(|(name, _)| !name.contains(' '))?;
        Some(start.len() + name.len() + end.len())
    };
    while let Some(length) = WRAPPERS.iter().find_map(|wrapper| strip(error, wrapper)) {
        error = &error[length..];
    }
    error.trim_end_matches(": unknown")
}

pub fn known(kind: Kind, error: &str) -> Option<&'static Known> {
    let error = unwrapped(error).to_lowercase();
    let is_at_step = |known: &Known| kind != Kind::Container || known.steps.iter().any(|step| error.starts_with(step));
    KNOWN.iter().find(|known| is_at_step(known) && known.words.iter().any(|words| error.contains(words)))
}

pub fn may_be_remote(error: &str) -> bool {
    mentions(error, REMOTE) && !error.contains("127.0.0.1")
}
