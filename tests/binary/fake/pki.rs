//! A throwaway certificate authority.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::kx_group::X25519;
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

pub struct Issued {
    pub certificate: rcgen::Certificate,
    pub key: KeyPair,
}

fn params(name: &str, hosts: &[&str]) -> CertificateParams {
    let mut params = CertificateParams::new(hosts.iter().map(|host| host.to_string()).collect::<Vec<_>>()).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// As a kubelet's. The default, P-384, is many times slower.
fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

impl Authority {
    pub fn new() -> Authority {
        let mut params = params("test authority", &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Authority(CertifiedIssuer::self_signed(params, new_key()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn issue(&self, name: &str) -> Issued {
        let key = new_key();
        Issued { certificate: params(name, &["127.0.0.1", "kubernetes", "n1"]).signed_by(&key, &self.0).unwrap(), key }
    }

    pub fn issue_expired(&self, name: &str) -> Issued {
        let (mut params, key) = (params(name, &[]), new_key());
        params.not_after = rcgen::date_time_ymd(2001, 1, 1);
        Issued { certificate: params.signed_by(&key, &self.0).unwrap(), key }
    }

    pub fn acceptor(&self, server: &Issued, needs_client: bool) -> TlsAcceptor {
        #[allow(deprecated)]
        let usual = rustls::crypto::ring::default_provider();
        // Go's servers take the client's X25519, where the default would ask again for P-384.
        let provider = Arc::new(CryptoProvider { kx_groups: vec![X25519], ..usual });
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let clients = if needs_client { clients } else { clients.allow_unauthenticated() };
        let key = PrivateKeyDer::try_from(server.key.serialize_der()).unwrap();
        let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let config = config
            .with_client_cert_verifier(clients.build().unwrap())
            .with_single_cert(vec![server.certificate.der().clone()], key);
        TlsAcceptor::from(Arc::new(config.unwrap()))
    }
}
