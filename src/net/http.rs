//! An HTTP client that keeps one connection, since a TLS handshake costs far more than a request.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Method, Request, Response, header};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_rustls::TlsConnector;

use super::backoff::RetryAfter;
use super::proxy::Proxy;
use super::resolve::Resolve;
use super::tls::{Credentials, LoadCredentials, client_config};
use super::{AbortOnDrop, Stream, root_cause, within};
use crate::base::Url;
use crate::base::text::bounded;
use crate::facts::layout::{Endpoint, Trust};
use crate::facts::{ErrorKind, ProbeError, Reply};
use crate::host::{Host, JobKind, Trusted};

const BODY_LIMIT: usize = 4 << 20;
/// Also the limit on a reply's head.
const BUFFER_LIMIT: usize = 64 << 10;
const COMPLAINT_LIMIT: usize = 8;
/// A server that closes each connection sooner than this would otherwise be asked without rest.
const LASTING: Duration = Duration::from_secs(5);
const USER_AGENT: &str = concat!("nodeready/", env!("CARGO_PKG_VERSION"));

/// A reply whose body has yet to be read.
type Answer = Result<Response<Incoming>, ProbeError>;

pub struct Client {
    host: Host,
    open: Option<Connection>,
    retry_after: Option<RetryAfter>,
    was_rejected: bool,
}

/// What is asked of an endpoint.
pub struct Message<'a> {
    pub method: Method,
    /// Below the endpoint's URL.
    pub path: &'a str,
    /// After its content type.
    pub body: Option<(&'static str, Bytes)>,
}

struct Connection {
    endpoint: Endpoint,
    url: Url,
    token: String,
    expiry: Option<Timestamp>,
    sender: SendRequest<Full<Bytes>>,
    /// Turns true when the connection ends after it has lasted.
    is_lost: watch::Receiver<bool>,
    _driver: AbortOnDrop,
}

impl Client {
    /// What a client runs in the helper.
    pub const JOBS: &[JobKind] = &[JobKind::of::<LoadCredentials>(), JobKind::of::<Resolve>()];

    pub fn new(host: &Host) -> Client {
        Client { host: host.clone(), open: None, retry_after: None, was_rejected: false }
    }

    /// One that keeps the pauses that the server asks for.
    pub fn paced(host: &Host, retry_after: &RetryAfter) -> Client {
        Client { retry_after: Some(retry_after.clone()), ..Client::new(host) }
    }

    /// Asks a health endpoint at `path` below the endpoint's URL.
    pub async fn health(&mut self, endpoint: &Endpoint, path: &str, limit: Duration) -> Result<Reply, ProbeError> {
        let (code, body) = self.get(endpoint, path, limit).await?;
        Ok(health_reply(format!("{}{path}", endpoint.url), code, &body))
    }

    pub async fn get(&mut self, endpoint: &Endpoint, path: &str, limit: Duration) -> Result<(u16, Bytes), ProbeError> {
        self.send(endpoint, Message { method: Method::GET, path, body: None }, limit).await
    }

    /// From root's server at one of the host's Unix sockets, which this process reaches at `located`.
    pub async fn get_at_socket(
        &mut self,
        located: &Path,
        socket: &str,
        path: &str,
        limit: Duration,
    ) -> Result<(u16, Bytes), ProbeError> {
        let endpoint = Endpoint::plain(socket);
        let exchange = async {
            let stream = Box::new(Trusted::connect(located, socket).await?.into_stream());
            let mut connection = Connection::over(stream, &endpoint, Url::local(false, "", 80), None).await?;
            Ok((connection.send(&Message { method: Method::GET, path, body: None }).await?, connection))
        };
        let (response, _open) = within(limit, socket, exchange).await?;
        self.read(response, &endpoint, limit).await
    }

    /// With an empty body, for a read that a server takes in no other way.
    pub async fn post(&mut self, endpoint: &Endpoint, path: &str, limit: Duration) -> Result<(u16, Bytes), ProbeError> {
        self.send(endpoint, Message { method: Method::POST, path, body: None }, limit).await
    }

