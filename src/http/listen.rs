//! The TCP ports and the control socket.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::Router;
use nix::sys::socket::{setsockopt, sockopt};
use tokio::net::{TcpListener, TcpSocket, UnixListener};
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, yield_now};
use tokio::time::sleep;

use super::caller::Audience;
use super::connections::Connections;
use super::control::Orders;
use super::routes::router;
use crate::config::{Config, keys};
use crate::facts::ErrorKind::Refused;
use crate::host::HostFs;
use crate::host::trust::{Owners, Trusted, is_root_or_own};
use crate::monitor::Monitor;
use crate::net::AbortOnDrop;

const BACKLOG: u32 = 4096;
const BIND_RETRY: Duration = Duration::from_secs(10);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub struct Listeners {
    runtime: Handle,
    remote: Router,
    local: Router,
    root: Router,
    on_ports: Connections,
    on_control: Connections,
    /// `None` while another program holds it.
    ports: BTreeMap<SocketAddr, Option<JoinHandle<()>>>,
    control: Option<ControlSocket>,
    /// Another daemon has it, as the chart's does until it has made way.
    is_control_taken: bool,
}

struct ControlSocket {
    path: PathBuf,
    _task: AbortOnDrop,
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

impl Listeners {
    pub fn new(monitor: &Monitor, orders: &Orders) -> Result<Listeners, String> {
        let [remote, local, root] =
            [Audience::Remote, Audience::Local, Audience::Root].map(|audience| router(monitor, audience, orders));
        let [on_ports, on_control] = Connections::budgets();
        Ok(Listeners {
            runtime: start_thread().map_err(|error| format!("cannot start a thread: {error}"))?,
            remote,
            local,
            root,
            on_ports,
            on_control,
            ports: BTreeMap::new(),
            control: None,
            is_control_taken: false,
        })
    }

    /// Listens where `config` says, and nowhere else. A port that is in use is no error here, but shows in `taken`.
    pub async fn apply(&mut self, config: &Config) -> Result<(), String> {
        let wanted = config.listen();
        let unwanted: Vec<_> = self.ports.extract_if(.., |address, _| !wanted.contains(address)).collect();
        for (address, task) in unwanted {
            self.on_ports.close_all_on(address);
            if let Some(task) = task {
                // It has to be closed before the same port can be bound on another address.
                task.abort();
                let _ = task.await;
            }
        }
        for &address in &wanted {
            if matches!(self.ports.get(&address), Some(Some(_))) {
                continue;
            }
            match self.listen_on(address, &wanted) {
                Ok(task) => drop(self.ports.insert(address, Some(task))),
                Err(error) if error.kind() == ErrorKind::AddrInUse => drop(self.ports.insert(address, None)),
                // Many hosts have IPv6 turned off.
                Err(_) if address.is_ipv6() && config.get(&keys::HTTP_LISTEN).is_none() => {}
                Err(error) => return Err(format!("cannot listen on {address}: {error}")),
            }
        }
        Ok(())
    }

    pub async fn apply_control(&mut self, config: &Config) -> Result<(), String> {
        let path = Path::new(config.control_socket());
        if self.control.as_ref().is_some_and(|control| control.path == path) {
            return Ok(());
        }
        let bound = clear_for_socket(path).await.and_then(|()| self.listen_for_root(path));
        let is_taken = bound.as_ref().is_err_and(|error| error.kind() == ErrorKind::AddrInUse);
        let has_said_so = std::mem::replace(&mut self.is_control_taken, is_taken) && is_taken;
        match bound {
            Ok(task) => self.control = Some(ControlSocket { path: path.to_owned(), _task: task }),
            Err(_) if has_said_so => {}
            Err(error) if config.get(&keys::HTTP_CONTROL_SOCKET).is_none() => {
                tracing::warn!(
                    "no control socket at {}, so root needs --listen to ask this daemon: {error}",
                    path.display()
                );
            }
            Err(error) => return Err(format!("cannot listen on {}: {error}", path.display())),
        }
        Ok(())
    }

    pub fn is_control_taken(&self) -> bool {
        self.is_control_taken
    }

