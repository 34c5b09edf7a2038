//! The host's programs through which volumes are mounted. It looks only for those that are wanted.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::facts::needs::{Helper, Need};
use crate::facts::volumes::{HelperState, LONGHORN_DRIVER};
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::program::DEFAULT_PATH;
use crate::host::{HostFs, Job};
use crate::probe::cri::find_program;
use crate::probe::{ProbeJob, SWEEP, Schedule};

/// iscsid listens there, or systemd does for it.
const ISCSID_SOCKET: &str = "@ISCSIADM_ABSTRACT_NAMESPACE";
/// With it, the kubelet mounts NFS from a root of its own.
const OWN_MOUNTER: &str = "--experimental-mounter-path";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FindHelpers(BTreeSet<Helper>);

impl ProbeJob for FindHelpers {
    const SLOT: Slot<Self::Output> = slots::MOUNT_HELPERS;
    const READS: SlotSet = slot_set!(LAYOUT, PODS, STARTS, LOOKUPS, CSI);
    const SCHEDULE: Schedule = Schedule::every(SWEEP).slowing_to(120);

    fn of(facts: &Facts) -> Option<FindHelpers> {
        let of_pods = facts
            .needs_of_stuck_pods()
            .filter_map(|need| if let Need::MountHelper(it) = need { Some(it) } else { None });
        let has_longhorn =
            facts.csi.known().is_some_and(|csi| csi.plugins.iter().any(|it| it.driver == LONGHORN_DRIVER));
        let mut wanted: BTreeSet<Helper> = of_pods.chain(has_longhorn.then_some(Helper::Iscsi)).collect();
        if facts.layout.known()?.kubelet.sets(OWN_MOUNTER) {
            wanted.remove(&Helper::Nfs);
        }
        (!wanted.is_empty()).then_some(FindHelpers(wanted))
    }
}

impl Job for FindHelpers {
    const NAME: &'static str = "mount-helpers";
    const IS_WATCHED: bool = true;
    type Output = Vec<HelperState>;

    fn run(self, fs: &HostFs) -> Result<Self::Output, ProbeError> {
        let directories: Vec<String> = DEFAULT_PATH.split(':').map(String::from).collect();
        let state = |helper| {
            let (name, has_daemon) = match helper {
                Helper::Nfs => ("mount.nfs", None),
                Helper::Iscsi => ("iscsiadm", Some(fs.text("/proc/1/net/unix")?.contains(ISCSID_SOCKET))),
            };
            Ok(HelperState {
                helper,
                has_program: find_program(fs, name.to_owned(), &directories)?.found.is_some(),
                has_daemon,
            })
        };
        self.0.into_iter().map(state).collect()
    }
}
