//! The kubelet's certificates, and the name in them.

use crate::base::Stage;
use crate::base::text::shell_word;
use crate::check::advice::restart;
use crate::check::certificates::judge_all;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, View, applies, node};
use crate::facts::layout::KUBELET;
use crate::facts::slots;

pub const CERTIFICATES: Check = Check {
    id: "kubelet.certificates",
    title: "The kubelet's certificates are in date and for this node",
    why: "With an expired one it blames a missing bootstrap file. The serving certificate that it makes for itself is left out.",
    stage: Stage::Kubelet,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::KUBELET_IDENTITY,
    reasons: &[Reason::Expired, Reason::ExpiresSoon, Reason::NeverIssued, Reason::IdentityMismatch],
    judge: kubelet,
};

fn kubelet(view: &View<'_>) -> Findings {
    if !view.layout.kubelet.joined {
        return Finding::unknown("the kubelet has no certificate yet").suspects(Parts::KUBELET_UNIT).into();
    }
    let all = view.value(&slots::CERTIFICATES, "the certificates")?;
    let mut findings = judge_all(view, all.iter().filter(|certificate| certificate.usage.owner == KUBELET));
    findings.extend(wrong_name(view));
    Ok(findings)
}

fn wrong_name(view: &View<'_>) -> Option<Finding> {
    let (kubelet, certified) = (&view.layout.kubelet, &view.layout.node);
    let other = kubelet.other_name.as_ref()?;
    let finding = Finding::fail(
        Reason::IdentityMismatch,
        format!("the kubelet's certificate is for the node {certified}, but its name is now {other}"),
    )
    .fix(format!("Give the host its old name, or start the kubelet with --hostname-override={}", shell_word(certified)))
    .run(restart(&kubelet.unit));
    // It takes its name when it starts, so one that still reports has the old name until then.
    Some(if node::is_reported(view) { finding.lowered() } else { finding })
}
