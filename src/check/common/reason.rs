//! Every reason: what it means, what ends it, and how long it may pass by itself. The names are part of the public contract.
//!
//! A report words the fix for its own host. These are the general words, for `explain` and the manual.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::Remedy;

const NONE: Duration = Duration::ZERO;
const MOMENT: Duration = Duration::from_secs(60);
pub const ROLLOUT: Duration = Duration::from_secs(600);
const ENDLESS: Duration = Duration::MAX;

macro_rules! reasons {
    ($($name:ident $remedy:ident $patience:ident $meaning:literal $fix:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Reason { $($name),* }

        impl Reason {
            pub const ALL: &[Reason] = &[$(Reason::$name),*];

            pub fn name(self) -> &'static str {
                match self { $(Reason::$name => stringify!($name)),* }
            }

            pub fn remedy(self) -> Remedy {
                match self { $(Reason::$name => Remedy::$remedy),* }
            }

            /// How long it can last in a normal boot, join or rollout, and then end by itself.
            pub fn patience(self) -> Duration {
                match self { $(Reason::$name => $patience),* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Reason::$name => $meaning),* }
            }

            pub fn fix(self) -> &'static str {
                match self { $(Reason::$name => $fix),* }
            }
        }
    };
}

impl Reason {
    pub fn named(name: &str) -> Option<Reason> {
        Reason::ALL.iter().copied().find(|reason| reason.name() == name)
    }

    /// The operator's remedy is for a fault that was found, and not for a check that could not look.
    pub fn remedy_or(self, own: Option<Remedy>) -> Remedy {
        own.filter(|_| !Reason::OF_UNKNOWN.contains(&self)).unwrap_or(self.remedy())
    }

    /// Any check may be `unknown` for one of these.
    pub const OF_UNKNOWN: &[Reason] = &[
        Reason::NotProbedYet,
        Reason::Stale,
        Reason::PermissionDenied,
        Reason::CannotProbe,
        Reason::NothingToProbe,
        Reason::Untrusted,
    ];

    /// A finding with one of these always has the scope `cluster`.
    pub const OF_CLUSTER: &[Reason] = &[
        Reason::ApiUnreachable,
        Reason::WatchFailing,
        Reason::NoSpace,
        Reason::Corrupt,
        Reason::NoQuorum,
        Reason::MemberDown,
        Reason::NoRedundancy,
        Reason::PodMissing,
        Reason::DnsDown,
        Reason::MountHung,
    ];
}

/// A reason as a report or a stored file has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ReportedReason {
    Known(Reason),
    OfOtherRelease(String),
}

impl std::ops::Deref for ReportedReason {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            ReportedReason::Known(reason) => reason.name(),
            ReportedReason::OfOtherRelease(name) => name,
        }
    }
}

