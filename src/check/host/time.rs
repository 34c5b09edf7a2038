//! Whether the clock is kept right, and agrees with the API server's.

use std::time::Duration;

use crate::base::Stage;
use crate::base::clock::{date, span};
use crate::base::text::shell_word;
use crate::check::{BOOT, Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::config::keys;
use crate::facts::slots;

/// A time service has had its first answers by then.
const FIRST_SYNC: Duration = Duration::from_secs(600);

pub const CLOCK: Check = Check {
    id: "host.clock",
    title: "The clock is not behind the certificates, and agrees with the API server's",
    why: "A clock in the past breaks TLS everywhere, and new certificates are the wrong cure. It fails only if the clock is behind a certificate. The key warn.clock-seconds sets when it warns.",
    stage: Stage::Host,
    importance: Importance::CanFail,
    applies: applies::always,
    breaks: Parts::CLOCK,
    reasons: &[Reason::ClockBehind, Reason::ClockSkewed],
    judge: clock,
};

fn clock(view: &View<'_>) -> Findings {
    let certificates = view.value(&slots::CERTIFICATES, "the certificates")?;
    let dated =
        certificates.iter().filter_map(|certificate| Some((certificate.dates.as_ref().ok()?.from, &certificate.file)));
    let finding = match dated.max() {
        Some((from, file)) if !view.clock.has_reached(from) => Finding::fail(
            Reason::ClockBehind,
            format!("this host's clock is behind the start of the certificate {file}"),
        )
        .evidence(format!(
            "the clock says {}, and the certificate is valid from {from}",
            view.clock.reading().whole_second()
        ))
        .fix_with("Set the clock with date -s, or from a time server", "timedatectl set-ntp true")
        .fix("Leave the certificates as they are. If this clock is right, fix the clock of the host that issued them"),
        Some(_) => Finding::pass("the clock is not behind any certificate in use"),
        None => Finding::skip("there is no certificate to compare the clock with"),
    };
    let unread = certificates.iter().find_map(|it| it.dates.as_ref().err().filter(|error| error.is_io()));
    Ok([finding]
        .into_iter()
        .chain(skew(view))
        .chain(unread.map(|error| Finding::unavailable("the certificates", error).suspects(Parts::FILESYSTEM)))
        .collect())
}

pub const TIME_SYNC: Check = Check {
    id: "host.time-sync",
    title: "A time service keeps the clock",
    why: "A clock that nothing corrects drifts, until tokens, leases and certificates stop working. It asks timedatectl. A host with a time service gets 10 min after its boot.",
    importance: Importance::OnlyWarns,
    breaks: Parts::NONE,
    reasons: &[Reason::ClockNotSynchronised],
    judge,
    ..CLOCK
};

fn judge(view: &View<'_>) -> Findings {
    if view.last(&slots::CGROUPS).is_some_and(|cgroups| cgroups.nested) {
        return Finding::skip("this node has the clock of the host that it runs on").into();
    }
    let Some(sync) = view.last(&slots::TIME_SYNC) else {
        return match view.last_error(&slots::TIME_SYNC) {
            Some(error) => {
                Finding::skip("systemd does not tell whether the clock is synchronised").with_error(error).into()
            }
            None => view.value(&slots::TIME_SYNC, "the time service").map(|_| Vec::new()),
        };
    };
    let finding = match (sync.is_synchronised, &sync.service) {
        (true, _) => Finding::pass("the clock is synchronised"),
        (false, Some(_)) if !view.clock.has_lasted(BOOT, FIRST_SYNC) => Finding::skip("the host has just started"),
        (false, service) => {
            let why = service.as_ref().map(|unit| format!("though {unit} is installed"));
            let why = why.as_deref().unwrap_or("and no time service is installed");
            fix(view, Finding::warn(Reason::ClockNotSynchronised, format!("the clock is not synchronised, {why}")))
        }
    };
    finding.evidence_from(offset(view).filter(|_| !sync.is_synchronised).map(|(_, words)| words)).into()
}

fn fix(view: &View<'_>, finding: Finding) -> Finding {
    match view.last(&slots::TIME_SYNC).and_then(|sync| sync.service.as_deref()) {
        Some(unit) => finding.fix_with(
            "See that the time service runs and reaches its servers",
            format!("systemctl status {}", shell_word(unit)),
        ),
        None => finding.fix_with(
            "Install a time service, such as chrony or systemd-timesyncd, and turn it on",
            "timedatectl set-ntp true",
        ),
    }
}

/// How far this clock is ahead of the API server's, which has gone on as the monotonic clock has.
fn offset(view: &View<'_>) -> Option<(jiff::SignedDuration, String)> {
    let server = view.if_current(&slots::API)?.as_ref()?.server_clock?;
    let offset = view.clock.date_of(server.tick).duration_since(server.wall);
    let side = if offset.is_negative() { "behind" } else { "ahead of" };
    // Rounded, so that twenty minutes do not show as nineteen.
    let size = offset.unsigned_abs()
        + if offset.unsigned_abs().as_secs() >= 120 { Duration::from_secs(30) } else { Duration::ZERO };
    Some((offset, format!("it is {} {side} the API server's, which said {}", span(size), date(server.wall))))
}

fn skew(view: &View<'_>) -> Option<Finding> {
    let (offset, words) = offset(view)
        .filter(|(offset, _)| offset.unsigned_abs().as_secs() > view.config.threshold(&keys::WARN_CLOCK_SECONDS))?;
    let side = if offset.is_negative() { "behind" } else { "ahead of" };
    let finding =
        Finding::warn(Reason::ClockSkewed, format!("this host's clock is {side} the API server's")).evidence(words);
    Some(fix(view, finding).fix("If this clock is right, fix the clock of the control plane"))
}
