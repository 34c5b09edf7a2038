//! A path that leads where root wants it to, and whose content is root's.

use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::libc::{S_ISVTX, S_IWGRP, S_IWOTH};

use super::{Owners, Trusted};
use crate::facts::ProbeError;
use crate::facts::trust::{Flaw, Untrusted};
use crate::host::HostFs;
use crate::host::fs::{FILE_LIMIT, read_regular_file};

impl Trusted<PathBuf> {
    /// The path by which this process reaches the host's `path`, which need not exist yet.
    pub fn path(fs: &HostFs, path: &str, owners: Owners) -> Result<Self, Untrusted> {
        let (file, links) = fs.trace(path);
        let ends =
            std::iter::once((&file, file.metadata())).chain(links.iter().map(|link| (link, link.symlink_metadata())));
        for (end, meta) in ends {
            let mut steps = end.ancestors().zip([meta].into_iter().chain(end.ancestors().skip(1).map(Path::metadata)));
            if let Some((step, flaw)) = steps.find_map(|(step, meta)| Some((step, flaw(fs, step, meta, owners)?))) {
                return Err(Untrusted { subject: fs.name_of(step), flaw });
            }
        }
        Ok(Trusted(file))
    }

    /// The same for a file that has to exist, so that its absence is never taken for a flaw.
    pub fn file(fs: &HostFs, path: &str, owners: Owners) -> Result<Self, ProbeError> {
        fs.metadata(path).map_err(|error| ProbeError::io(path, &error))?;
        Trusted::path(fs, path, owners).map_err(|untrusted| untrusted.refusing(path))
    }

    pub fn bytes(&self, fs: &HostFs) -> Result<Vec<u8>, ProbeError> {
        read_regular_file(self, FILE_LIMIT).map_err(|error| ProbeError::io(&fs.name_of(self), &error))
    }
}

fn flaw(fs: &HostFs, step: &Path, meta: std::io::Result<Metadata>, owners: Owners) -> Option<Flaw> {
    let is_in_open_directory = || {
        let parent = step.parent().and_then(|parent| Some((parent, parent.metadata().ok()?)));
        parent.is_some_and(|(parent, meta)| is_sticky(&meta) && is_open(fs, parent, &meta, owners))
    };
    let meta = match meta.map_err(|error| error.kind()) {
        Ok(meta) => meta,
        Err(ErrorKind::NotFound | ErrorKind::NotADirectory) => return is_in_open_directory().then_some(Flaw::Absent),
        // Using it fails too, and says so better.
        Err(ErrorKind::PermissionDenied) => return None,
        Err(_) => return Some(Flaw::Unreadable),
    };
    if !owners.has_user(fs, meta.uid()) {
        Some(if meta.is_symlink() { Flaw::LinkOwner } else { Flaw::Owner })
    } else if !meta.is_symlink() && !is_sticky(&meta) && is_open(fs, step, &meta, owners) {
        Some(Flaw::Writable)
    } else {
        (!meta.is_dir() && meta.nlink() > 1 && is_in_open_directory()).then_some(Flaw::HardLink)
    }
}

/// In such a directory, as in /tmp, others can add a name and cannot replace one.
fn is_sticky(meta: &Metadata) -> bool {
    meta.is_dir() && meta.mode() & S_ISVTX != 0
}

fn is_open(fs: &HostFs, path: &Path, meta: &Metadata, owners: Owners) -> bool {
    let is_own_group = || (meta.is_dir() && meta.gid() == 0) || owners.has_group(fs, meta.gid());
    // With an ACL, the group's bits stand for every user and group that it names.
    let has_acl = || rustix::fs::getxattr(path, "system.posix_acl_access", &mut [0u8; 0]).is_ok();
    meta.mode() & S_IWOTH != 0 || (meta.mode() & S_IWGRP != 0 && (!is_own_group() || has_acl()))
}

#[cfg(test)]
mod tests {
    use std::fs::{Permissions, hard_link, set_permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;
    use crate::host::fixture::Fixture;

    fn host() -> Fixture {
        let host = Fixture::with(&[("/usr/bin/tool", ""), ("/tmp/own", ""), ("/srv/data/file", "")]);
        set_permissions(host.fs.locate("/tmp"), Permissions::from_mode(0o1777)).unwrap();
        host
    }

    fn verdict(host: &Fixture, path: &str) -> String {
        Trusted::path(&host.fs, path, Owners::Root).map_or_else(|untrusted| untrusted.to_string(), |_| "ok".into())
    }

    #[test]
    fn a_free_name_in_a_sticky_directory_is_refused_and_a_taken_one_is_not() {
        let host = host();
        for path in ["/tmp/new", "/tmp/new/below"] {
            assert_eq!(verdict(&host, path), "/tmp/new does not exist, and any user could create it");
        }
        assert_eq!(["/tmp/own", "/srv/new/below"].map(|path| verdict(&host, path)), ["ok"; 2]);
        hard_link(host.fs.locate("/usr/bin/tool"), host.fs.locate("/tmp/same")).unwrap();
        assert_eq!(verdict(&host, "/tmp/same"), "/tmp/same is a hard link that any user could have made");
        assert_eq!(verdict(&host, "/usr/bin/tool"), "ok");
    }

    #[test]
    fn each_directory_on_the_way_counts_through_every_link() {
        let host = host();
        symlink("/usr/bin/tool", host.fs.locate("/srv/data/link")).unwrap();
        symlink("../../srv/data/link", host.fs.locate("/usr/bin/first")).unwrap();
        assert_eq!(verdict(&host, "/usr/bin/first"), "ok");
        set_permissions(host.fs.locate("/srv"), Permissions::from_mode(0o757)).unwrap();
        for path in ["/usr/bin/first", "/srv/data/file"] {
            assert_eq!(verdict(&host, path), "/srv can be written by others");
        }
    }

    #[test]
    fn an_acl_that_lets_a_user_write_is_seen_behind_roots_group() {
        let host = host();
        // The version, then the tag, rights and id of the owner, a user, the group, the mask and the others.
        let entries = [(1u16, 7u16, u32::MAX), (2, 7, 65534), (4, 5, u32::MAX), (16, 7, u32::MAX), (32, 5, u32::MAX)];
        let packed = entries
            .map(|(tag, rights, id)| [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
        let acl = [vec![2, 0, 0, 0], packed.concat()].concat();
        rustix::fs::setxattr(host.fs.locate("/srv"), "system.posix_acl_access", &acl, rustix::fs::XattrFlags::empty())
            .unwrap();
        assert_eq!(verdict(&host, "/srv/data/file"), "/srv can be written by others");
    }
}
