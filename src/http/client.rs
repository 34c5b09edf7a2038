//! Asks a running daemon.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::CONFIG_HEADER;
use super::query::Query;
use crate::config::{Config, keys};
use crate::host::trust::Trusted;
use crate::monitor::FRESH_LIMIT;
use crate::report::changes::Change;
use crate::report::{Pods, Report, Selection};

const DEADLINE: Duration = Duration::from_secs(5);
/// Longer than the daemon takes to give up on an order.
const ORDER_DEADLINE: Duration = Duration::from_secs(15);
const REPLY_LIMIT: usize = 8 << 20;

type Error = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub config: &'a Config,
    /// The caller has named its config, so a daemon that has another is of no use.
    pub needs_same_config: bool,
}

pub enum Refusal {
    /// With where, and why.
    NoDaemon(String),
    OtherConfig,
}

#[derive(Deserialize)]
pub struct History {
    #[serde(default)]
    pub run: u32,
    pub changes: Vec<Change>,
}

impl Client<'_> {
    pub async fn report(self) -> Result<Report, Refusal> {
        self.report_at("/v1/report", DEADLINE).await
    }

    pub async fn fresh_report(self, selection: &Selection, limit: Duration) -> Result<Report, Refusal> {
        let limit = limit.min(FRESH_LIMIT);
        self.report_at(&format!("/v1/report?{}", Query::fresh_for(selection, limit)), limit + DEADLINE).await
    }

    async fn report_at(self, path: &str, limit: Duration) -> Result<Report, Refusal> {
        let (place, reply) = self.get(path, limit).await.map_err(Refusal::NoDaemon)?;
        if self.needs_same_config
            && reply.headers().get(CONFIG_HEADER).is_some_and(|digest| *digest != self.config.digest())
        {
            return Err(Refusal::OtherConfig);
        }
        parse_report(reply.body())
            .ok_or_else(|| Refusal::NoDaemon(format!("{place}: what answers there is not nodeready")))
    }

    /// The error says where no daemon answers, and why.
    pub async fn history(self) -> Result<History, String> {
        let (place, reply) = self.get("/v1/history", DEADLINE).await?;
        serde_json::from_slice::<History>(reply.body())
            .map_err(|_| format!("{place}: what answers there is not nodeready"))
    }

    /// `None` where no daemon answers. The error says why one that does cannot tell.
    pub async fn pods(self, only: Option<&str>) -> Option<Result<Pods, String>> {
        let path = only.map_or("/v1/pods".to_owned(), |name| format!("/v1/pods/{name}"));
        let (_, reply) = self.get(&path, DEADLINE).await.ok()?;
        if reply.status() == hyper::StatusCode::SERVICE_UNAVAILABLE {
            return Some(Err(String::from_utf8_lossy(reply.body()).trim().to_owned()));
        }
        serde_json::from_slice(reply.body()).ok().map(Ok)
    }

    /// Tries the control socket, and then each port. Returns where the reply came from.
    async fn get(self, path: &str, limit: Duration) -> Result<(String, Response<Bytes>), String> {
        let silent = |place: &dyn std::fmt::Display| format!("{place}: no answer in {} s", limit.as_secs());
        // Whoever gives an address means that daemon, and not the one behind the usual socket.
        if !self.config.get(&keys::HTTP_LISTEN).is_some_and(|setting| setting.origin.starts_with("--")) {
            let socket = self.config.control_socket();
            match timeout(limit, ask_socket(socket, Method::GET, path, Bytes::new()))
                .await
                .map_err(|_| silent(&socket))?
            {
                Ok(reply) => return Ok((socket.to_owned(), reply)),
                // Any user can take a port while the daemon is down.
                Err(error) if nix::unistd::geteuid().is_root() => return Err(format!("{socket}: {error}")),
                Err(_) => {}
            }
        }
        let mut first_failure = None;
        for address in self.config.listen().into_iter().map(reachable) {
            let asked = timeout(limit, async {
                ask(TcpStream::connect(address).await?, Method::GET, path, Bytes::new()).await
            });
            match asked.await.map_err(|_| silent(&address))? {
                Ok(reply) => return Ok((address.to_string(), reply)),
                Err(error) => first_failure.get_or_insert(format!("{address}: {error}")),
            };
        }
        Err(first_failure.unwrap_or_default())
    }
}

/// The outer error says that no daemon answers, and the inner one that it refuses.
pub async fn order(socket: &str, path: &str, body: Bytes) -> Result<Result<(), String>, String> {
    let reply = timeout(ORDER_DEADLINE, ask_socket(socket, Method::POST, path, body)).await;
    let reply = reply.unwrap_or_else(|late| Err(late.into())).map_err(|error| format!("{socket}: {error}"))?;
    Ok(if reply.status().is_success() { Ok(()) } else { Err(String::from_utf8_lossy(reply.body()).into_owned()) })
}

fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

async fn ask_socket(socket: &str, method: Method, path: &str, body: Bytes) -> Result<Response<Bytes>, Error> {
    let stream = Trusted::connect(socket.as_ref(), socket).await;
    // Each caller names the socket itself.
    let stream =
        stream.map_err(|error| error.detail.trim_start_matches(socket).trim_start_matches([':', ' ']).to_owned())?;
    ask(stream.into_stream(), method, path, body).await
}

async fn ask(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    method: Method,
    path: &str,
    body: Bytes,
) -> Result<Response<Bytes>, Error> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let exchange = async move {
        let request = Request::builder().method(method).uri(path).header("host", "localhost").body(Full::new(body))?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok(Response::from_parts(head, Limited::new(body, REPLY_LIMIT).collect().await?.to_bytes()))
    };
    tokio::join!(exchange, connection).0
}

pub fn parse_report(body: &[u8]) -> Option<Report> {
    serde_json::from_slice(body).ok().filter(Report::is_safe_to_show)
}
