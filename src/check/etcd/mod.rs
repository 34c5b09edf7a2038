//! etcd's checks.

use crate::base::Stage;
use crate::base::text::{list, mentions, quoted_list, shell_word};
use crate::check::advice::read_journal;
use crate::check::measurement::size;
use crate::check::{
    Check, Finding, Findings, FixStep, Importance, Measurement, Parts, Reason, Status, View, applies, joined,
    static_pod, unit,
};
use crate::facts::cluster::{EtcdMember, Voter};
use crate::facts::layout::EtcdMode;
use crate::facts::{Reply, slots};

pub const UNIT: Check = Check {
    id: "etcd.unit",
    title: "etcd's unit runs, where this host uses one",
    why: "The API server stores everything in etcd. A unit that is installed but unused is no fault.",
    stage: Stage::ControlPlane,
    importance: Importance::Essential,
    applies: applies::uses_etcd,
    breaks: Parts::ETCD_UNIT,
    reasons: unit::REASONS,
    judge: unit,
};

fn unit(view: &View<'_>) -> Findings {
    let etcd = &view.layout.etcd;
    let finding = match etcd.mode {
        EtcdMode::StaticPod => Finding::skip("etcd runs as a static pod"),
        EtcdMode::Remote | EtcdMode::None => Finding::skip("etcd runs on other hosts"),
        EtcdMode::Unit if is_unused(view) => Finding::skip(format!("etcd runs, but not as {}", etcd.unit)),
        EtcdMode::Unit => unit::judged_elsewhere(view, &etcd.unit, Parts::ETCD_UNIT, "etcd")
            .unwrap_or_else(|| unit::with_contents(view, &etcd.unit, unit::judge(view, &etcd.unit))),
    };
    finding.into()
}

/// The unit is missing or idle, and something else has answered in its place since.
fn is_unused(view: &View<'_>) -> bool {
    let etcd = &view.layout.etcd;
    let Some(unit) = view.last_unit(&etcd.unit).filter(|_| !etcd.unit_configured) else { return false };
    let answers =
        view.if_current(&slots::ETCD).is_some_and(|members| members.iter().any(|member| member.health.is_ok()));
    let asked_since = || view.was_seen(&slots::ETCD, |at| at > unit.changed);
    !unit.exists() || (unit.active_state == "inactive" && !unit.is_enabled() && answers && asked_since())
}

pub const HEALTH: Check = Check {
    id: "etcd.health",
    title: "etcd has a leader, a quorum and no alarm",
    why: "etcd can pass its own readiness probe while it refuses every write.",
    breaks: Parts::ETCD_HEALTH,
    reasons: &joined::<15>(&[
        &[Reason::NoSpace, Reason::Corrupt, Reason::NoQuorum, Reason::Learner, Reason::MemberDown],
        static_pod::REASONS,
    ]),
    judge: health,
    ..UNIT
};

fn health(view: &View<'_>) -> Findings {
    let etcd = &view.layout.etcd;
    let mut findings: Vec<Finding> = match view.value(&slots::ETCD, "etcd's health") {
        Ok(members) => members.iter().map(|member| judge(view, member)).collect(),
        Err(unknown) => vec![unknown.suspects(Parts::ETCD_UNIT).finding()],
    };
    if etcd.mode == EtcdMode::Remote {
        // The API server needs only one member that serves.
        let one_serves = findings.iter().any(|finding| finding.status == Status::Pass);
        let spare = |finding: Finding| match finding.status {
            Status::Fail if one_serves => Finding { reason: Some(Reason::MemberDown), ..finding.lowered() },
            _ => finding,
        };
        findings = findings.into_iter().map(spare).map(Finding::in_cluster).collect();
    }
    let answers = view
        .if_current(&slots::ETCD)
        .is_some_and(|members| members.iter().any(|member| member.health.is_ok() || member.answers_alone));
    let lacks_quorum = findings.iter().any(|finding| finding.reason == Some(Reason::NoQuorum));
    match etcd.pod.as_ref().and_then(|pod| static_pod::judge(view, pod, answers)) {
        // Without a quorum its probes fail and the kubelet restarts it, which is no fault of this host.
        Some(finding) if finding.status == Status::Fail && !lacks_quorum => finding.into(),
        Some(finding) if finding.status < Status::Fail => Ok(findings.into_iter().chain([finding]).collect()),
        _ => Ok(findings),
    }
}

pub const REDUNDANCY: Check = Check {
    id: "etcd.redundancy",
    title: "An etcd cluster of three or more could lose another member",
    why: "`wait --strict etcd.redundancy` before each host makes a rolling upgrade safe.",
    importance: Importance::OnlyWarns,
    breaks: Parts::NONE,
    reasons: &[Reason::NoRedundancy],
    judge: redundancy,
    ..UNIT
};

fn redundancy(view: &View<'_>) -> Findings {
    let voters = view.value(&slots::ETCD_VOTERS, "etcd's members").map_err(|it| it.suspects(Parts::ETCD))?;
    let absent = absent(voters);
    let (present, quorum) = (voters.len() - absent.len(), voters.len() / 2 + 1);
    let finding = match voters.len() {
        0..3 => Finding::pass("etcd has fewer than three voting members, so it can lose none"),
        _ if present > quorum => Finding::pass("etcd can lose another member"),
        _ => Finding::warn(
            Reason::NoRedundancy,
            format!("etcd cannot lose another member, because {} cannot be reached", list(&absent)),
        )
        .fix(format!("Bring {} back before stopping or upgrading any other member", quoted_list(&absent)))
        .in_cluster(),
    };
    finding
        .measuring([Measurement::new(
            "etcd_absent_members",
            "",
            [absent.len(), voters.len() + 1 - quorum].map(|count| count as u64),
            format!("{present} of {} members", voters.len()),
        )])
        .evidence(format!("{present} of {} voting members can be reached, and {quorum} make a quorum", voters.len()))
        .into()
}

