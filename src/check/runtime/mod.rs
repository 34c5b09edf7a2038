//! The container runtime's checks.

pub mod config;
pub mod exec;
pub mod handlers;
pub mod layers;
pub mod programs;
pub mod sandbox_image;

use crate::base::Stage;
use crate::base::text::{mentions, shell_word};
use crate::check::advice::{read_journal, restart};
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, Status, View, applies, joined, unit};
use crate::facts::kubelet::{DRIVER_FROM_CRI, Driver};
use crate::facts::runtime::{Program, Runtime};
use crate::facts::{ErrorKind, ProbeError, slots};

/// From this minor version on, the kubelet takes the driver that the runtime announces.
const FOLLOWS_RUNTIME_FROM: u32 = 31;

pub const UNIT: Check = Check {
    id: "runtime.unit",
    title: "The container runtime's unit runs",
    why: "Without the runtime no container starts, and the kubelet soon gives up.",
    stage: Stage::Runtime,
    importance: Importance::Essential,
    applies: applies::runs_containers,
    breaks: Parts::RUNTIME_UNIT,
    reasons: &joined::<11>(&[&[Reason::NotInstalled], unit::DOWN, &[Reason::StoreDamaged, Reason::NotEnabled]]),
    judge: unit,
};

fn unit(view: &View<'_>) -> Findings {
    let runtime = &view.layout.runtime;
    if let Some(finding) = unit::judged_elsewhere(view, &runtime.unit, Parts::RUNTIME_UNIT, &runtime.name) {
        return finding.into();
    }
    let answers = view.if_current(&slots::RUNTIME).is_some();
    if runtime.unit_is_guessed {
        return Finding::skip(format!(
            "the unit of {} is not known; set runtime.unit to have it checked",
            runtime.name
        ))
        .into();
    }
    if !runtime.installed && !answers {
        return view
            .not_installed("no container runtime is installed", "Install containerd or CRI-O")
            .evidence(format!("found neither {} nor {}", runtime.unit, runtime.socket))
            .into();
    }
    let judged = unit::judge(view, &runtime.unit);
    let has_died = unit::tells_of_death(&judged);
    if has_died && let Some(damaged) = layers::damaged_database(view, &judged) {
        return damaged.into();
    }
    let blames_cgroups = || view.exit_message(&runtime.unit).is_some_and(|it| mentions(&it.line, &["cgroup"]));
    let finding = match judged {
        finding if runtime.bundled && !view.layout.kubelet.joined => finding.suspects(Parts::KUBELET_UNIT),
        finding if finding.reason == Some(Reason::UnitMissing) && answers => finding.lowered(),
        finding => finding.suspects_if(has_died && blames_cgroups(), Parts::CGROUPS),
    };
    finding.into()
}

pub const CRI: Check = Check {
    id: "runtime.cri",
    title: "The runtime answers over CRI and can start containers",
    why: "An active unit may hang, have CRI turned off, or lack runc.",
    breaks: Parts::CRI,
    reasons: &[
        Reason::NotListening,
        Reason::NotResponding,
        Reason::CriPluginDisabled,
        Reason::Unhealthy,
        Reason::OciRuntimeMissing,
        Reason::Untrusted,
    ],
    judge: cri,
    ..UNIT
};

fn cri(view: &View<'_>) -> Findings {
    let layout = &view.layout.runtime;
    if let Some(error) = view.last_error(&slots::RUNTIME).filter(|it| it.kind == ErrorKind::Untrusted) {
        let finding = Finding::fail(Reason::Untrusted, format!("a user other than root listens at {}", layout.socket));
        let fix = format!("ss -xlp src {}", shell_word(&layout.socket));
        return finding
            .with_error(error)
            .fix_with("Find that process and stop it, and move the socket to a directory that only root can write", fix)
            .into();
    }
    let runtime = match view.answer(&slots::RUNTIME, &layout.socket).map_err(|it| it.suspects(Parts::RUNTIME_UNIT))? {
        Ok(runtime) => runtime,
        Err(error) => return silent(view, &error).into(),
    };
    let not_ready = runtime.not_ready.iter().map(|why| {
        Finding::fail(Reason::Unhealthy, format!("{} says that it is not ready", layout.name))
            .quoting([why])
            .fix_with("See why", read_journal(&layout.unit))
    });
    let missing = runtime.programs.iter().filter(|program| program.found.is_none()).map(|program| lacks(view, program));
    let pass = Finding::pass(format!("{} {} answers at {}", runtime.name, runtime.version, layout.socket));
    Ok(not_ready.chain(missing).chain([pass]).collect())
}

fn lacks(view: &View<'_>, program: &Program) -> Finding {
    let (runtime, name) = (&view.layout.runtime, &program.name);
    Finding::fail(
        Reason::OciRuntimeMissing,
        format!("{} can start no container, since {name} is missing or not executable", runtime.name),
    )
    .evidence_from((!program.searched.is_empty()).then(|| format!("searched {}", program.searched.join(":"))))
    .fix(format!("Install {name}, or correct its path in {}", view.runtime_settings_place(), name = shell_word(name)))
    .breaks(Parts::SPAWNING)
}

