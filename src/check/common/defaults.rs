//! Where a config file cannot be read, defaults stand in for its settings. No failure may rest on those.

use crate::check::{Finding, Reason, Status, View};
use crate::facts::{ProbeError, slots};

/// Each says that something is not where the runtime's config puts it.
const BY_RUNTIME: &[Reason] = &[Reason::CniConfigMissing, Reason::CniConfigInvalid, Reason::CniPluginMissing];

/// The same for the paths, ports, names and flags that a distribution's config sets.
const BY_DISTRIBUTION: &[Reason] = &[
    Reason::NotListening,
    Reason::TlsFailed,
    Reason::KubeconfigInvalid,
    Reason::CredentialsRejected,
    Reason::NotRegistered,
    Reason::IdentityMismatch,
    Reason::ManifestMissing,
    Reason::TreeMissing,
    Reason::DriverMismatch,
    Reason::OciRuntimeMissing,
    Reason::ResolvConfMissing,
    Reason::LoopbackResolver,
    Reason::SwapOn,
];

/// The same finding, or `unknown` in place of a failure that rests on a default.
pub fn unless_by_default(view: &View<'_>, finding: Finding) -> Finding {
    let Some(error) = finding.reason.filter(|_| finding.status == Status::Fail).and_then(|it| unread_config(view, it))
    else {
        return finding;
    };
    let unknown = Finding::unavailable("the settings that this depends on", error);
    let unknown =
        if unknown.fix.is_empty() { unknown.fix("Fix the config file that the evidence names") } else { unknown };
    unknown.evidence(format!("with the default settings: {}", finding.summary)).suspects(finding.suspects)
}

fn unread_config<'a>(view: &View<'a>, reason: Reason) -> Option<&'a ProbeError> {
    let layout = view.layout;
    if BY_RUNTIME.contains(&reason) {
        let has_told = view.last(&slots::RUNTIME).is_some_and(|runtime| runtime.cni.is_some());
        return layout.runtime.config_error.as_ref().or(layout.distribution_error.as_ref()).filter(|_| !has_told);
    }
    layout.distribution_error.as_ref().filter(|_| BY_DISTRIBUTION.contains(&reason))
}
