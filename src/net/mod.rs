//! Asking a server: HTTP, TLS, name lookups, credentials and backoff.

pub mod backoff;
pub mod dns;
pub mod environment;
mod exec_plugin;
pub mod http;
pub mod kubeconfig;
pub mod netlink;
pub mod proxy;
pub mod registry;
pub mod resolve;
pub mod tls;

use std::error::Error;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};

use crate::facts::{ErrorKind, ProbeError};

pub async fn within<T>(
    limit: Duration,
    subject: &str,
    work: impl Future<Output = Result<T, ProbeError>>,
) -> Result<T, ProbeError> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(ProbeError::timeout(subject, limit)))
}

/// Finds the system or TLS error at the bottom of a library's.
pub fn root_cause(subject: &str, error: &(dyn Error + 'static), otherwise: ErrorKind) -> ProbeError {
    let mut cause = error;
    loop {
        if let Some(own) = cause.downcast_ref::<ProbeError>() {
            return own.clone();
        }
        if let Some(io) = cause.downcast_ref::<std::io::Error>() {
            return match io.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
                Some(tls) => ProbeError::new(ErrorKind::Tls, format!("{subject}: {tls}")),
                None => ProbeError::io(subject, io),
            };
        }
        match cause.source() {
            Some(deeper) => cause = deeper,
            None => return ProbeError::new(otherwise, format!("{subject}: {cause}")),
        }
    }
}

/// Boxed, so that the program holds one copy of the client.
trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for S {}

/// A task that ends with its owner.
pub struct AbortOnDrop(tokio::task::AbortHandle);

impl AbortOnDrop {
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    pub fn spawn(task: impl Future<Output: Send + 'static> + Send + 'static) -> AbortOnDrop {
        AbortOnDrop(tokio::spawn(task).abort_handle())
    }
}

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
