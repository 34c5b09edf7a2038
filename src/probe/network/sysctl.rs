//! Kernel settings, and the file that decides each at boot.

use std::collections::BTreeMap;

use crate::base::text::{file_name, one_line};
use crate::facts::network::{FORWARD_V4, Sysctl};
use crate::facts::{ProbeError, if_present};
use crate::host::HostFs;

/// A file hides those of the same name in the directories before its own. systemd reads `/etc/sysctl.conf` only
/// through a link in one of them.
const DIRECTORIES: [&str; 5] =
    ["/lib/sysctl.d", "/usr/lib/sysctl.d", "/usr/local/lib/sysctl.d", "/run/sysctl.d", "/etc/sysctl.d"];
const FORWARD_V4_ALIAS: &str = "net.ipv4.conf.all.forwarding";

pub fn value(fs: &HostFs, key: &str) -> Result<Option<String>, ProbeError> {
    Ok(if_present(fs.text(&format!("/proc/sys/{}", key.replace('.', "/"))))?.as_deref().map(one_line))
}

pub fn forwards_on_some_link(fs: &HostFs) -> Result<bool, ProbeError> {
    let links = if_present(fs.list("/proc/sys/net/ipv4/conf"))?.unwrap_or_default();
    let mut links = links.iter().filter(|link| !["all", "default", "lo"].contains(&file_name(link)));
    Ok(links.any(|link| fs.number(&format!("{link}/forwarding")) == Ok(Some(1))))
}

/// Without their present values.
pub fn at_boot(fs: &HostFs, keys: &[&str]) -> Vec<Sysctl> {
    let files = DIRECTORIES
        .iter()
        .flat_map(|directory| fs.list(directory).unwrap_or_default())
        .filter(|file| file.ends_with(".conf"));
    let by_name: BTreeMap<String, String> = files.map(|file| (file_name(&file).to_owned(), file)).collect();
    let mut at_boot = BTreeMap::new();
    for file in by_name.into_values() {
        let text = fs.text(&file).unwrap_or_default();
        for (key, value) in text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('=')) {
            let key = key.trim().trim_start_matches('-').replace('/', ".");
            let key = if key == FORWARD_V4_ALIAS { FORWARD_V4.to_owned() } else { key };
            if keys.contains(&key.as_str()) {
                at_boot.insert(key, (shown(fs, &file), one_line(value)));
            }
        }
    }
    keys.iter().map(|&key| Sysctl { key: key.to_owned(), value: None, at_boot: at_boot.remove(key) }).collect()
}

/// An editor would replace the link, so the file behind it is the one to name.
fn shown(fs: &HostFs, file: &str) -> String {
    const MAIN: &str = "/etc/sysctl.conf";
    if fs.locate(file) == fs.locate(MAIN) { MAIN } else { file }.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    #[test]
    fn the_last_name_wins_and_etc_hides_usr() {
        let host = Fixture::with(&[
            ("/proc/sys/net/ipv4/ip_forward", "0\n"),
            ("/etc/sysctl.d/10-k8s.conf", "net.ipv4.ip_forward = 1\n"),
            (
                "/usr/lib/sysctl.d/50-vendor.conf",
                "\u{feff}-net/ipv4/conf/all/forwarding\t= 0\r\n#net.ipv4.ip_forward=1\r\n",
            ),
            ("/usr/lib/sysctl.d/90-hidden.conf", "net.ipv4.ip_forward=1\n"),
            ("/etc/sysctl.d/90-hidden.conf", ""),
            ("/etc/sysctl.d/99-old.conf.bak", "net.ipv4.ip_forward=1\n"),
        ]);
        let sysctl = at_boot(&host.fs, &[FORWARD_V4]).remove(0);
        assert_eq!(
            (value(&host.fs, FORWARD_V4).unwrap(), sysctl.at_boot),
            (Some("0".into()), Some(("/usr/lib/sysctl.d/50-vendor.conf".into(), "0".into())))
        );
    }
}
