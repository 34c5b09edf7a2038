//! The files from which a snap's wrapper takes a component's flags. A shell reads them, so they are shell words.

use super::command::Flags;
use super::plan::{Launch, RunsAs};
use crate::host::HostFs;

/// The variables that snapd gives a snap's services.
pub struct Snap(pub &'static str);

impl Snap {
    pub fn programs(&self, below: &str) -> String {
        format!("/snap/{}/current/{below}", self.0)
    }

    pub fn data(&self, below: &str) -> String {
        format!("/var/snap/{}/current/{below}", self.0)
    }

    pub fn common(&self, below: &str) -> String {
        format!("/var/snap/{}/common/{below}", self.0)
    }

    pub fn launch(&self, fs: &HostFs, runs_as: RunsAs, unit: &str, file: String) -> Launch {
        // The variables name the revision and not the link to it, and so do the running flags.
        let revision = fs.locate(&self.data("")).file_name().unwrap_or_default().to_string_lossy().into_owned();
        Launch {
            flags: self.flags(&fs.text(&file).unwrap_or_default(), &revision),
            flag_file: Some(file),
            runs_as,
            unit: unit.to_owned(),
        }
    }

    fn flags(&self, text: &str, revision: &str) -> Flags {
        let mut text = text.replace("\r\n", "\n");
        // `$SNAP` goes last, since the others begin with it.
        for (name, directory) in
            [("SNAP_DATA", self.data("")), ("SNAP_COMMON", self.common("")), ("SNAP", self.programs(""))]
        {
            let directory = &directory.trim_end_matches('/').replace("/current", &format!("/{revision}"));
            text = text.replace(&format!("${{{name}}}"), directory).replace(&format!("${name}"), directory);
        }
        // A quote that is never closed costs its own line only.
        let words = shlex::split(&text).unwrap_or_else(|| text.lines().filter_map(shlex::split).flatten().collect());
        Flags::parse(&words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn argument_files_read_the_same_however_they_were_written() {
        for text in [
            "--config=/var/snap/s/7/a\n--eviction-hard=memory.available<1Gi\n",
            "--config=\"${SNAP_DATA}/a\"\r\n--eviction-hard=\"memory.available<1Gi\"\r\n",
            "# it's old: --config=/b\n--config $SNAP_DATA/a # here\n\n\t--eviction-hard 'memory.available<1Gi'",
            "--config=/b --config=${SNAP_DATA}/a \\\n  --eviction_hard=memory.available\\<1Gi",
            "--config=${SNAP_DATA}/a\n--v=\"2\n--eviction-hard=memory.available<1Gi",
        ] {
            let expected =
                Flags::of([("config", "/var/snap/s/7/a".into()), ("eviction-hard", "memory.available<1Gi".into())]);
            assert_eq!(Snap("s").flags(text, "7"), expected, "{text:?}");
        }
    }
}
