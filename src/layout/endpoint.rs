//! A server to ask, and the files that vouch for it and for us.

use std::net::IpAddr;

use hyper::Uri;
use serde::{Deserialize, Serialize};

use crate::host::HostFs;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Endpoint {
    pub url: String,
    /// The name to verify, where that is not the URL's host.
    pub server_name: Option<String>,
    pub trust: Trust,
    pub identity: Option<Identity>,
    /// Changes when a credential file does, so that rotation opens a new connection.
    pub stamp: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trust {
    /// Nothing on disk vouches for the server, so it must be this host and gets no credentials.
    #[default]
    LocalOnly,
    /// The server's certificate is in one of these files, or signed by one that is.
    Files(Vec<String>),
    Kubeconfig(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Identity {
    Files { certificate: String, key: String },
    Kubeconfig(String),
}

impl Endpoint {
    pub fn plain(url: impl Into<String>) -> Endpoint {
        Endpoint { url: url.into(), ..Endpoint::default() }
    }

    pub fn stamped(mut self, fs: &HostFs) -> Endpoint {
        let mut files = match &self.trust {
            Trust::LocalOnly => Vec::new(),
            Trust::Files(files) => files.clone(),
            Trust::Kubeconfig(file) => vec![file.clone()],
        };
        if let Some(Identity::Files { certificate, key }) = &self.identity {
            files.extend([certificate.clone(), key.clone()]);
        }
        self.stamp = self.stamp.wrapping_add(stamp(fs, &files));
        self
    }
}

pub fn stamp(fs: &HostFs, files: &[String]) -> u64 {
    use std::hash::{DefaultHasher, Hash, Hasher};
    use std::os::unix::fs::MetadataExt;
    let mut hasher = DefaultHasher::new();
    for file in files {
        fs.metadata(file).ok().map(|meta| (meta.ino(), meta.len(), meta.mtime(), meta.mtime_nsec())).hash(&mut hasher);
    }
    // Small enough for JSON readers that hold numbers as doubles.
    hasher.finish() >> 16
}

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
