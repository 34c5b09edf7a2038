//! The accounts that count as root.

use crate::host::HostFs;

/// People get ids from here on, and one of them may be called `kube`.
const FIRST_PERSON: u32 = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Owners {
    /// And the user who runs nodeready.
    Root,
    /// Also the accounts that distributions make for their components, which hold the cluster's keys anyway.
    /// It is for those keys and those components' flags, and never for what root runs or writes.
    Kubernetes,
}

impl Owners {
    pub(super) fn has_user(self, fs: &HostFs, uid: u32) -> bool {
        is_root_or_own(uid)
            || (self == Owners::Kubernetes && uid < FIRST_PERSON && is_of_kubernetes(fs, "/etc/passwd", uid))
    }

    pub(super) fn has_group(self, fs: &HostFs, gid: u32) -> bool {
        self == Owners::Kubernetes && (gid == 0 || is_of_kubernetes(fs, "/etc/group", gid))
    }
}

pub(super) fn is_root_or_own(uid: u32) -> bool {
    uid == 0 || uid == nix::unistd::geteuid().as_raw()
}

fn is_of_kubernetes(fs: &HostFs, table: &str, id: u32) -> bool {
    let is_component = |name: &str| {
        ["etcd", "kube", "microk8s", "snap_microk8s"].contains(&name)
            || ["kube-", "kubeadm-"].iter().any(|prefix| name.starts_with(prefix))
    };
    let has_it = |line: &str| {
        let mut fields = line.split(':');
        fields.next().is_some_and(is_component) && fields.nth(1).is_some_and(|field| field.parse() == Ok(id))
    };
    fs.text(table).is_ok_and(|text| text.lines().any(has_it))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    #[test]
    fn only_a_components_system_account_counts_and_never_as_root() {
        let users = "www-data:x:33:33::/:\netcd:x:998:998::/:\nkube-apiserver:x:997:997::/:\nkube:x:51000:51000::/:\n";
        let host = Fixture::with(&[("/etc/passwd", users), ("/etc/group", "adm:x:4:\nmicrok8s:x:51001:ann\n")]);
        let user = |owners: Owners| [0, 33, 998, 997, 51000, 5].map(|uid| owners.has_user(&host.fs, uid));
        assert_eq!(user(Owners::Kubernetes), [true, false, true, true, false, false]);
        assert_eq!(user(Owners::Root), [true, false, false, false, false, false]);
        assert_eq!([4, 51001].map(|gid| Owners::Kubernetes.has_group(&host.fs, gid)), [false, true]);
        assert!(!Owners::Root.has_group(&host.fs, 51001));
    }
}
