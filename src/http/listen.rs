//! The TCP ports and the control socket.

use std::collections::VecDeque;
use std::fs::Permissions;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::{FutureExt, future};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use nix::sys::socket::{setsockopt, sockopt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, UnixListener, UnixStream};
use tokio::task::AbortHandle;

use super::Audience;
use super::routes::Routes;
use crate::config::{Config, keys};
use crate::monitor::Monitor;

/// For each listener. Together they stay below the usual limit of 1,024 descriptors, so probes never go short.
const CONNECTION_LIMIT: usize = 256;
/// Also how long a kept-alive connection may be idle.
const HEADER_DEADLINE: Duration = Duration::from_secs(5);
const HEADER_LIMIT: usize = 16 << 10;
const BACKLOG: u32 = 4096;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub struct Listeners {
    ports: Vec<TcpListener>,
    control: Option<(UnixListener, SocketFile)>,
}

/// Removes the control socket when the daemon ends.
pub struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

impl Listeners {
    pub async fn bind(config: &Config) -> Result<Listeners, String> {
        let mut ports = Vec::new();
        for address in config.listen() {
            match bind(address, &config.listen()) {
                Ok(listener) => ports.push(listener),
                Err(error) if error.kind() == ErrorKind::AddrInUse => {
                    return Err(format!(
                        "cannot listen on {address}: it is in use. Stop what listens there, or give another with --listen"
                    ));
                }
                // Many hosts have IPv6 turned off.
                Err(_) if address.is_ipv6() && config.get(&keys::HTTP_LISTEN).is_none() => {}
                Err(error) => return Err(format!("cannot listen on {address}: {error}")),
            }
        }
        let path = Path::new(config.control_socket());
        let control = match bind_control(path).await {
            Ok(listener) => Some((listener, SocketFile(path.to_owned()))),
            Err(error) if config.get(&keys::HTTP_CONTROL_SOCKET).is_none() => {
                tracing::warn!("no control socket at {}, so status will show no log lines: {error}", path.display());
                None
            }
            Err(error) => return Err(format!("cannot listen on {}: {error}", path.display())),
        };
        Ok(Listeners { ports, control })
    }

    pub fn serve(self, monitor: &Monitor, config: &Config) -> Option<SocketFile> {
        let [remote, local, root] =
            [Audience::Remote, Audience::Local, Audience::Root].map(|audience| Routes::new(monitor, audience));
        let remote = if config.is_on(&keys::HTTP_REMOTE_DETAIL) { local.clone() } else { remote };
        for port in self.ports {
            if let Ok(address) = port.local_addr() {
                tracing::info!("listening on {address}");
            }
            let (port, local, remote) = (Arc::new(port), local.clone(), remote.clone());
            tokio::spawn(accept_all(move || {
                let (port, local, remote) = (port.clone(), local.clone(), remote.clone());
                async move {
                    port.accept().await.map(|(stream, peer)| (stream, if is_loopback(peer) { local } else { remote }))
                }
            }));
        }
        let (listener, file) = self.control?;
        let listener = Arc::new(listener);
        tokio::spawn(accept_all(move || {
            let (listener, local, root) = (listener.clone(), local.clone(), root.clone());
            async move {
                let (stream, _) = listener.accept().await?;
                let is_owner =
                    stream.peer_cred().is_ok_and(|peer| [0, nix::unistd::geteuid().as_raw()].contains(&peer.uid()));
                Ok((stream, if is_owner { root } else { local }))
            }
        }));
        Some(file)
    }
}

fn bind(address: SocketAddr, all: &[SocketAddr]) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // `[::]` takes IPv4 too, and would collide with an IPv4 address that is listed beside it.
    if address.is_ipv6() && all.iter().any(|other| other.is_ipv4() && other.port() == address.port()) {
        setsockopt(&socket, sockopt::Ipv6V6Only, &true)?;
    }
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn is_loopback(peer: SocketAddr) -> bool {
    peer.ip().to_canonical().is_loopback()
}

async fn bind_control(path: &Path) -> std::io::Result<UnixListener> {
    if let Some(directory) = path.parent() {
        std::fs::create_dir_all(directory)?;
    }
    let is_socket = path.symlink_metadata().is_ok_and(|meta| meta.file_type().is_socket());
    // A daemon that was killed leaves its socket behind.
    if is_socket && UnixStream::connect(path).await.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
        std::fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    std::fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok(listener)
}

async fn accept_all<S, F>(accept: impl Fn() -> F)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    F: Future<Output = std::io::Result<(S, Routes)>>,
{
    let mut open = VecDeque::<Connection>::new();
    loop {
        let Ok((stream, routes)) = accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        if open.len() >= CONNECTION_LIMIT {
            make_room(&mut open);
        }
        open.push_back(Connection::serve(stream, routes));
        // The newcomer gets its turn before a flood behind it can push it out.
        tokio::task::yield_now().await;
    }
}

/// Closes the oldest connection that has no request under way, or else the oldest, so that a new caller is always served.
fn make_room(open: &mut VecDeque<Connection>) {
    open.retain(|connection| !connection.task.is_finished());
    if open.len() >= CONNECTION_LIMIT {
        // The newest may not have had time to send its request.
        let idle = open.iter().take(CONNECTION_LIMIT / 2).position(|it| !it.is_answering.load(Ordering::Relaxed));
        open.remove(idle.unwrap_or_default()).inspect(|connection| connection.task.abort());
    }
}

struct Connection {
    task: AbortHandle,
    is_answering: Arc<AtomicBool>,
}

impl Connection {
    fn serve(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, routes: Routes) -> Connection {
        let is_answering = Arc::new(AtomicBool::new(false));
        let flag = is_answering.clone();
        let service = service_fn(move |request| {
            if let Some(response) = routes.usual_answer(&request) {
                return future::ok(response).left_future();
            }
            let flag = flag.clone();
            flag.store(true, Ordering::Relaxed);
            routes.answer(request).inspect(move |_| flag.store(false, Ordering::Relaxed)).boxed().right_future()
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE).max_buf_size(HEADER_LIMIT).writev(false);
        Connection {
            task: tokio::spawn(builder.serve_connection(TokioIo::new(stream), service)).abort_handle(),
            is_answering,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_callers_are_local() {
        for (peer, local) in [
            ("127.0.0.1:1", true),
            ("[::1]:1", true),
            ("[::ffff:127.0.0.1]:1", true),
            ("192.0.2.7:1", false),
            ("[::ffff:192.0.2.7]:1", false),
        ] {
            assert_eq!(is_loopback(peer.parse().unwrap()), local, "{peer}");
        }
    }
}
