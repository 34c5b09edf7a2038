//! One try of a registry's server, step by step as the runtime would go. It sends no login and pulls nothing.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper::{Request, header};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use rustls::CertificateError::{ExpiredContext, NotValidForNameContext, NotValidYetContext};
use rustls::pki_types::ServerName;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::proxy::Proxy;
use super::resolve::Resolve;
use super::tls::{Credentials, client_config};
use super::{AbortOnDrop, Stream, root_cause, within};
use crate::base::Url;
use crate::facts::layout::{Endpoint, Trust};
use crate::facts::registries::{Failure, PullStep};
use crate::facts::{ErrorKind, ProbeError};
use crate::host::Host;

const DEADLINE: Duration = Duration::from_secs(3);
const ADDRESS_LIMIT: usize = 8;
const HEAD_LIMIT: usize = 64 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Place {
    pub file: Option<String>,
    pub changed: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
pub struct Way {
    pub url: String,
    pub set_in: Option<String>,
    pub skips_verify: bool,
    /// PEM text.
    pub authorities: Result<String, ProbeError>,
    pub authorities_place: Place,
    pub proxy: Option<String>,
    pub proxy_place: Place,
}

type Attempt<T> = Result<T, (PullStep, ProbeError)>;

impl Way {
    /// `None` if it works. `bundle` has the host's own CAs.
    pub async fn failure(&self, host: &Host, bundle: &str) -> Option<Failure> {
        let (step, error) = self.attempt(host, bundle).await.err()?;
        let Place { file, changed } = match step {
            PullStep::Config | PullStep::Authority => self.authorities_place.clone(),
            PullStep::Proxy => self.proxy_place.clone(),
            _ => Place::default(),
        };
        Some(Failure { step, error, file, changed })
    }

    async fn attempt(&self, host: &Host, bundle: &str) -> Attempt<()> {
        let invalid = |why: &str| ProbeError::new(ErrorKind::Invalid, format!("{}: {why}", self.url));
        let url = Url::parse(&self.url).ok_or_else(|| (PullStep::Config, invalid("not a URL")))?;
        let own = self.authorities.clone().map_err(|error| (PullStep::Config, error))?;
        let endpoint = Endpoint { trust: Trust::Files(Vec::new()), ..Endpoint::plain(&self.url) };
        let tls = client_config(&endpoint, &Credentials::trusting(format!("{own}\n{bundle}")));
        let tls = tls.map(|config| TlsConnector::from(Arc::new(config))).map_err(|error| (PullStep::Authority, error));
        let stream: Box<dyn Stream> = match self.proxy.as_deref().and_then(Proxy::parse) {
            None => Box::new(connect(host, &url).await?),
            Some(proxy) => {
                let of_proxy =
                    |(step, error)| (if step == PullStep::Connection { PullStep::Proxy } else { step }, error);
                let address = connect(host, &proxy.url).await.map_err(of_proxy)?.peer_addr();
                let (Ok(address), true) = (address, url.tls) else { return Ok(()) };
                match timeout(DEADLINE, proxy.tunnel(&[address], &url, tls.as_ref().map_err(Clone::clone)?)).await {
                    Ok(Ok(stream)) => stream,
                    // A proxy answers in the same way for a registry that is down.
                    Ok(Err(error)) if connect(host, &url).await.is_ok() => return Err((PullStep::Proxy, error)),
                    Ok(Err(error)) => return Err((PullStep::Connection, error)),
                    Err(_) => return Ok(()),
                }
            }
        };
        // nodeready talks to no server that it has not verified, and one that is slow still works.
        if self.skips_verify {
            return Ok(());
        }
        timeout(DEADLINE, ask(stream, &url, tls)).await.unwrap_or(Ok(()))
    }
}

async fn connect(host: &Host, url: &Url) -> Attempt<TcpStream> {
    let name = url.authority();
    let found = match url.host.parse::<IpAddr>() {
        Ok(address) => Ok(vec![address]),
        Err(_) => host.for_target(&url.host).run(Resolve(url.host.clone())).await,
    };
    let found = found.map_err(|error| (PullStep::Resolver, error.blaming(&url.host)))?;
    let addresses = found.into_iter().take(ADDRESS_LIMIT).map(|it| SocketAddr::new(it, url.port));
    let routed: Vec<_> = addresses.filter(|it| has_route(*it)).map(|it| Box::pin(TcpStream::connect(it))).collect();
    if routed.is_empty() {
        return Err((
            PullStep::Routing,
            ProbeError::new(ErrorKind::Failed, format!("{name}: this host has no route there")),
        ));
    }
    let first =
        async { select_ok(routed).await.map(|(stream, _)| stream).map_err(|error| ProbeError::io(&name, &error)) };
    within(DEADLINE, &name, first).await.map_err(|error| (PullStep::Connection, error))
}

/// Connecting a UDP socket sends nothing, so no router has a say in the answer.
fn has_route(address: SocketAddr) -> bool {
    let any: IpAddr = if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    UdpSocket::bind((any, 0)).ok().is_none_or(|socket| socket.connect(address).is_ok())
}

/// Only a refused certificate or a server's error counts. A server may also want a client's certificate, or an old cipher.
async fn ask(stream: Box<dyn Stream>, url: &Url, tls: Attempt<TlsConnector>) -> Attempt<()> {
    let stream: Box<dyn Stream> = match ServerName::try_from(url.host.clone()) {
        Ok(name) if url.tls => match tls?.connect(name, stream).await {
            Ok(stream) => Box::new(stream),
            Err(error) => {
                let step = match error.get_ref().and_then(|it| it.downcast_ref()) {
                    Some(rustls::Error::InvalidCertificate(
                        ExpiredContext { .. } | NotValidYetContext { .. } | NotValidForNameContext { .. },
                    )) => PullStep::Certificate,
                    Some(rustls::Error::InvalidCertificate(_)) => PullStep::Authority,
                    _ => return Ok(()),
                };
                // The whole text has the present time in it.
                let error = root_cause(&url.authority(), &error, ErrorKind::Tls);
                let detail = error.detail.split(": verification time").next().unwrap_or_default().to_owned();
                return Err((step, ProbeError { detail, ..error }));
            }
        },
        _ => stream,
    };
    let status = async {
        let (mut sender, driver) =
            http1::Builder::new().max_buf_size(HEAD_LIMIT).handshake(TokioIo::new(stream)).await.ok()?;
        let _driver = AbortOnDrop::spawn(driver);
        let path = if url.path.contains("/v2") { format!("{}/", url.path) } else { format!("{}/v2/", url.path) };
        let request = Request::get(path).header(header::HOST, url.authority().trim_end_matches(":443"));
        Some(sender.send_request(request.body(Empty::<Bytes>::new()).ok()?).await.ok()?.status())
    };
    match status.await.filter(hyper::StatusCode::is_server_error) {
        Some(status) => {
            Err((PullStep::Answer, ProbeError::new(ErrorKind::Failed, format!("{url} answers {}", status.as_u16()))))
        }
        None => Ok(()),
    }
}
