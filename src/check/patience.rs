//! How long each kind of fault can last in a normal boot, join or rollout, and then end by itself.

use std::time::Duration;

use super::container::Container;
use super::{BOOT, Reason, View};
use crate::facts::slots;

const MOMENT: Duration = Duration::from_secs(60);
const ROLLOUT: Duration = Duration::from_secs(600);
/// The kubelet has listed and begun its pods by then.
const KUBELET_START: Duration = Duration::from_secs(30);

impl Reason {
    /// Zero for a fault that needs somebody to act. There is no default, so that a new reason has to choose.
    pub fn patience(self) -> Duration {
        use Reason::*;
        match self {
            // Only the caller knows whether a join is about to begin.
            NotJoined | NotProbedYet => Duration::MAX,
            Starting | NotListening | NotRunning | PodNotReady | PodMissing | CrashLoop | CannotStart | TreeMissing
            | Unhealthy | NotRegistered | NotReported | NodeNotReady | Tainted | ApiUnreachable
            | CredentialsRejected | KubeconfigInvalid | TlsFailed | WatchFailing | NeverIssued | ClockBehind
            | NoQuorum | Learner | MemberDown | NoRedundancy | ManifestMissing | CniConfigMissing
            | SandboxImageMissing | SandboxFailing | ContainerFailing | PodsNotTakenUp | StartsUnproven
            | StuckTerminating | PullsFailing | DiskLow | InodesLow | MemoryLow | MemoryPressure | PidsExhausted
            | ConntrackFull | Cordoned | CheckFailed | CheckTimedOut | NotResponding | Stale | ClockSkewed
            | ClockNotSynchronised | TaskHung | HostOutOfMemory | NeighbourTableFull | LogMatched | ProxyUnhealthy
            | ServiceUnreachable | DnsDown | DnsUnreachable | PodCannotConnect | CannotProbe => ROLLOUT,
            Stopped | Failed | RestartLoop | ConfigInvalid | ConfigUnreadable | ConfigDrift | PortInUse | SwapOn
            | ControllerMissing | ResolvConfMissing | FilesystemHung | Expired | ProxyInTheWay | AddressesExhausted
            | IpamLocked | InotifyExhausted | RehearsalFailed | CniCredentialExpired | LinkDown | AddressMissing
            | PodDetached | RouteMissing => MOMENT,
            PermissionDenied
            | NothingToProbe
            | NotMounted
            | CgroupV1
            | ControllerDisabled
            | ReadOnly
            | WriteRefused
            | InvalidType
            | DescendantLimit
            | DepthLimit
            | IoError
            | TwoInstallations
            | SettingsUnknown
            | UnknownDistribution
            | NotInstalled
            | UnitMissing
            | UnitInvalid
            | Masked
            | StartLimit
            | NotEnabled
            | UnknownFlag
            | StateFileInvalid
            | KernelSettings
            | CriPluginDisabled
            | OciRuntimeMissing
            | DriverMismatch
            | NextStartFails
            | NoSystemd
            | ProgramBroken
            | AppArmorBroken
            | StoreDamaged
            | KernelLimitReached
            | CniVersionUnsupported
            | BridgeAddressWrong
            | KernelModuleMissing
            | LoopbackResolver
            | ExpiresSoon
            | IdentityMismatch
            | NoSpace
            | Corrupt
            | ManifestInvalid
            | ManifestDuplicated
            | CniConfigInvalid
            | CniPluginMissing
            | ForwardingOff
            | BridgeFilterOff
            | OutputTooLarge
            | Untrusted
            | CpuLockup
            | KernelOops
            | FilesystemDamaged
            | FilesystemStopped
            | DiskErrors
            | DiskDead
            | HardwareCorrected
            | HardwareFailed
            | HardwareErrorBeforeBoot
            | GpuError
            | GpuFailed
            | NicTimeout
            | MtuTooLarge
            | ForwardDropped
            | ClusterDnsUnset => Duration::ZERO,
        }
    }
}

impl View<'_> {
    /// Whether what would end this fault is under way, however long the fault has lasted.
    pub fn is_being_fixed(&self, reason: Reason) -> bool {
        use Reason::*;
        match reason {
            CniConfigMissing
            | CniConfigInvalid
            | CniPluginMissing
            | CniVersionUnsupported
            | CniCredentialExpired
            | ForwardingOff
            | BridgeFilterOff
            | ForwardDropped
            | NodeNotReady => self.network_is_starting(),
            Stopped => self.is_booting(),
            _ => false,
        }
    }

    /// A network plugin's agent installs its programs, writes its config and sets sysctls.
    fn network_is_starting(&self) -> bool {
        let Some(pods) = self.last(&slots::PODS).filter(|_| self.kubelet_is_older_than(KUBELET_START)) else {
            return true;
        };
        let is_new = |since| !self.clock.has_lasted(since, ROLLOUT);
        let after_reboot = !self.kubelet_is_older_than(ROLLOUT);
        pods.iter().filter(|pod| pod.mounts_cni && !pod.is_over()).any(|pod| {
            let has_just_started = pod
                .containers
                .iter()
                .any(|it| Container::new(&it.name, it.finishes, Some(pod), None).has_just_started(self));
            has_just_started || (!pod.ready && (after_reboot || pod.created.is_some_and(is_new)))
        })
    }

    /// An enabled unit that has not run yet waits for those before it, such as network-online.target.
    fn is_booting(&self) -> bool {
        let units = [&self.layout.kubelet.unit, &self.layout.runtime.unit, &self.layout.etcd.unit];
        let waits = units
            .into_iter()
            .filter_map(|name| self.last_unit(name))
            .any(|unit| unit.is_enabled() && unit.started == Default::default());
        waits && !self.clock.has_lasted(BOOT, ROLLOUT)
    }
}
