//! The hosts to which a check can apply.

use crate::facts::layout::{EtcdMode, Layout};

pub fn always(_: &Layout) -> bool {
    true
}

pub fn runs_control_plane(layout: &Layout) -> bool {
    runs_apiserver(layout) || uses_etcd(layout)
}

pub fn runs_pods(layout: &Layout) -> bool {
    layout.role.runs_pods()
}

pub fn runs_containers(layout: &Layout) -> bool {
    layout.role.runs_pods() || layout.etcd.mode == EtcdMode::StaticPod
}

pub fn runs_apiserver(layout: &Layout) -> bool {
    layout.role.runs_apiserver()
}

pub fn uses_etcd(layout: &Layout) -> bool {
    layout.etcd.mode != EtcdMode::None
}
