//! A temporary directory that stands for a host's root, with a config that confines nodeready to it.

use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;

use crate::program::{self, Daemon, Outcome, Report};

pub struct Directory {
    pub config: String,
    root: tempfile::TempDir,
}

impl Directory {
    /// A host with cgroup v2, and with neither systemd nor Kubernetes.
    pub fn bare() -> Directory {
        // A socket's path may be only about a hundred bytes long.
        let root = tempfile::tempdir_in("/tmp").unwrap();
        let directory = Directory { config: root.path().join("config.toml").display().to_string(), root };
        directory.configure("");
        // These two look at the real machine, whose disk may be full and where the tests may not be root.
        directory.write("/conf.d/00-machine.toml", "checks.host.disk = 'off'\nchecks.host.inotify = 'off'\n");
        // No kubelet here would start one.
        directory.write("/conf.d/00-canary.toml", "canary.automatic = false\n");
        directory.write("/proc/meminfo", include_str!("../../meminfo.txt"));
        directory.write("/proc/loadavg", "0 0 0 1/100 100\n");
        directory.write("/proc/sys/kernel/pid_max", "32768\n");
        directory.write("/proc/sys/net/ipv4/ip_forward", "1\n");
        directory.write("/proc/sys/kernel/hostname", "n1\n");
        directory.write("/proc/1/mountinfo", "30 1 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
        directory.cgroup("", "cpuset cpu memory pids");
        directory
    }

    pub fn configure(&self, more: &str) {
        self.configure_on("'127.0.0.1:0'", more);
    }

    pub fn configure_on(&self, addresses: &str, more: &str) {
        let root = self.root.path().display();
        self.write(
            "/config.toml",
            &format!(
                "host.root = '{root}'\nhttp.listen = [{addresses}]\nhttp.control-socket = '{root}/control.sock'\n{more}"
            ),
        );
    }

    /// Makes the directory that holds it, too.
    pub fn path(&self, path: &str) -> PathBuf {
        let path = self.root.path().join(path.trim_start_matches('/'));
        std::fs::DirBuilder::new().recursive(true).mode(0o755).create(path.parent().unwrap()).unwrap();
        path
    }

    /// Replaces the file at once, since a daemon may be reading it.
    pub fn write(&self, path: &str, text: &str) {
        let draft = self.path("/draft");
        std::fs::write(&draft, text).unwrap();
        std::fs::set_permissions(&draft, std::fs::Permissions::from_mode(0o644)).unwrap();
        std::fs::rename(draft, self.path(path)).unwrap();
    }

    pub fn program(&self, path: &str, script: &str) {
        self.write(path, &format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(self.path(path), std::fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn remove(&self, path: &str) {
        std::fs::remove_file(self.path(path)).unwrap();
    }

    /// Puts something in the file's place that cannot be read, even by root.
    pub fn spoil(&self, path: &str) {
        let _ = std::fs::remove_file(self.path(path));
        std::fs::create_dir(self.path(path)).unwrap();
    }

    pub fn restore(&self, path: &str, text: &str) {
        std::fs::remove_dir(self.path(path)).unwrap();
        self.write(path, text);
    }

    pub fn cgroup(&self, path: &str, controllers: &str) {
        self.write(&format!("/sys/fs/cgroup{path}/cgroup.controllers"), controllers);
        self.write(&format!("/sys/fs/cgroup{path}/cgroup.subtree_control"), "");
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        program::run(&[arguments, &["--config", &self.config]].concat())
    }

    pub fn check(&self) -> Report {
        self.run(&["check", "--output", "json"]).report()
    }

    pub fn serve(&self) -> Daemon {
        Daemon::start(&self.config, None)
    }

    #[track_caller]
    pub fn serve_until_ready(&self) -> Daemon {
        let daemon = self.serve();
        let answer = daemon.get("/ready?wait=30s");
        assert_eq!(answer.code, 200, "{}", answer.body);
        daemon
    }
}
