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
    /// Whose proxy and environment to use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acts_as: Option<Caller>,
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
    Files {
        certificate: String,
        key: String,
    },
    Kubeconfig(String),
    /// A kubeconfig whose exec plugin may be run.
    Plugin(String),
    /// A file with a service account's token.
    Token(String),
}

/// The kubelet, whose environment may hold secrets and so is read only when it is needed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    /// 0 while it is stopped.
    pub pid: u32,
    /// In the kernel's ticks. It tells the kubelet from a later process with its pid.
    pub started: Option<u64>,
}

impl Endpoint {
    pub fn plain(url: impl Into<String>) -> Endpoint {
        Endpoint { url: url.into(), ..Endpoint::default() }
    }

    /// Its CAs, certificate, key and kubeconfig.
    pub fn files(&self) -> Vec<String> {
        let trusted = match &self.trust {
            Trust::LocalOnly => &[][..],
            Trust::Files(files) => files,
            Trust::Kubeconfig(file) => std::slice::from_ref(file),
        };
        let own = match &self.identity {
            None => Vec::new(),
            Some(Identity::Files { certificate, key }) => vec![certificate, key],
            Some(Identity::Kubeconfig(file) | Identity::Plugin(file) | Identity::Token(file)) => vec![file],
        };
        trusted.iter().chain(own).cloned().collect()
    }
}
