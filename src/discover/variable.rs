//! Finds the file that gives a service an environment variable.

use super::discovery::Discovery;

/// Of the units' files. An earlier one overrides a later.
const DIRECTORIES: [&str; 3] = ["/etc/systemd", "/run/systemd", "/usr/lib/systemd"];

/// It only words a fix, so a file that cannot be read is passed over.
pub fn file_that_sets(discovery: &Discovery<'_>, unit: &str, variable: &str) -> Option<String> {
    let (fs, assignment) = (discovery.fs, format!("{variable}="));
    let with_drop_ins = |file: String| {
        let drop_ins = DIRECTORIES
            .iter()
            .flat_map(|directory| fs.list(&format!("{directory}/{file}.d")).unwrap_or_default().into_iter().rev());
        let drop_ins: Vec<String> = drop_ins.filter(|path| path.ends_with(".conf")).collect();
        drop_ins.into_iter().chain(DIRECTORIES.map(|directory| format!("{directory}/{file}")))
    };
    let environment_files = discovery
        .job
        .units
        .get(unit)
        .into_iter()
        .flat_map(|(_, command)| command.environment_files.iter().rev().cloned());
    let sets = |line: &str| {
        let mut words = line.split(|c: char| c.is_whitespace() || "\"'".contains(c));
        !line.trim_start().starts_with(['#', ';'])
            && words.any(|word| word.starts_with(&assignment) || word.contains(&format!("Environment={assignment}")))
    };
    environment_files
        .chain(with_drop_ins(format!("system/{unit}")))
        .chain(with_drop_ins("system.conf".to_owned()))
        .find(|file| fs.text(file).is_ok_and(|text| text.lines().any(sets)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::discover::Discover;
    use crate::facts::unit::{Command, Unit};
    use crate::host::fixture::Fixture;

    #[test]
    fn the_file_that_wins_is_named() {
        let files = [
            ("/etc/default/a", "# HTTPS_PROXY=old\nHTTPS_PROXY=http://p\n"),
            ("/etc/systemd/system/a.service.d/proxy.conf", "[Service]\nEnvironment=\"A=1\" \"HTTPS_PROXY=http://p\"\n"),
            ("/etc/systemd/system.conf.d/site.conf", "[Manager]\nDefaultEnvironment=HTTPS_PROXY=http://p\n"),
        ];
        let command = Command { environment_files: vec!["/etc/default/a".into()], ..Command::default() };
        let units = [("a.service".to_owned(), (Unit::default(), command))].into();
        let job = Discover { config: Default::default(), units, previous: None };
        for first in 0..=files.len() {
            let host = Fixture::with(
                &[
                    &files[first..],
                    &[("/etc/systemd/system/a.service", ";Environment=HTTPS_PROXY=x\nEnvironment=MY_HTTPS_PROXY=x")],
                ]
                .concat(),
            );
            let found = file_that_sets(&Discovery::new(&host.fs, &job), "a.service", "HTTPS_PROXY");
            assert_eq!(found.as_deref(), files.get(first).map(|(path, _)| *path));
        }
    }
}