    pub async fn send(
        &mut self,
        to: &Endpoint,
        message: Message<'_>,
        limit: Duration,
    ) -> Result<(u16, Bytes), ProbeError> {
        let response = self.request(to, &message, limit).await?;
        self.read(response, to, limit).await
    }

    pub async fn read(
        &mut self,
        response: Response<Incoming>,
        endpoint: &Endpoint,
        limit: Duration,
    ) -> Result<(u16, Bytes), ProbeError> {
        let code = response.status().as_u16();
        let read = async {
            let body = Limited::new(response.into_body(), BODY_LIMIT).collect().await.map_err(|error| {
                if error.is::<LengthLimitError>() {
                    return ProbeError::new(
                        ErrorKind::Invalid,
                        format!("{}: the reply is larger than {} MiB", endpoint.url, BODY_LIMIT >> 20),
                    );
                }
                root_cause(&endpoint.url, &*error, ErrorKind::Closed)
            });
            Ok((code, body?.to_bytes()))
        };
        let outcome = within(limit, &endpoint.url, read).await;
        // After a 401 the next request loads the credentials again.
        if !matches!(outcome, Ok((code, _)) if code != 401) {
            self.close();
        }
        outcome
    }

    /// Sends a request and returns once the reply's headers are in.
    pub async fn open(&mut self, method: Method, endpoint: &Endpoint, path: &str, limit: Duration) -> Answer {
        self.request(endpoint, &Message { method, path, body: None }, limit).await
    }

    /// The same for a document that is read piece by piece. Any other reply is an error.
    pub async fn open_document(&mut self, endpoint: &Endpoint, path: &str, limit: Duration) -> Answer {
        let response = self.open(Method::GET, endpoint, path, limit).await?;
        if response.status() == 200 {
            return Ok(response);
        }
        let (code, body) = self.read(response, endpoint, limit).await?;
        Err(refusal(&endpoint.url, code, &body))
    }

    async fn request(&mut self, endpoint: &Endpoint, message: &Message<'_>, limit: Duration) -> Answer {
        self.retry_after.iter().try_for_each(|retry_after| retry_after.permit(&endpoint.url))?;
        let response = self.deliver(endpoint, message, limit).await?;
        self.was_rejected = response.status() == hyper::StatusCode::UNAUTHORIZED;
        self.retry_after.iter().for_each(|retry_after| retry_after.note(response.status(), response.headers()));
        Ok(response)
    }

    async fn deliver(&mut self, endpoint: &Endpoint, message: &Message<'_>, limit: Duration) -> Answer {
        if let Some(mut kept) = self.open.take().filter(|kept| {
            kept.endpoint == *endpoint
                && !self.was_rejected
                && kept.expiry.is_none_or(|expiry| Timestamp::now() < expiry)
        }) {
            match within(limit, &endpoint.url, kept.send(message)).await {
                Ok(response) => {
                    self.open = Some(kept);
                    return Ok(response);
                }
                Err(error) if error.kind == ErrorKind::Timeout => return Err(error),
                // The server is free to close an idle connection.
                Err(_) => {}
            }
        }
        let url = Url::parse(&endpoint.url)
            .ok_or_else(|| ProbeError::new(ErrorKind::Invalid, format!("{} is not a URL", endpoint.url)))?;
        let tls = if url.tls { Some(self.prepare_tls(endpoint).await?) } else { None };
        let proxy = tls.as_ref().and_then(|(_, credentials)| Proxy::parse(credentials.proxy.as_ref()?));
        let connect = async |proxy: Option<&Proxy>| {
            // The helper's jobs stay outside the server's deadline, since their delay is not the server's.
            let addresses = self.addresses(proxy.map_or(&url, |proxy| &proxy.url)).await?;
            let exchange = async {
                let mut fresh = Connection::establish(&addresses, proxy, endpoint, url.clone(), tls.as_ref()).await?;
                Ok((fresh.send(message).await?, fresh))
            };
            within(limit, &endpoint.url, exchange).await
        };
        let (response, fresh) = match connect(proxy.as_ref()).await {
            // Where the direct way works, `node.ready` can tell that the proxy is in the kubelet's way.
            Err(error) if proxy.is_some() => connect(None).await.map_err(|_| error)?,
            outcome => outcome?,
        };
        self.open = Some(fresh);
        Ok(response)
    }

