//! A registry's `hosts.toml` that containerd passes over without a word to the pod.

use crate::base::text::{join, parent, shell_word};
use crate::check::advice::restart;
use crate::check::{Finding, Reason, View};
use crate::facts::needs::Need;
use crate::facts::registries::{ConfigPath, RegistryDirectory};
use crate::facts::{ErrorKind, slots};

pub fn ignored(view: &View<'_>) -> Vec<Finding> {
    let directories = view.last(&slots::MIRRORS).into_iter().flatten().filter(|it| it.hosts_file.is_some());
    directories.filter_map(|directory| judge(view, directory)).collect()
}

fn judge(view: &View<'_>, directory: &RegistryDirectory) -> Option<Finding> {
    let (layout, running) = (&view.layout.runtime, view.last(&slots::RUNTIME).filter(|it| !it.is_cri_o())?);
    let (path, above, file) =
        (ConfigPath::of(layout, running)?, parent(&directory.path), join(&directory.path, "hosts.toml"));
    let warn = |why: &str| {
        Finding::warn(Reason::MirrorsIgnored, format!("containerd ignores {file}, and so its mirrors and CAs: {why}"))
    };
    let set_path = |why: &str| {
        let old_tables =
            if layout.registries.old_tables_file.is_some() { ", and remove registry.mirrors there" } else { "" };
        let fix = format!(
            "Set the registry's config_path to {} in {}{old_tables}",
            shell_word(above),
            view.runtime_settings_place()
        );
        warn(why).fix(fix).run(restart(&layout.unit))
    };
    let finding = match directory.hosts_file.as_ref()? {
        _ if path.directories.is_empty() && layout.registries.config_path.is_some() => {
            warn("it was started before config_path was set").run(restart(&layout.unit))
        }
        _ if path.directories.is_empty() => set_path("its config_path is not set"),
        // That one may be left over, or be meant for ctr.
        _ if !path.directories.iter().any(|it| it == above) => return None,
        _ if path.is_not_split => set_path("from 2.1 on, it takes a config_path with a colon for one directory"),
        Err(error) if error.kind == ErrorKind::Invalid => warn("the file is not valid")
            .with_error(error)
            .fix(format!("Correct {}. No restart is needed", shell_word(&file))),
        _ => return None,
    };
    Some(finding.lacking(Need::Registry(directory.registry.clone())))
}
