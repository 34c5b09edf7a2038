//! Whether this node can pull images. A pod's error is a symptom, and a try of the registry decides.

mod mirrors;
mod symptoms;
mod tries;

use crate::base::Stage;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, Unknown, View, applies};
use crate::config::keys;
use crate::facts::registries::{ConfigPath, Registries};
use crate::facts::slots;

pub const PULLS: Check = Check {
    id: "pods.pulls",
    title: "This node can pull images",
    why: "With broken DNS, a wrong proxy or a missing CA, only pods whose images are already here can start. When a pull fails, nodeready tries the registries of the system pods and of the runtime's config, as the runtime would. It fails for one of needs.registries, and for a system pod's registry that has worked here until something on this host changed. It also fails when the node reaches no registry, and the chart's canary cannot pull. All else warns.",
    stage: Stage::Node,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::PULLS,
    reasons: &[Reason::PullsFailing, Reason::MirrorsIgnored, Reason::CredentialProviderFailing, Reason::PullHanging],
    judge: pulls,
};

fn pulls(view: &View<'_>) -> Findings {
    let known = registries(view).map_err(|it| it.suspects(Parts::RUNTIME.and(Parts::FILESYSTEM)));
    let registries = known.as_ref().ok().copied().flatten();
    let tried = || registries.into_iter().flat_map(|it| &it.tried);
    let mut findings: Vec<Finding> = tried().filter_map(|it| tries::judge(view, registries?, it)).collect();
    findings.extend(mirrors::ignored(view));
    findings.extend(symptoms::of_providers(view));
    findings.extend(symptoms::of_errors(view, registries));
    findings.extend(symptoms::hanging_pull(view));
    let all_well =
        Finding::pass("no image pull fails because of this node").evidence_from(tried().filter_map(tries::detour));
    findings.push(known.map_or_else(Unknown::finding, |_| all_well));
    Ok(findings)
}

fn registries<'a>(view: &View<'a>) -> Result<Option<&'a Registries>, Unknown> {
    let is_needed = view.config.has_items(keys::NEEDS_REGISTRIES.name);
    if is_needed && view.last(&slots::RUNTIME).is_some_and(|it| ConfigPath::of(&view.layout.runtime, it).is_none()) {
        return Err(Finding::nothing_to_probe("nodeready does not know how this runtime reaches a registry").into());
    }
    view.if_probed(&slots::REGISTRIES, "the registries", is_needed)
}
