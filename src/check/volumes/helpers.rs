//! The host's programs without which a kind of volume does not mount.

use crate::base::Stage;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::facts::needs::{Helper, Need};
use crate::facts::slots;
use crate::facts::volumes::HelperState;

pub const HELPERS: Check = Check {
    id: "volumes.helpers",
    title: "The host has the programs that its pods' volumes need",
    why: "The kubelet mounts NFS and attaches iSCSI with the host's own programs, and Longhorn does too. They count only where a pod waits for such a volume, or Longhorn runs.",
    stage: Stage::Node,
    importance: Importance::Advises,
    applies: applies::runs_pods,
    breaks: Parts::NONE,
    reasons: &[Reason::MountHelperMissing],
    judge: helpers,
};

fn helpers(view: &View<'_>) -> Findings {
    let Some(helpers) = view.if_probed(&slots::MOUNT_HELPERS, "the mount helpers", false)? else {
        return Finding::skip("no pod waits for an NFS or iSCSI volume").into();
    };
    Ok(helpers.iter().filter_map(judge).chain([Finding::pass("the host has the programs for those volumes")]).collect())
}

fn judge(state: &HelperState) -> Option<Finding> {
    let warn = |summary: &str| Finding::warn(Reason::MountHelperMissing, summary);
    let finding = match (state.helper, state.has_program, state.has_daemon) {
        (Helper::Nfs, false, _) => warn("NFS volumes do not mount, since the host has no mount.nfs")
            .fix("Install nfs-common on Debian and Ubuntu, or nfs-utils elsewhere"),
        (Helper::Iscsi, false, _) => warn("iSCSI volumes do not attach, since the host has no iscsiadm")
            .fix("Install open-iscsi on Debian and Ubuntu, or iscsi-initiator-utils elsewhere"),
        (_, _, Some(false)) => warn("iSCSI volumes do not attach, since iscsid does not run")
            .run("systemctl unmask iscsid.service iscsid.socket && systemctl enable --now iscsid.service"),
        _ => return None,
    };
    Some(finding.lacking(Need::MountHelper(state.helper)))
}
