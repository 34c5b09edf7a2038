//! Finds the pods that have not started, the step that each is at, and for how long.

use std::time::Duration;

use jiff::Timestamp;

use super::errors::is_own_fault;
use crate::base::clock::between;
use crate::check::View;
use crate::facts::cluster::Pod;
use crate::facts::slots;
use crate::facts::starts::{Creation, Demands, Kind, PodError, Progress, Request, Starts, Step, Unstarted};

/// A first error this soon after the first call is that call's.
const ONE_TRY: Duration = Duration::from_secs(30);

pub struct Stuck<'a> {
    pub progress: &'a Progress,
    pub kind: Kind,
    /// The kubelet has not got as far as asking the runtime.
    pub is_before_runtime: bool,
    pub demands: Demands,
    /// The pod had no say in this step, so even an unknown error or a hang is the node's.
    pub is_plain: bool,
    pub since: Timestamp,
    /// The same, but for the time in which no pod could start.
    pub waits_from: Timestamp,
    /// With when it last came.
    pub error: Option<(&'a str, Timestamp)>,
}

pub fn find<'a>(view: &View<'a>, starts: &'a Starts) -> Vec<Stuck<'a>> {
    let finder =
        Finder { view, errors: view.last(&slots::POD_ERRORS).map_or(&[], Vec::as_slice), restarted: restarted(view) };
    let listed = view.last(&slots::PODS).map_or(&[][..], Vec::as_slice);
    let of_pod = |progress: &'a Progress| match listed.iter().find(|pod| pod.uid == progress.uid) {
        Some(pod @ Pod { request: Some(request), .. }) => finder.of_listed(progress, pod, request),
        Some(_) => Vec::new(),
        None => finder.of_static(progress).into_iter().collect(),
    };
    starts.pods.iter().flat_map(of_pod).collect()
}

/// No pod could start before the kubelet, the runtime and the Node were last up.
fn restarted(view: &View<'_>) -> Timestamp {
    let units =
        [&view.layout.kubelet.unit, &view.layout.runtime.unit].into_iter().filter_map(|name| view.last_unit(name));
    let ready =
        view.last_node().and_then(|node| node.ready.as_ref()?.since).filter(|since| view.clock.has_reached(*since));
    units
        .filter(|unit| unit.exists())
        .map(|unit| view.clock.date_of(unit.started))
        .chain(ready)
        .max()
        .unwrap_or(Timestamp::UNIX_EPOCH)
}

struct Finder<'a, 'v> {
    view: &'v View<'a>,
    errors: &'a [PodError],
    restarted: Timestamp,
}

