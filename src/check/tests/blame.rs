use super::stuck::*;
use super::*;
use crate::check::Fault;
use crate::facts::starts::{Action, Step};
use crate::report::{Known, Pods};

/// A change that leaves one pod waiting, its step, whose fault that is, and words of the summary.
type Blamed = (fn(&mut World), Step, Fault, &'static str);

#[test]
fn each_waiting_pod_has_its_step_and_whose_fault_it_is() {
    #[rustfmt::skip]
    let cases: &[Blamed] = &[
        (|w| fail_volume(w, Action::Volume, "secret \"db\" not found"), Step::Volumes, Fault::Pod, "the Secret db does not exist"),
        (|w| tell(w, "CreateContainerConfigError", "secret \"db\" not found"), Step::Container, Fault::Pod, "the Secret db does not exist"),
        (|w| tell(w, "CreateContainerConfigError", "secret \"\u{1b}[2J\" not found"), Step::Container, Fault::Pod, "the Secret that it names"),
        (|w| fail_volume(w, Action::Volume, "failed to fetch token: x"), Step::Volumes, Fault::Cluster, "API server"),
        (|w| tell(w, "ErrImagePull", "a.io/x:1: not found"), Step::Image, Fault::Pod, "no image of that name"),
        (|w| tell(w, "ErrImagePull", "x"), Step::Image, Fault::Unknown, "cannot be pulled"),
        (|w| await_image(w, 5), Step::Image, Fault::Unknown, "waits for its image"),
        (|w| fail_container(w, 5, NO_COMMAND), Step::Container, Fault::Pod, "its command cannot be run"),
        (|w| fail_container(w, 5, r#"container create failed: time="x" level=error msg="exec: \"app\": executable file not found in $PATH""#), Step::Container, Fault::Pod, "its command"),
        (|w| fail_container(w, 5, NO_PARSER), Step::Container, Fault::Unknown, "no canary has shown yet"),
        (|w| { fail_container(w, 5, "x"); start_canary(w); }, Step::Container, Fault::Pod, "a canary gets through"),
        (|w| { fail_container(w, 5, "x"); fail_canary(w, Step::Container, NO_PARSER) }, Step::Container, Fault::Node, "AppArmor"),
        (|w| { fail_container(w, 5, NO_COMMAND); fail_canary(w, Step::Container, "x") }, Step::Container, Fault::Pod, "its command"),
        (|w| { fail_sandbox(w, 5, "a: not a directory"); fail_canary(w, Step::Sandbox, "b: not a directory") }, Step::Sandbox, Fault::Node, "get no sandbox"),
        (|w| { fail_sandbox(w, 5, "x"); fail_canary(w, Step::Sandbox, "Unauthorized") }, Step::Sandbox, Fault::Cluster, "get no sandbox"),
        (|w| { fail_sandbox(w, 5, "x"); value(&mut w.facts.network).cni.plugins[0].found = None }, Step::Sandbox, Fault::Node, "bridge"),
    ];
    for (row, (change, step, fault, words)) in cases.iter().enumerate() {
        let mut world = World::healthy();
        allow_canary(&mut world);
        change(&mut world);
        let report = &world.report();
        let World { facts, config, now, state } = &world;
        let list = Pods::of(Known { facts, config, starts: state.starts(), report, now: *now }, None).unwrap();
        let [pod] = list.pods.as_slice() else { panic!("row {row}: {list:?}") };
        assert_eq!((&*pod.pod, pod.step, pod.fault), ("shop/web-1", *step, *fault), "row {row}");
        assert!(pod.summary.contains(words) && !pod.steps.is_empty(), "row {row}: {pod:?}");
    }
}
