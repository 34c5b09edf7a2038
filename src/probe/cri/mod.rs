//! The container runtime, over CRI.

mod counted;
pub mod exec;
mod image;
mod log;
pub mod messages;
mod runtime;
mod sandboxes;
pub mod secrets;
mod starts;
mod successes;

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;

use hyper::http::uri::PathAndQuery;
use hyper_util::rt::TokioIo;
use prost::Message;
use tokio::net::TcpStream;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};
use tonic_prost::ProstCodec;

use self::counted::{Counted, ENTRY_LIMIT};
pub use self::image::SandboxImageProbe;
#[cfg(any(test, fuzzing))]
pub use self::log::log_lines;
use self::messages::{Container, Details, Empty, ListContainersResponse, ListPodSandboxResponse, PodSandbox};
pub use self::runtime::{FindPrograms, RuntimeProbe, find_program};
pub use self::sandboxes::SandboxProbe;
pub use self::starts::StartsProbe;
use super::layout::Locate;
use crate::facts::layout::{EtcdMode, Layout};
use crate::facts::{ErrorKind, Facts, ProbeError, if_present};
use crate::host::{Host, Trusted};
use crate::net::{root_cause, within};

pub const RUNTIME_SERVICE: &str = "runtime.v1.RuntimeService";
pub const IMAGE_SERVICE: &str = "runtime.v1.ImageService";
const DEADLINE: Duration = Duration::from_secs(4);
/// The kubelet's own limit.
const MESSAGE_LIMIT: usize = 16 << 20;

/// The layout, on a host whose runtime matters.
fn with_runtime(facts: &Facts) -> Option<&Layout> {
    facts.layout.known().filter(|layout| layout.role.runs_pods() || layout.etcd.mode == EtcdMode::StaticPod)
}

/// Of one gRPC service, at a Unix socket unless it is given an address.
pub struct Client {
    pub host: Host,
    service: &'static str,
    pub deadline: Duration,
    address: Option<std::net::SocketAddr>,
    open: Option<(String, Grpc<Channel>)>,
}

impl Client {
    pub fn new(host: &Host, service: &'static str) -> Client {
        Client { host: host.clone(), service, deadline: DEADLINE, address: None, open: None }
    }

    /// Nothing vouches for the server there.
    pub fn over_tcp(self, address: std::net::SocketAddr) -> Client {
        Client { address: Some(address), ..self }
    }

    async fn connect(&self, socket: &str) -> Result<Channel, ProbeError> {
        let failed = |error: tonic::transport::Error| root_cause(socket, &error, ErrorKind::Closed);
        if let Some(address) = self.address {
            let connector =
                tower::service_fn(move |_| async move { TcpStream::connect(address).await.map(TokioIo::new) });
            return within(self.deadline, socket, async {
                endpoint().connect_with_connector(connector).await.map_err(failed)
            })
            .await;
        }
        let file = self.host.run(Locate(socket.to_owned())).await?;
        within(DEADLINE, socket, async { connect(file, socket).await.map_err(failed) }).await
    }

    pub async fn call<Q, R>(&mut self, socket: &str, method: &str, request: Q) -> Result<R, ProbeError>
    where
        Q: Message + 'static,
        R: Message + Default + 'static,
    {
        let failed = |error: &(dyn Error + 'static)| root_cause(socket, error, ErrorKind::Closed);
        let path = PathAndQuery::try_from(format!("/{}/{method}", self.service)).map_err(|error| failed(&error))?;
        let kept = self.open.take().filter(|(open, _)| open == socket);
        let mut grpc = match kept {
            Some((_, grpc)) => grpc,
            None => Grpc::new(self.connect(socket).await?).max_decoding_message_size(MESSAGE_LIMIT),
        };
        let exchange = async {
            grpc.ready().await.map_err(|error| failed(&error))?;
            let reply = grpc.unary(Request::new(request), path, ProstCodec::<Q, Counted<R>>::default()).await;
            let too_many = || {
                ProbeError::new(ErrorKind::Invalid, format!("{socket}: the reply has more than {ENTRY_LIMIT} entries"))
            };
            reply.map_err(|status| error(socket, &status))?.into_inner().within_limit().ok_or_else(too_many)
        };
        let outcome = within(self.deadline, socket, exchange).await;
        if !outcome.as_ref().is_err_and(ProbeError::needs_repeating) {
            self.open = Some((socket.to_owned(), grpc));
        }
        outcome
    }

    pub async fn lists(&mut self, socket: &str) -> Result<(Vec<PodSandbox>, Vec<Container>), ProbeError> {
        let sandboxes: ListPodSandboxResponse = self.call(socket, "ListPodSandbox", Empty {}).await?;
        let containers: ListContainersResponse = self.call(socket, "ListContainers", Empty {}).await?;
        Ok((sandboxes.items, containers.containers))
    }

    /// `None` for a container that has been removed since it was listed.
    pub async fn container(&mut self, socket: &str, id: &str, verbose: bool) -> Result<Option<Details>, ProbeError> {
        let request = messages::ContainerStatusRequest { container_id: id.to_owned(), verbose };
        if_present(self.call(socket, "ContainerStatus", request).await)
    }
}

/// The channel connects again by itself, and somebody else may listen by then.
async fn connect(located: PathBuf, socket: &str) -> Result<Channel, tonic::transport::Error> {
    let socket = socket.to_owned();
    let connector = tower::service_fn(move |_| {
        let (located, socket) = (located.clone(), socket.clone());
        async move { Trusted::connect(&located, &socket).await.map(|stream| TokioIo::new(stream.into_stream())) }
    });
    endpoint().connect_with_connector(connector).await
}

/// A connector decides where it leads.
fn endpoint() -> Endpoint {
    Endpoint::from_static("http://localhost")
}

fn error(socket: &str, status: &Status) -> ProbeError {
    if let Some(transport) = status.source() {
        return root_cause(socket, transport, ErrorKind::Closed);
    }
    let kind = match status.code() {
        Code::Unimplemented => ErrorKind::Unimplemented,
        Code::NotFound => ErrorKind::Missing,
        Code::DeadlineExceeded | Code::Cancelled => ErrorKind::Timeout,
        _ => ErrorKind::Failed,
    };
    ProbeError::new(kind, format!("{socket} answers {:?}", status.code())).quoting(status.message())
}

fn date(nanos: i64) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_nanosecond(nanos.into()).ok().filter(|_| nanos > 0)
}
