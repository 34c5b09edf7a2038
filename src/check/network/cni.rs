//! The CNI config, its plugins and its addresses.

use super::{duplicates, network};
use crate::base::Stage;
use crate::base::text::{list, quoted_list, shell_word};
use crate::check::measurement::nearness;
use crate::check::{Check, Finding, Findings, FixStep, Importance, Measurement, Parts, Reason, View, applies};
use crate::config::keys;
use crate::facts::ErrorKind;
use crate::facts::network::Pool;

pub const CNI: Check = Check {
    id: "network.cni",
    title: "A CNI config is in place, with its plugins",
    why: "The runtime uses the first file in alphabetical order, or as many as its max_conf_num says. The Node stays Ready when a plugin is missing.",
    stage: Stage::Node,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::POD_NETWORK,
    reasons: &[Reason::CniConfigMissing, Reason::CniConfigInvalid, Reason::CniPluginMissing],
    judge: cni,
};

fn cni(view: &View<'_>) -> Findings {
    let network = network(view)?;
    let cni = &network.cni;
    let Some((winner, losers)) = cni.files.split_first() else {
        let finding = match &cni.problem {
                Some(error) => Finding::unavailable(&cni.directory, error),
                None => Finding::fail(Reason::CniConfigMissing, format!("{} holds no CNI config, so pods get no network", cni.directory))
                    .fix("Install a network plugin. If one is installed, restart its pod on this node so that it writes its config"),
            };
        // The plugin's own pod writes the file, and that comes only after joining.
        return finding
            .suspects(if view.layout.kubelet.joined { Parts::NETWORK_AGENT } else { Parts::KUBELET_UNIT })
            .into();
    };
    let passed_over = match losers.get(..cni.further_configs).unwrap_or_default() {
        [] => (!losers.is_empty()).then(|| format!("{winner} comes first, so {} is not used", list(losers))),
        further => Some(format!("because of the runtime's max_conf_num, every pod also gets {}", list(further))),
    };
    let missing: Vec<_> = cni.missing_plugins().collect();
    let (file, directory) = (shell_word(winner), shell_word(&cni.directory));
    let finding = match (&cni.problem, missing.first()) {
        (Some(error), _) if error.kind.is_ours() => Finding::unavailable(winner, error),
        (Some(error), _) if error.kind == ErrorKind::Missing => Finding::fail(
            Reason::CniConfigInvalid,
            format!("a file that the CNI config {winner} needs does not exist"),
        )
        .with_error(error)
        .fix(format!(
            "Restart the network plugin's pod on this node, or if that plugin is gone, move {file} out of {directory}"
        ))
        .suspects(Parts::NETWORK_AGENT),
        (Some(error), _) => Finding::fail(Reason::CniConfigInvalid, format!("the CNI config {winner} cannot be used"))
            .with_error(error)
            .fix(format!("Fix {file}, or move it out of {directory}")),
        (None, Some(first)) => {
            let names = quoted_list(&missing.iter().map(|plugin| &plugin.name).collect::<Vec<_>>());
            let places = first.searched.iter().map(|it| shell_word(it)).collect::<Vec<_>>().join(" or ");
            let summary = format!("{winner} needs the CNI plugin {names}, which is missing or not executable");
            let finding = Finding::fail(Reason::CniPluginMissing, summary).fix(format!("Install {names} in {places}"));
            let move_it = format!("Or, if {file} is left over from another network plugin, move it out of {directory}");
            if losers.is_empty() { finding } else { finding.fix(move_it) }
        }
        (None, None) => Finding::pass(format!("{winner} is in use, and its plugins are installed")),
    };
    finding.evidence_from(passed_over).into()
}

pub const ADDRESSES: Check = Check {
    id: "network.addresses",
    title: "Each pod has an address of its own, and host-local has one for a new pod",
    why: "Reservations leak when a node crashes, until no pod can start. If they are removed under running pods, their addresses are given out again. That warns, and fails once the next address is one of those. It and two pods with one address count after 10 s.",
    reasons: &[Reason::AddressesExhausted, Reason::AddressDuplicated, Reason::ReservationsLost],
    judge: addresses,
    ..CNI
};

fn addresses(view: &View<'_>) -> Findings {
    let network = network(view)?;
    let mut findings = match &network.cni.pools[..] {
        [] if network.cni.problem.is_some() || network.cni.files.is_empty() => {
            vec![Finding::skip("no CNI config was read")]
        }
        [] => vec![Finding::skip("the CNI config gives out no addresses through host-local")],
        pools => pools.iter().flat_map(|pool| judge(view, pool)).collect(),
    };
    findings.extend(duplicates::judge(view, &network.cni));
    Ok(findings)
}

fn judge(view: &View<'_>, pool: &Pool) -> Vec<Finding> {
    if let Some(error) = &pool.error {
        return vec![Finding::unavailable("host-local's reservations", error).suspects(Parts::FILESYSTEM)];
    }
    let (subnets, free) = (list(&pool.subnets), pool.size.saturating_sub(pool.reserved));
    let family = if subnets.contains(':') { "ipv6" } else { "ipv4" };
    let measurement = Measurement::new(
        "pod_addresses",
        family,
        [pool.reserved, pool.size],
        format!("{} of {} addresses", pool.reserved, pool.size),
    );
    let pass = Finding::pass(format!("{subnets} has free addresses")).measuring([measurement]);
    let finding = match (free, nearness(free, pool.size, view.config.threshold(&keys::WARN_ADDRESSES))) {
        (0, _) => Finding::fail(Reason::AddressesExhausted, format!("every pod address in {subnets} is reserved")),
        (_, Some(nearness)) => {
            Finding::warn(Reason::AddressesExhausted, format!("few pod addresses are left in {subnets}")).near(nearness)
        }
        _ => return vec![pass],
    };
    // With no list of pods the pattern matches every file, so nothing is moved.
    let stale = format!("grep -LFZ \"$({} pods -q)\" {}/[0-9a-f]*", view.crictl(), shell_word(&pool.directory));
    let finding = finding
        .evidence(format!("{} of {} are reserved in {}", pool.reserved, pool.size, pool.directory))
        .fix(FixStep::destructive(
            "Cordon the node, and move aside the reservations of pods that are gone",
            "a pod that is starting would lose its own",
            format!("{stale} | xargs -0 -r mv -t \"$(mktemp -d)\""),
        ))
        .fix("Uncordon it. If all belong to live pods, give the node a larger subnet or lower maxPods");
    vec![finding, pass]
}
