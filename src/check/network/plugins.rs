//! Whether the CNI plugins can do their work.

use super::network;
use crate::base::Stage;
use crate::base::text::{file_name, list, shell_word};
use crate::check::runtime::programs::{broken, unverified};
use crate::check::{Check, Finding, Findings, FixStep, Importance, Parts, Reason, View, applies};
use crate::facts::network::{Bridge, Cni, Pool};
use crate::facts::programs::{Role, Trial, TrialOutcome};
use crate::facts::slots;

pub const PLUGINS: Check = Check {
    id: "network.plugins",
    title: "The CNI plugins run, and have what they need",
    why: "A plugin that is installed can still refuse every pod. Each is asked which versions it supports.",
    stage: Stage::Node,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::POD_NETWORK,
    reasons: &[
        Reason::ProgramBroken,
        Reason::CniVersionUnsupported,
        Reason::CniCredentialExpired,
        Reason::BridgeAddressWrong,
        Reason::IpamLocked,
        Reason::KernelModuleMissing,
    ],
    judge: plugins,
};

fn plugins(view: &View<'_>) -> Findings {
    let programs = view.value(&slots::PROGRAMS, "the CNI plugins").map_err(|it| it.suspects(Parts::FILESYSTEM))?;
    let cni = &network(view)?.cni;
    let Some(config) = cni.files.first() else { return Finding::skip("no CNI config was read").into() };
    let in_use = |trial: &&Trial| {
        trial.role == Role::CniPlugin && cni.plugins.iter().any(|it| it.found.as_ref() == Some(&trial.path))
    };
    let trials = || programs.trials.iter().filter(in_use);
    let mut findings: Vec<Finding> = trials().filter_map(|trial| broken(trial, "pods get no network")).collect();
    findings.extend(trials().find_map(|trial| too_old(cni, config, trial)));
    findings.extend(cni.bridge.as_ref().and_then(other_range));
    findings.extend(cni.pools.iter().find_map(locked));
    findings.extend(expired_token(view, cni));
    findings.extend(cni.unloadable_modules.iter().flatten().map(|(module, why)| {
        no_network(Reason::KernelModuleMissing, format!("the kernel module {module} cannot be loaded: {why}"))
            .fix_with("Allow or install the module, and load it", format!("modprobe {}", shell_word(module)))
    }));
    findings.push(
        Finding::pass("the CNI plugins start, and have what they need").evidence_from(trials().filter_map(unverified)),
    );
    Ok(findings)
}

fn no_network(reason: Reason, cause: String) -> Finding {
    Finding::fail(reason, format!("pods get no network, since {cause}"))
}

fn expired_token(view: &View<'_>, cni: &Cni) -> Option<Finding> {
    let (file, expiry) = cni.token_expiry.as_ref().filter(|(_, expiry)| view.clock.has_reached(*expiry))?;
    let finding = no_network(Reason::CniCredentialExpired, format!("the CNI plugin's token in {file} has expired"))
        .evidence(format!("it was valid until {expiry}"))
        .fix("Restart the network plugin's pod on this node, so that it writes a new one");
    Some(finding.since(*expiry).suspects(Parts::NETWORK_AGENT.and(Parts::API)))
}

fn too_old(cni: &Cni, config: &str, trial: &Trial) -> Option<Finding> {
    let (wanted, TrialOutcome::Runs(known)) = (cni.version.as_ref()?, &trial.outcome) else { return None };
    // The runtime has a config of its own for loopback.
    let newest = known.iter().max().filter(|_| !known.contains(wanted) && file_name(&trial.path) != "loopback")?;
    let cause = format!("{config} has the cniVersion {wanted}, which {} does not support", trial.path);
    let fix = format!("Set cniVersion to {} in {}, or upgrade the CNI plugins", shell_word(newest), shell_word(config));
    Some(no_network(Reason::CniVersionUnsupported, cause).evidence(format!("it supports {}", list(known))).fix(fix))
}

/// The plugin looks at the first address only.
fn other_range(Bridge { name, gateway, addresses, is_forced }: &Bridge) -> Option<Finding> {
    let other = addresses.first().filter(|first| *first != gateway && !is_forced)?;
    let cause = format!("the bridge {name} has the address {other}, and the CNI config needs {gateway}");
    let remove = format!("ip address del {} dev {}", shell_word(other), shell_word(name));
    Some(no_network(Reason::BridgeAddressWrong, cause).fix(FixStep::destructive(
        "If pods still have addresses of the old range, drain the node first. Remove the old address",
        "it is their gateway",
        remove,
    )))
}

fn locked(pool: &Pool) -> Option<Finding> {
    let (holder, lock) = (pool.lock_holder.as_ref()?, format!("{}/lock", pool.directory));
    let finding = Finding::fail(
        Reason::IpamLocked,
        format!("new pods wait for an address for ever, since another process holds host-local's lock {lock}"),
    );
    Some(
        finding
            .evidence(format!("{} (pid {}) holds it", holder.name, holder.pid))
            .fix_with("End the process that holds the lock", format!("fuser -v {}", shell_word(&lock))),
    )
}
