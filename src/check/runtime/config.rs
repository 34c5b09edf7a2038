//! Edits to the runtime's config that will break its next start.

use crate::base::Stage;
use crate::base::text::{quoted_list, shell_word};
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::facts::kubelet::{CGROUP_DRIVER, Driver};
use crate::facts::layout::NextStart;
use crate::facts::runtime::Runtime;
use crate::facts::{ErrorKind, ProbeError, slots};

/// containerd 1 refuses a config of a later version.
const LAST_VERSION_OF_CONTAINERD_1: i64 = 2;

pub const CONFIG: Check = Check {
    id: "runtime.config",
    title: "The runtime's config on disk will work at its next restart",
    why: "The runtime reads its config only when it starts. A wrong edit breaks the node much later, often during an upgrade.",
    stage: Stage::Runtime,
    importance: Importance::OnlyWarns,
    applies: applies::runs_containers,
    breaks: Parts::NONE,
    reasons: &[Reason::NextStartFails],
    judge: config,
};

/// Whether `file` is the running runtime's, and is one that it would refuse.
pub fn stops_next_start(view: &View<'_>, file: &str, error: &ProbeError) -> bool {
    let is_its = || view.layout.runtime.next_start.as_ref().is_some_and(|next| next.files.iter().any(|it| it == file));
    error.kind == ErrorKind::Invalid && is_its() && view.if_current(&slots::RUNTIME).is_some()
}

fn config(view: &View<'_>) -> Findings {
    let layout = &view.layout.runtime;
    let Some(next) = &layout.next_start else {
        return Finding::skip(format!("nodeready does not check the config of this {}", layout.name)).into();
    };
    // A runtime that has read the file already is judged by what it does.
    let Some(running) = view.if_current(&slots::RUNTIME) else {
        return Finding::skip(format!("{} does not answer", layout.name)).into();
    };
    let warn = |harm: &str| {
        Finding::warn(Reason::NextStartFails, format!("after its next restart, {} {harm}", layout.name))
            .since(next.edited)
    };
    if let Some((file, error)) = view.layout.unparsed.iter().find(|(file, error)| stops_next_start(view, file, error)) {
        let finding = warn(&format!("will not start, because {file} cannot be read or parsed"));
        return finding.with_error(error).fix(format!("Fix {}, or undo the edit", shell_word(file))).into();
    }
    let undo = format!(
        "Undo the edit in {}",
        quoted_list(if next.edited_files.is_empty() { &next.files } else { &next.edited_files })
    );
    let flaws = flaws(view, next, running).into_iter().map(|harm| warn(&harm).fix(&undo));
    Ok(flaws.chain([Finding::pass(format!("no edit that would break {} was found", layout.name))]).collect())
}

fn flaws(view: &View<'_>, next: &NextStart, running: &Runtime) -> Vec<String> {
    let layout = &view.layout.runtime;
    if next.edited.is_none() {
        return Vec::new();
    }
    if let Some((file, plugin)) = &layout.cri_disabled_by {
        return vec![format!("will not serve CRI, because {file} has {plugin} in disabled_plugins")];
    }
    if let Some(version) =
        layout.config_version.filter(|version| running.is_containerd_1() && *version > LAST_VERSION_OF_CONTAINERD_1)
    {
        return vec![format!("will not start, because it cannot read a config with version = {version}")];
    }
    let kubelet = view.layout.kubelet.on_disk.settings.text(&CGROUP_DRIVER).and_then(|name| Driver::parse(&name));
    // Changing both is a migration.
    let driver =
        next.driver.filter(|driver| running.driver.is_some_and(|now| now != *driver) && kubelet != Some(*driver));
    let driver = driver.map(|driver| {
        let key = if running.is_cri_o() { "cgroup_manager" } else { "SystemdCgroup" };
        format!("will use the {} cgroup driver ({key}), and the kubelet will not", driver.name())
    });
    let own = if running.is_cri_o() { of_cri_o(next, running) } else { of_containerd(view, next) };
    driver.into_iter().chain(own).collect()
}

fn of_cri_o(next: &NextStart, running: &Runtime) -> Vec<String> {
    // It defines one of these by itself, and which depends on its version.
    let is_built_in = |name: &&String| {
        ["crun", "runc"].contains(&name.as_str()) && running.handlers.as_ref().is_none_or(|it| it.contains_key(*name))
    };
    let handler = next.missing_handler.as_ref().filter(|name| !is_built_in(name));
    let handler =
        handler.map(|name| format!("will not start, because default_runtime is {name}, which is not defined"));
    let program =
        next.missing_program.as_ref().map(|name| format!("will not start, because its program {name} does not exist"));
    handler.or(program).into_iter().collect()
}

fn of_containerd(view: &View<'_>, next: &NextStart) -> Vec<String> {
    let flaws = [
        view.layout.runtime.registries.refused_file().map(|file| {
            format!("will not serve CRI, because {file} has registry.mirrors or configs.tls beside config_path")
        }),
        next.missing_import
            .as_ref()
            .map(|file| format!("will not start, because it imports {file}, which does not exist")),
        next.missing_handler
            .as_ref()
            .map(|name| format!("will not serve CRI, because default_runtime_name is {name}, which is not defined")),
        next.missing_program
            .as_ref()
            .map(|name| format!("will start no container, because its BinaryName {name} does not exist")),
    ];
    flaws.into_iter().flatten().collect()
}