    pub fn taken(&self) -> Vec<SocketAddr> {
        self.ports.iter().filter(|(_, task)| task.is_none()).map(|(address, _)| *address).collect()
    }

    fn listen_on(&self, address: SocketAddr, all: &[SocketAddr]) -> std::io::Result<JoinHandle<()>> {
        let _on_own_thread = self.runtime.enter();
        let routers = [self.local.clone(), self.remote.clone()];
        Ok(tokio::spawn(accept_on(address, bind(address, all)?, self.on_ports.clone(), routers)))
    }

    fn listen_for_root(&self, path: &Path) -> std::io::Result<AbortOnDrop> {
        let _on_own_thread = self.runtime.enter();
        let listener = UnixListener::bind(path)?;
        std::fs::set_permissions(path, Permissions::from_mode(0o600))?;
        let (connections, local, root) = (self.on_control.clone(), self.local.clone(), self.root.clone());
        Ok(AbortOnDrop::spawn(async move {
            loop {
                let (stream, _) = next_caller(|| listener.accept()).await;
                let router = if is_root_or_own(&stream) { &root } else { &local };
                connections.serve(None, stream, router);
            }
        }))
    }
}

/// A host that thrashes leaves the probes' thread seconds behind with its work, and no answer may wait in that queue.
fn start_thread() -> std::io::Result<Handle> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

/// The line in the log comes before this returns.
fn accept_on(
    address: SocketAddr,
    listener: TcpListener,
    connections: Connections,
    [local, remote]: [Router; 2],
) -> impl Future<Output = ()> {
    tracing::info!("listening on {}", listener.local_addr().unwrap_or(address));
    async move {
        loop {
            let (stream, peer) = next_caller(|| listener.accept()).await;
            connections.serve(Some(address), stream, if is_loopback(peer) { &local } else { &remote });
        }
    }
}

/// For the controller, which has no other route. It works without a port that another copy on its host has.
pub fn serve_metrics(addresses: &[SocketAddr], text: impl Fn() -> String + Clone + Send + Sync + 'static) {
    let answer = move || std::future::ready(super::reply::metrics(text()));
    let router = axum::Router::new().route("/metrics", axum::routing::get(answer));
    let [connections, _] = Connections::budgets();
    for &address in addresses {
        let (router, connections, all) = (router.clone(), connections.clone(), addresses.to_vec());
        tokio::spawn(async move {
            let mut bound = bind(address, &all);
            if let Err(error) = &bound {
                tracing::warn!("cannot listen on {address}, and will go on trying: {error}");
            }
            while bound.is_err() {
                sleep(BIND_RETRY).await;
                bound = bind(address, &all);
            }
            if let Ok(listener) = bound {
                accept_on(address, listener, connections, [router.clone(), router]).await;
            }
        });
    }
}

async fn next_caller<T, F: Future<Output = std::io::Result<T>>>(accept: impl Fn() -> F) -> T {
    loop {
        // The last newcomer gets its turn before a flood behind it can push it out.
        yield_now().await;
        match accept().await {
            Ok(caller) => return caller,
            Err(_) => sleep(ACCEPT_RETRY).await,
        }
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

async fn clear_for_socket(path: &Path) -> std::io::Result<()> {
    if let Some(directory) = path.parent() {
        // Whoever can write there could put a socket of their own in its place.
        let trusted = Trusted::path(&HostFs::new(Some("/")), &directory.to_string_lossy(), Owners::Root);
        let directory = trusted.map_err(|why| std::io::Error::other(why.to_string()))?;
        std::fs::DirBuilder::new().recursive(true).mode(0o755).create(&*directory)?;
    }
    let is_socket = path.symlink_metadata().is_ok_and(|meta| meta.file_type().is_socket());
    // A daemon that was killed leaves its socket behind.
    if is_socket && Trusted::connect(path, &path.to_string_lossy()).await.is_err_and(|error| error.kind == Refused) {
        std::fs::remove_file(path)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_callers_are_local() {
        let is_local = |peer: &str| is_loopback(peer.parse().unwrap());
        assert_eq!(["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"].map(is_local), [true; 3]);
        assert_eq!(["192.0.2.7:1", "[::ffff:192.0.2.7]:1"].map(is_local), [false; 2]);
    }
}
