//! What nodeready will have to do without: keys that are not root's, and capabilities that it was not given.

use std::collections::BTreeMap;

use crate::facts::layout::{Endpoint, Layout};
use crate::facts::trust::Untrusted;
use crate::host::{HostFs, Owners, Trusted};
use crate::net::kubeconfig::Kubeconfig;

/// Those of `nodeready.service`, each with its number.
const CAPABILITIES: [(&str, u32); 5] =
    [("CAP_DAC_OVERRIDE", 1), ("CAP_NET_ADMIN", 12), ("CAP_NET_RAW", 13), ("CAP_SYS_PTRACE", 19), ("CAP_SYSLOG", 34)];

/// By the path that will be refused.
pub fn untrusted_credentials(fs: &HostFs, layout: &Layout) -> BTreeMap<String, Untrusted> {
    let components = [&layout.apiserver, &layout.controller_manager, &layout.scheduler].into_iter().flatten();
    let signed = components.map(|it| Endpoint { identity: it.fallback_identity.clone(), ..it.endpoint.clone() });
    let (etcd, kubelet) = (&layout.etcd, &layout.kubelet);
    let others = layout.api.iter().flatten().chain(&kubelet.server).chain(&etcd.endpoints).chain(&etcd.clients);
    let mut files: Vec<String> = others.cloned().chain(signed).flat_map(|endpoint| endpoint.files()).collect();
    files.extend(layout.certificates.iter().map(|it| it.path.clone()));
    let mut untrusted = BTreeMap::new();
    if layout.api.is_some() {
        match Kubeconfig::vetted(fs, &kubelet.kubeconfig) {
            Ok(Ok(kubeconfig)) => files.extend(kubeconfig.files()),
            Ok(Err(why)) => _ = untrusted.insert(kubelet.kubeconfig.clone(), why),
            Err(_) => {}
        }
    }
    files.sort();
    files.dedup();
    let refused = |file: String| Trusted::path(fs, &file, Owners::Kubernetes).err().map(|why| (file, why));
    untrusted.extend(files.into_iter().filter(|file| fs.exists(file)).filter_map(refused));
    untrusted
}

/// `None` unless this process is root's, since no other is expected to have any.
pub fn missing_capabilities(fs: &HostFs) -> Option<Vec<String>> {
    let status = fs.text("/proc/self/status").ok()?;
    let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    let held = u64::from_str_radix(field("CapEff:")?, 16).ok().filter(|_| field("Uid:") == Some("0"))?;
    Some(
        CAPABILITIES
            .iter()
            .filter(|(_, number)| held & (1 << number) == 0)
            .map(|(name, _)| (*name).to_owned())
            .collect(),
    )
}
