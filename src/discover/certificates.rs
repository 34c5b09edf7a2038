//! Lists the certificates that this host's components are told to use. Others on disk are of no concern.

use super::command::Flags;
use super::control_plane::COMPONENTS;
use super::plan::Launch;
use crate::base::text::join;
use crate::facts::kubelet::{SERVER_TLS_BOOTSTRAP, TLS_CERT_FILE};
use crate::facts::layout::{CertificateUse, EtcdMode, KUBELET, Layout, Purpose};

const APISERVER_FLAGS: &[(&str, Purpose)] = &[
    ("tls-cert-file", Purpose::Serving),
    ("client-ca-file", Purpose::Authority),
    ("kubelet-client-certificate", Purpose::Client),
    ("etcd-certfile", Purpose::Client),
    ("etcd-cafile", Purpose::Authority),
    ("proxy-client-cert-file", Purpose::Client),
    ("requestheader-client-ca-file", Purpose::Authority),
];
const ETCD_FLAGS: &[(&str, Purpose)] =
    &[("cert-file", Purpose::Serving), ("peer-cert-file", Purpose::Client), ("trusted-ca-file", Purpose::Authority)];

pub fn in_use(layout: &Layout, control_plane: &[Option<Launch>; 3], etcd: &Flags) -> Vec<CertificateUse> {
    let mut uses = Vec::new();
    if layout.role.runs_pods() && layout.kubelet.joined {
        uses.extend(of_kubelet(layout));
    }
    for (owner, launch) in COMPONENTS.into_iter().zip(control_plane).filter_map(|(name, it)| Some((name, it.as_ref()?)))
    {
        if owner == COMPONENTS[0] {
            uses.extend(named(
                owner,
                &launch.flags,
                APISERVER_FLAGS,
                layout.apiserver.as_ref().map(|it| &it.endpoint.url),
            ));
        } else {
            let kubeconfig = named(owner, &launch.flags, &[("kubeconfig", Purpose::Client)], None);
            uses.extend(kubeconfig.into_iter().map(|usage| CertificateUse { in_kubeconfig: true, ..usage }));
        }
    }
    let local = layout.etcd.clients.first().filter(|_| layout.etcd.mode != EtcdMode::Remote);
    uses.extend(named("etcd", etcd, ETCD_FLAGS, local.map(|endpoint| &endpoint.url)));
    uses
}

fn of_kubelet(layout: &Layout) -> Vec<CertificateUse> {
    let (kubelet, settings) = (&layout.kubelet, layout.kubelet.settings());
    let usage = |purpose, path: &str| CertificateUse {
        owner: KUBELET.into(),
        purpose,
        path: path.into(),
        ..CertificateUse::default()
    };
    let mut uses: Vec<CertificateUse> = [Purpose::Client, Purpose::Authority]
        .map(|purpose| CertificateUse { in_kubeconfig: true, ..usage(purpose, &kubelet.kubeconfig) })
        .into();

    if let Some(stored) = &kubelet.stored_certificate {
        uses[0].is_seed = true;
        uses.push(usage(Purpose::Client, stored));
    }
    // The one that it makes for itself is never renewed and never verified, so it is left out.
    let requested = (settings.switch(&SERVER_TLS_BOOTSTRAP) == Some(true))
        .then(|| join(&kubelet.cert_directory, "kubelet-server-current.pem"));
    let serving = requested.or(settings.text(&TLS_CERT_FILE)).map(|path| usage(Purpose::Serving, &path));
    uses.extend(
        serving.map(|usage| CertificateUse { url: kubelet.server.as_ref().map(|server| server.url.clone()), ..usage }),
    );
    uses
}

fn named(owner: &str, flags: &Flags, table: &[(&str, Purpose)], url: Option<&String>) -> Vec<CertificateUse> {
    let usage = |&(flag, purpose): &(&str, Purpose)| {
        let path = flags.owned(flag)?;
        let url = url.filter(|url| purpose == Purpose::Serving && url.starts_with("https:")).cloned();
        Some(CertificateUse { owner: owner.to_owned(), purpose, path, url, ..CertificateUse::default() })
    };
    table.iter().filter_map(usage).collect()
}
