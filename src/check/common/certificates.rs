//! Whether a certificate is in date, and how to renew it.

use std::time::Duration;

use jiff::Timestamp;

use crate::base::clock::{between, span};
use crate::base::text::{parent, shell_word};
use crate::check::advice::{move_aside, restart};
use crate::check::{Finding, FixStep, Measurement, Parts, Reason, Status, View, distributions};
use crate::config::keys;
use crate::facts::certificate::{Certificate, Dates};
use crate::facts::kubelet::{ROTATE_CERTIFICATES, SERVER_TLS_BOOTSTRAP};
use crate::facts::layout::{EtcdMode, KUBELET, Layout, Purpose};
use crate::facts::slots;

const DAY: Duration = Duration::from_secs(86_400);
/// One that lasts less than this gets a shorter notice, in proportion. The kubelet rotates by nine tenths of a
/// certificate's life, so with the usual twelfth left it is overdue.
const DAYS_OF_A_YEAR: u32 = 360;

fn approve(view: &View<'_>) -> FixStep {
    let kubectl = view.kubectl();
    FixStep::with(
        format!("Find the kubelet's pending request, and approve it with {kubectl} certificate approve"),
        format!("{kubectl} get csr"),
    )
}

pub fn judge_all<'a>(view: &View<'_>, certificates: impl Iterator<Item = &'a Certificate>) -> Vec<Finding> {
    let (mut findings, mut notes, mut seen) = (Vec::new(), Vec::new(), Vec::new());
    let mut first_to_expire = None;
    for certificate in certificates {
        let key = (&certificate.file, certificate.usage.purpose);
        if seen.contains(&key) {
            continue;
        }
        seen.push(key);
        match &certificate.dates {
            Ok(seed) if certificate.usage.is_seed => findings.extend(old_seed(view, certificate, *seed)),
            Ok(stored) => {
                findings.extend(judge(view, certificate, *stored));
                first_to_expire = first_to_expire.into_iter().chain([*stored]).min_by_key(|dates| dates.until);
                notes.push(format!("{} is valid until {}", certificate.file, stored.until));
            }
            Err(error) if error.kind.is_ours() || error.is_io() => {
                findings.push(Finding::unavailable("the certificates", error).suspects(Parts::FILESYSTEM))
            }
            Err(_) if is_requested(view, certificate) => findings.push(
                Finding::warn(
                    Reason::NeverIssued,
                    "the kubelet has no serving certificate, so logs and exec do not work",
                )
                .evidence(format!("serverTLSBootstrap is on, and {} does not exist", certificate.file))
                .fix(approve(view)),
            ),
            // Its owner may have read it long ago, and says so itself when it cannot.
            Err(error) => notes.push(format!("not read: {}", error.detail)),
        }
    }
    findings.dedup();
    let all_well = if seen.is_empty() {
        Finding::skip("no certificate is in use")
    } else {
        Finding::pass("no certificate in use expires soon")
            .measuring(first_to_expire.and_then(|dates| life(view, dates)))
    };
    findings.push(all_well.evidence_from(notes));
    findings
}

fn life(view: &View<'_>, Dates { from, until }: Dates) -> Option<Measurement> {
    let (left, whole) = (between(view.clock.reading().wall, until)?.as_secs(), between(from, until)?.as_secs());
    let text = format!("the first expires in {}", span(Duration::from_secs(left)));
    Some(Measurement::new("certificate_seconds", "", [whole.saturating_sub(left), whole], text))
}

/// With a bootstrap kubeconfig, an expired one stops the kubelet's next start.
fn old_seed(view: &View<'_>, seed: &Certificate, dates: Dates) -> Option<Finding> {
    let ((_, reason, verb), kubelet) = (lapse(view, dates)?, &view.layout.kubelet);
    let [kubeconfig, stored] = [&kubelet.kubeconfig, kubelet.stored_certificate.as_ref()?].map(|path| shell_word(path));
    let finding = Finding::warn(
        reason,
        format!("the client certificate in {} {verb}, though the kubelet authenticates with a rotated one", seed.file),
    );
    Some(finding.fix(format!(
        "Set client-certificate and client-key in {kubeconfig} to {stored}, and remove their -data forms"
    )))
}

fn is_requested(view: &View<'_>, certificate: &Certificate) -> bool {
    let usage = &certificate.usage;
    usage.owner == KUBELET
        && usage.purpose == Purpose::Serving
        && view.kubelet_settings().switch(&SERVER_TLS_BOOTSTRAP) == Some(true)
}

fn lapse(view: &View<'_>, dates: Dates) -> Option<(Status, Reason, &'static str)> {
    let days = u32::try_from(view.config.threshold(&keys::WARN_CERTIFICATE_DAYS)).unwrap_or(u32::MAX);
    let notice = DAY.min(between(dates.from, dates.until).unwrap_or_default() / DAYS_OF_A_YEAR).saturating_mul(days);
    if view.clock.has_reached(dates.until) {
        return Some((Status::Fail, Reason::Expired, "has expired"));
    }
    let is_soon = view.clock.has_reached(dates.until.checked_sub(notice).unwrap_or(Timestamp::MIN));
    is_soon.then_some((Status::Warn, Reason::ExpiresSoon, "expires soon"))
}

