//! Callers' connections. All ports share one budget, since descriptors belong to the process and probes need some too.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::AbortHandle;
use tokio_io_timeout::TimeoutWriter;

use crate::base::lock;

const PORT_LIMIT: u64 = 512;
/// Root has a budget of its own, which no crowd on a port can use up.
const CONTROL_LIMIT: u64 = 64;
const FOR_PROBES: u64 = 128;
/// Also how long a kept-alive connection may be idle.
const HEADER_DEADLINE: Duration = Duration::from_secs(5);
/// A caller who reads nothing for this long, with its buffers full, is dropped.
const WRITE_DEADLINE: Duration = Duration::from_secs(10);
const HEADER_LIMIT: usize = 16 << 10;

#[derive(Clone)]
pub struct Connections {
    open: Arc<Mutex<VecDeque<Connection>>>,
    limit: usize,
}

struct Connection {
    port: Option<SocketAddr>,
    task: AbortHandle,
    is_answering: Arc<AtomicBool>,
}

impl Connections {
    /// For the ports, and for the control socket.
    pub fn budgets() -> [Connections; 2] {
        let wanted = PORT_LIMIT + CONTROL_LIMIT + FOR_PROBES;
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((wanted, wanted));
        let raised = hard.min(2 * wanted);
        let allowed =
            if soft < raised && setrlimit(Resource::RLIMIT_NOFILE, raised, hard).is_ok() { raised } else { soft };
        let spare = allowed.min(wanted).saturating_sub(FOR_PROBES);
        [PORT_LIMIT, CONTROL_LIMIT].map(|limit| Connections {
            open: Arc::default(),
            limit: usize::try_from(spare * limit / (PORT_LIMIT + CONTROL_LIMIT)).unwrap_or_default().max(4),
        })
    }

    pub fn serve(
        &self,
        port: Option<SocketAddr>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        router: &Router,
    ) {
        self.make_room();
        let is_answering = Arc::new(AtomicBool::new(false));
        let (router, flag) = (TowerToHyperService::new(router.clone()), is_answering.clone());
        let service = service_fn(move |request| {
            let flag = flag.clone();
            flag.store(true, Ordering::Relaxed);
            router.call(request).inspect(move |_| flag.store(false, Ordering::Relaxed))
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE).max_buf_size(HEADER_LIMIT).writev(false);
        // A caller such as `nc -N` ends its side once it has asked.
        builder.half_close(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(WRITE_DEADLINE));
        let task = tokio::spawn(builder.serve_connection(TokioIo::new(Box::pin(stream)), service)).abort_handle();
        lock(&self.open).push_back(Connection { port, task, is_answering });
    }

    pub fn close_all_on(&self, port: SocketAddr) {
        lock(&self.open)
            .iter()
            .filter(|connection| connection.port == Some(port))
            .for_each(|connection| connection.task.abort());
    }

    /// Closes the oldest connection that has no request under way, or else the oldest, so that a new caller is always served.
    fn make_room(&self) {
        let mut open = lock(&self.open);
        // A handle keeps its task's memory.
        open.retain(|connection| !connection.task.is_finished());
        if open.len() >= self.limit {
            // The newest may not have had time to send its request.
            let idle = open.iter().take(self.limit / 2).position(|it| !it.is_answering.load(Ordering::Relaxed));
            open.remove(idle.unwrap_or_default()).inspect(|connection| connection.task.abort());
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_connection_that_has_ended_is_not_kept() {
        let connections = Connections { open: Arc::default(), limit: 512 };
        for _ in 0..20 {
            let (mut caller, stream) = tokio::io::duplex(1024);
            connections.serve(None, stream, &Router::new());
            caller.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
            caller.read_to_end(&mut Vec::new()).await.unwrap();
        }
        assert_eq!(lock(&connections.open).len(), 1);
    }
}
