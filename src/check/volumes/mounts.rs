//! Mounts that do not reach containers, and network mounts that hang.

use crate::base::Stage;
use crate::base::text::shell_word;
use crate::check::{Check, Finding, Findings, FixStep, Importance, Parts, Reason, View, applies};
use crate::facts::needs::Need;
use crate::facts::volumes::NetworkMount;
use crate::facts::{ErrorKind, ProbeError, slots};

pub const MOUNTS: Check = Check {
    id: "volumes.mounts",
    title: "Mounts reach containers, and network mounts answer",
    why: "A CSI driver mounts from inside its pod, which takes shared mounts. A pod on a network mount that hangs cannot be stopped. Each NFS, SMB, CephFS, Lustre and GlusterFS mount is asked for its size, apart from those of autofs.",
    stage: Stage::Node,
    importance: Importance::Advises,
    applies: applies::runs_pods,
    breaks: Parts::NONE,
    reasons: &[Reason::MountsNotShared, Reason::MountHung],
    judge: mounts,
};

fn mounts(view: &View<'_>) -> Findings {
    let Some(mounts) =
        view.if_probed(&slots::MOUNTS, "the mounts", false).map_err(|it| it.suspects(Parts::FILESYSTEM))?
    else {
        return Finding::skip("the mounts have not been read").into();
    };
    let unshared = mounts.unshared.iter().map(|point| {
        Finding::warn(
            Reason::MountsNotShared,
            format!(
                "the mount {point} is not shared, so CSI drivers and other pods that propagate mounts cannot start"
            ),
        )
        .run(format!("mount --make-rshared {}", shell_word(point)))
        .lacking(Need::MountPropagation)
    });
    let mut findings: Vec<Finding> = unshared.chain(mounts.is_runtime_cut_off.then(|| cut_off(view))).collect();
    match view.if_probed(&slots::HUNG_MOUNTS, "the network mounts", false) {
        Ok(hung) => findings.extend(hung.into_iter().flatten().map(|(mount, error)| of_network(mount, error))),
        Err(unknown) => findings.push(unknown.finding()),
    }
    findings.push(Finding::pass("mounts are shared, and no network mount hangs"));
    Ok(findings)
}

fn cut_off(view: &View<'_>) -> Finding {
    let units = [&view.layout.kubelet.unit, &view.layout.runtime.unit].map(|unit| shell_word(unit));
    let fix = "Remove what gives either unit a mount namespace of its own, such as PrivateMounts= or MountFlags=, and restart it";
    Finding::warn(
        Reason::MountsNotShared,
        "the runtime does not see the kubelet's mounts, so new pods get empty volumes",
    )
    .fix_with(fix, format!("systemctl cat {}", units.join(" ")))
    .lacking(Need::MountPropagation)
}

fn of_network(NetworkMount { point, source, .. }: &NetworkMount, error: &ProbeError) -> Finding {
    let state = if error.kind == ErrorKind::Timeout { "hangs" } else { "is stale or gives errors" };
    let detach = format!("umount -f -l {}", shell_word(point));
    Finding::warn(Reason::MountHung, format!("the network mount of {source} {state}"))
        .with_error(error)
        .in_cluster()
        .fix(format!("Fix the server of {}, or the network to it", shell_word(source)))
        .fix(FixStep::destructive(
            "Or, if it is gone for good, detach the mount",
            "what was not written yet is lost",
            detach,
        ))
        .lacking(Need::Directory(point.clone()))
}
