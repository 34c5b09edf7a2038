//! Finds the pods that have not started, the step that each is at, and its tries there.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::tries::{Outcome, Role, Try};
use crate::base::clock::between;
use crate::check::View;
use crate::config::keys;
use crate::facts::cluster::Pod;
use crate::facts::slots;
use crate::facts::starts::{Action, Kind, PodError, Progress, Request, SandboxSpec, Starts, Step, Unstarted};

/// One try at a step takes less. After this a pod with no error is slow.
const ONE_TRY: Duration = Duration::from_secs(30);
/// The kubelet dates a pod's conditions in whole seconds, and may do so a moment late.
const ROUNDING: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Waiting<'a> {
    /// As `namespace/name`.
    pub name: String,
    pub uid: &'a str,
    pub step: Step,
    pub kind: Kind,
    pub since: Timestamp,
    pub error: Option<Error<'a>>,
    /// The kubelet's one word for that error.
    pub reason: Option<&'a str>,
    /// `None` while it waits for what no canary tries: its own volume, its image or its init containers.
    pub role: Option<Role>,
    /// From when it counts that a call has not come back. `None` if none is under way.
    pub silent_from: Option<Timestamp>,
    /// `None` for a static pod.
    pub request: Option<&'a Request>,
}

#[derive(Clone, Copy)]
pub struct Error<'a> {
    pub text: &'a str,
    first: Timestamp,
    last: Timestamp,
}