impl<'a> Finder<'a, '_> {
    fn logged(&self, progress: &Progress, step: &Step) -> Option<&'a PodError> {
        self.errors.iter().find(|error| error.uid == progress.uid && error.step == *step)
    }

    fn stuck(
        &self,
        progress: &'a Progress,
        kind: Kind,
        demands: Demands,
        since: Timestamp,
        error: Option<(&'a str, Timestamp)>,
    ) -> Stuck<'a> {
        // An error from before a restart may be cured by it, unless it has already failed the check.
        let has_failed = self.view.history.starts.has_failed_on(&progress.uid);
        let error = error.filter(|(_, at)| *at >= self.restarted || has_failed);
        Stuck {
            progress,
            kind,
            is_before_runtime: false,
            demands,
            is_plain: demands == Demands::Plain,
            since,
            waits_from: since.max(self.restarted),
            error,
        }
    }

    fn of_static(&self, progress: &'a Progress) -> Option<Stuck<'a>> {
        let manifest =
            self.view.layout.manifests.iter().find(|it| format!("{}/{}", it.namespace, it.name) == progress.pod)?;
        let error = self.logged(progress, &Step::Sandbox).filter(|_| !progress.has_sandbox)?;
        Some(self.stuck(
            progress,
            sandbox_kind(manifest.host_network),
            manifest.demands,
            error.first,
            Some((&error.text, error.last)),
        ))
    }

    fn of_listed(&self, progress: &'a Progress, pod: &'a Pod, request: &'a Request) -> Vec<Stuck<'a>> {
        // A sandbox that ends at once is there only now and then, and shows in its containers' errors.
        let has_container_error =
            request.containers.iter().any(|it| self.logged(progress, &Step::Container(it.name.clone())).is_some());
        let got_sandbox =
            progress.has_sandbox || (has_container_error && self.logged(progress, &Step::Sandbox).is_none());
        let stuck: Vec<Stuck<'a>> = if got_sandbox || pod.has_finished() {
            let creation = |container: &Unstarted| progress.containers.iter().find(|it| it.name == container.name);
            request.containers.iter().filter_map(|it| self.of_container(progress, request, it, creation(it)?)).collect()
        } else {
            self.of_sandbox(progress, pod, request).into_iter().collect()
        };
        // A clock that was set forward makes every date old.
        let bound = self.view.clock.date_of(request.bound);
        let is_listed_now = self.view.pods().is_ok();
        // A pod on an old list may have been deleted since, so its silence means nothing.
        let counts = |it: &Stuck<'_>| {
            it.error.is_some() || is_listed_now || self.view.history.starts.has_failed_on(&progress.uid)
        };
        stuck.into_iter().filter(counts).map(|it| Stuck { waits_from: it.waits_from.max(bound), ..it }).collect()
    }

    fn of_sandbox(&self, progress: &'a Progress, pod: &Pod, request: &Request) -> Option<Stuck<'a>> {
        let logged = self.logged(progress, &Step::Sandbox);
        let is_before_runtime = logged.is_none() && progress.sandbox_asked.is_none();
        let logged = logged.or(self.logged(progress, &Step::Setup).filter(|_| is_before_runtime));
        let bound = self.view.clock.date_of(request.bound);
        let since = match (progress.sandbox_asked.or(progress.volumes_done), logged) {
            (Some(since), _) => since,
            (None, Some(error)) => error.first,
            (None, None) if !progress.has_directory => bound,
            // It waits for a volume of its own.
            (None, None) => return None,
        };
        // The directories of a pod that has lost its sandbox are as old as the pod.
        let since = since.max(pod.awaits_sandbox.unwrap_or(since));
        let error = logged.map(|error| (error.text.as_str(), error.last));
        Some(Stuck {
            is_before_runtime,
            ..self.stuck(progress, sandbox_kind(pod.host_network), request.demands, since, error)
        })
    }

    fn of_container(
        &self,
        progress: &'a Progress,
        request: &Request,
        container: &'a Unstarted,
        creation: &Creation,
    ) -> Option<Stuck<'a>> {
        let logged = self.logged(progress, &Step::Container(container.name.clone()));
        // Its tries can be minutes apart, so one that met a passing fault would look like a long failure of the node.
        if logged.and_then(|error| error.previous.as_deref()).is_some_and(is_own_fault) {
            return None;
        }
        let told = container
            .error
            .as_ref()
            .map(|(text, at)| (text.as_str(), at.unwrap_or(creation.asked.max(self.restarted))));
        let error = logged.map(|error| (error.text.as_str(), error.last)).or(told);
        // The directory of a container that has run before dates its first start.
        let since = match (logged, told) {
            (Some(error), _) if between(creation.asked, error.first).is_some_and(|took| took < ONE_TRY) => {
                creation.asked
            }
            (Some(error), _) => error.first,
            (None, Some((_, at))) => at,
            (None, None) => Some(creation.asked).filter(|_| creation.is_under_way && container.pull_error.is_none())?,
        };
        let stuck = self.stuck(progress, Kind::Container, request.demands, since, error);
        let is_plain = stuck.is_plain && container.is_plain && creation.image_runs;
        (creation.is_under_way || stuck.error.is_some()).then_some(Stuck { is_plain, ..stuck })
    }
}

fn sandbox_kind(host_network: bool) -> Kind {
    if host_network { Kind::HostNetworkSandbox } else { Kind::PodNetworkSandbox }
}
