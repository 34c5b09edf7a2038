//! The distributions, and which of them this host runs. Paths overlap among them, so units decide.

mod charmed;
mod k0s;
mod k8s_snap;
pub mod kubeadm;
mod microk8s;
mod rancher;
mod rancher_options;
pub mod variants;

use std::collections::BTreeSet;

use super::discovery::{Discovery, candidate};
use super::plan::Plan;
use super::runtimes::{CRI_DOCKERD, DOCKER_UNIT, RUNTIMES};
use crate::base::Subject;
use crate::base::text::{file_name, fits};
use crate::config::custom::{CustomCheck, CustomSubject};
use crate::config::{Config, Key, keys};
use crate::facts::ProbeError;
use crate::facts::layout::Role;
use crate::host::HostFs;

pub const UNIT_DIRECTORIES: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

pub struct Distribution {
    pub name: &'static str,
    /// Patterns for the units that show that it is installed.
    leads: &'static [&'static str],
    /// Patterns for all of its units.
    units: &'static [(&'static str, Subject)],
    /// Is given those of `leads` that exist, the likeliest to be meant first.
    plan: fn(&Discovery<'_>, &[&str]) -> Option<Plan>,
}

/// Of two that are otherwise level, the later one wins.
const ALL: [&Distribution; 7] = [
    &kubeadm::KUBEADM,
    &charmed::CHARMED,
    &k8s_snap::K8S_SNAP,
    &microk8s::MICROK8S,
    &k0s::K0S,
    &rancher::RKE2,
    &rancher::K3S,
];

/// Units that a node may need although nothing is ordered after them.
const OFTEN_NEEDED: [&str; 9] = [
    "docker.service",
    "dbus*.service",
    "haproxy.service",
    "keepalived.service",
    "kube-*.service",
    "flannel*.service",
    "calico-node.service",
    "kine.service",
    "tailscaled.service",
];

const UNIT_KEYS: [(&Key, Subject); 6] = [
    (&keys::KUBELET_UNIT, Subject::Kubelet),
    (&keys::RUNTIME_UNIT, Subject::Runtime),
    (&keys::ETCD_UNIT, Subject::Datastore),
    (&keys::APISERVER_UNIT, Subject::Prerequisite),
    (&keys::CONTROLLER_MANAGER_UNIT, Subject::Prerequisite),
    (&keys::SCHEDULER_UNIT, Subject::Prerequisite),
];

/// Every unit that discovery may choose from.
pub fn known_units(fs: &HostFs, config: &Config) -> Vec<String> {
    let files: Vec<String> =
        UNIT_DIRECTORIES.iter().flat_map(|directory| fs.list(directory).unwrap_or_default()).collect();
    let installed = |pattern: &'static str| {
        let (start, end) = pattern.split_once('*').unwrap_or((pattern, ""));
        let names = files.iter().map(|file| file_name(file));
        names.filter(move |name| name.starts_with(start) && name.ends_with(end) && fits(pattern, name))
    };
    let is_wanted = |distribution: &&Distribution| {
        [Some(kubeadm::KUBEADM.name), config.text(&keys::NODE_DISTRIBUTION)].contains(&Some(distribution.name))
            || distribution.leads.iter().any(|lead| installed(lead).next().is_some())
    };
    let patterns = ALL.into_iter().filter(is_wanted).flat_map(|it| it.units).map(|(pattern, _)| *pattern);
    let mut units: BTreeSet<&str> = RUNTIMES.iter().map(|runtime| runtime.unit).collect();
    for pattern in patterns {
        if pattern.contains('*') { units.extend(installed(pattern)) } else { units.extend([pattern]) }
    }
    if installed(CRI_DOCKERD.unit).next().is_some() {
        units.insert(DOCKER_UNIT);
    }
    units.extend(UNIT_KEYS.iter().filter_map(|(key, _)| config.text(key)));
    let checked = checked_units(config);
    units.extend(checked.iter().map(String::as_str));
    units.into_iter().filter(|unit| !unit.contains("@.")).map(String::from).collect()
}

/// Those of the operator's own checks.
fn checked_units(config: &Config) -> Vec<String> {
    let unit =
        |check: &CustomCheck| if let CustomSubject::Unit(unit) = &check.subject { Some(unit.clone()) } else { None };
    config.custom_checks().iter().filter_map(unit).collect()
}

