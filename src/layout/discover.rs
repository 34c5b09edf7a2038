//! Works out the layout from the units, the kubelet's flags, the files and the operator's config.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::command::{Expanded, Flags, expand};
use super::distribution::{self, Choice, kubeadm};
use super::manifest::Manifests;
use super::plan::{Launch, Manner, Plan};
use super::{
    Holding, Identity, Layout, Role, Store, UNKNOWN_DISTRIBUTION, certificates, control_plane, etcd, kubelet, process,
    runtime,
};
use crate::config::{Config, Key, Setting, Value, keys};
use crate::facts::kubelet::POD_LOGS_DIR;
use crate::facts::unit::{Command, Unit};
use crate::facts::{Gap, GapKind};
use crate::host::{HostFs, Job};

#[derive(Serialize, Deserialize)]
pub struct Discover {
    pub config: Config,
    pub units: BTreeMap<String, (Unit, Command)>,
    /// Knows what is no longer on disk, such as the config with which the kubelet started.
    pub previous: Option<Layout>,
}

/// One discovery in progress. It notes where each value came from.
pub struct Survey<'a> {
    pub fs: &'a HostFs,
    pub job: &'a Discover,
    settings: BTreeMap<String, Setting>,
    processes: OnceCell<Vec<(u32, String)>>,
    unparsed: RefCell<BTreeMap<String, Gap>>,
}

/// A value that was found, and where.
pub type Clue<'a> = Option<(String, &'a str)>;

pub fn clue(value: Option<impl Into<String>>, origin: &str) -> Clue<'_> {
    value.map(|value| (value.into(), origin))
}

pub const USUAL: &str = "the distribution's default";

impl Survey<'_> {
    /// The operator's value for `key`, or else the first clue.
    pub fn choose<'c>(&mut self, key: &Key, clues: impl IntoIterator<Item = Clue<'c>>) -> Option<String> {
        if let Some(configured) = self.job.config.text(key) {
            return Some(configured.to_owned());
        }
        let (value, origin) = clues.into_iter().flatten().next()?;
        self.note(key, Value::Text(value.clone()), origin);
        Some(value)
    }

    /// Like `choose`, for a value that always has a last resort.
    pub fn choose_or<'c>(&mut self, key: &Key, clues: impl IntoIterator<Item = Clue<'c>>, usual: &str) -> String {
        self.choose(key, clues.into_iter().chain([clue(Some(usual), USUAL)])).unwrap_or_default()
    }

    pub fn choose_identity(&mut self, keys: [&Key; 2], found: Option<([String; 2], &str)>) -> Option<Identity> {
        let part = |index: usize| found.as_ref().map(|(pair, origin)| (pair[index].clone(), *origin));
        let certificate = self.choose(keys[0], [part(0)])?;
        // A certificate that the operator names does not go with a key that we found.
        let found_key = part(1).filter(|_| self.job.config.get(keys[0]).is_none());
        let key = self.choose(keys[1], [found_key, clue(Some(&certificate), "the certificate's own file")])?;
        Some(Identity::Files { certificate, key })
    }

    pub fn note(&mut self, key: &Key, value: Value, origin: &str) {
        self.settings.insert(key.name.to_owned(), Setting { value, origin: format!("detected: {origin}") });
    }

    /// Reads a config file that may be absent. One that cannot be parsed counts as empty, and is noted.
    pub fn optional<T: Default>(&self, path: &str, read: fn(&HostFs, &str) -> Result<T, Gap>) -> T {
        read(self.fs, path).unwrap_or_else(|gap| {
            if gap.kind == GapKind::Invalid {
                self.unparsed.borrow_mut().insert(path.to_owned(), gap);
            }
            T::default()
        })
    }

    pub fn unit(&self, name: &str) -> Option<&Unit> {
        self.job.units.get(name).map(|(unit, _)| unit).filter(|unit| unit.exists())
    }

    pub fn unit_in_use(&self, name: &str) -> bool {
        self.unit(name).is_some_and(|unit| unit.is_enabled() || unit.active_state != "inactive")
    }

    pub fn unit_runs(&self, name: &str) -> bool {
        self.unit(name).is_some_and(Unit::is_active)
    }

    pub fn process(&self, program: &str) -> Option<u32> {
        process::find(self.processes.get_or_init(|| process::candidates(self.fs)), program)
    }

    /// The flags that `program` runs with, or else would start with.
    pub fn flags_of(&self, launch: &Launch, program: &str, manifests: &Manifests) -> Flags {
        let pid = match launch.manner {
            Manner::StaticPod => return manifests.flags(program),
            Manner::Embedded => None,
            Manner::Child => self.process(program),
            Manner::Unit | Manner::Wrapped => self.unit(&launch.unit).map(|unit| unit.main_pid),
        };
        match pid.map(|pid| self.fs.process_words(pid, "cmdline")).filter(|argv| process::runs(argv, program)) {
            Some(argv) => Flags::parse(&argv),
            None if launch.manner == Manner::Unit => Flags::parse(&self.command(&launch.unit).argv),
            None => launch.flags.clone(),
        }
    }

    pub fn command(&self, unit: &str) -> Expanded {
        self.job.units.get(unit).map(|(_, command)| expand(self.fs, command)).unwrap_or_default()
    }

    /// `STEM.crt` and `STEM.key`, if the certificate exists.
    pub fn pair(&self, stem: &str) -> Option<[String; 2]> {
        Some([format!("{stem}.crt"), format!("{stem}.key")]).filter(|pair| self.fs.exists(&pair[0]))
    }

    pub fn host_name(&self) -> Option<String> {
        let name = self.fs.text("/proc/sys/kernel/hostname").or_else(|_| self.fs.text("/etc/hostname")).ok()?;
        Some(name.trim().to_lowercase())
    }
}

