//! PID 1, through which every pod's cgroup is made under the systemd driver.

use crate::base::Stage;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::facts::kubelet::Driver;
use crate::facts::{ErrorKind, slots};

pub const INIT: Check = Check {
    id: "host.systemd",
    title: "systemd answers",
    why: "Every service keeps running when PID 1 hangs, and under the systemd cgroup driver no new pod gets a cgroup.",
    stage: Stage::Host,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::SPAWNING.and(Parts::INIT),
    reasons: &[Reason::NotResponding, Reason::NoSystemd],
    judge: init,
};

fn init(view: &View<'_>) -> Findings {
    let error = match view.answer(&slots::SYSTEMD, "systemd")? {
        Ok(_) => return Finding::pass("systemd answers").into(),
        Err(error) if error.kind == ErrorKind::Timeout => error,
        Err(error) if error.kind == ErrorKind::Unimplemented && view.layout.kubelet.installed => {
            let finding = Finding::warn(
                Reason::NoSystemd,
                "this host does not run systemd, and nodeready supports only hosts that do",
            );
            return finding
                .fix("Do not rely on nodeready here. It checks no service, and may detect the wrong distribution")
                .into();
        }
        // The checks of the units tell of a bus that stays away.
        Err(_) => return Finding::skip("systemd cannot be asked").into(),
    };

    let driver = view.last(&slots::RUNTIME).and_then(|runtime| runtime.driver).or(view.kubelet_driver());
    let finding = match driver {
        Some(Driver::Systemd) => {
            Finding::fail(Reason::NotResponding, "systemd (PID 1) does not answer, so new pods get no cgroup")
        }
        _ => Finding::warn(Reason::NotResponding, "systemd (PID 1) does not answer"),
    };
    finding
        .with_error(&error)
        .fix_with("If PID 1 is frozen, thaw it", "echo 0 > /sys/fs/cgroup/init.scope/cgroup.freeze")
        .fix_with("Or, if it is not frozen, make systemd re-execute itself", "kill -TERM 1")
        .fix("If that does not help, or if D-Bus hangs, drain the node and reboot")
        .suspects(Parts::RESOURCES)
        .into()
}