// Each row: the name, the remedy, the patience, the meaning and the fix.
// What a wrong setting, image or workload can cause is `Manual`, since a new machine would have it too.
reasons! {
    NotProbedYet None ENDLESS "The first probe has not finished." "Wait a few seconds.";
    Stale Manual ROLLOUT "The last probe is too old to trust." "See whether the host is overloaded or a disk hangs.";
    PermissionDenied Manual NONE "This user may not read it." "Run nodeready as root.";
    CannotProbe Manual ROLLOUT "The probe failed. This does not show whether the node is healthy." "Read the evidence. If a path or URL is wrong, set it in nodeready's config.";
    NothingToProbe None NONE "This host does not have, or does not support, what the check reads." "No fix is needed, unless the evidence names a file that should exist.";

    NotMounted Manual NONE "No cgroup filesystem is mounted." "Mount cgroup2 at /sys/fs/cgroup.";
    CgroupV1 Manual NONE "The host uses cgroup v1. This fails only if the kubelet refuses cgroup v1." "Drain the node, and boot it with systemd.unified_cgroup_hierarchy=1.";
    ControllerDisabled Manual NONE "The kernel was booted with a controller off." "Change the kernel's command line, drain and reboot.";
    ControllerMissing Manual MOMENT "A cgroup controller is missing, or a parent cgroup does not enable it for its children." "Enable or delegate it in the cgroup that the report names.";
    ReadOnly Reboot NONE "The mount is read-only." "Remount it for writing, unless disk errors made it so.";
    WriteRefused Reboot NONE "The kernel refuses a test write to a cgroup." "Follow the fix in the report, which depends on the error.";
    RehearsalFailed Manual MOMENT "nodeready could not create and use a test cgroup." "Follow the fix in the report, which depends on the error.";
    TreeMissing Restart ROLLOUT "The kubelet has not created the pods' cgroups." "Restart the kubelet.";
    InvalidType Reboot NONE "A cgroup above the pods is threaded or invalid." "Remove the threaded cgroup, or drain the node and reboot.";
    DescendantLimit Manual NONE "cgroup.max.descendants leaves no room." "Write max to that file.";
    DepthLimit Manual NONE "cgroup.max.depth is too low for containers." "Write max to that file.";

    ClockBehind Manual ROLLOUT "The clock is earlier than the start of a certificate in use." "Set the clock, and leave the certificates alone.";
    ClockSkewed Manual ROLLOUT "The clock differs from the API server's by more than 15 s. It only warns." "Fix the time service of the host whose clock is wrong.";
    ClockNotSynchronised Manual ROLLOUT "No time service keeps the clock." "Install one, or see why it does not reach its servers.";
    TaskHung Reboot ROLLOUT "A task has been blocked in the kernel for too long. It ends when the task runs again. A link that cannot be removed counts too, for 3 min." "Fix what it waits for, or drain the node and reboot.";
    CpuLockup Reboot NONE "A CPU has locked up or stalled in the last hour." "If it goes on, drain the node and reboot.";
    KernelOops Reboot NONE "The kernel has had an oops since it started." "Drain the node and reboot.";
    HostOutOfMemory None ROLLOUT "In the last ten minutes, the kernel has killed a process because the whole host was out of memory." "Give the pods memory limits, or reserve more for the host.";
    FilesystemDamaged Replace NONE "ext4 or XFS has found damage under one of the node's directories. For ext4 it ends when e2fsck has cleared it, and for XFS at a reboot." "Drain the node, and repair the filesystem.";
    FilesystemStopped Reboot NONE "ext4 has stopped writing, or XFS has shut down. It ends when a write works." "Drain the node, check the disk, and reboot.";
    DiskErrors Replace NONE "A disk under one of the node's directories has given errors or timed out in the last hour." "Check the disk, and replace it.";
    DiskDead Replace NONE "The kernel has given up an NVMe controller under one of the node's directories. It ends at a reboot." "Replace the disk or the machine.";
    HardwareCorrected None NONE "The machine has corrected errors in the last hour: a machine check, or ten of memory or PCIe. A PCIe error that is not fatal counts too, even if its recovery fails." "If it goes on, have the part replaced.";
    HardwareFailed Replace NONE "The machine has had an error that it could not correct. That is an uncorrected error of memory or firmware, or a fatal one of PCIe. It ends at a reboot." "Drain the node, and have the machine repaired or replaced.";
    HardwareErrorBeforeBoot None NONE "The firmware reports an error that it could not correct before this boot. It warns for an hour." "Read the machine's own event log. If it happens again, have the machine repaired.";
    GpuError None NONE "NVIDIA's driver has reported an Xid error in the last hour that may be the GPU's fault, and needs no reset. The codes are 54, 63, 92, 94 and 142, and any of 144 to 150 or SXid that is not fatal." "Restart the pods that use the GPU.";
    GpuFailed Reboot NONE "NVIDIA's driver has reported an Xid error that needs a reset or a reboot, or a GPU has fallen off the bus. The codes are 46, 48, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 151, 155, 156 and 158, a fatal 144 to 150 or SXid, and 154 with an action. It ends at a reboot, or when Xid 154 says that the GPU needs no action." "Drain the node and reboot. If it comes back, replace the GPU.";
    NicTimeout Reboot NONE "A network card has timed out when sending, in the last hour." "Check its driver and firmware.";
    NeighbourTableFull Manual ROLLOUT "The ARP or IPv6 neighbour table was full in the last three minutes." "Raise its gc_thresh sysctls.";
    FilesystemHung Reboot MOMENT "A filesystem does not answer, or is frozen." "Thaw it, or fix its disk or server.";
    IoError Replace NONE "A filesystem answers with errors." "Drain the node and repair it.";
    DiskLow Manual ROLLOUT "Free space is below the kubelet's eviction threshold, or used up. It warns shortly before." "Free space, or grow the filesystem.";
    InodesLow Manual ROLLOUT "Free inodes are below the kubelet's eviction threshold, or used up. It warns shortly before." "Remove small files, or grow the filesystem.";
    MemoryLow Manual ROLLOUT "Available memory is below the kubelet's eviction threshold. It warns shortly before." "Stop or limit the processes that use most, or add memory.";
    MemoryPressure Manual ROLLOUT "All tasks waited for memory for 10% of the last minute. It only warns." "Stop or limit the processes that use most, or add memory.";
    PidsExhausted Manual ROLLOUT "A limit on processes and threads is reached. It warns shortly before." "Stop the program that leaks them, or raise the limit.";
    InotifyExhausted Manual MOMENT "Root has no inotify instance or watch left." "Raise the sysctl, or stop the process that uses most.";
    SwapOn Manual MOMENT "Swap is on, and failSwapOn is not false. It only warns while the kubelet still runs." "Turn swap off permanently, or set failSwapOn to false.";

    TwoInstallations Manual NONE "Two distributions are enabled or running." "Disable one, or set node.distribution.";
    SettingsUnknown Manual NONE "A config file of the distribution or the runtime cannot be read or parsed. Checks that need its settings are unknown." "Fix the file.";
    UnknownDistribution Manual NONE "No known distribution set this kubelet up." "Describe the host in the config, and set node.distribution to custom.";

    NotInstalled Manual NONE "The program is not on this host." "Install it.";
    NotJoined Manual ENDLESS "The kubelet has no kubeconfig." "Join the host with its distribution's command, such as kubeadm join.";
    UnitMissing Manual NONE "systemd has no such unit." "Install its package, or name the right unit in the config.";
    UnitInvalid Manual NONE "systemd cannot load the unit, or a file or program that the unit needs is missing." "Fix the errors that systemd-analyze verify reports.";
    Masked Manual NONE "The unit is masked." "Unmask and start it.";
    Stopped Restart MOMENT "The unit is not running." "Start it.";
    Starting None ROLLOUT "The unit or pod has not finished starting." "Wait, or read its log.";
    Failed Manual MOMENT "The unit's process has exited with an error." "Fix the error in its last log line, and restart it.";
    RestartLoop Manual MOMENT "The unit keeps exiting, and nodeready does not know why. It begins when systemd restarts the unit after a run under 60 s. It ends when a run lasts 60 s, or at a restart on purpose. It only warns once a run answers, and has lasted 15 s and four times as long as the one before." "Fix the error in its last log line.";
    StartLimit Restart NONE "systemd has stopped restarting the unit." "Fix the error. Then run systemctl reset-failed, and start the unit.";
    NotEnabled Manual NONE "The unit runs but will not start at boot." "Enable it.";
    UnknownFlag Manual NONE "The program exits because it was given a flag that it does not have." "Remove or correct the flag.";
    StateFileInvalid Manual NONE "The kubelet cannot use one of its state files." "Drain the node if pods have pinned resources, and move the file aside.";
    KernelSettings Manual NONE "protectKernelDefaults is on, and some sysctls differ from what the kubelet requires." "Set those sysctls permanently.";
    PortInUse Manual MOMENT "Another program holds one of the kubelet's ports." "Stop that program.";
    ConfigInvalid Manual MOMENT "The kubelet rejects its configuration." "Fix what its last log line names.";

    NotListening Restart ROLLOUT "Nothing accepts connections at that address." "Check the address, and read the program's log.";
    NotResponding Restart ROLLOUT "It did not answer twice in a row." "Read its log, and restart it.";
    Unhealthy Manual ROLLOUT "The program says that it is not healthy." "Read its answer and its log.";
    TlsFailed Manual ROLLOUT "The TLS handshake fails." "Check both sides' certificates and the CA.";
    ConfigUnreadable Manual MOMENT "The kubelet's files cannot be read, so its next start will fail." "Fix or restore them.";
    ConfigDrift Manual MOMENT "The kubelet's files or flags have changed since it started." "Undo the edit, or restart the kubelet.";
    CriPluginDisabled Manual NONE "The runtime runs but does not serve CRI." "Remove cri from disabled_plugins, or what the plugin refuses in the config. Then restart it.";
    OciRuntimeMissing Manual NONE "runc, or another program that starts containers, is missing." "Install it, or correct its path.";
    DriverMismatch Manual NONE "The runtime and the kubelet use different cgroup drivers." "Make the runtime's setting match, and restart it.";
    NextStartFails Manual NONE "The runtime works now, but an edit to its config will break it at its next restart." "Undo or correct the edit.";
    NoSystemd Manual NONE "The host has another init system, which is not supported." "Do not rely on the verdict there.";
    ProgramBroken Manual NONE "A program that starts pods cannot be executed, or cannot load a library." "Install it again, built for this host, or install the library.";
    AppArmorBroken Manual NONE "AppArmor is on and installed, and its parser is missing." "Install the apparmor package again.";
    StoreDamaged Replace NONE "The runtime's database is damaged, or image layers are missing from the disk." "Drain the node, move aside what is in the runtime's data directory, and reboot.";
    KernelLimitReached Manual NONE "A sysctl that limits mounts, namespaces or keys is reached. It warns shortly before." "Raise the sysctl, or stop the program that leaks them.";
    SandboxFailing Manual ROLLOUT "The runtime cannot create a pod's sandbox. It only warns until a canary has failed there too." "Fix the runtime's error. Root can see it in nodeready status.";
    ContainerFailing Manual ROLLOUT "The runtime cannot create or start a container, or run a command in it. It only warns until a canary has failed there too." "Fix the runtime's error. Root can see it in nodeready status.";
    VolumesFailing Manual ROLLOUT "The kubelet cannot mount a volume of its own making, such as a token, or the container does not see it. It only warns until a canary has failed there too." "Repair the mount program, or give the kubelet the host's mount namespace.";
    PodsNotTakenUp Restart ROLLOUT "The kubelet does not ask the runtime to start a new pod. It only warns until a canary has failed there too." "Read the kubelet's log, and restart the kubelet.";
    PodsRejected Manual ROLLOUT "The kubelet has turned away three pods in ten minutes, and none has started since. It only warns." "Fix what their status names.";
    NoPodSlots Manual NONE "The node's system pods use up maxPods. It only warns." "Raise maxPods, and restart the kubelet.";
    StartsUnproven Manual ROLLOUT "The last pod that tried could not start, and none has started since. It warns until something starts, the host reboots or a day passes." "Fix that error, and run nodeready check --canary.";
    StuckTerminating Manual ROLLOUT "A pod is still terminating 45 s after its grace period." "The kubelet's log says what it cannot remove. Free that.";
    PullsFailing Manual ROLLOUT "This node cannot use a registry. The report names the step that fails." "Fix that step, in the file that the report names.";
    MirrorsIgnored Manual NONE "The runtime does not read a registry's hosts.toml, and pulls without its mirrors and CAs. It only warns." "Correct the file, or the runtime's config_path.";
    CredentialProviderFailing Manual ROLLOUT "The kubelet's credential provider fails, so it pulls with no login. It only warns." "Fix the provider's error, which is in the kubelet's log.";
    PullHanging Manual ROLLOUT "Pods wait for their turn to pull, and nothing has arrived for two minutes. It only warns." "Delete the pod whose pull hangs, or let the kubelet pull several images at once.";
    CsiNotRegistered Manual ROLLOUT "The kubelet does not know a CSI driver that pods here need, or that was here." "Run the driver's pod on this node, with the kubelet's own directory.";
    CsiDriverDead Manual ROLLOUT "A CSI driver does not answer at its socket." "Restart the driver's pod on this node.";
    CsiDriverUnhealthy Manual ROLLOUT "A CSI driver answers Probe with an error, or says that it is not ready." "Fix what its answer and its log name.";
    MountHelperMissing Manual NONE "The host lacks mount.nfs, iscsiadm or a running iscsid, and a pod or Longhorn needs it." "Install its package, or start iscsid.";
    MountsNotShared Manual NONE "The mount of / or of the kubelet's directory is not shared, or the runtime does not see the kubelet's mounts." "Make the mount shared, and give neither unit a mount namespace of its own.";
    MountHung Manual ROLLOUT "A network mount did not answer twice in a row, or is stale." "Fix its server, or the network to it.";
    DataDiskFailing Manual NONE "A data directory hangs or refuses a write, or the kernel reports errors on its disk. Errors alone only warn." "Move its volumes elsewhere, and repair or replace the disk.";
    DataDirectoryMissing Manual MOMENT "A data directory does not exist, or its disk in /etc/fstab is not mounted." "Mount its disk.";
    DevicesMissing Manual ROLLOUT "The Node offers fewer of a device than it has, needs, or had in the last day." "Restart the device plugin's pod, and read why it lost them.";
    GpuDriverMissing Manual ROLLOUT "An NVIDIA card is on the bus, and NVIDIA's driver does not hold it." "Install or load the driver for the running kernel.";
    GpuDriverMismatch Reboot NONE "NVIDIA's kernel module and its library have different versions, as after an upgrade." "Drain the node and reboot.";
    FabricManagerMissing Manual MOMENT "The host has NVSwitches, and NVIDIA's fabric manager does not run." "Install the version that matches the driver, and start it.";
    CdiSpecStale Manual MOMENT "One of NVIDIA's CDI specs mounts a file that is gone." "Generate the spec again.";
    HandlerBroken Manual NONE "A runtime handler that this node needs has a program that is missing or cannot run, or is not in the runtime's config." "Install the program, or correct the runtime's config.";
    PortBlocked Manual NONE "Other hosts cannot reach the kubelet's port: the firewall drops it, or the kubelet does not listen at the Node's address." "Accept the port in the input chain, or correct the kubelet's address.";
    ExecDisabled Manual NONE "The kubelet's enableServer or enableDebuggingHandlers is false." "Set it to true. If it is meant, turn this reason off.";
    StreamingUnreachable Manual MOMENT "The runtime's streaming server does not take a connection from this host." "Let the firewall accept loopback traffic, or correct stream_server_address.";
    TmpUnwritable Manual MOMENT "The runtime cannot write a temporary file, which each exec and exec probe needs." "Free space in /tmp, or make it writable.";
    Starved Manual ROLLOUT "All tasks of the kubelet or the runtime waited for a CPU for 85% of the last minute, or 60% under a quota of its own, or for I/O or memory for 40%." "Limit the pods that use most, or raise the unit's own limit or weight.";
    CniVersionUnsupported Manual NONE "A plugin does not support the config's cniVersion." "Lower cniVersion, or upgrade the plugins.";
    CniCredentialExpired Restart MOMENT "The token in the plugin's kubeconfig has expired." "Restart the network plugin's pod.";
    BridgeAddressWrong Reboot NONE "The bridge has an address of another range, which the plugin will not replace." "Remove that address.";
    IpamLocked Reboot MOMENT "A process over 20 s old has held host-local's lock for 1 s." "End that process.";
    KernelModuleMissing Manual NONE "A kernel module that a plugin needs cannot be loaded." "Allow or install the module.";
    SandboxImageMissing Manual ROLLOUT "The pause image is absent, and a pod has waited 30 s for a sandbox." "Pull or import it, or name one that the host can reach.";
    ResolvConfMissing Manual MOMENT "The kubelet's resolvConf cannot be read." "Set resolvConf to a file that exists.";
    LoopbackResolver Manual NONE "The kubelet's resolvConf has a loopback name server. It fails only if a kube-system pod that uses it crashes." "Set resolvConf to a file with the real name servers.";

    Expired Manual MOMENT "A certificate in use has expired." "Renew it, and restart what uses it.";
    ExpiresSoon Manual NONE "A certificate has less than 30 days, and less than a twelfth of its lifetime, left." "Renew it, or fix its rotation.";
    NeverIssued Manual ROLLOUT "The kubelet has asked for a serving certificate and has none." "Approve its signing request.";
    IdentityMismatch Manual NONE "The kubelet's name is not the one in its certificate." "Restore the host name, or use --hostname-override.";

    NoSpace Manual NONE "etcd has reached its quota and refuses writes." "Compact and defragment it, or raise the quota. Then disarm the alarm.";
    Corrupt Manual NONE "etcd's members hold different data." "Save a snapshot, and replace the corrupt member.";
    NoQuorum Manual ROLLOUT "etcd has no leader, or cannot reach most members." "Bring the other members back.";
    Learner Manual ROLLOUT "The member is a learner." "Promote it once it has caught up.";
    MemberDown Manual ROLLOUT "One remote etcd member is down, but another works." "Fix that member.";
    NoRedundancy Manual ROLLOUT "Losing one more member would lose the quorum." "Bring the absent members back before stopping another.";
    ManifestMissing Manual ROLLOUT "A control-plane component has no manifest." "Put it back.";
    ManifestInvalid Manual NONE "A static pod manifest is not a valid Pod. It only warns, unless it is named as that of the control plane or kube-proxy." "Fix it, or move it out of the directory.";
    ManifestDuplicated Manual NONE "Two files define one static pod." "Move the copy out of the directory.";

    CrashLoop Manual ROLLOUT "A container has crashed, and has not run steadily since. A crash within 60 s of the start, or a repeated one within 10 min, counts until a run lasts 60 s. Any other counts until the next run has lasted 10 s. Status 0, 137 or 143 is a stop on purpose, unless the container was out of memory, or was a restart that lasted under 60 s." "Fix the error that ends its log.";
    CannotStart Manual ROLLOUT "The kubelet cannot pull or create a container." "Fix the error that the kubelet logs.";
    NotRunning Manual ROLLOUT "A pod or container that should run does not." "See why in the kubelet's log.";
    PodNotReady Manual ROLLOUT "A pod runs but fails its readiness probe." "See which probe with kubectl describe.";
    PodMissing Manual ROLLOUT "A critical DaemonSet's pod, or a required one, is not on this node." "See why with kubectl describe daemonset.";

    CniConfigMissing Manual ROLLOUT "The runtime's CNI directory holds no config." "Install a network plugin, or restart its pod.";
    CniConfigInvalid Manual NONE "The CNI config in use cannot be parsed, or needs a file that is missing." "Fix it, or move it out of the directory.";
    CniPluginMissing Manual NONE "The CNI config in use needs a plugin that is not installed." "Install the plugin. If the config is left over from another plugin, move it out of the directory.";
    AddressesExhausted Manual MOMENT "The host-local plugin has no pod address left. It warns shortly before." "Move stale reservations aside, or give the node a larger subnet.";
    AddressDuplicated Reboot MOMENT "Two running pods have one address." "Drain the node, and restart the pods that it leaves.";
    ReservationsLost Reboot MOMENT "A running pod's address has no file in host-local's directory, so it will be given out again. It only warns until that is the next address." "Write the file again, or drain the node.";
    ForwardingOff Manual NONE "IP forwarding is off, or a sysctl file will turn it off at the next boot. If single links forward, or the network plugin may do without, it only warns until a canary misses a Service." "Set it to 1 in the file that the report names, which overrides the other sysctl files.";
    BridgeFilterOff Manual NONE "Bridged pods' traffic bypasses iptables. Some networks do without that, so it only warns until a canary misses a Service." "Load br_netfilter and turn its sysctl on.";
    LinkDown Reboot MOMENT "The link with the node's address, the pods' bridge or the network plugin's tunnel is down." "Set it up, or fix its cable or switch port.";
    AddressMissing Manual MOMENT "No link has the Node's address, the pods' bridge has lost their gateway's, or the tunnel has lost its own." "Add the address again, or correct the kubelet's --node-ip.";
    PodDetached Reboot MOMENT "A running pod's link is down on the host's side, or is not attached to the bridge." "Attach the link again, or drain the node.";
    RouteMissing Reboot MOMENT "The host has no route to a running pod, or its tunnel has none to other nodes." "Add the route again, or restart the network plugin's pod.";
    TunnelMissing Reboot MOMENT "The network plugin's tunnel is gone. It only warns if it never had a route to another node. It ends when the tunnel is back, its routes use another link, or a new run of the agent is ready without it." "Restart the network plugin's pod.";
    RouteOverridden Manual NONE "A policy rule or another route takes the packets for pods away from the network plugin's routes. If it takes only those for other nodes, and into a link that works, it only warns until a canary reaches nothing there." "Let the pods' routes come first, and keep the VPN or other program out of their range.";
    RuleMissing Reboot MOMENT "A running pod of the AWS VPC CNI has lost its policy routing rules." "Add them again, or drain the node. Stop what removes them, such as nm-cloud-setup.";
    MtuTooLarge Manual NONE "Pods or their tunnel send larger packets than the next link carries. It only warns, since TCP can often learn the smaller size." "Lower the network plugin's MTU, or raise the link's.";
    ForwardDropped Manual NONE "The host's firewall drops every new connection of its pods. It only warns where a single node may be meant to be closed." "Accept the pods' range in that chain, and make its owner keep the rule.";
    TunnelPortBlocked Manual NONE "The host's firewall drops the UDP port of the network plugin's VXLAN or Geneve tunnel. It only warns while the tunnel leads to no other node." "Accept that port in the input chain.";
    InputDropped Manual NONE "The host's firewall keeps its pods from the API server, the DNS cache or an IPVS Service on this host. It only warns until a canary misses a Service." "Accept that port from the pods' range.";
    StaleServiceRules Reboot NONE "kube-proxy's rules are in two of iptables-legacy, iptables-nft and nftables. It only warns until a canary misses a Service." "Remove the old ones, and restart kube-proxy.";
    MasqueradingMissing Reboot MOMENT "The network plugin is set to masquerade, and no rule does so for a running pod. It only warns until a canary reaches nothing outside the cluster." "Restart the network plugin's pod, or with ipMasq the pods themselves.";
    ProxyUnhealthy Restart ROLLOUT "kube-proxy does not answer, or says that its rules are overdue." "Read its log, and restart it.";
    ServiceUnreachable Restart ROLLOUT "The kubernetes Service does not answer at its cluster IP." "Restart kube-proxy, or what serves Services on this node.";
    ClusterDnsUnset Manual NONE "The kubelet has no clusterDNS, or one that is not the address of the cluster's DNS." "Set clusterDNS, and restart the kubelet.";
    DnsDown Manual ROLLOUT "The cluster's DNS has no ready pod, or answers with an error." "Fix CoreDNS. It is the same for every node.";
    DnsUnreachable Restart ROLLOUT "The cluster's DNS has ready pods, and this node does not reach it." "Restart kube-proxy or the network plugin's pod, as the report says.";
    PodCannotConnect Manual ROLLOUT "A canary could not reach a Service that has endpoints." "Fix this node's pod network or proxy, and run nodeready check --canary.";
    ConntrackFull Manual ROLLOUT "The connection tracking table is full. It warns shortly before." "Raise nf_conntrack_max.";

    ApiUnreachable Manual ROLLOUT "The API server does not answer." "Check the control plane, then the network to it.";
    CredentialsRejected Manual ROLLOUT "The API server refuses the kubelet's credentials." "Check the certificate's dates, issuer and name.";
    KubeconfigInvalid Manual ROLLOUT "The kubelet's kubeconfig, or a file that it names, cannot be used." "Restore it.";
    WatchFailing Manual ROLLOUT "The API server answers, but watch requests fail. nodeready polls the Node instead." "Allow long-lived requests in the load balancer or proxy in front of the API server.";
    NotRegistered Restart ROLLOUT "The cluster has no Node of this name." "Restart the kubelet.";
    NodeNotReady Manual ROLLOUT "The kubelet reports NotReady." "Fix what its message names.";
    NotReported Restart ROLLOUT "The kubelet has not reported the Node's status since it restarted, or has stopped reporting." "See why in the kubelet's log.";
    ProxyInTheWay Manual MOMENT "The kubelet uses a proxy and does not reach the API server. A direct request works." "Add the API server to NO_PROXY.";
    Tainted Manual ROLLOUT "A start-up or pressure taint is still on the Node." "Fix the controller or agent that should remove it.";
    Cordoned None ROLLOUT "The Node is cordoned, or is being drained." "Uncordon it when the maintenance is done.";

    CheckFailed Manual ROLLOUT "The command exits with 1, the URL gives no 2xx, or the file is absent." "Follow the check's own fix.";
    LogMatched Manual ROLLOUT "The log has a line that matches the check's pattern, and what ends it has not come yet." "Follow the check's own fix.";
    CheckTimedOut Manual ROLLOUT "Your check timed out twice in a row. A command is killed, with its children." "Fix what it waits for, or raise its timeout.";
    OutputTooLarge Manual NONE "The command printed over 64 KiB, and was killed with its children." "Make it print one line.";
    Untrusted Manual NONE "A user other than root could have made or changed it, so nodeready does not use it." "Find out who made what the report names. Give a file or socket to root alone, or remove it. End a process.";
}
