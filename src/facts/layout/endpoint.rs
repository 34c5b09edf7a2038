//! A server to ask, and the files that vouch for it and for us.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Endpoint {
    pub url: String,
    /// The name to verify, where that is not the URL's host.
    pub server_name: Option<String>,
    pub trust: Trust,
    pub identity: Option<Identity>,
    /// Changes when a credential file does, so that rotation opens a new connection.
    #[serde(rename = "stamp")]
    pub fingerprint: u64,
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
}
