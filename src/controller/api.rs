//! The controller's way to the API server.

use std::path::Path;
use std::time::Duration;

use hyper::body::{Bytes, Incoming};
use hyper::{Method, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::base::Url;
use crate::facts::ProbeError;
use crate::facts::layout::{Endpoint, Identity, Trust};
use crate::host::{Host, HostFs};
use crate::net::backoff::RetryAfter;
use crate::net::http::{Client, Message, refusal};
use crate::net::kubeconfig::Kubeconfig;
use crate::probe::api::reply::unreadable;

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const DEADLINE: Duration = Duration::from_secs(10);
/// The server may gather a whole list before it answers.
pub const LIST_DEADLINE: Duration = Duration::from_secs(90);

/// One connection.
pub struct Api {
    host: Host,
    endpoint: Endpoint,
    retry_after: RetryAfter,
    client: Client,
}

impl Api {
    pub fn connect(kubeconfig: Option<&Path>) -> Result<Api, String> {
        let endpoint = kubeconfig.map_or_else(of_service_account, of_kubeconfig)?;
        let host = Host::start(None).map_err(|error| format!("cannot start a helper process: {error}"))?;
        Ok(Api::through(host.for_caller("controller", Client::JOBS), endpoint, RetryAfter::default()))
    }

    fn through(host: Host, endpoint: Endpoint, retry_after: RetryAfter) -> Api {
        Api { client: Client::paced(&host, &retry_after), host, endpoint, retry_after }
    }

    pub fn another(&self, name: &str) -> Api {
        Api::through(self.host.for_target(name), self.endpoint.clone(), self.retry_after.clone())
    }

    pub fn url(&self) -> &str {
        &self.endpoint.url
    }

    /// The inner error is a refusal, after which nothing has changed. After the outer one that is not known.
    pub async fn send(&mut self, message: Message<'_>) -> Result<Result<Bytes, (u16, ProbeError)>, ProbeError> {
        match self.client.send(&self.endpoint, message, DEADLINE).await? {
            (200..300, body) => Ok(Ok(body)),
            (code @ (400 | 403..=422), body) => Ok(Err((code, refusal(self.url(), code, &body)))),
            (code, body) => Err(refusal(self.url(), code, &body)),
        }
    }

    pub async fn object<T: DeserializeOwned>(&mut self, message: Message<'_>) -> Result<T, ProbeError> {
        let body = self.send(message).await?.map_err(|(_, error)| error)?;
        self.parse(&body)
    }

    pub fn parse<T: DeserializeOwned>(&self, json: &[u8]) -> Result<T, ProbeError> {
        serde_json::from_slice(json).map_err(|_| unreadable(self.url()))
    }

    /// For a list or a watch.
    pub async fn open(&mut self, path: &str) -> Result<Response<Incoming>, ProbeError> {
        self.client.open_document(&self.endpoint, path, LIST_DEADLINE).await
    }

    pub fn hang_up(&mut self) {
        self.client.close();
    }
}

pub fn patch<'a>(path: &'a str, patch: &Value) -> Message<'a> {
    let body = Some(("application/strategic-merge-patch+json", patch.to_string().into()));
    Message { method: Method::PATCH, path, body }
}

fn of_service_account() -> Result<Endpoint, String> {
    let variable = |name: &str| std::env::var(format!("KUBERNETES_SERVICE_{name}")).ok();
    let (host, port) = (variable("HOST").zip(variable("PORT").and_then(|port| port.parse().ok())))
        .ok_or("this is no pod, so the controller needs --kubeconfig")?;
    Ok(Endpoint {
        trust: Trust::Files(vec![format!("{ACCOUNT}/ca.crt")]),
        identity: Some(Identity::Token(format!("{ACCOUNT}/token"))),
        ..Endpoint::plain(Url { tls: true, host, port, path: String::new() }.to_string())
    })
}

fn of_kubeconfig(file: &Path) -> Result<Endpoint, String> {
    let path = std::path::absolute(file).map_err(|error| format!("{}: {error}", file.display()))?;
    let path = path.to_string_lossy().into_owned();
    let config = Kubeconfig::read(&HostFs::new(None), &path).map_err(|error| error.to_string())?;
    if config.needs_plugin {
        return Err(format!(
            "{path} gets its credentials from a plugin, and the controller needs a token or a certificate"
        ));
    }
    Ok(Endpoint {
        server_name: config.server_name,
        trust: Trust::Kubeconfig(path.clone()),
        identity: Some(Identity::Kubeconfig(path)),
        ..Endpoint::plain(config.server)
    })
}
