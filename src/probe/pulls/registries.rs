//! Tries registries when a pull fails. It contacts only those that root or an administrator has named.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;

use super::images::{Past, Pulls, Survey, pulls_of};
use super::routes::{ReadRoutes, RuntimeSettings};
use crate::base::clock::Tick;
use crate::config::keys;
use crate::facts::registries::{ConfigPath, PullStep, Pulled, Registries, Registry, Route, failed_pulls, registry_of};
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{Host, JobKind};
use crate::net::resolve::Resolve;
use crate::probe::cri::messages::{Empty, ListImagesResponse};
use crate::probe::cri::{Client, IMAGE_SERVICE};
use crate::probe::layout::Locate;
use crate::probe::{BACKSTOP, Context, Depth, Probe, Retry, Schedule, Strikes};

/// However often a caller asks.
const SPACING: Duration = Duration::from_secs(5);
const TRY_LIMIT: usize = 32;
const USUAL: Schedule = Schedule::every(BACKSTOP).retry(Retry::Backoff);

pub struct RegistriesProbe {
    images: Client,
    /// The last list outlives a runtime that is busy.
    pulls: Option<Pulls>,
    /// The registries that had images at the first list.
    at_start: Option<BTreeSet<String>>,
    /// By registry: the resolver with which it is last known to have worked.
    resolvers: BTreeMap<String, u64>,
    /// The system's registries that go on being tried with no pod to show it, each with its last pull then.
    broken: BTreeMap<String, Option<Timestamp>>,
    strikes: Strikes<String>,
    last: Option<(Tick, Subjects, Registries)>,
}

#[derive(Clone, PartialEq)]
pub struct Subjects {
    settings: RuntimeSettings,
    data_directory: String,
    kubeconfig: String,
    /// Those of the system pods' images.
    system: BTreeSet<String>,
    needed: Vec<String>,
    /// Those from which a pull fails, and that a system pod waits for or the runtime's config names.
    named: BTreeSet<String>,
    /// Those of `system` from which anybody's pull fails. `None` while none fails from any registry.
    failing: Option<BTreeSet<String>>,
}

impl Probe for RegistriesProbe {
    type Input = Subjects;
    type Output = Registries;
    const SLOT: Slot<Registries> = slots::REGISTRIES;
    const READS: SlotSet = slot_set!(LAYOUT, SYSTEMD, RUNTIME, PODS, MIRRORS);
    const SCHEDULE: Schedule = USUAL;
    const JOBS: &[JobKind] =
        &[JobKind::of::<Locate>(), JobKind::of::<Survey>(), JobKind::of::<ReadRoutes>(), JobKind::of::<Resolve>()];

    fn new(context: &Context) -> Self {
        let (pulls, at_start, resolvers, broken, strikes, last) = Default::default();
        RegistriesProbe {
            images: Client::new(&context.host, IMAGE_SERVICE),
            pulls,
            at_start,
            resolvers,
            broken,
            strikes,
            last,
        }
    }

    fn input(facts: &Facts) -> Option<Subjects> {
        let (layout, running) = (facts.layout.known().filter(|it| it.role.runs_pods())?, facts.runtime.known()?);
        let (runtime, pods) = (&layout.runtime, facts.pods.known().map_or(&[][..], Vec::as_slice));
        let own = pods.iter().filter(|pod| pod.is_of_system()).flat_map(|pod| &pod.registries);
        let system: BTreeSet<String> = own.cloned().collect();
        let failed = || failed_pulls(pods).map(|(pod, it, _)| (pod, registry_of(&it.image)));
        let is_configured = |name: &str| {
            facts.mirrors.known().is_some_and(|all| all.iter().any(|it| it.registry == name))
                || runtime.registries.mirrors.contains_key(name)
                || runtime.registries.tls.contains_key(name)
        };
        let named = failed().filter(|(pod, name)| pod.is_of_system() || is_configured(name));
        let failing = failed().map(|(_, name)| name).filter(|name| system.contains(*name)).map(String::from).collect();
        Some(Subjects {
            settings: RuntimeSettings {
                is_cri_o: running.is_cri_o(),
                directories: ConfigPath::of(runtime, running)?.in_use().to_vec(),
                old_tables: runtime.registries.clone(),
                proxy_file: runtime.proxy_file.clone(),
                socket: runtime.socket.clone(),
                main_pid: facts.unit(&runtime.unit).map_or(0, |unit| unit.main_pid),
            },
            data_directory: runtime.data_directory.clone(),
            kubeconfig: layout.kubelet.kubeconfig.clone(),
            needed: facts.config.list(&keys::NEEDS_REGISTRIES).to_vec(),
            named: named.map(|(_, name)| name.to_owned()).collect(),
            failing: failed().next().map(|_| failing),
            system,
        })
    }

    fn schedule(&self, subjects: &Subjects) -> Schedule {
        let mut tried = self.last.iter().flat_map(|(.., last)| &last.tried);
        let schedule = match () {
            () if tried.any(|it| it.failure().is_some()) => Schedule::every(10).slowing_to(120),
            () if !subjects.needed.is_empty() => Schedule::every(60),
            () if subjects.failing.is_some() => Schedule::every(30).slowing_to(BACKSTOP - 60),
            () => return USUAL,
        };
        schedule.jitter(5).retry(Retry::Backoff)
    }

