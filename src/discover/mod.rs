//! Works out the layout from the units, the kubelet's flags, the files and the operator's config.

mod api;
mod argument_file;
mod certificates;
mod command;
mod control_plane;
pub mod cri_o;
mod discovery;
mod distribution;
mod etcd;
mod kubelet;
mod kubelet_config;
mod manifest;
pub mod ordering;
mod plan;
mod privileges;
mod process;
mod registries;
mod runtime;
mod runtime_config;
mod runtimes;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tree_tests;
mod variable;

pub use self::discovery::Discover;
use self::discovery::{Discovery, candidate};
use self::distribution::{Choice, kubeadm};
pub use self::distribution::{distribution_of, known_units, subject_of};
use self::manifest::Manifests;
use self::plan::Plan;
use crate::config::{Value, keys};
use crate::facts::ProbeError;
use crate::facts::kubelet::POD_LOGS_DIR;
use crate::facts::layout::{DataDir, DirKind, Kubelet, Layout, Role, UNKNOWN_DISTRIBUTION};
use crate::host::{HostFs, Job};

impl Job for Discover {
    const NAME: &'static str = "layout";
    const IS_WATCHED: bool = true;
    type Output = Layout;

    fn run(self, fs: &HostFs) -> Result<Layout, ProbeError> {
        let mut discovery = Discovery::new(fs, &self);
        let Choice { name, plan, error, rivals } = distribution::choose(&mut discovery);
        let (mut kubelet, flags) = kubelet::find(&mut discovery, &plan);
        let (api, node) = api::find(&mut discovery, &plan, &mut kubelet, &flags);
        kubelet.proxy_file =
            kubelet.proxy.as_ref().and_then(|(name, _)| variable::file_that_sets(&discovery, &kubelet.unit, name));
        let directory = kubelet.manifest_directory.as_ref().or(plan.manifests.as_ref());
        let manifests = directory.map(|directory| Manifests::read(fs, directory, &node)).unwrap_or_default();
        let role = role(&mut discovery, &plan, &kubelet, &manifests);
        let distribution = match (self.config.text(&keys::NODE_DISTRIBUTION), plan.variant) {
            (Some(configured), _) => configured,
            _ if name != kubeadm::KUBEADM.name => name,
            (_, Some(variant)) => {
                discovery.note(&keys::NODE_DISTRIBUTION, Value::Text(variant.name.to_owned()), variant.mark);
                variant.name
            }
            _ if !kubelet.installed && role == Role::Worker => "none",
            _ if kubeadm::is_foreign(fs, &flags) => UNKNOWN_DISTRIBUTION,
            _ => name,
        };
        if [UNKNOWN_DISTRIBUTION, "custom"].contains(&distribution) {
            discovery.settings.remove(keys::NODE_DISTRIBUTION.name);
        }

        let launches = control_plane::launches(&discovery, &plan, role, &manifests);
        let apiserver = launches[0].as_ref().map(|launch| launch.flags.clone()).unwrap_or_default();
        kubelet::add_endpoints(&mut discovery, &mut kubelet, &apiserver, &node, api.as_ref().ok());
        let (mut etcd, etcd_flags) = etcd::find(&mut discovery, &plan, role, &apiserver, &manifests, &node);
        etcd.quota =
            etcd_flags.get("quota-backend-bytes").and_then(|bytes| bytes.parse().ok()).filter(|bytes| *bytes > 0);
        let mut layout = Layout {
            distribution: distribution.to_owned(),
            distribution_error: error,
            rivals,
            role,
            runtime: runtime::find(&mut discovery, &plan, &kubelet),
            etcd,
            api: role.runs_pods().then_some(api),
            node,
            kubelet,
            ..Layout::default()
        };
        control_plane::add(&mut discovery, &mut layout, &plan, &launches, &manifests);
        (layout.services, layout.installation) = (plan.services, plan.installation);
        layout.services.extend(runtime::engine(&discovery, &layout));
        layout.certificates = certificates::in_use(&layout, &launches, &etcd_flags);
        layout.data_dirs = data_dirs(&layout);
        if layout.kubelet.manifest_directory.is_some() {
            layout.canaries = manifests.canaries;
            layout.manifests = manifests.found.into_iter().map(|(manifest, _)| manifest).collect();
        }
        layout.untrusted = privileges::untrusted_credentials(fs, &layout);
        layout.untrusted.append(discovery.untrusted.get_mut());
        layout.missing_capabilities = privileges::missing_capabilities(fs);
        (layout.settings, layout.unparsed) = (discovery.settings, discovery.unparsed.into_inner());
        Ok(match &self.previous {
            Some(previous) if still_holds(previous, &layout) => {
                Layout { unparsed: layout.unparsed, untrusted: layout.untrusted, ..previous.clone() }
            }
            _ => layout,
        })
    }
}