fn silent(view: &View<'_>, error: &ProbeError) -> Finding {
    let crate::facts::layout::Runtime { name, unit, socket, cri_disabled_by, registries, .. } = &view.layout.runtime;
    let fail = |reason, summary: String| Finding::fail(reason, summary).with_error(error);
    let finding = match (error.kind, cri_disabled_by) {
        (ErrorKind::Unimplemented, Some((file, plugin))) => {
            return Finding::fail(Reason::CriPluginDisabled, format!("{name} runs with its CRI plugin disabled"))
                .evidence(format!("{file}: disabled_plugins holds \"{plugin}\""))
                .fix(format!("Remove {} from disabled_plugins in {}", shell_word(plugin), shell_word(file)))
                .run(restart(unit));
        }
        (ErrorKind::Unimplemented, None) if registries.refused_file().is_some() => {
            let file = registries.refused_file().unwrap_or_default();
            let summary = format!(
                "{name} does not serve CRI, since it refuses registry.mirrors or configs.tls beside config_path"
            );
            return fail(Reason::CriPluginDisabled, summary)
                .fix(format!(
                    "Remove those tables from {}, and put their settings in hosts.toml files below config_path",
                    shell_word(file)
                ))
                .run(restart(unit));
        }
        (ErrorKind::Unimplemented, None) => {
            let log = format!("journalctl -b -u {}", shell_word(unit));
            fail(Reason::CriPluginDisabled, format!("{name} runs but does not serve CRI v1"))
                .fix_with("If its config has changed since it started", restart(unit))
                .fix_with("Or, if it has not, look for a plugin that failed to load", log)
        }
        (ErrorKind::Missing | ErrorKind::Refused, _) => {
            fail(Reason::NotListening, format!("nothing listens at {socket}"))
                .fix(format!("Make {}'s socket and the kubelet's containerRuntimeEndpoint agree", shell_word(name)))
                .run(restart(unit))
        }
        (ErrorKind::Timeout | ErrorKind::Closed, _) => {
            fail(Reason::NotResponding, format!("{name} does not answer at {socket}")).run(restart(unit))
        }
        _ => fail(Reason::Unhealthy, format!("{name} answers with an error at {socket}"))
            .fix_with("See why", read_journal(unit)),
    };
    finding.suspects(Parts::RUNTIME_UNIT).suspects_if(error.needs_repeating(), Parts::FILESYSTEM.and(Parts::MEMORY))
}

pub const DRIVER: Check = Check {
    id: "runtime.cgroup-driver",
    title: "The runtime and the kubelet use one cgroup driver",
    why: "With two drivers, system pods restart every few minutes.",
    stage: Stage::Runtime,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::SPAWNING,
    reasons: &[Reason::DriverMismatch],
    judge: cgroup_driver,
};

fn cgroup_driver(view: &View<'_>) -> Findings {
    let name = &view.layout.runtime.name;
    let subject = format!("{name}'s cgroup driver");
    let runtime = view.value(&slots::RUNTIME, &subject).map_err(|it| it.suspects(Parts::RUNTIME))?;
    let Some(driver) = runtime.driver else {
        return Finding::skip(format!("{name} does not report its cgroup driver")).into();
    };
    let configured = view.kubelet_is_configured();
    let kubelet = view.kubelet_driver();
    // kubeadm will give a kubelet that has no config yet the systemd driver.
    let kubelet = kubelet.filter(|_| configured).unwrap_or(Driver::Systemd);
    let finding = if kubelet == driver && configured {
        Finding::pass(format!("{name} and the kubelet both use the {} driver", driver.name()))
    } else if kubelet == driver {
        Finding::pass(format!("{name} uses the {} driver", driver.name()))
    } else if kubelet_follows(view, runtime, driver) {
        Finding::pass(format!("the kubelet takes the {} driver from {name}", driver.name()))
    } else {
        let status = if configured { Status::Fail } else { Status::Warn };
        Finding { status, ..mismatch(view, runtime, driver, kubelet) }
    };
    finding.into()
}

fn kubelet_follows(view: &View<'_>, runtime: &Runtime, driver: Driver) -> bool {
    let by_version = view.last_node().and_then(|node| node.kubelet_minor()).map(|minor| minor >= FOLLOWS_RUNTIME_FROM);
    let follows = view.kubelet_settings().switch(&DRIVER_FROM_CRI).or(by_version).unwrap_or(true);
    // It asks once, at its start. Its tree shows which answer it got.
    let cgroups = view.last(&slots::CGROUPS);
    let asked_too_early = view.kubelet_answers()
        && cgroups.is_some_and(|cgroups| !cgroups.has_tree(driver) && cgroups.trees.iter().any(|tree| tree.exists));
    runtime.announces_driver && follows && !asked_too_early
}

fn mismatch(view: &View<'_>, runtime: &Runtime, driver: Driver, kubelet: Driver) -> Finding {
    let layout = &view.layout.runtime;
    let verb = if view.kubelet_is_configured() { "uses" } else { "will by default use" };
    let summary =
        format!("{} uses the {} cgroup driver, but the kubelet {verb} {}", layout.name, driver.name(), kubelet.name());
    let setting = match &runtime.driver_table {
        Some(table) => format!("SystemdCgroup = {} under {}", kubelet == Driver::Systemd, shell_word(table)),
        None => format!("the cgroup manager to \"{}\"", kubelet.name()),
    };
    Finding::fail(Reason::DriverMismatch, summary)
        .fix(format!("Set {setting} in {}", view.runtime_settings_place()))
        .run(restart(&layout.unit))
        .fix("If pods were started with the other driver, drain the node and reboot")
}
