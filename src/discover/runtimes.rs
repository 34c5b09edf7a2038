//! What each container runtime calls its unit, and where it keeps its files.

use super::runtime_config::{self, Reader};

pub struct KnownRuntime {
    pub name: &'static str,
    pub unit: &'static str,
    pub socket: &'static str,
    pub program: &'static str,
    pub config_file: &'static str,
    pub data_directory: &'static str,
    pub read_config: Reader,
}

pub const CONTAINERD: KnownRuntime = KnownRuntime {
    name: "containerd",
    unit: "containerd.service",
    socket: "/run/containerd/containerd.sock",
    program: "containerd",
    config_file: "/etc/containerd/config.toml",
    data_directory: "/var/lib/containerd",
    read_config: runtime_config::containerd,
};

pub const CRI_O: KnownRuntime = KnownRuntime {
    name: "CRI-O",
    unit: "crio.service",
    socket: "/run/crio/crio.sock",
    program: "crio",
    config_file: "/etc/crio/crio.conf",
    data_directory: "/var/lib/containers/storage",
    read_config: super::cri_o::read,
};

pub const DOCKER_UNIT: &str = "docker.service";

pub const CRI_DOCKERD: KnownRuntime = KnownRuntime {
    name: "cri-dockerd",
    unit: "cri-docker.service",
    socket: "/run/cri-dockerd.sock",
    program: "cri-dockerd",
    config_file: "/etc/docker/daemon.json",
    data_directory: "/var/lib/docker",
    read_config: runtime_config::cri_dockerd,
};

pub const RUNTIMES: &[KnownRuntime] = &[CONTAINERD, CRI_O, CRI_DOCKERD];
