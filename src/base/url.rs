//! An HTTP or HTTPS URL.

use std::net::IpAddr;

use ::http::Uri;

#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    pub tls: bool,
    /// Without the brackets of an IPv6 address.
    pub host: String,
    pub port: u16,
    /// Without a final slash.
    pub path: String,
}

impl Url {
    pub fn parse(text: &str) -> Option<Url> {
        let uri: Uri = text.parse().ok()?;
        let tls = match uri.scheme_str()? {
            "https" => true,
            "http" => false,
            _ => return None,
        };
        Some(Url {
            tls,
            host: uri.host().filter(|host| !host.is_empty())?.trim_matches(['[', ']']).to_owned(),
            port: match uri.authority()?.as_str().rsplit(['@', ']']).next()?.split_once(':') {
                Some((_, written)) => written.parse().ok()?,
                None if tls => 443,
                None => 80,
            },
            path: uri.path().trim_end_matches('/').to_owned(),
        })
    }

    /// A runtime's config may leave the scheme out.
    pub fn of_registry(text: &str) -> Option<Url> {
        if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("https://{text}")) }
    }

    /// How this host reaches a server that is bound to `address`.
    pub fn local(tls: bool, address: &str, port: u16) -> Url {
        let everywhere = address.is_empty() || address.parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified());
        Url { tls, host: if everywhere { "127.0.0.1" } else { address }.to_owned(), port, path: String::new() }
    }

    pub fn authority(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }
}

impl std::fmt::Display for Url {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}://{}{}", if self.tls { "https" } else { "http" }, self.authority(), self.path)
    }
}
