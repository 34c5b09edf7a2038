//! What kind of action ends each fault.

use super::Reason;
use crate::base::Remedy;

impl Reason {
    /// The remedy for a fault that a reboot should have ended, and has not. A service never costs the machine.
    pub fn remedy_after_reboot(self) -> Option<Remedy> {
        match self.remedy() {
            Remedy::Reboot => Some(Remedy::Replace),
            Remedy::Restart => Some(Remedy::Manual),
            Remedy::None | Remedy::Replace | Remedy::Manual => None,
        }
    }

    /// What a wrong setting, image or workload can cause needs a person, since a new machine would have it too.
    /// There is no default, so that a new reason has to choose.
    pub fn remedy(self) -> Remedy {
        use Reason::*;
        match self {
            NotProbedYet
            | NothingToProbe
            | Starting
            | Cordoned
            | HardwareCorrected
            | HardwareErrorBeforeBoot
            | HostOutOfMemory
            | GpuError => Remedy::None,
            Stopped | StartLimit | NotResponding | NotListening | TreeMissing | PodsNotTakenUp | NotReported
            | NotRegistered | CniCredentialExpired | ProxyUnhealthy | ServiceUnreachable | DnsUnreachable => {
                Remedy::Restart
            }
            InvalidType | WriteRefused | ReadOnly | FilesystemHung | FilesystemStopped | KernelOops | CpuLockup
            | TaskHung | GpuFailed | NicTimeout | IpamLocked | BridgeAddressWrong | LinkDown | PodDetached
            | RouteMissing => Remedy::Reboot,
            IoError | FilesystemDamaged | DiskErrors | DiskDead | HardwareFailed | StoreDamaged => Remedy::Replace,
            Stale
            | PermissionDenied
            | CannotProbe
            | NotMounted
            | CgroupV1
            | ControllerDisabled
            | ControllerMissing
            | RehearsalFailed
            | DescendantLimit
            | DepthLimit
            | ClockBehind
            | ClockSkewed
            | ClockNotSynchronised
            | NeighbourTableFull
            | DiskLow
            | InodesLow
            | MemoryLow
            | MemoryPressure
            | PidsExhausted
            | InotifyExhausted
            | SwapOn
            | TwoInstallations
            | SettingsUnknown
            | UnknownDistribution
            | NotInstalled
            | NotJoined
            | UnitMissing
            | UnitInvalid
            | Masked
            | Failed
            | RestartLoop
            | NotEnabled
            | UnknownFlag
            | StateFileInvalid
            | KernelSettings
            | PortInUse
            | ConfigInvalid
            | Unhealthy
            | TlsFailed
            | ConfigUnreadable
            | ConfigDrift
            | CriPluginDisabled
            | OciRuntimeMissing
            | DriverMismatch
            | NextStartFails
            | NoSystemd
            | ProgramBroken
            | AppArmorBroken
            | KernelLimitReached
            | SandboxFailing
            | ContainerFailing
            | StartsUnproven
            | StuckTerminating
            | PullsFailing
            | CniVersionUnsupported
            | KernelModuleMissing
            | SandboxImageMissing
            | ResolvConfMissing
            | LoopbackResolver
            | Expired
            | ExpiresSoon
            | NeverIssued
            | IdentityMismatch
            | NoSpace
            | Corrupt
            | NoQuorum
            | Learner
            | MemberDown
            | NoRedundancy
            | ManifestMissing
            | ManifestInvalid
            | ManifestDuplicated
            | CrashLoop
            | CannotStart
            | NotRunning
            | PodNotReady
            | PodMissing
            | CniConfigMissing
            | CniConfigInvalid
            | CniPluginMissing
            | AddressesExhausted
            | ForwardingOff
            | BridgeFilterOff
            | AddressMissing
            | MtuTooLarge
            | ForwardDropped
            | ClusterDnsUnset
            | DnsDown
            | PodCannotConnect
            | ConntrackFull
            | ApiUnreachable
            | CredentialsRejected
            | KubeconfigInvalid
            | WatchFailing
            | NodeNotReady
            | ProxyInTheWay
            | Tainted
            | CheckFailed
            | LogMatched
            | CheckTimedOut
            | OutputTooLarge
            | Untrusted => Remedy::Manual,
        }
    }
}