impl<'a> Error<'a> {
    fn once(text: &'a str, at: Timestamp) -> Error<'a> {
        Error { text, first: at, last: at }
    }

    fn of(logged: &'a PodError) -> Error<'a> {
        Error { text: &logged.text, first: logged.first, last: logged.last }
    }
}

impl<'a> Waiting<'a> {
    /// A canary has got through since it came to this step, so the trouble is its own.
    pub fn is_cleared(&self, view: &View<'_>) -> bool {
        view.history.starts.proven >= Some(self.since)
    }

    /// Another pod has got through since then.
    pub fn is_alone(&self, view: &View<'_>) -> bool {
        view.history.starts.successes.of(self.kind) > Some(self.since)
    }
}

pub struct Finder<'a, 'v> {
    view: &'v View<'a>,
    starts: &'a Starts,
    errors: HashMap<&'a str, Vec<&'a PodError>>,
    /// No pod could start before the kubelet, the runtime and the Node were last up.
    restarted: Timestamp,
}

impl<'a, 'v> Finder<'a, 'v> {
    pub fn new(view: &'v View<'a>, starts: &'a Starts) -> Finder<'a, 'v> {
        let mut errors: HashMap<&str, Vec<&PodError>> = HashMap::new();
        for error in view.last(&slots::POD_ERRORS).into_iter().flatten() {
            errors.entry(&error.uid).or_default().push(error);
        }
        let units = [&view.layout.kubelet.unit, &view.layout.runtime.unit].map(|name| view.last_unit(name));
        let started = units.into_iter().flatten().filter(|it| it.exists()).map(|it| view.clock.date_of(it.started));
        let ready = view.last_node().and_then(|it| it.ready.as_ref()?.since).filter(|at| view.clock.has_reached(*at));
        Finder { view, starts, errors, restarted: started.chain(ready).max().unwrap_or_default() }
    }

    pub fn pods(&self) -> Vec<Waiting<'a>> {
        let by_uid: HashMap<&str, &Progress> = self.starts.pods.iter().map(|it| (it.uid.as_str(), it)).collect();
        let listed = self.view.last(&slots::PODS).into_iter().flatten();
        let listed = listed
            .filter_map(|pod| Some(self.of_listed(pod, pod.request.as_ref()?, by_uid.get(pod.uid.as_str()).copied())));
        self.starts.pods.iter().filter_map(|it| self.of_static(it)).chain(listed).collect()
    }

    /// The first and the last failed try of each, or the one that is under way. Others' pods stand in for a canary only
    /// where none can run.
    pub fn tries(&self, pods: &[Waiting<'a>]) -> Vec<Try<'a>> {
        let (view, past, mut tries) = (self.view, &self.view.history.starts, Vec::new());
        let (stands_in, hang_limit) = (!view.can_start_canary(), view.hang_limit());
        for pod in pods.iter().filter(|it| !it.is_cleared(view) && !view.config.matches(&keys::PODS_IGNORE, &it.name)) {
            let Some(role) = pod.role else { continue };
            let role = if stands_in && !pod.is_alone(view) { role } else { Role::Symptom };
            let one = |began, outcome| Try { step: pod.step, kind: pod.kind, pod: Some(pod.uid), role, began, outcome };
            // A restart may have cured it, unless it has already failed the check.
            let has_failed = past.has_failed_on(pod.uid);
            let counts = |at: &Timestamp| *at >= self.restarted || has_failed;
            if let Some(Error { text, first, last }) = pod.error.filter(|error| counts(&error.last)) {
                let times = [Some(first).filter(|first| *first < last), Some(last)].into_iter().flatten();
                tries.extend(times.filter(counts).map(|at| one(at, Outcome::Failed(text))));
            // A pod on an old list may have been deleted since, so its silence means nothing.
            } else if let Some(from) = pod.silent_from.filter(|_| has_failed || view.pods().is_ok()) {
                let from = from.max(self.restarted).max(past.progress.of(pod.kind).unwrap_or_default());
                if has_failed || view.clock.has_lasted(from, hang_limit) {
                    tries.push(one(pod.since, Outcome::Hangs));
                } else if view.clock.has_lasted(from, ONE_TRY) {
                    tries.push(one(pod.since, Outcome::Slow));
                }
            }
        }
        tries
    }

    fn logged(&self, uid: &str, action: &Action) -> Option<Error<'a>> {
        self.errors.get(uid)?.iter().find(|error| error.action == *action).map(|error| Error::of(error))
    }

    fn of_static(&self, progress: &'a Progress) -> Option<Waiting<'a>> {
        let manifests = &self.view.layout.manifests;
        let manifest = manifests.iter().find(|it| format!("{}/{}", it.namespace, it.name) == progress.pod)?;
        let error = self.logged(&progress.uid, &Action::Sandbox).filter(|_| !progress.has_sandbox)?;
        Some(Waiting {
            name: progress.pod.clone(),
            uid: &progress.uid,
            step: Step::Sandbox,
            kind: Step::Sandbox.kind(manifest.host_network),
            since: error.first,
            error: Some(error),
            reason: None,
            role: Some(if manifest.sandbox == SandboxSpec::Plain { Role::Proof } else { Role::Own }),
            silent_from: None,
            request: None,
        })
    }

    fn of_listed(&self, pod: &'a Pod, request: &'a Request, progress: Option<&Progress>) -> Waiting<'a> {
        let bound = self.view.clock.date_of(request.bound);
        let decides = pod.decides(self.view.config.patterns(&keys::PODS_REQUIRE));
        let new = Waiting {
            name: pod.full_name(),
            uid: &pod.uid,
            step: Step::Kubelet,
            kind: Kind::Container,
            since: bound,
            error: None,
            reason: None,
            role: Some(if decides { Role::Own } else { Role::Symptom }),
            silent_from: None,
            request: Some(request),
        };
        // A sandbox that ends at once is there only now and then, and shows in its containers' errors.
        let has_failed = |it: &Unstarted| self.logged(&pod.uid, &Action::Container(it.name.clone())).is_some();
        let is_short_lived =
            request.containers.iter().any(has_failed) && self.logged(&pod.uid, &Action::Sandbox).is_none();
        let has_sandbox = progress.map_or(pod.awaits_sandbox.is_none() && !pod.phase.is_empty(), |it| it.has_sandbox);
        let waiting = match (&request.refusal, progress) {
            (Some((reason, text)), _) => {
                Waiting { error: Some(Error::once(text, bound)), reason: Some(reason), role: None, ..new }
            }
            _ if has_sandbox || is_short_lived || pod.has_finished() => {
                let each = request.containers.iter().map(|it| self.of_container(new.clone(), pod, it, progress));
                let most_telling = each.min_by_key(|it| (it.error.is_none(), it.role.is_none()));
                most_telling.unwrap_or(Waiting { step: Step::Container, role: None, ..new })
            }
            (_, Some(progress)) => self.before_containers(new, pod, request, progress),
            (_, None) => Waiting { step: Step::Sandbox, role: None, ..new },
        };
        // A clock that was set forward makes every date old.
        let silent_from = waiting.silent_from.map(|from| from.max(bound));
        Waiting { kind: waiting.step.kind(pod.host_network), silent_from, ..waiting }
    }

    fn before_containers(&self, new: Waiting<'a>, pod: &Pod, request: &Request, progress: &Progress) -> Waiting<'a> {
        let (clock, logged) = (self.view.clock, |action| self.logged(&pod.uid, &action));
        // The directories of a pod that has lost its sandbox, as at a reboot, are as old as the pod.
        let lost = pod.awaits_sandbox.unwrap_or(new.since);
        let asked = progress.sandbox_asked.filter(|at| between(*at, lost).is_none_or(|gap| gap <= ROUNDING));
        let setup = logged(Action::Setup).filter(|it| !progress.has_directory || !clock.has_lasted(it.last, ONE_TRY));
        let of_volume = logged(Action::Tmpfs).or(logged(Action::Volume));
        let (step, since, error) = match (logged(Action::Sandbox), asked, setup, progress.volumes_done) {
            (Some(error), ..) => (Step::Sandbox, asked.unwrap_or(error.first), Some(error)),
            (_, Some(asked), ..) => (Step::Sandbox, asked, None),
            (.., Some(error), _) => (Step::Kubelet, error.first, Some(error)),
            (.., Some(_)) if request.has_other_volumes => {
                return Waiting { step: Step::Volumes, since: lost, error: of_volume, role: None, ..new };
            }
            (.., Some(done)) if progress.sandbox_asked.is_some() => (Step::Sandbox, done, None),
            (.., Some(done)) => (Step::Kubelet, done, None),
            _ if progress.has_directory => (Step::Volumes, lost, of_volume),
            _ => (Step::Kubelet, lost, None),
        };
        // A pod can name a volume that cannot be had, and cannot make the mount of a tmpfs fail.
        let has_no_say =
            request.sandbox == SandboxSpec::Plain && (step != Step::Volumes || logged(Action::Tmpfs).is_some());
        // The kubelet makes no second sandbox for a pod that is not restarted.
        let has_run =
            pod.containers.iter().all(|it| it.finishes) && pod.containers.iter().any(|it| !it.runs.is_empty());
        let (since, role) = (since.max(lost), if has_no_say { Some(Role::Proof) } else { new.role });
        Waiting { step, since, error, role, silent_from: (!has_run).then_some(since), ..new }
    }

    fn of_container(
        &self,
        new: Waiting<'a>,
        pod: &'a Pod,
        it: &'a Unstarted,
        progress: Option<&Progress>,
    ) -> Waiting<'a> {
        let creation = progress.and_then(|progress| progress.containers.iter().find(|known| known.name == it.name));
        let status = pod.containers.iter().find(|known| known.name == it.name).and_then(|it| it.waiting.as_ref());
        let (reason, asked) = (status.map(|(reason, _)| reason.as_str()), creation.map_or(new.since, |it| it.asked));
        let told = |step, role| {
            let error = status.map(|(_, text)| Error::once(text, new.since.max(self.restarted)));
            Waiting { step, error, reason, role, ..new.clone() }
        };
        let of_start = it.error.as_ref().map(|(text, at)| Error::once(text, at.unwrap_or(asked.max(self.restarted))));
        let error = self.logged(&pod.uid, &Action::Container(it.name.clone())).or(of_start);
        let is_under_way = creation.is_some_and(|it| it.is_under_way) && !pod.has_finished();
        match (reason, error) {
            (Some("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName"), _) => {
                told(Step::Image, None)
            }
            (Some("ImageInspectError"), _) => told(Step::Image, new.role),
            (Some("CreateContainerConfigError"), _) => told(Step::Container, new.role),
            (_, Some(error)) => {
                // The directory of a container that has run before dates its first start.
                let is_first = between(asked, error.first).is_some_and(|took| took < ONE_TRY);
                let since = if is_first { asked } else { error.first };
                let silent_from = is_under_way.then_some(since);
                Waiting { step: Step::Container, since, error: Some(error), reason, silent_from, ..new }
            }
            _ if is_under_way => Waiting { step: Step::Container, since: asked, silent_from: Some(asked), ..new },
            _ if pod.is_initialising() => Waiting { step: Step::Container, role: None, ..new },
            _ => Waiting { step: Step::Image, role: None, ..new },
        }
    }
}