    async fn run(&mut self, subjects: &Subjects, depth: Depth) -> Result<Registries, ProbeError> {
        if let Some((at, _, last)) = self.last.as_ref().filter(|(_, known, _)| known == subjects) {
            let is_idle = last.tried.is_empty() && subjects.failing.is_none() && depth < Depth::Thorough;
            if is_idle || Tick::now().since(*at) < SPACING {
                return Ok(last.clone());
            }
        }
        self.last = None;
        let has_subject = subjects.failing.is_some() || !subjects.needed.is_empty();
        let pulls = match self.list_pulls(subjects).await {
            // With no registry to try, the list is only memory for later.
            Err(_) if !has_subject && self.broken.is_empty() => return Ok(Registries::default()),
            pulls => pulls?,
        };
        let known = subjects.needed.iter().chain(&subjects.named).chain(&subjects.system).take(TRY_LIMIT);
        let survey = Survey {
            pulls: known.map(|name| (name.clone(), pulls.get(name).cloned().unwrap_or_default())).collect(),
            data_directory: subjects.data_directory.clone(),
            kubeconfig: subjects.kubeconfig.clone(),
        };
        let pasts = self.images.host.run(survey).await?;
        self.resolvers.retain(|name, _| pasts.contains_key(name));
        let mut due: Vec<Registry> =
            pasts.iter().map(|(name, past)| self.untried(name, past, subjects, &pulls)).collect();
        due.retain(|registry| self.is_due(registry, subjects));
        let tries = due.into_iter().map(|registry| try_routes(&self.images.host, &subjects.settings, registry));
        let tried: Vec<Registry> = join_all(tries).await.into_iter().collect::<Result<_, _>>()?;
        self.take_in(&tried, &pasts)?;
        let registries = Registries { tried, pulled: pulls.into_keys().collect() };
        self.last = Some((Tick::now(), subjects.clone(), registries.clone()));
        Ok(registries)
    }
}

impl RegistriesProbe {
    async fn list_pulls(&mut self, Subjects { settings, .. }: &Subjects) -> Result<Pulls, ProbeError> {
        let pulls = match self.images.call::<_, ListImagesResponse>(&settings.socket, "ListImages", Empty {}).await {
            Ok(listed) => pulls_of(&listed.images, settings.is_cri_o),
            Err(error) => self.pulls.take().ok_or(error)?,
        };
        self.at_start.get_or_insert_with(|| pulls.keys().cloned().collect());
        Ok(self.pulls.insert(pulls).clone())
    }

    fn untried(&mut self, name: &str, past: &Past, subjects: &Subjects, pulls: &Pulls) -> Registry {
        let resolver = self.resolvers.entry(name.to_owned()).or_insert(past.resolver);
        if past.is_resolver_proven {
            *resolver = past.resolver;
        }
        let is_new = self.at_start.as_ref().is_some_and(|first| !first.contains(name));
        Registry {
            name: name.to_owned(),
            is_of_system: subjects.system.contains(name),
            pulled: match pulls.contains_key(name) {
                false => Pulled::Never,
                true if past.is_since_join || is_new => Pulled::SinceJoin,
                true => Pulled::Perhaps,
            },
            last_pull: past.last_pull,
            has_new_resolver: *resolver != past.resolver,
            ..Registry::default()
        }
    }

    /// A tenant's registry is never tried. Whether the system's own works tells most of what that would.
    fn is_due(&self, Registry { name, pulled, last_pull, .. }: &Registry, subjects: &Subjects) -> bool {
        let is_suspect = |failing: &BTreeSet<String>| {
            *pulled == Pulled::SinceJoin || (*pulled == Pulled::Perhaps && failing.contains(name))
        };
        subjects.needed.contains(name)
            || subjects.named.contains(name)
            || subjects.failing.as_ref().is_some_and(is_suspect)
            || self.broken.get(name) == Some(last_pull)
    }

    /// The error has a registry that fails for the first time tried again at once.
    fn take_in(&mut self, tried: &[Registry], pasts: &BTreeMap<String, Past>) -> Result<(), ProbeError> {
        for registry in tried.iter().filter(|it| it.failure().is_none()) {
            self.resolvers.extend(pasts.get(&registry.name).map(|past| (registry.name.clone(), past.resolver)));
        }
        // On an air-gapped node, no try would ever end the others.
        let goes_on = |it: &&Registry| match it.failure().map(|(_, failure)| failure.step) {
            Some(PullStep::Config | PullStep::Proxy | PullStep::Authority) => it.pulled > Pulled::Never,
            step => step.is_some() && it.pulled == Pulled::SinceJoin,
        };
        self.broken = tried
            .iter()
            .filter(|it| it.is_of_system)
            .filter(goes_on)
            .map(|it| (it.name.clone(), it.last_pull))
            .collect();
        let again = ProbeError::new(ErrorKind::Timeout, "a registry has failed once");
        self.strikes.confirm(tried.iter().filter(|it| it.failure().is_some()).map(|it| (it.name.clone(), &again)))
    }
}

async fn try_routes(host: &Host, settings: &RuntimeSettings, registry: Registry) -> Result<Registry, ProbeError> {
    let host = host.for_target(&registry.name);
    let read = host.run(ReadRoutes(settings.clone(), registry.name.clone())).await?;
    let failures = join_all(read.ways.iter().map(|way| way.failure(&host, &read.bundle))).await;
    if let Some(ours) = failures.iter().flatten().find(|it| it.error.kind.is_ours()) {
        return Err(ours.error.clone());
    }
    let routes =
        read.ways.into_iter().zip(failures).map(|(way, failure)| Route { url: way.url, set_in: way.set_in, failure });
    Ok(Registry { routes: routes.collect(), bundle_changed: read.bundle_changed, ..registry })
}