fn judge(view: &View<'_>, member: &EtcdMember) -> Finding {
    let (etcd, url) = (&view.layout.etcd, &member.url);
    let log = match (&etcd.pod, etcd.mode) {
        (Some(pod), _) => FixStep::with("See why", static_pod::read_log(view, pod)),
        (None, EtcdMode::Unit) => FixStep::with("See why", read_journal(&etcd.unit)),
        _ => format!("See why in etcd's log on the host of {url}", url = shell_word(url)).into(),
    };
    let finding = match &member.health {
        Ok(reply) if matches!(reply.code, 401 | 403 | 404) => {
            Finding::unknown(format!("{} answers {}", reply.url, reply.code))
                .fix("Set etcd.endpoints and its certificates in nodeready's config")
        }
        Ok(reply) if reply.code == 200 && reply.complaints.is_empty() => serving(member),
        Ok(reply) => complaining(view, reply, &log),
        Err(error) if member.answers_alone => {
            no_quorum(view, url).with_error(error).evidence("a read that needs no quorum is answered")
        }
        Err(error) => static_pod::silent("etcd", url, error, &log).suspects(static_pod::suspects_of(etcd.pod.as_ref())),
    };
    // An alarm or a lost quorum outlives a restart of the unit.
    finding.suspects_if(member.health.is_err(), Parts::ETCD_UNIT.and(Parts::TRUST).and(Parts::FILESYSTEM))
}

fn serving(member: &EtcdMember) -> Finding {
    match &member.readyz {
        Some(readyz) if mentions(&readyz.complaints.concat(), &["learner"]) => learner(&member.url),
        _ => Finding::pass(format!("etcd at {} has a quorum and no alarm", member.url)),
    }
}

fn learner(url: &str) -> Finding {
    Finding::fail(Reason::Learner, format!("etcd at {url} is a learner, which serves no clients"))
        .fix("When it has caught up, promote it with etcdctl member promote, on a voting member")
}

fn complaining(view: &View<'_>, reply: &Reply, log: &FixStep) -> Finding {
    let (etcdctl, complaint) = (view.etcdctl(), reply.complaints.concat());
    let url = reply.url.trim_end_matches("/health");
    let finding = if complaint.contains("NOSPACE") {
        no_space(view)
    } else if complaint.contains("CORRUPT") {
        Finding::fail(Reason::Corrupt, "etcd has raised its CORRUPT alarm: the members' data differ")
            .fix_with("Find the corrupt member", format!("{etcdctl} alarm list"))
            .fix("Save a snapshot of a healthy member. Then replace the corrupt member, as etcd's guide to data corruption says")
            .in_cluster()
    } else if mentions(&complaint, &["learner"]) {
        learner(url)
    } else if mentions(&complaint, &["no leader", "qget error", "range error"]) {
        no_quorum(view, url)
    } else {
        Finding::fail(Reason::Unhealthy, format!("etcd at {url} says that it is not healthy")).fix(log.clone())
    };
    finding.evidence(format!("{} answers {}", reply.url, reply.code)).quoting(&reply.complaints)
}

/// Defragmenting frees only what a compaction has dropped.
fn no_space(view: &View<'_>) -> Finding {
    let (etcdctl, status) = (view.etcdctl(), view.last(&slots::ETCD_STATUS));
    let quota = status.and_then(|status| status.quota).or(view.layout.etcd.quota);
    let revision = format!(r#"{etcdctl} endpoint status -w fields | awk '/^"Revision"/ {{ print $3; exit }}'"#);
    Finding::fail(Reason::NoSpace, "etcd has raised its NOSPACE alarm and refuses writes")
        .evidence_from(
            status
                .map(|it| format!("its database takes {}, of which {} is in use", size(it.size), size(it.size_in_use))),
        )
        .evidence(quota.map_or("its quota is 2 GiB, unless --quota-backend-bytes sets another".to_owned(), |quota| {
            format!("its quota is {}", size(quota))
        }))
        .fix("Make a backup with etcdctl snapshot save, on a disk that has room")
        .fix(FixStep::destructive(
            "Drop the old revisions",
            "only the backup then has them",
            format!("{etcdctl} compact --physical \"$({revision})\""),
        ))
        .fix(FixStep::destructive(
            "Give their space back, on one member at a time",
            "it serves nothing meanwhile",
            format!("{etcdctl} defrag"),
        ))
        .fix("If the database is still near its quota, raise --quota-backend-bytes and restart etcd")
        .fix_with("Clear the alarm", format!("{etcdctl} alarm disarm"))
        .in_cluster()
}

/// It names the members itself, since `etcdctl member list` needs the quorum that is lacking.
fn no_quorum(view: &View<'_>, url: &str) -> Finding {
    let absent = absent(view.if_current(&slots::ETCD_VOTERS).map_or(&[], Vec::as_slice));
    let names = if absent.is_empty() { String::new() } else { format!(": {}", quoted_list(&absent)) };
    Finding::fail(Reason::NoQuorum, format!("etcd at {url} has no leader or cannot reach a quorum"))
        .fix(format!("Start the members that are down, or fix the network to them{names}"))
        .fix("If most are lost for good, copy the data directory and follow etcd's guide to disaster recovery")
        .in_cluster()
}

fn absent(voters: &[Voter]) -> Vec<&str> {
    voters.iter().filter(|voter| !voter.in_touch).map(|voter| voter.name.as_str()).collect()
}