/// A distribution reads its config when it starts, so one that breaks later changes nothing until then.
fn still_holds(previous: &Layout, present: &Layout) -> bool {
    let pid = |layout: &Layout| layout.kubelet.running.as_ref().map(|running| running.pid);
    let has_broken = present.distribution_error.is_some() && previous.distribution_error.is_none();
    has_broken && pid(present).is_some() && pid(present) == pid(previous)
}

fn role(discovery: &mut Discovery<'_>, plan: &Plan, kubelet: &Kubelet, manifests: &Manifests) -> Role {
    let manifest = |component| manifests.of(component).map(|(manifest, _)| manifest.path.as_str());
    let mark = || kubeadm::CONTROL_PLANE_MARKS.iter().copied().find(|mark| discovery.fs.exists(mark));
    let control_plane = control_plane::COMPONENTS.into_iter().find_map(manifest).or_else(mark);
    let etcd_unit = discovery.job.config.text(&keys::ETCD_UNIT).unwrap_or(kubeadm::ETCD_UNIT);
    let etcd_pod = manifest("etcd").filter(|_| !kubelet.joined);
    let etcd = etcd_pod.or((!kubelet.installed && discovery.unit_in_use(etcd_unit)).then_some(etcd_unit));
    let with_unit = if kubelet.installed { Role::ControlPlane } else { Role::Controller };
    let candidates = [
        plan.role.as_ref().map(|(role, origin)| (role.name().to_owned(), origin.as_str())),
        discovery
            .job
            .config
            .get(&keys::APISERVER_UNIT)
            .map(|_| (with_unit.name().to_owned(), keys::APISERVER_UNIT.name)),
        control_plane.map(|origin| (Role::ControlPlane.name().to_owned(), origin)),
        etcd.map(|origin| (Role::Etcd.name().to_owned(), origin)),
        candidate(Some(Role::Worker.name()), "no sign of a control plane"),
    ];
    let name = discovery.choose(&keys::NODE_ROLE, candidates).unwrap_or_default();
    Role::ALL.iter().copied().find(|role| role.name() == name).unwrap_or_default()
}

fn data_dirs(layout: &Layout) -> Vec<DataDir> {
    let for_pods = |path: &str| layout.role.runs_pods().then(|| path.to_owned());
    let logs = layout.kubelet.settings().text(&POD_LOGS_DIR).filter(|_| layout.role.runs_pods());
    let directories = [
        (DirKind::Kubelet, for_pods(&layout.kubelet.root_directory)),
        (DirKind::Images, for_pods(&layout.runtime.data_directory).filter(|path| !path.is_empty())),
        (DirKind::Logs, logs.or(Some("/var/log".to_owned()))),
        (DirKind::Etcd, layout.etcd.data_directory.clone()),
        (DirKind::RunState, Some("/run".to_owned())),
    ];
    directories.into_iter().filter_map(|(kind, path)| Some(DataDir { kind, path: path? })).collect()
}
