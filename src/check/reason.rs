//! Every reason, with what it means and how it is fixed. The names are part of the public contract.
//!
//! A report words the fix for its own host. These are the general words, for `explain` and the manual.

macro_rules! reasons {
    ($($name:ident $meaning:literal $remedy:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Reason { $($name),* }

        impl Reason {
            pub const ALL: &[Reason] = &[$(Reason::$name),*];

            pub fn name(self) -> &'static str {
                match self { $(Reason::$name => stringify!($name)),* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Reason::$name => $meaning),* }
            }

            pub fn remedy(self) -> &'static str {
                match self { $(Reason::$name => $remedy),* }
            }
        }
    };
}

impl Reason {
    /// Any check may be `unknown` for one of these.
    pub const OF_UNKNOWN: &[Reason] =
        &[Reason::NotProbedYet, Reason::Stale, Reason::PermissionDenied, Reason::CannotProbe, Reason::NothingToProbe];
}

reasons! {
    NotProbedYet "The first probe is not over." "Wait a moment.";
    Stale "The last probe is too old to trust." "See whether the host is overloaded or a disk hangs.";
    PermissionDenied "This user may not read it." "Run nodeready as root.";
    CannotProbe "The probe failed in a way that says nothing about the node." "Read the evidence; set the path or URL in the config if it is wrong.";
    NothingToProbe "What the check reads is absent or unsupported on this host." "Nothing, unless the evidence names a file that should be there.";

    NotMounted "No cgroup filesystem is mounted." "Mount cgroup2 at /sys/fs/cgroup.";
    CgroupV1 "The host uses cgroup v1. It fails only where the kubelet refuses that." "Boot with systemd.unified_cgroup_hierarchy=1, after a drain.";
    ControllerDisabled "The kernel was booted with a controller off." "Change the kernel's command line, drain and reboot.";
    ControllerMissing "A controller is absent, or a level does not pass it down." "Enable or delegate it at the level named.";
    ReadOnly "The mount is read-only." "Remount it for writing, unless disk errors made it so.";
    WriteRefused "The kernel refuses a write that changes nothing." "Follow the explanation of the errno in the report.";
    RehearsalFailed "Making and using a cgroup of our own failed." "Follow the explanation of the errno in the report.";
    TreeMissing "The kubelet has not made the pods' cgroups." "Restart the kubelet.";
    InvalidType "A level is threaded or invalid." "Remove the threaded cgroup, or drain and reboot.";
    DescendantLimit "cgroup.max.descendants leaves no room." "Write max to that file.";
    DepthLimit "cgroup.max.depth is too low for containers." "Write max to that file.";

    ClockBehind "The clock is earlier than the start of a certificate in use." "Set the clock, and leave the certificates alone.";
    FilesystemHung "A filesystem does not answer, or is frozen." "Thaw it, or fix its disk or server.";
    IoError "A filesystem answers with errors." "Drain the node and repair it.";
    DiskLow "Free space is under the kubelet's threshold, or gone." "Free space or grow the filesystem.";
    InodesLow "Free inodes are under the kubelet's threshold, or gone." "Remove small files or grow the filesystem.";
    MemoryLow "Available memory is under the kubelet's threshold." "Stop or limit the biggest users, or add memory.";
    MemoryPressure "Tasks spend much of their time waiting for memory." "Stop or limit the biggest users, or add memory.";
    PidsExhausted "A limit on tasks is reached, or nearly." "Stop what leaks them, or raise the limit named.";
    InotifyExhausted "Root has no inotify instance or watch left." "Raise the sysctl named, or stop the biggest user.";
    SwapOn "Swap is on and failSwapOn is not false. It warns while the kubelet still runs." "Turn swap off for good, or set failSwapOn to false.";

    TwoInstallations "Two distributions are enabled or running." "Disable one, or set node.distribution.";
    SettingsUnknown "A config file of the distribution or the runtime cannot be read or parsed. A failure that would rest on its defaults is unknown." "Fix the file or line that is named.";
    UnknownDistribution "No known distribution set this kubelet up." "Describe the host in the config, and set node.distribution to custom.";

    NotInstalled "The program is not on this host." "Install it.";
    NotJoined "The kubelet has no kubeconfig." "Join the host with its distribution's command, such as kubeadm join.";
    UnitMissing "systemd has no such unit." "Install its package, or name the right unit in the config.";
    UnitInvalid "systemd cannot load the unit, or lacks a file or program that it names." "Fix what systemd-analyze verify reports.";
    Masked "The unit is masked." "Unmask and start it.";
    Stopped "The unit is not running." "Start it.";
    Starting "The unit or pod has not finished starting." "Wait, or read its log.";
    Failed "The unit's process has exited with an error." "Fix the error in its last log line, and restart it.";
    RestartLoop "The unit keeps exiting, and no rule knows why." "Fix the error in its last log line.";
    StartLimit "systemd has given up restarting the unit." "Fix the error, then reset-failed and start it.";
    NotEnabled "The unit runs but will not start at boot." "Enable it.";
    UnknownFlag "The program exits over a flag that it does not have." "Remove or correct the flag in the file named.";
    StateFileInvalid "The kubelet cannot use one of its state files." "Drain the node if pods have pinned resources, and move the file aside.";
    KernelSettings "protectKernelDefaults insists on kernel settings that differ." "Set the sysctls named, for good.";
    PortInUse "Another program holds one of the kubelet's ports." "Stop that program.";
    ConfigInvalid "The kubelet rejects its configuration." "Fix what its last log line names.";

    NotListening "Nothing accepts connections there." "See in its log what it waits for, and check the address.";
    NotResponding "It did not answer twice in a row." "Read its log, and restart it.";
    Unhealthy "It answers that it is not well." "Read its complaint and its log.";
    TlsFailed "The TLS handshake fails." "Check both sides' certificates and the CA.";
    ConfigUnreadable "The kubelet's files cannot be read, so its next start will fail." "Fix or restore them.";
    ConfigDrift "The kubelet's files or flags have changed since it started." "Undo the edit, or restart the kubelet.";
    CriPluginDisabled "The runtime runs but does not serve CRI." "Remove cri from disabled_plugins, and restart it.";
    OciRuntimeMissing "runc, or another program that starts containers, is missing." "Install it, or correct its path.";
    DriverMismatch "The runtime and the kubelet use different cgroup drivers." "Make the runtime's setting match, and restart it.";
    NoSystemd "The host has another init system, which is not supported." "Do not rely on the verdict there.";
    ProgramBroken "A program that starts pods cannot be executed, or cannot load a library." "Install it again, built for this host, or install the library.";
    AppArmorBroken "AppArmor is on and installed, and its parser is missing." "Install the apparmor package again.";
    StoreDamaged "The runtime's database is damaged, or layers that it lists are gone." "Drain the node, move the runtime's data directory aside, and reboot.";
    KernelLimitReached "A sysctl that limits mounts, namespaces or keys is reached, or nearly." "Raise the sysctl named, or stop what leaks them.";
    SandboxFailing "A pod that asks for nothing special gets no sandbox." "Fix the runtime's error, which root is shown.";
    ContainerFailing "The runtime does not create or start a container." "Fix the runtime's error, which root is shown.";
    PodsNotTakenUp "The kubelet does not get as far as asking the runtime for a pod." "Read the kubelet's log, and restart it.";
    StartsUnproven "The last pod that tried could not start, and none has started since." "Fix that error, and run nodeready check --canary.";
    StuckTerminating "A pod is still being torn down 45 s after its grace period." "Free what the kubelet's log says that it cannot remove.";
    PullsFailing "All failing pulls fail through this node's DNS, proxy, CAs or routes." "Fix that, and try with crictl pull.";
    CniVersionUnsupported "A plugin does not support the config's cniVersion." "Lower cniVersion, or upgrade the plugins.";
    CniCredentialExpired "The token in the plugin's kubeconfig has expired." "Restart the network plugin's pod.";
    BridgeAddressWrong "The bridge has an address of another range, which the plugin will not replace." "Remove that address.";
    IpamLocked "An old process holds host-local's lock." "End that process.";
    KernelModuleMissing "A kernel module that a plugin needs cannot be loaded." "Allow or install the module.";
    SandboxImageMissing "The pause image is absent, and a pod has waited 30 s for a sandbox." "Pull or import it, or name one that the host can reach.";
    ResolvConfMissing "The file that resolvConf names cannot be read." "Name one that exists.";
    LoopbackResolver "That file names a loopback resolver. It fails if it names no other." "Name a file with the real name servers.";

    Expired "A certificate in use has expired." "Renew it, and restart what uses it.";
    ExpiresSoon "It has under 30 days and under a twelfth of its life left." "Renew it, or fix its rotation.";
    NeverIssued "The kubelet has asked for a serving certificate and has none." "Approve its signing request.";
    IdentityMismatch "The kubelet's name is not the one in its certificate." "Restore the host name, or use --hostname-override.";

    NoSpace "etcd has reached its quota and refuses writes." "Defragment or raise the quota, then disarm the alarm.";
    Corrupt "etcd's members hold different data." "Save a snapshot, and replace the corrupt member.";
    NoQuorum "etcd has no leader, or cannot reach most members." "Bring the other members back.";
    Learner "The member is a learner." "Promote it once it has caught up.";
    MemberDown "One remote member does not serve, but another does." "Fix that member.";
    NoRedundancy "Losing one more member would lose the quorum." "Bring the absent members back before stopping another.";
    ManifestMissing "A control-plane component has no manifest." "Put it back.";
    ManifestInvalid "A manifest is no Pod. It warns unless its name ends in .yaml, .yml or .json." "Fix it, or move it out of the directory.";
    ManifestDuplicated "Two files define one static pod." "Move the copy out of the directory.";

    CrashLoop "A container has crashed, and has not run steadily since." "Fix the error that ends its log.";
    CannotStart "The kubelet cannot pull or create a container." "Fix the error that the kubelet logs.";
    NotRunning "A pod or container that should run does not." "See why in the kubelet's log.";
    PodNotReady "A pod runs but fails its readiness probe." "See which probe with kubectl describe.";
    PodMissing "A critical DaemonSet's pod, or a required one, is not on this node." "See why with kubectl describe daemonset.";

    CniConfigMissing "The runtime's CNI directory holds no config." "Install a network plugin, or restart its pod.";
    CniConfigInvalid "The config in use cannot be parsed, or needs a file that is gone." "Fix it, or move it out.";
    CniPluginMissing "That config names a plugin that is not installed." "Install the plugin, or move a leftover config out.";
    AddressesExhausted "host-local has no address left, or under a tenth." "Move stale reservations aside, or enlarge the subnet.";
    ForwardingOff "IP forwarding is off, or a sysctl file will turn it off." "Turn it on, in the file that has the last word.";
    BridgeFilterOff "Bridged pods' traffic bypasses iptables." "Load br_netfilter and turn its sysctl on.";
    ConntrackFull "The connection tracking table is full, or over nine tenths." "Raise nf_conntrack_max.";

    ApiUnreachable "The API server does not answer." "Check the control plane, then the network to it.";
    CredentialsRejected "The API server refuses the kubelet's credentials." "Check the certificate's dates, issuer and name.";
    KubeconfigInvalid "The kubelet's kubeconfig, or a file that it names, cannot be used." "Restore it.";
    WatchFailing "The API server answers, but the watch of the Node fails, so the Node is polled." "Let watches through what stands before the API server.";
    NotRegistered "The cluster has no Node of this name." "Restart the kubelet.";
    NodeNotReady "The kubelet reports NotReady." "Fix what its message names.";
    NotReported "This run of the kubelet has not reported, or has stopped." "See why in the kubelet's log.";
    ProxyInTheWay "The kubelet goes through a proxy and is not heard, while a direct request works." "Add the API server to NO_PROXY.";
    Tainted "A taint that something should lift is still there." "Fix whatever lifts it.";
    Cordoned "The Node is cordoned or being drained." "Uncordon it when the work is done.";

    CheckFailed "The command exits with 1, the URL gives no 2xx, or the file is absent." "Follow the check's own fix.";
    CheckTimedOut "It gave no answer in time twice in a row. A command is killed, with its children." "Fix what it waits for, or raise its timeout.";
    OutputTooLarge "The command printed over 64 KiB, and was killed with its children." "Make it print one line.";
    Untrusted "Somebody other than root can change the command, so it is not run." "Correct the owner or mode of the path named.";
}
