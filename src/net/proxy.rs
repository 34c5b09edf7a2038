//! Whether the kubelet's environment sends its requests through a proxy, by the rules of Go's HTTP client, and the way through one.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper::upgrade::Upgraded;
use hyper::{Request, header};
use hyper_util::rt::TokioIo;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;

use super::{AbortOnDrop, root_cause};
use crate::base::Url;
use crate::facts::{ErrorKind, ProbeError};

const HEAD_LIMIT: usize = 64 << 10;

/// The name of the variable that applies to an HTTPS server on `host`. Its value may hold a password.
pub fn variable_for(environment: &BTreeMap<String, String>, host: &str) -> Option<String> {
    let set = |names: [&'static str; 2]| {
        names.into_iter().find_map(|name| Some((name, environment.get(name).filter(|value| !value.is_empty())?)))
    };
    let (name, _) = set(["HTTPS_PROXY", "https_proxy"])?;
    let (host, exemptions) =
        (host.to_lowercase(), set(["NO_PROXY", "no_proxy"]).map(|(_, list)| list.to_lowercase()).unwrap_or_default());
    let ip = host.parse::<IpAddr>().ok();
    let exempts = |entry: &str| match (entry.parse::<IpNet>(), ip) {
        (Ok(network), Some(ip)) => network.contains(&ip),
        _ if entry == "*" || entry == host => true,
        _ => {
            let domain = entry.rsplit_once(':').map_or(entry, |(domain, _)| domain).trim_start_matches(['*', '.']);
            !domain.is_empty() && (host == domain || (ip.is_none() && host.ends_with(&format!(".{domain}"))))
        }
    };
    let is_direct = host == "localhost"
        || ip.is_some_and(|ip| ip.is_loopback())
        || exemptions.split(',').map(str::trim).any(exempts);
    (!is_direct).then(|| name.to_owned())
}

/// Its URL may hold a password, so it is never shown.
pub struct Proxy {
    pub url: Url,
    authorization: Option<String>,
}

impl Proxy {
    /// `None` for one that is not spoken to in plain HTTP.
    pub fn parse(text: &str) -> Option<Proxy> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let (user, address) = rest.rsplit_once('@').map_or((None, rest), |(user, address)| (Some(user), address));
        let decoded = user.map(|user| percent_decode_str(user).collect::<Vec<u8>>());
        let url = Url::parse(&format!("{scheme}://{address}")).filter(|url| !url.tls)?;
        Some(Proxy { url, authorization: decoded.map(|user| format!("Basic {}", STANDARD.encode(user))) })
    }

    pub async fn tunnel(&self, addresses: &[SocketAddr], server: &Url) -> Result<TokioIo<Upgraded>, ProbeError> {
        let subject = format!("the kubelet's proxy {}", self.url.authority());
        let failed = |error: hyper::Error| root_cause(&subject, &error, ErrorKind::Closed);
        let stream = TcpStream::connect(addresses).await.map_err(|error| ProbeError::io(&subject, &error))?;
        let (mut sender, driver) =
            http1::Builder::new().max_buf_size(HEAD_LIMIT).handshake(TokioIo::new(stream)).await.map_err(failed)?;
        let _driver = AbortOnDrop::spawn(async move { drop(driver.with_upgrades().await) });
        let request = Request::connect(server.authority()).header(header::HOST, server.authority());
        let request = self
            .authorization
            .iter()
            .fold(request, |request, value| request.header(header::PROXY_AUTHORIZATION, value));
        let request = request
            .body(Empty::<Bytes>::new())
            .map_err(|error| ProbeError::new(ErrorKind::Invalid, format!("{subject}: {error}")))?;
        let response = sender.send_request(request).await.map_err(failed)?;
        if !response.status().is_success() {
            return Err(ProbeError::new(
                ErrorKind::Failed,
                format!("{subject} answers {}", response.status().as_u16()),
            ));
        }
        hyper::upgrade::on(response).await.map(TokioIo::new).map_err(failed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_exempts_by_address_network_and_domain() {
        for (host, no_proxy, proxied) in [
            ("10.1.2.3", "", true),
            ("10.1.2.3", "localhost, 10.0.0.0/8", false),
            ("10.1.2.3", "10.1.2.3:6443", false),
            ("10.1.2.3", "10.1.*", true),
            ("api.corp.example", ".corp.example", false),
            ("api.corp.example", "orp.example", true),
            ("api", "*", false),
            ("127.0.0.1", "", false),
        ] {
            let environment = [("https_proxy", "http://proxy"), ("NO_PROXY", no_proxy)]
                .map(|(name, value)| (name.into(), value.into()));
            assert_eq!(variable_for(&environment.into(), host).is_some(), proxied, "{host} {no_proxy}");
        }
    }
}
