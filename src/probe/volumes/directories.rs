//! Finds the directories that hold the data of pods' volumes.

use std::path::Path;

use super::mounts::{Mount, innermost, unescaped};
use crate::base::text::join;
use crate::facts::volumes::{DataDirectory, Owner};
use crate::facts::{ProbeError, if_present};
use crate::host::HostFs;

const LONGHORN: &str = "/var/lib/longhorn";
/// Longhorn puts it at the top of each of its disks.
const LONGHORN_MARK: &str = "longhorn-disk.cfg";
const USUAL: [(&str, Owner); 5] = [
    (LONGHORN, Owner::Longhorn),
    ("/var/lib/rook", Owner::Rook),
    ("/opt/local-path-provisioner", Owner::LocalVolume),
    ("/var/lib/rancher/k3s/storage", Owner::LocalVolume),
    ("/var/openebs/local", Owner::LocalVolume),
];
/// The static provisioner makes a volume of each mount in these.
const DISCOVERY_DIRECTORIES: [&str; 2] = ["/mnt/disks/", "/mnt/fast-disks/"];
const DIRECTORY_LIMIT: usize = 48;

/// `own` are the host's mounts, and `local` those that the kubelet has made for local volumes.
pub fn find(
    fs: &HostFs,
    needed: &[String],
    own: &[Mount],
    local: &[Mount],
    kubelet: &str,
) -> Result<Vec<DataDirectory>, ProbeError> {
    let disks = || own.iter().filter(|it| it.source.starts_with("/dev/"));
    let has_longhorn = !fs.lacks(LONGHORN);
    let of_longhorn = disks().filter(|it| has_longhorn && !fs.lacks(&join(&it.point, LONGHORN_MARK)));
    let is_local = |disk: &&Mount| {
        DISCOVERY_DIRECTORIES.iter().any(|it| disk.point.starts_with(it))
            || local.iter().any(|it| it.device == disk.device && Path::new(&it.root).starts_with(&disk.root))
    };
    let found = USUAL.into_iter().filter(|(path, _)| !fs.lacks(path));
    let found = found
        .chain(of_longhorn.map(|it| (it.point.as_str(), Owner::Longhorn)))
        .chain(disks().filter(is_local).map(|it| (it.point.as_str(), Owner::LocalVolume)));
    let mut all =
        needed.iter().map(|path| (path.as_str(), Owner::Config)).chain(found).take(DIRECTORY_LIMIT).peekable();
    let fstab = all.peek().map(|_| if_present(fs.text("/etc/fstab"))).transpose()?.flatten().unwrap_or_default();
    let mut directories: Vec<DataDirectory> = Vec::new();
    for (path, owner) in all {
        let real = fs.name_of(&fs.locate(path));
        let fstab = mount_points(&fstab).filter(|it| Path::new(&real).starts_with(it)).max_by_key(String::len);
        let point = |path: &str| innermost(own, path).map(|it| &it.point);
        // The node's own filesystems have checks of their own.
        let is_nodes =
            [point("/"), point(kubelet)].contains(&point(&real)) && (fstab.is_none() || fstab.as_ref() == point(&real));
        if (owner == Owner::Config || !is_nodes) && directories.iter().all(|it| it.path != path) {
            directories.push(DataDirectory { path: path.to_owned(), owner, exists: !fs.lacks(path), fstab });
        }
    }
    Ok(directories)
}

/// Those other than `/` that are mounted at boot.
fn mount_points(fstab: &str) -> impl Iterator<Item = String> {
    fstab.lines().filter_map(|line| {
        let mut fields = line.split_whitespace();
        let (source, point, options) =
            (fields.next()?, fields.next()?.trim_end_matches('/'), fields.nth(1).unwrap_or_default());
        (!source.starts_with('#') && point.starts_with('/') && !options.split(',').any(|it| it == "noauto"))
            .then(|| unescaped(point))
    })
}
