//! The swap that is on, and what turns it on at boot.

use crate::base::text::{bounded, file_name};
use crate::facts::host::Swap;
use crate::facts::{ProbeError, if_present};
use crate::host::HostFs;

const UNIT_DIRECTORIES: [&str; 4] =
    ["/etc/systemd/system", "/run/systemd/generator", "/run/systemd/generator.late", "/usr/lib/systemd/system"];

pub fn active(fs: &HostFs) -> Result<Vec<Swap>, ProbeError> {
    // A kernel that was built without swap has no such file.
    let table = if_present(fs.text("/proc/swaps"))?.unwrap_or_default();
    let devices = table.lines().skip(1).filter_map(|line| line.split_whitespace().next()).map(unescape);
    let swap = |device: String| {
        let fstab = fstab_line(fs, &device);
        Swap { unit: fstab.is_none().then(|| unit(fs, &device)).flatten(), fstab, device }
    };
    Ok(devices.map(swap).collect())
}

fn unescape(field: &str) -> String {
    field.replace("\\040", " ")
}

fn is_same(fs: &HostFs, name: &str, device: &str) -> bool {
    let path = match name.split_once('=') {
        Some((tag @ ("UUID" | "LABEL" | "PARTUUID" | "PARTLABEL"), value)) => {
            format!("/dev/disk/by-{}/{}", tag.to_lowercase(), value.trim_matches('"'))
        }
        _ => unescape(name),
    };
    fs.locate(&path) == fs.locate(device)
}

fn fstab_line(fs: &HostFs, device: &str) -> Option<(usize, String)> {
    let fstab = fs.text("/etc/fstab").ok()?;
    let (index, line) =
        fstab.lines().enumerate().find(|(_, line)| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, _, "swap", ref rest @ ..] => {
                !name.starts_with('#') && is_same(fs, name, device) && !rest.concat().contains("noauto")
            }
            _ => false,
        })?;
    Some((index + 1, bounded(line)))
}

fn unit(fs: &HostFs, device: &str) -> Option<String> {
    let mut files = UNIT_DIRECTORIES
        .iter()
        .flat_map(|directory| fs.list(directory).unwrap_or_default())
        .filter(|file| file.ends_with(".swap"));
    let turns_it_on = |file: &String| {
        fs.text(file)
            .unwrap_or_default()
            .lines()
            .filter_map(|line| line.trim().strip_prefix("What="))
            .any(|name| is_same(fs, name, device))
    };
    files.find(turns_it_on).map(|file| file_name(&file).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    #[test]
    fn each_device_is_traced_to_its_line_or_unit() {
        let host = Fixture::with(&[
            (
                "/proc/swaps",
                "Filename Type Size Used Priority\n/dev/sda2 partition 1 0 -2\n/dev/zram0 partition 1 0 5\n/my\\040swap file 1 0 -3\n",
            ),
            (
                "/etc/fstab",
                "#UUID=ab none swap sw 0 0\r\n/my\\040swap none swap noauto 0 0\r\nUUID=ab\tnone swap sw 0 0\r\n",
            ),
            ("/run/systemd/generator/dev-zram0.swap", "[Swap]\nWhat=/dev/zram0\n"),
            ("/dev/disk/by-uuid/other", ""),
        ]);
        std::os::unix::fs::symlink("../../sda2", host.fs.locate("/dev/disk/by-uuid/ab")).unwrap();
        let found: Vec<_> = active(&host.fs)
            .unwrap()
            .into_iter()
            .map(|swap| (swap.device, swap.fstab.map(|(line, _)| line), swap.unit))
            .collect();
        assert_eq!(
            found,
            [
                ("/dev/sda2".into(), Some(3), None),
                ("/dev/zram0".into(), None, Some("dev-zram0.swap".into())),
                ("/my swap".into(), None, None)
            ]
        );
    }
}
