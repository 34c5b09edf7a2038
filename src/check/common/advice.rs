//! The commands and places that fixes name, in this host's own terms.

use crate::base::text::shell_word;
use crate::check::distributions::{self, Advice};
use crate::check::{Finding, FixStep, Reason, View};
use crate::facts::ErrorKind;
use crate::facts::kubelet::{Field, POD_LOGS_DIR};
use crate::facts::layout::{Endpoint, Identity, Trust};

pub const READ_KERNEL_WARNINGS: &str = "journalctl -k -p warning -n 50 --no-pager";

impl View<'_> {
    /// A command that needs neither a container's id nor a runtime that answers. `pod` is `namespace/name`.
    pub fn read_container_log(&self, pod: &str, container: &str) -> String {
        let directory = self.kubelet_settings().text(&POD_LOGS_DIR).unwrap_or_default();
        format!(
            "tail -n 30 {}*/{}/*.log",
            shell_word(&format!("{directory}/{}_", pod.replace('/', "_"))),
            shell_word(container)
        )
    }

    pub fn read_kubelet_log(&self) -> String {
        match &self.layout.kubelet.log_file {
            Some(file) => format!("tail -n 50 {}", shell_word(file)),
            None => read_journal(&self.layout.kubelet.unit),
        }
    }

    pub fn search_kubelet_log(&self, text: &str) -> String {
        match &self.layout.kubelet.log_file {
            Some(file) => format!("grep {} {} | tail -n 50", shell_word(text), shell_word(file)),
            None => format!("{} -g {}", self.read_kubelet_log(), shell_word(text)),
        }
    }

    /// Distributions are found by their units, so without systemd one that is there may be missed.
    pub fn not_installed(&self, summary: &str, fix: impl Into<FixStep>) -> Finding {
        if self.systemd().is_err_and(|error| error.kind == ErrorKind::Unimplemented) {
            let summary = format!(
                "{summary}, as far as nodeready can tell: this host does not run systemd, which nodeready needs"
            );
            return Finding::fail(Reason::NotInstalled, summary).fix("Run nodeready on a Kubernetes host with systemd");
        }
        Finding::fail(Reason::NotInstalled, summary).fix(fix)
    }

    pub fn advice(&self) -> Advice {
        distributions::advice(self.layout)
    }

    /// Where the operator changes the kubelet's settings.
    pub fn kubelet_settings_place(&self) -> String {
        let file = self.layout.kubelet.config_file.as_deref().map(shell_word);
        self.advice().kubelet_settings.or(file).unwrap_or("the kubelet's configuration".to_owned())
    }

    pub fn runtime_settings_place(&self) -> String {
        let runtime = &self.layout.runtime;
        let file =
            Some(runtime.settings_place.as_ref().unwrap_or(&runtime.config_file)).filter(|file| !file.is_empty());
        let place = file.map_or("the runtime's config".to_owned(), |file| shell_word(file));
        if runtime.config_file.starts_with("/usr/share/") {
            format!(
                "a copy of {} at {place}, which the unit's --config then has to name",
                shell_word(&runtime.config_file)
            )
        } else {
            place
        }
    }

    /// Up to the subcommand.
    pub fn etcdctl(&self) -> String {
        let etcd = &self.layout.etcd;
        let urls: Vec<String> = etcd.clients.iter().map(|client| client.url.clone()).collect();
        let mut flags = vec![("endpoints", if etcd.grpc_urls.is_empty() { &urls } else { &etcd.grpc_urls }.join(","))];
        if let Some(Endpoint { trust: Trust::Files(files), identity, .. }) = etcd.clients.first() {
            flags.extend(files.first().map(|ca| ("cacert", ca.clone())));
            if let Some(Identity::Files { certificate, key }) = identity {
                flags.extend([("cert", certificate.clone()), ("key", key.clone())]);
            }
        }
        flags
            .into_iter()
            .fold("etcdctl".to_owned(), |command, (flag, value)| format!("{command} --{flag}={}", shell_word(&value)))
    }

    /// What the operator calls a kubelet setting there.
    pub fn kubelet_setting(&self, field: &Field) -> String {
        if self.advice().takes_flags { format!("--{}", field.flag) } else { field.name.to_owned() }
    }

    pub fn fix_by_setting(&self, finding: Finding, field: &Field, value: &str) -> Finding {
        let edit = format!("Set {} in {} to {value}", self.kubelet_setting(field), self.kubelet_settings_place());
        finding.fix(edit).run(restart(&self.layout.kubelet.unit))
    }

    pub fn kubectl(&self) -> String {
        self.advice().kubectl.filter(|_| self.layout.role.runs_apiserver()).unwrap_or("kubectl".to_owned())
    }

    pub fn crictl(&self) -> String {
        format!(
            "{} --runtime-endpoint {}",
            self.advice().crictl.as_deref().unwrap_or("crictl"),
            shell_word(&format!("unix://{}", self.layout.runtime.socket))
        )
    }
}

pub fn restart(unit: &str) -> String {
    format!("systemctl restart {}", shell_word(unit))
}

/// What is at `to` already is kept, under a numbered name. Both are shell words.
pub fn move_aside(from: &str, to: &str) -> String {
    format!("mv {from} {to} --backup=numbered")
}

/// The line before it may lack its newline.
pub fn append_line(line: &str, file: &str) -> String {
    format!(r"printf '\n%s\n' {} >> {}", shell_word(line), shell_word(file))
}

pub fn read_journal(unit: &str) -> String {
    format!("journalctl -u {} -n 50 --no-pager", shell_word(unit))
}
