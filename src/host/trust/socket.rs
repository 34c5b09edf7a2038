//! A socket at whose other end root listens. Who owns its file says nothing, since a server may give that away.

use std::os::fd::AsRawFd;
use std::path::Path;

use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, sockopt::PeerCredentials};
use tokio::net::UnixStream;

use super::{Trusted, owners};
use crate::facts::{ErrorKind, ProbeError};
use crate::host::HostFs;

impl Trusted<UnixStream> {
    /// `located` is where this process reaches the host's `socket`. A stranger is sent nothing.
    pub async fn connect(located: &Path, socket: &str) -> Result<Self, ProbeError> {
        let stream = UnixStream::connect(located).await.map_err(|error| ProbeError::io(socket, &error))?;
        if !is_root_or_own(&stream) {
            let why = format!("{socket} is not used, since another user listens there");
            return Err(ProbeError::new(ErrorKind::Untrusted, why));
        }
        Ok(Trusted(stream))
    }

    pub fn into_stream(self) -> UnixStream {
        self.0
    }
}

/// The pid of root's process that listens there. A socket that systemd made names PID 1, which is not its server.
pub fn listener(fs: &HostFs, socket: &str) -> Option<u32> {
    // A stranger who never accepts must not hold the caller.
    let stream =
        socket::socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK, None)
            .ok()?;
    socket::connect(stream.as_raw_fd(), &UnixAddr::new(&fs.locate(socket)).ok()?).ok()?;
    let peer = socket::getsockopt(&stream, PeerCredentials).ok()?;
    Some(peer.pid().cast_unsigned()).filter(|pid| *pid > 1 && owners::is_root_or_own(peer.uid()))
}

pub fn is_root_or_own(peer: &UnixStream) -> bool {
    peer.peer_cred().is_ok_and(|peer| owners::is_root_or_own(peer.uid()))
}