impl Job for Discover {
    const NAME: &'static str = "layout";
    type Output = Layout;

    fn run(self, fs: &HostFs) -> Result<Layout, Gap> {
        let mut survey = Survey {
            fs,
            job: &self,
            settings: BTreeMap::new(),
            processes: OnceCell::new(),
            unparsed: RefCell::default(),
        };
        let Choice { name, mut plan, rivals } = distribution::choose(&mut survey);
        let (mut kubelet, flags) = kubelet::find(&mut survey, &plan);
        let (api, node) = kubelet::cluster(&mut survey, &mut kubelet, &flags);
        let folder = kubelet.manifest_folder.as_ref().or(plan.manifests.as_ref());
        let manifests = folder.map(|folder| Manifests::read(fs, folder, &node)).unwrap_or_default();
        let role = role(&mut survey, &plan, &kubelet, &manifests);
        let distribution = match self.config.text(&keys::NODE_DISTRIBUTION) {
            Some(configured) => configured,
            None if name != kubeadm::KUBEADM.name => name,
            None if !kubelet.installed && role == Role::Worker => "none",
            None if kubeadm::is_foreign(fs, &flags) => UNKNOWN_DISTRIBUTION,
            None => name,
        };
        if [UNKNOWN_DISTRIBUTION, "custom"].contains(&distribution) {
            plan.advice = kubeadm::advice_for_others();
            survey.settings.remove(keys::NODE_DISTRIBUTION.name);
        }
        (kubelet.install_advice, kubelet.join_advice) = (plan.advice.install.clone(), plan.advice.join.clone());
        let launches = control_plane::launches(&survey, &plan, role, &manifests);
        let apiserver = launches[0].as_ref().map(|launch| launch.flags.clone()).unwrap_or_default();
        kubelet::add_endpoints(&mut survey, &mut kubelet, &apiserver, &node);
        let (etcd, etcd_flags) = etcd::find(&mut survey, &plan, role, &apiserver, &manifests, &node);
        let mut layout = Layout {
            distribution: distribution.to_owned(),
            rivals,
            role,
            runtime: runtime::find(&mut survey, &plan, &kubelet),
            etcd,
            api: role.runs_pods().then_some(api),
            node,
            kubelet,
            ..Layout::default()
        };
        control_plane::add(&mut survey, &mut layout, &plan, &launches, &manifests);
        (layout.services, layout.advice) = (plan.services, plan.advice);
        layout.certificates = certificates::in_use(&layout, &launches, &etcd_flags);
        layout.stores = stores(&layout);
        if layout.kubelet.manifest_folder.is_some() {
            layout.manifests = manifests.found.into_iter().map(|(manifest, _)| manifest).collect();
        }
        (layout.settings, layout.unparsed) = (survey.settings, survey.unparsed.into_inner());
        Ok(layout)
    }
}

fn role(survey: &mut Survey<'_>, plan: &Plan, kubelet: &super::Kubelet, manifests: &Manifests) -> Role {
    let manifest = |component| manifests.of(component).map(|(manifest, _)| manifest.path.as_str());
    let mark = || kubeadm::CONTROL_PLANE_MARKS.iter().copied().find(|mark| survey.fs.exists(mark));
    let control_plane = control_plane::COMPONENTS.into_iter().find_map(manifest).or_else(mark);
    let etcd_unit = survey.job.config.text(&keys::ETCD_UNIT).unwrap_or(kubeadm::ETCD_UNIT);
    let etcd_pod = manifest("etcd").filter(|_| !kubelet.joined);
    let etcd = etcd_pod.or((!kubelet.installed && survey.unit_in_use(etcd_unit)).then_some(etcd_unit));
    let with_unit = if kubelet.installed { Role::ControlPlane } else { Role::Controller };
    let clues = [
        plan.role.as_ref().map(|(role, origin)| (role.name().to_owned(), origin.as_str())),
        survey.job.config.get(&keys::APISERVER_UNIT).map(|_| (with_unit.name().to_owned(), keys::APISERVER_UNIT.name)),
        control_plane.map(|origin| (Role::ControlPlane.name().to_owned(), origin)),
        etcd.map(|origin| (Role::Etcd.name().to_owned(), origin)),
        clue(Some(Role::Worker.name()), "no sign of a control plane"),
    ];
    let name = survey.choose(&keys::NODE_ROLE, clues).unwrap_or_default();
    Role::ALL.iter().copied().find(|role| role.name() == name).unwrap_or_default()
}

fn stores(layout: &Layout) -> Vec<Store> {
    let for_pods = |path: &str| layout.role.runs_pods().then(|| path.to_owned());
    let logs = layout.kubelet.settings().text(&POD_LOGS_DIR).filter(|_| layout.role.runs_pods());
    let folders = [
        (Holding::Kubelet, for_pods(&layout.kubelet.root_folder)),
        (Holding::Images, for_pods(&layout.runtime.data_folder)),
        (Holding::Logs, logs.or(Some("/var/log".to_owned()))),
        (Holding::Etcd, layout.etcd.data_folder.clone()),
        (Holding::RunState, Some("/run".to_owned())),
    ];
    folders.into_iter().filter_map(|(holds, path)| Some(Store { holds, path: path? })).collect()
}
