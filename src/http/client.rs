//! Asks a running daemon for its report.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use http_body_util::{BodyExt, Empty, Limited};
use hyper::Request;
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::timeout;

use crate::base::text::is_unsafe;
use crate::config::{Config, keys};
use crate::report::{Entry, Report};

const DEADLINE: Duration = Duration::from_secs(5);
/// Longer than the daemon takes to give up on fresh facts.
const FRESH_DEADLINE: Duration = Duration::from_secs(30);
const REPORT_LIMIT: usize = 8 << 20;
const CHECK_LIMIT: usize = 1000;
const ID_LIMIT: usize = 200;

type Error = Box<dyn std::error::Error + Send + Sync>;

/// Tries the control socket, which alone gives log lines, and then each port.
pub async fn fetch_report(config: &Config, fresh: bool) -> Result<Report, String> {
    let (path, limit) = if fresh { ("/v1/report?fresh", FRESH_DEADLINE) } else { ("/v1/report", DEADLINE) };
    // Whoever gives an address means that daemon, and not the one behind the usual socket.
    let is_flag = config.get(&keys::HTTP_LISTEN).is_some_and(|setting| setting.origin.starts_with("--"));
    let silent = |place: &dyn std::fmt::Display| format!("{place}: no answer in {} s", limit.as_secs());
    if !is_flag {
        let socket = config.control_socket();
        let asked = timeout(limit, async { ask(UnixStream::connect(socket).await?, path).await }).await;
        if let Ok(report) = asked.map_err(|_| silent(&socket))? {
            return Ok(report);
        }
    }
    let mut first_failure = None;
    for address in config.listen().into_iter().map(reachable) {
        let asked = timeout(limit, async { ask(TcpStream::connect(address).await?, path).await }).await;
        match asked.map_err(|_| silent(&address))? {
            Ok(report) => return Ok(report),
            Err(error) => {
                first_failure.get_or_insert(format!("{address}: {}", crate::base::text::one_line(&error.to_string())))
            }
        };
    }
    Err(first_failure.unwrap_or_default())
}

fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

async fn ask(stream: impl AsyncRead + AsyncWrite + Unpin, path: &str) -> Result<Report, Error> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let exchange = async move {
        let request = Request::get(path).header("host", "localhost").body(Empty::<Bytes>::new())?;
        let body =
            Limited::new(sender.send_request(request).await?.into_body(), REPORT_LIMIT).collect().await?.to_bytes();
        parse_report(&body).ok_or_else(|| Error::from("what answers there is not nodeready"))
    };
    tokio::join!(exchange, connection).0
}

/// Any local user can hold the port while the daemon is down, so what comes from it may not drive a terminal.
pub fn parse_report(body: &[u8]) -> Option<Report> {
    let report: Report = serde_json::from_slice(body).ok()?;
    let is_plain = |text: &String| !text.contains(is_unsafe);
    let is_sound = |entry: &Entry| {
        let lines = [&entry.evidence, &entry.fix, &entry.quotes].into_iter().flatten();
        entry.id.len() <= ID_LIMIT
            && lines.chain([&entry.id, &entry.summary]).chain(&entry.reason).chain(&entry.blocked_by).all(is_plain)
    };
    let is_ours = report.checks.len() <= CHECK_LIMIT
        && report.checks.iter().all(is_sound)
        && [&report.node, &report.layout, &report.role].into_iter().all(is_plain);
    is_ours.then_some(report)
}