fn judge(view: &View<'_>, certificate: &Certificate, stored: Dates) -> Option<Finding> {
    let (usage, file) = (&certificate.usage, &certificate.file);
    let served = view.last(&slots::SERVED).into_iter().flatten().find(|served| Some(&served.url) == usage.url.as_ref());
    let kind = match usage.purpose {
        Purpose::Client => "client certificate",
        Purpose::Serving => "serving certificate",
        Purpose::Authority => "CA certificate",
    };
    let finding = match (lapse(view, stored), served.map(|served| (served, lapse(view, served.dates)))) {
        (Some((status, reason, verb)), served) => {
            let finding = Finding::new(status, Some(reason), format!("{}'s {kind} {file} {verb}", usage.owner))
                .evidence(format!(
                    "it is valid until {}, and the clock says {}",
                    stored.until,
                    view.clock.reading().whole_second()
                ));
            let finding = renewal(view, certificate, finding).since((status == Status::Fail).then_some(stored.until));
            if matches!(served, Some((_, None))) {
                finding.evidence("the one that it still serves is valid").lowered()
            } else {
                finding
            }
        }
        (None, Some((served, Some((status, reason, verb))))) => Finding::new(
            status,
            Some(reason),
            format!("{} still serves a certificate that {verb}, though {file} is renewed", usage.owner),
        )
        .evidence(format!("{} shows one that is valid until {}", served.url, served.dates.until))
        .fix(reload(view, &usage.owner)),
        _ => return None,
    };
    // Pods run without it. Only logs, exec and metrics need it.
    Some(if usage.owner == KUBELET && usage.purpose == Purpose::Serving { finding.lowered() } else { finding })
}

fn unit_of<'a>(layout: &'a Layout, owner: &str) -> Option<&'a String> {
    match owner {
        KUBELET => Some(&layout.kubelet.unit),
        "etcd" if layout.etcd.mode == EtcdMode::Unit => Some(&layout.etcd.unit),
        "kube-apiserver" => layout.apiserver.as_ref()?.unit.as_ref(),
        "kube-controller-manager" => layout.controller_manager.as_ref()?.unit.as_ref(),
        "kube-scheduler" => layout.scheduler.as_ref()?.unit.as_ref(),
        _ => None,
    }
}

fn reload(view: &View<'_>, owner: &str) -> FixStep {
    let crictl = view.crictl();
    match unit_of(view.layout, owner) {
        Some(unit) => FixStep::run(restart(unit)),
        None => FixStep::destructive(
            format!("Restart {}", shell_word(owner)),
            "it is down until the kubelet has started it again",
            format!("{crictl} ps -q --name {} | xargs -r {crictl} stop", shell_word(&format!("^{owner}$"))),
        ),
    }
}

fn renewal(view: &View<'_>, certificate: &Certificate, finding: Finding) -> Finding {
    let (usage, kubelet) = (&certificate.usage, &view.layout.kubelet);
    let advice = view.advice();
    let command = match (usage.owner.as_str(), usage.purpose) {
        (KUBELET, Purpose::Client) => distributions::kubelet_renewal(view.layout),
        _ => distributions::renewal(view.layout, &usage.path),
    };
    let own_way = if usage.owner == KUBELET { advice.renew_kubelet } else { advice.renew };
    let finding = match (usage.purpose, own_way, command) {
        (Purpose::Authority, ..) => {
            return finding.in_cluster().fix(
                "If this host's clock is right, replace the CA. Follow Kubernetes' guide to rotating CA certificates",
            );
        }
        _ if is_requested(view, certificate) => return finding.fix(approve(view)),
        (_, Some(step), _) => return finding.fix(step),
        (.., Some(_)) if usage.owner == KUBELET && finding.status == Status::Warn => {
            return match view.kubelet_settings().switch(&ROTATE_CERTIFICATES) {
                Some(true) => finding.evidence("the kubelet should have rotated it by now").fix(approve(view)),
                _ => finding
                    .fix("Set rotateCertificates: true in the kubelet's configuration")
                    .run(restart(&kubelet.unit)),
            };
        }
        (.., Some(command)) if usage.owner == KUBELET => {
            let [directory, kubeconfig, above] =
                [&kubelet.cert_directory, &kubelet.kubeconfig, parent(&kubelet.cert_directory)].map(shell_word);
            return finding
                .fix(FixStep::on_other_host(
                    format!("On a control-plane node, print a new kubeconfig, and save it here as {kubeconfig}"),
                    command,
                ))
                .fix(FixStep::destructive(
                    "Move the old certificates aside",
                    "the kubelet then needs that new kubeconfig",
                    move_aside(&format!("{directory}/kubelet-client*"), &above),
                ))
                .run(restart(&kubelet.unit))
                .fix(format!(
                    "Wait until {directory}/kubelet-client-current.pem is back. To turn rotation on again, \
                     set client-certificate and client-key in {kubeconfig} to that file"
                ));
        }
        (.., Some(command)) => finding.run(command),
        (.., None) => finding.fix(format!("Issue {} again from its CA", shell_word(&certificate.file))),
    };
    finding.fix(reload(view, &usage.owner))
}