    /// Verifies the server at `address` as a pod would: with no proxy, and by that address. It sends no request.
    pub async fn handshake(&self, trust: &Trust, address: SocketAddr, limit: Duration) -> Result<(), ProbeError> {
        let url = Url { tls: true, host: address.ip().to_string(), port: address.port(), path: String::new() };
        let endpoint = Endpoint { trust: trust.clone(), ..Endpoint::plain(url.to_string()) };
        let tls = self.prepare_tls(&endpoint).await?;
        within(limit, &endpoint.url, Connection::establish(&[address], None, &endpoint, url, Some(&tls)))
            .await
            .map(drop)
    }

    pub fn close(&mut self) {
        self.open = None;
    }

    /// Completes when the server ends the kept connection, as it does by dying.
    pub fn hung_up(&self) -> impl Future<Output = ()> + Send + use<> {
        let is_lost = self.open.as_ref().map(|kept| kept.is_lost.clone());
        async move {
            if let Some(mut is_lost) = is_lost
                && is_lost.wait_for(|is_lost| *is_lost).await.is_ok()
            {
                return;
            }
            std::future::pending().await
        }
    }

    async fn addresses(&self, url: &Url) -> Result<Vec<SocketAddr>, ProbeError> {
        let found = match url.host.parse::<IpAddr>() {
            Ok(ip) => vec![ip],
            Err(_) => self.host.run(Resolve(url.host.clone())).await.map_err(|error| error.blaming(&url.host))?,
        };
        Ok(found.into_iter().map(|ip| SocketAddr::new(ip, url.port)).collect())
    }

    async fn prepare_tls(&self, endpoint: &Endpoint) -> Result<(TlsConnector, Credentials), ProbeError> {
        // A file that we cannot read says nothing about the server.
        let credentials = self
            .host
            .run(LoadCredentials { endpoint: endpoint.clone(), was_rejected: self.was_rejected })
            .await
            .map_err(ProbeError::from)
            .map_err(|error| match error.kind {
                ErrorKind::Denied | ErrorKind::Untrusted | ErrorKind::Internal | ErrorKind::Unimplemented => error,
                _ => ProbeError { kind: ErrorKind::Credentials, ..error },
            })?;
        Ok((Arc::new(client_config(endpoint, &credentials)?).into(), credentials))
    }
}

impl Connection {
    async fn establish(
        addresses: &[SocketAddr],
        proxy: Option<&Proxy>,
        endpoint: &Endpoint,
        url: Url,
        tls: Option<&(TlsConnector, Credentials)>,
    ) -> Result<Connection, ProbeError> {
        let subject = endpoint.url.as_str();
        let stream = match proxy.zip(tls) {
            Some((proxy, (connector, _))) => proxy.tunnel(addresses, &url, connector).await?,
            None => Box::new(connect(addresses, endpoint, url.tls).await?),
        };
        let stream: Box<dyn Stream> = match tls {
            Some((connector, _)) => {
                let name = ServerName::try_from(endpoint.server_name.clone().unwrap_or(url.host.clone()))
                    .map_err(|error| ProbeError::new(ErrorKind::Credentials, format!("{subject}: {error}")))?;
                let secured = connector.connect(name, stream).await;
                Box::new(secured.map_err(|error| root_cause(subject, &error, ErrorKind::Tls))?)
            }
            None => stream,
        };
        Connection::over(stream, endpoint, url, tls.map(|(_, credentials)| credentials)).await
    }

