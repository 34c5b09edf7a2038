//! The commands and places that fixes name, in this host's own terms.

use super::View;
use crate::base::text::shell_word;
use crate::facts::kubelet::{Field, POD_LOGS_DIR};

impl<'a> View<'a> {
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
        let kubelet = &self.layout.kubelet;
        kubelet
            .log_file
            .as_ref()
            .map_or_else(|| read_journal(&kubelet.unit), |file| format!("tail -n 50 {}", shell_word(file)))
    }

    /// Where the operator changes the kubelet's settings.
    pub fn kubelet_settings_place(&self) -> &'a str {
        let layout = self.layout;
        layout
            .advice
            .kubelet_settings
            .as_deref()
            .or(layout.kubelet.config_file.as_deref())
            .unwrap_or("the kubelet's configuration")
    }

    /// What the operator calls a kubelet setting there.
    pub fn kubelet_setting(&self, field: &Field) -> String {
        if self.layout.advice.takes_flags { format!("--{}", field.flag) } else { field.name.to_owned() }
    }

    pub fn kubectl(&self) -> &'a str {
        self.layout.advice.kubectl.as_deref().unwrap_or("kubectl")
    }

    pub fn crictl(&self) -> String {
        format!(
            "{} --runtime-endpoint {}",
            self.layout.advice.crictl.as_deref().unwrap_or("crictl"),
            shell_word(&format!("unix://{}", self.layout.runtime.socket))
        )
    }
}

pub fn restart(unit: &str) -> String {
    format!("systemctl restart {}", shell_word(unit))
}

pub fn read_journal(unit: &str) -> String {
    format!("journalctl -u {} -n 50 --no-pager", shell_word(unit))
}
