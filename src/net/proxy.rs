//! Whether a program's environment sends its requests through a proxy, by the rules of Go's HTTP client, and the way through one.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper::{Request, header};
use hyper_util::rt::TokioIo;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_socks::tcp::Socks5Stream;

use super::{AbortOnDrop, Stream, root_cause};
use crate::base::Url;
use crate::facts::{ErrorKind, ProbeError};

const HEAD_LIMIT: usize = 64 << 10;
const SOCKS_PORT: u16 = 1080;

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
    is_socks: bool,
    /// The user and the password.
    login: Option<[String; 2]>,
}

impl Proxy {
    /// `None` for a scheme that Go does not know either.
    pub fn parse(text: &str) -> Option<Proxy> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let (login, address) = rest.rsplit_once('@').map_or((None, rest), |(login, address)| (Some(login), address));
        let login = login.map(|login| {
            <[&str; 2]>::from(login.split_once(':').unwrap_or((login, "")))
                .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned())
        });
        let is_socks = matches!(scheme, "socks5" | "socks5h");
        let mut url = Url::parse(&format!("{}://{address}", if is_socks { "http" } else { scheme }))?;
        if is_socks && !address.contains(&format!(":{}", url.port)) {
            url.port = SOCKS_PORT;
        }
        Some(Proxy { url, is_socks, login })
    }

    /// As in client-go, the cluster's own CA vouches for an HTTPS proxy.
    pub(super) async fn tunnel(
        &self,
        addresses: &[SocketAddr],
        server: &Url,
        tls: &TlsConnector,
    ) -> Result<Box<dyn Stream>, ProbeError> {
        let subject = self.subject();
        let stream = TcpStream::connect(addresses).await.map_err(|error| ProbeError::io(&subject, &error))?;
        if self.is_socks {
            return self.by_socks(stream, server).await;
        }
        if !self.url.tls {
            return self.by_connect(Box::new(stream), server).await;
        }
        let name = ServerName::try_from(self.url.host.clone())
            .map_err(|error| root_cause(&subject, &error, ErrorKind::Invalid))?;
        let stream = tls.connect(name, Box::new(stream) as Box<dyn Stream>).await;
        self.by_connect(Box::new(stream.map_err(|error| root_cause(&subject, &error, ErrorKind::Tls))?), server).await
    }

    fn subject(&self) -> String {
        format!("the proxy {}", self.url.authority())
    }

    async fn by_socks(&self, stream: TcpStream, server: &Url) -> Result<Box<dyn Stream>, ProbeError> {
        let target = (server.host.as_str(), server.port);
        let tunnel = match &self.login {
            Some([user, password]) => {
                Socks5Stream::connect_with_password_and_socket(stream, target, user, password).await
            }
            None => Socks5Stream::connect_with_socket(stream, target).await,
        };
        Ok(Box::new(tunnel.map_err(|error| root_cause(&self.subject(), &error, ErrorKind::Failed))?.into_inner()))
    }

    async fn by_connect(&self, stream: Box<dyn Stream>, server: &Url) -> Result<Box<dyn Stream>, ProbeError> {
        let subject = self.subject();
        let failed = |error: hyper::Error| root_cause(&subject, &error, ErrorKind::Closed);
        let (mut sender, driver) =
            http1::Builder::new().max_buf_size(HEAD_LIMIT).handshake(TokioIo::new(stream)).await.map_err(failed)?;
        let _driver = AbortOnDrop::spawn(async move { drop(driver.with_upgrades().await) });
        let request = Request::connect(server.authority()).header(header::HOST, server.authority());
        let request = self.login.iter().fold(request, |request, login| {
            request.header(header::PROXY_AUTHORIZATION, format!("Basic {}", STANDARD.encode(login.join(":"))))
        });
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
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(failed)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_has_its_own_port() {
        let port = |text| Proxy::parse(text).map(|proxy| proxy.url.port);
        assert_eq!(
            ["p", "https://p", "socks5://a:80@p", "socks5h://p:80", "ftp://p"].map(port),
            [Some(80), Some(443), Some(1080), Some(80), None]
        );
    }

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
