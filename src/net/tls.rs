//! Loads an endpoint's credentials and builds its TLS configuration.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::ring::kx_group::{SECP256R1, SECP384R1, X25519};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use serde::{Deserialize, Serialize};

use super::exec_plugin::{self, Issued};
use super::kubeconfig::{Kubeconfig, Source};
use super::{environment, proxy};
use crate::base::Url;
use crate::facts::layout::{Endpoint, Identity, Trust};
use crate::facts::{ErrorKind, ProbeError};
use crate::host::{HostFs, Job};

pub const SYSTEM_AUTHORITIES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"];

/// PEM text and a token. It goes from the helper to a connection, and never into the facts.
#[derive(Default, Serialize, Deserialize)]
pub struct Credentials {
    trusted: String,
    certificate: String,
    key: String,
    pub token: String,
    pub expiry: Option<jiff::Timestamp>,
    pub proxy: Option<String>,
}

impl Credentials {
    pub fn trusting(authorities: String) -> Credentials {
        Credentials { trusted: authorities, ..Credentials::default() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct LoadCredentials {
    pub endpoint: Endpoint,
    /// The server has refused the last ones.
    pub was_rejected: bool,
}

impl Job for LoadCredentials {
    const NAME: &'static str = "credentials";
    type Output = Credentials;

    fn run(self, fs: &HostFs) -> Result<Credentials, ProbeError> {
        let read = |source: Option<Source>| source.map_or(Ok(String::new()), |source| text(fs, &source));
        let mut credentials = Credentials::default();
        let environment = self.endpoint.acts_as.as_ref().map(|caller| environment::of(fs, caller)).unwrap_or_default();
        match &self.endpoint.trust {
            Trust::LocalOnly => return Ok(credentials),
            Trust::Kubeconfig(path) => {
                let config = Kubeconfig::read(fs, path)?;
                let variable =
                    Url::parse(&self.endpoint.url).and_then(|url| proxy::variable_for(&environment, &url.host));
                credentials.proxy = config.proxy.clone().or_else(|| environment.get(&variable?).cloned());
                credentials.trusted = match config {
                    Kubeconfig { ca: None, skips_verifying: true, .. } => {
                        let why =
                            format!("{path} sets insecure-skip-tls-verify, and nodeready does not connect unverified");
                        return Err(ProbeError::new(ErrorKind::Unimplemented, why));
                    }
                    // As for client-go.
                    Kubeconfig { ca: None, .. } => read_any(fs, &SYSTEM_AUTHORITIES.map(String::from))?,
                    Kubeconfig { ca, .. } => read(ca)?,
                }
            }
            Trust::Files(files) => credentials.trusted = read_any(fs, files)?,
        }
        match &self.endpoint.identity {
            None => {}
            Some(Identity::Files { certificate, key }) => {
                (credentials.certificate, credentials.key) = (read_file(fs, certificate)?, read_file(fs, key)?)
            }
            Some(Identity::Token(file)) => credentials.token = read_file(fs, file)?,
            Some(Identity::Plugin(path)) => {
                let Issued { token, certificate, key, expiry } =
                    exec_plugin::credentials(fs, path, &Kubeconfig::read(fs, path)?, &environment, self.was_rejected)?;
                credentials = Credentials { token, certificate, key, expiry, ..credentials };
            }
            Some(Identity::Kubeconfig(path)) => {
                let user = Kubeconfig::read(fs, path)?;
                if user.needs_plugin {
                    let why =
                        format!("{path} gets its credentials from a plugin, which is turned off or is no exec plugin");
                    return Err(ProbeError::new(ErrorKind::Unimplemented, why));
                }
                (credentials.certificate, credentials.key) = (read(user.certificate)?, read(user.key)?);
                credentials.token = read(user.token)?;
            }
        }
        Ok(credentials)
    }
}

fn text(fs: &HostFs, source: &Source) -> Result<String, ProbeError> {
    Ok(String::from_utf8_lossy(&source.read(fs)?).trim_start_matches('\u{feff}').trim().to_owned())
}

fn read_file(fs: &HostFs, path: &str) -> Result<String, ProbeError> {
    text(fs, &Source::File(path.to_owned()))
}

/// The text of those files that can be read, if any can.
fn read_any(fs: &HostFs, files: &[String]) -> Result<String, ProbeError> {
    let (found, errors): (Vec<_>, Vec<_>) = files.iter().map(|file| read_file(fs, file)).partition(Result::is_ok);
    // Without one that was refused, a sound server would look like an impostor.
    let is_refused =
        |error: &Result<String, ProbeError>| error.as_ref().is_err_and(|it| it.kind == ErrorKind::Untrusted);
    match errors.into_iter().min_by_key(|error| !is_refused(error)) {
        Some(error) if found.is_empty() || is_refused(&error) => error,
        _ => Ok(found.into_iter().flatten().collect::<Vec<_>>().join("\n")),
    }
}

pub fn client_config(endpoint: &Endpoint, credentials: &Credentials) -> Result<ClientConfig, ProbeError> {
    let unusable = |why: &str| ProbeError::new(ErrorKind::Credentials, format!("{}: {why}", endpoint.url));
    #[allow(deprecated, reason = "the provider with post-quantum key exchange needs a far larger C build")]
    let usual = rustls::crypto::ring::default_provider();
    // The default begins with P-384, which costs more than all the rest of a check.
    let provider = Arc::new(CryptoProvider { kx_groups: vec![X25519, SECP256R1, SECP384R1], ..usual });
    let trusted = certificates(&credentials.trusted);
    let local_only = endpoint.trust == Trust::LocalOnly;
    if trusted.is_empty() && !local_only {
        return Err(unusable("no CA certificate to verify it with"));
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let chain = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build().ok();
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable(&error.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier {
            local_only,
            trusted,
            chain,
            provider: provider.clone(),
        }));
    if credentials.certificate.is_empty() {
        return Ok(builder.with_no_client_auth());
    }

    let named = endpoint.identity.as_ref().map_or("", |identity| match identity {
        Identity::Files { certificate: path, .. }
        | Identity::Kubeconfig(path)
        | Identity::Plugin(path)
        | Identity::Token(path) => path,
    });
    let key = PrivateKeyDer::from_pem_slice(credentials.key.as_bytes()).ok();
    let key = key.and_then(|key| provider.key_provider.load_private_key(key).ok());
    let (Some(key), own @ [_, ..]) = (key, &certificates(&credentials.certificate)[..]) else {
        return Err(unusable(&format!("{named} gives no usable client certificate and key")));
    };
    // `with_client_auth_cert` would turn away X.509 v1 certificates, which some distributions issue.
    let pair = CertifiedKey::new(own.to_vec(), key);
    if let Err(rustls::Error::InconsistentKeys(rustls::InconsistentKeys::KeyMismatch)) = pair.keys_match() {
        return Err(unusable(&format!("the client certificate of {named} does not match its key")));
    }
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair))))
}

fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).map_while(Result::ok).collect()
}

#[derive(Debug)]
struct Verifier {
    /// The connection has been shown to end on this host, and carries no credentials.
    local_only: bool,
    trusted: Vec<CertificateDer<'static>>,
    chain: Option<Arc<WebPkiServerVerifier>>,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        // The very certificate that is on disk needs no chain. A kubelet never renews its own, so
        // on a healthy node it may be long expired.
        if self.local_only || self.trusted.iter().any(|trusted| trusted.as_ref() == leaf.as_ref()) {
            return Ok(ServerCertVerified::assertion());
        }
        self.chain.as_ref().ok_or(CertificateError::UnknownIssuer)?.verify_server_cert(
            leaf,
            intermediates,
            name,
            ocsp,
            now,
        )
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, leaf, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, leaf, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