    async fn over(
        stream: Box<dyn Stream>,
        endpoint: &Endpoint,
        url: Url,
        credentials: Option<&Credentials>,
    ) -> Result<Connection, ProbeError> {
        let (sender, driver) = http1::Builder::new()
            .max_buf_size(BUFFER_LIMIT)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|error| failure(&endpoint.url, &error))?;
        let ((lost, is_lost), opened) = (watch::channel(false), Instant::now());
        let driver = AbortOnDrop::spawn(async move {
            let _ = driver.await;
            lost.send_replace(opened.elapsed() >= LASTING);
        });
        let (token, expiry) = credentials.map(|it| (it.token.clone(), it.expiry)).unwrap_or_default();
        Ok(Connection { endpoint: endpoint.clone(), url, token, expiry, sender, is_lost, _driver: driver })
    }

    async fn send(&mut self, Message { method, path, body }: &Message<'_>) -> Answer {
        let subject = self.endpoint.url.as_str();
        let target = Some(format!("{}{path}", self.url.path)).filter(|target| !target.is_empty()).unwrap_or("/".into());
        let mut request = Request::builder()
            .method(method)
            .uri(target)
            .header(header::HOST, self.url.authority())
            .header(header::USER_AGENT, USER_AGENT);
        if let Some((kind, _)) = body {
            request = request.header(header::CONTENT_TYPE, *kind);
        }
        if !self.token.is_empty() {
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", self.token));
        }
        let request = request
            .body(Full::new(body.clone().unwrap_or_default().1))
            .map_err(|error| ProbeError::new(ErrorKind::Invalid, format!("{subject}: {error}")))?;
        self.sender.ready().await.map_err(|error| failure(subject, &error))?;
        self.sender.send_request(request).await.map_err(|error| failure(subject, &error))
    }
}

async fn connect(addresses: &[SocketAddr], endpoint: &Endpoint, for_tls: bool) -> Result<TcpStream, ProbeError> {
    let stream = TcpStream::connect(addresses).await.map_err(|error| ProbeError::io(&endpoint.url, &error))?;
    let _ = stream.set_nodelay(true);
    let ends = stream.peer_addr().ok().zip(stream.local_addr().ok());
    let is_local = ends.is_some_and(|(peer, own)| peer.ip().is_loopback() || peer.ip() == own.ip());
    if for_tls && endpoint.trust == Trust::LocalOnly && !is_local {
        let why = format!("{} is on another host, and no certificate vouches for it", endpoint.url);
        return Err(ProbeError::new(ErrorKind::Credentials, why));
    }
    Ok(stream)
}

fn failure(subject: &str, error: &hyper::Error) -> ProbeError {
    root_cause(subject, error, if error.is_parse() { ErrorKind::Invalid } else { ErrorKind::Closed })
}

/// Kubernetes' servers mark each part that is well with `[+]`. Calico's Felix draws a table.
pub fn health_reply(url: String, code: u16, body: &[u8]) -> Reply {
    let is_well =
        |line: &str| line.starts_with("[+]") || line.contains("| reporting ready") || line.contains("| READINESS");
    let body = String::from_utf8_lossy(body);
    let lines = body.lines().filter(|line| code != 200 && line.contains(char::is_alphanumeric) && !is_well(line));
    Reply { url, code, complaints: lines.take(COMPLAINT_LIMIT).map(bounded).collect() }
}

/// The error for a reply that is not the document asked for.
pub fn refusal(url: &str, code: u16, body: &[u8]) -> ProbeError {
    let kind = match code {
        401 => ErrorKind::Unauthorized,
        403 => ErrorKind::Forbidden,
        404 => ErrorKind::Missing,
        429 => ErrorKind::Throttled,
        _ => ErrorKind::Failed,
    };
    let status: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    ProbeError::new(kind, format!("{url} answers {code}")).quoting(status["message"].as_str().unwrap_or_default())
}
