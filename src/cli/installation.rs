//! How this copy of nodeready was installed, which decides where its config is and what its service is called.

use std::path::{Path, PathBuf};

/// Where distributions mount snaps.
const SNAP_DIRECTORIES: [&str; 2] = ["/snap/", "/var/lib/snapd/snap/"];

#[derive(Debug, PartialEq)]
pub struct Installation {
    /// A path to this program that outlasts an upgrade.
    pub program: PathBuf,
    pub config_file: PathBuf,
    pub service: String,
    /// Where it is not the default.
    pub state_directory: Option<String>,
}

impl Installation {
    /// The program's path decides. `$SNAP` would not do: units run us directly, and other snaps leak theirs.
    pub fn detect() -> Installation {
        Installation::at(&std::env::current_exe().unwrap_or_else(|_| "/usr/bin/nodeready".into()))
    }

    fn at(program: &Path) -> Installation {
        let in_snap = |directory: &str| {
            let (name, rest) = program.to_str()?.strip_prefix(directory)?.split_once('/')?;
            let (_revision, inside) = rest.split_once('/')?;
            Some(Installation {
                program: format!("{directory}{name}/current/{inside}").into(),
                config_file: format!("/var/snap/{name}/common/config.toml").into(),
                service: format!("snap.{name}.daemon.service"),
                state_directory: Some(format!("/var/snap/{name}/common/state")),
            })
        };
        SNAP_DIRECTORIES.into_iter().find_map(in_snap).unwrap_or_else(|| Installation {
            program: program.to_owned(),
            config_file: "/etc/nodeready/config.toml".into(),
            service: "nodeready.service".to_owned(),
            state_directory: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snap_keeps_its_config_and_its_path_through_a_refresh() {
        let snap = Installation::at(Path::new("/var/lib/snapd/snap/nodeready/x3/usr/bin/nodeready"));
        assert_eq!(snap.program, Path::new("/var/lib/snapd/snap/nodeready/current/usr/bin/nodeready"));
        assert_eq!(snap.config_file, Path::new("/var/snap/nodeready/common/config.toml"));
        let plain = Installation::at(Path::new("/home/snap/bin/nodeready"));
        assert_eq!(plain.config_file, Path::new("/etc/nodeready/config.toml"));
    }
}
