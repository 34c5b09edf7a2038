//! CRI-O's config, as its files have it for the next start, and as the running program tells it.

use std::collections::BTreeMap;

use toml::Table;

use super::command::Flags;
use super::discovery::Discovery;
use super::runtime_config::{FILE_LIMIT, RuntimeConfig, last_setting, text, texts};
use crate::base::text::bounded;
use crate::facts::kubelet::Driver;
use crate::facts::layout::NextStart;
use crate::facts::runtime::CniSettings;
use crate::host::HostFs;

/// Each with its path. A later one overrides an earlier.
pub struct CriOConfig(Vec<(String, Table)>);

impl CriOConfig {
    /// What it serves at `/config`, which has every setting.
    pub fn parse(served: &str) -> Option<CriOConfig> {
        let config = CriOConfig(vec![(String::new(), served.parse().ok()?)]);
        config.default_handler().map(|_| config)
    }

    fn text(&self, keys: &[&str]) -> Option<String> {
        text(&self.0, &[&[&["crio"], keys].concat()])
    }

    fn default_handler(&self) -> Option<String> {
        self.text(&["runtime", "default_runtime"])
    }

    /// A handler with no path runs the program of its name.
    fn programs_of(&self, handler: &str) -> Vec<String> {
        let path = |key| self.text(&["runtime", "runtimes", handler, key]);
        [path("runtime_path").unwrap_or(bounded(handler))].into_iter().chain(path("monitor_path")).collect()
    }

    pub fn handlers(&self) -> BTreeMap<String, Vec<String>> {
        let tables = self.0.iter().filter_map(|(_, it)| it.get("crio")?.get("runtime")?.get("runtimes")?.as_table());
        tables.flatten().take(FILE_LIMIT).map(|(name, _)| (bounded(name), self.programs_of(name))).collect()
    }

    /// Those that every pod needs.
    pub fn programs(&self) -> Vec<String> {
        let of_handler = self.default_handler().into_iter().flat_map(|name| self.programs_of(&name));
        of_handler.chain(self.text(&["runtime", "pinns_path"])).collect()
    }

    pub fn sandbox_image(&self) -> Option<String> {
        self.text(&["image", "pause_image"])
    }

    fn plugin_directories(&self) -> Vec<String> {
        texts(&self.0, &[&["crio", "network", "plugin_dirs"]])
    }

    pub fn cni(&self) -> Option<CniSettings> {
        let plain = |path: String| path.trim_end_matches('/').to_owned();
        Some(CniSettings {
            directory: plain(self.text(&["network", "network_dir"])?),
            program_directories: self.plugin_directories().into_iter().map(plain).collect(),
            skips_unusable: true,
            network: self.text(&["network", "cni_default_network"]),
            ..CniSettings::default()
        })
    }
}

pub fn read(discovery: &Discovery<'_>, main: &str, flags: &Flags) -> RuntimeConfig {
    let directory = flags.owned("config-dir").unwrap_or(format!("{main}.d"));
    let is_file = |path: &String| !discovery.fs.metadata(path).is_ok_and(|meta| meta.is_dir());
    let drop_ins = discovery.optional(&directory, HostFs::list).into_iter().filter(is_file);
    let read = |path: String| (path.clone(), discovery.optional(&path, HostFs::toml));
    let config = CriOConfig([main.to_owned()].into_iter().chain(drop_ins).take(FILE_LIMIT).map(read).collect());
    let setting = |flag: &str, keys: &[&str]| flags.owned(flag).or(config.text(keys));
    // CRI-O shares its storage with Podman.
    let shared = || text(&[read("/etc/containers/storage.conf".to_owned())], &[&["storage", "graphroot"]]);
    let sets_runtime = config.0.chunks(1).rfind(|file| last_setting(file, &[&["crio", "runtime"]]).is_some());
    let has_flag_for_handlers = ["default-runtime", "runtimes"].iter().any(|flag| flags.get(flag).is_some());
    RuntimeConfig {
        socket: setting("listen", &["api", "listen"]),
        data_directory: setting("root", &["root"]).or_else(shared),
        sandbox_image: config.sandbox_image(),
        cni_network: setting("cni-default-network", &["network", "cni_default_network"]),
        cni_directory: setting("cni-config-dir", &["network", "network_dir"]),
        cni_program_directories: flags
            .owned("cni-plugin-dir")
            .map_or_else(|| config.plugin_directories(), |it| vec![it]),
        settings_place: Some(sets_runtime.map_or(&directory, |file| &file[0].0).clone()),
        programs: if has_flag_for_handlers { Vec::new() } else { config.programs() },
        next_start: NextStart {
            // The directory dates the removal of a drop-in.
            files: config.0.iter().map(|(file, _)| file.clone()).chain([directory.clone()]).collect(),
            driver: setting("cgroup-manager", &["runtime", "cgroup_manager"]).and_then(|name| Driver::parse(&name)),
            missing_handler: config
                .default_handler()
                .filter(|it| !has_flag_for_handlers && !config.handlers().contains_key(it)),
            handlers: config.handlers(),
            ..NextStart::default()
        },
        ..RuntimeConfig::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_real_cri_o_tells_its_programs_and_its_only_plugin_directory() {
        let config = CriOConfig::parse(include_str!("../../tests/cri-o-config.toml")).unwrap();
        assert_eq!(config.programs(), ["/usr/bin/crun", "/usr/bin/conmon", "/usr/local/bin/pinns"]);
        let cni = config.cni().unwrap();
        assert_eq!(
            (&*cni.directory, &cni.program_directories[..]),
            ("/etc/cni/net.d", &["/opt/cni/bin".to_owned()][..])
        );
        assert!(CriOConfig::parse("404 page not found").is_none() && CriOConfig::parse("").is_none());
    }
}