/// The distribution that a unit belongs to.
pub fn distribution_of(unit: &str) -> Option<&'static str> {
    ALL.iter().find(|it| it.units.iter().any(|(pattern, _)| fits(pattern, unit))).map(|it| it.name)
}

/// What a unit is to Kubernetes, whether or not it is installed yet.
pub fn subject_of(unit: &str, config: &Config) -> Option<Subject> {
    let mut configured =
        UNIT_KEYS.iter().filter(|(key, _)| config.text(key) == Some(unit)).map(|(_, subject)| *subject);
    let configured = match (configured.next(), configured.next()) {
        (Some(Subject::Kubelet), Some(Subject::Runtime)) => Some(Subject::Bundle),
        (first, _) => first,
    };
    let known =
        ALL.iter().flat_map(|it| it.units).find(|(pattern, _)| fits(pattern, unit)).map(|(_, subject)| *subject);
    known.or(configured).or(RUNTIMES.iter().any(|runtime| runtime.unit == unit).then_some(Subject::Runtime)).or(
        (OFTEN_NEEDED.iter().any(|pattern| fits(pattern, unit))
            || checked_units(config).iter().any(|checked| checked == unit))
        .then_some(Subject::Prerequisite),
    )
}

pub struct Choice {
    pub name: &'static str,
    pub plan: Plan,
    /// Why defaults stand in for its settings.
    pub error: Option<ProbeError>,
    /// The other distributions that are in use, each with the unit that shows it.
    pub rivals: Vec<(String, String)>,
}

struct Installed<'a> {
    name: &'static str,
    plan: Plan,
    error: Option<ProbeError>,
    lead: &'a str,
}

pub fn choose(discovery: &mut Discovery<'_>) -> Choice {
    let job = discovery.job;
    let installed = |distribution: &'static Distribution| {
        let names = job.units.keys().map(String::as_str);
        let mut leads: Vec<&str> = names
            .filter(|name| discovery.unit(name).is_some() && distribution.leads.iter().any(|it| fits(it, name)))
            .collect();
        leads.sort_by_key(|lead| (!discovery.unit_runs(lead), !discovery.unit_in_use(lead)));
        let lead = *leads.first()?;
        let (plan, error) = discovery.with_error(|| (distribution.plan)(discovery, &leads));
        Some(Installed { name: distribution.name, plan: plan?, error, lead })
    };
    let mut installations: Vec<Installed<'_>> = ALL.into_iter().filter_map(installed).collect();
    // An etcd beside another distribution is that one's datastore, and no rival.
    let is_in_use =
        |it: &Installed<'_>| discovery.unit_in_use(it.lead) && !matches!(it.plan.role, Some((Role::Etcd, _)));
    installations.sort_by_key(|it| {
        // Staying with the earlier choice keeps a failure from turning us to the other, healthy installation.
        let was_chosen = job
            .previous
            .as_ref()
            .is_some_and(|layout| layout.distribution == it.plan.variant.map_or(it.name, |variant| variant.name));
        let has_joined = discovery.fs.exists(&it.plan.kubeconfig) && discovery.unit_in_use(it.lead);
        (has_joined && was_chosen, is_in_use(it), has_joined, discovery.unit_runs(it.lead), was_chosen)
    });
    let in_use = installations.iter().filter(|it| is_in_use(it)).map(|it| (it.name.to_owned(), it.lead.to_owned()));
    let mut rivals: Vec<(String, String)> = in_use.collect();

    let likeliest = installations.last().map(|it| candidate(Some(it.name), it.lead));
    let name = discovery.choose(&keys::NODE_DISTRIBUTION, likeliest).unwrap_or_default();
    rivals.retain(|(rival, _)| *rival != name && job.config.get(&keys::NODE_DISTRIBUTION).is_none());
    if let Some(Installed { name, plan, error, .. }) = installations.into_iter().find(|it| it.name == name) {
        return Choice { name, plan, error, rivals };
    }
    // It is not installed yet, or systemd cannot be asked.
    let named = ALL.into_iter().find(|it| it.name == name);
    let (named, error) = discovery.with_error(|| named.and_then(|it| Some((it.name, (it.plan)(discovery, &[])?))));
    let (name, plan) = named.unwrap_or_else(|| (kubeadm::KUBEADM.name, kubeadm::plan(discovery)));
    Choice { name, plan, error, rivals }
}
