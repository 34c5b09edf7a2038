//! Questions to the kernel over netlink. Attributes are taken one by one, so that those of a newer kernel cost nothing.

use std::os::fd::{AsRawFd, OwnedFd};

use netlink_packet_core::{NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NetlinkBuffer, NlasIterator};
use nix::errno::Errno;
use nix::libc::{NLMSG_DONE, NLMSG_ERROR};
use nix::sys::socket::sockopt::ReceiveTimeout;
use nix::sys::socket::{
    AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType, bind, recv, send, setsockopt, socket,
};
use nix::sys::time::TimeVal;
use tokio::io::Interest;

use crate::facts::{ErrorKind, ProbeError};
use crate::host::{HostFs, Notifier};

const HEADER: usize = 16;
/// The kernel sends no more at once.
const BUFFER: usize = 32 << 10;
const MESSAGE_LIMIT: usize = 200_000;
/// A list that changes while it is read is read again.
const TRIES: usize = 4;
const DEADLINE_SECONDS: i64 = 4;

/// Netlink answers for our own network namespace, which in a container need not be the host's.
pub fn require_hosts_network(fs: &HostFs) -> Result<(), ProbeError> {
    match fs.locate("/proc/1").join("ns/net").read_link() {
        Ok(hosts) if std::fs::read_link("/proc/self/ns/net").is_ok_and(|ours| ours == hosts) => Ok(()),
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => Ok(()),
        _ => Err(ProbeError::new(ErrorKind::Unimplemented, "nodeready is not in the host's network namespace")),
    }
}

fn failed(errno: Errno) -> ProbeError {
    let kind = match errno {
        Errno::EPERM | Errno::EACCES => ErrorKind::Denied,
        Errno::EAFNOSUPPORT | Errno::EPROTONOSUPPORT | Errno::EOPNOTSUPP => ErrorKind::Unimplemented,
        _ => ErrorKind::Internal,
    };
    ProbeError::new(kind, format!("nodeready's netlink request failed: {errno}"))
}

pub struct Netlink(OwnedFd);

/// How a list ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Dump {
    Whole,
    /// It changed while it was read, so an item may be missing.
    Interrupted,
    TooLong,
}

impl Netlink {
    pub fn open(protocol: SockProtocol) -> Result<Netlink, ProbeError> {
        let socket = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, protocol).map_err(failed)?;
        setsockopt(&socket, ReceiveTimeout, &TimeVal::new(DEADLINE_SECONDS as _, 0)).map_err(failed)?;
        Ok(Netlink(socket))
    }

    /// Calls `each` with every item of a list. `header` is that of the request's family.
    pub fn dump(self, kind: u16, header: &[u8], each: impl FnMut(&[u8])) -> Result<Dump, ProbeError> {
        self.exchange(kind, NLM_F_DUMP, header, each).map_err(failed)
    }

    /// `None` where the kernel answers with one of `refusals`.
    pub fn ask(&self, kind: u16, header: &[u8], refusals: &[Errno]) -> Result<Option<Vec<u8>>, ProbeError> {
        let mut answer = Vec::new();
        match self.exchange(kind, 0, header, |payload| answer = payload.to_vec()) {
            Ok(_) => Ok(Some(answer)),
            Err(errno) if refusals.contains(&errno) => Ok(None),
            Err(errno) => Err(failed(errno)),
        }
    }

    fn exchange(&self, kind: u16, flags: u16, header: &[u8], mut each: impl FnMut(&[u8])) -> Result<Dump, Errno> {
        let length = u32::try_from(HEADER + header.len()).unwrap_or_default();
        let request =
            [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &(NLM_F_REQUEST | flags).to_ne_bytes(), &[0; 8], header]
                .concat();
        send(self.0.as_raw_fd(), &request, MsgFlags::empty())?;
        let (mut buffer, mut count, mut ending) = (vec![0; BUFFER], 0, Dump::Whole);
        while count < MESSAGE_LIMIT {
            let length = recv(self.0.as_raw_fd(), &mut buffer, MsgFlags::empty())?;
            let mut rest = &buffer[..length];
            count += 1;
            while let Ok(message) = NetlinkBuffer::new(rest) {
                if message.flags() & NLM_F_DUMP_INTR != 0 {
                    ending = Dump::Interrupted;
                }
                if matches!(i32::from(message.message_type()), NLMSG_DONE | NLMSG_ERROR) {
                    let code = number(message.payload()).unwrap_or_default().cast_signed();
                    return if code < 0 { Err(Errno::from_raw(code.saturating_neg())) } else { Ok(ending) };
                }
                each(message.payload());
                if flags == 0 {
                    return Ok(ending);
                }
                count += 1;
                rest = rest.get((message.length() as usize).next_multiple_of(4)..).unwrap_or_default();
            }
        }
        Ok(Dump::TooLong)
    }
}

/// What `take` has gathered of a list of the routing family. The first part of one that is too long, or never stands still, is not whole.
pub fn list<T: Default>(kind: u16, header: &[u8], take: impl Fn(&mut T, &[u8])) -> Result<(T, bool), ProbeError> {
    let mut tries = 1..TRIES;
    loop {
        let mut items = T::default();
        let dump = Netlink::open(SockProtocol::NetlinkRoute)?.dump(kind, header, |item| take(&mut items, item))?;
        if dump != Dump::Interrupted || tries.next().is_none() {
            return Ok((items, dump == Dump::Whole));
        }
    }
}

/// The value of one attribute among those that follow a header of `skip` bytes.
pub fn attribute(bytes: &[u8], skip: usize, kind: u16) -> Option<&[u8]> {
    NlasIterator::new(bytes.get(skip..)?).ok()?.find(|it| it.kind_bare() == kind).map(|it| it.value())
}

/// One attribute of a request. The length of `value` is a multiple of four.
pub fn encoded(kind: u16, value: &[u8]) -> Vec<u8> {
    [&u16::try_from(4 + value.len()).unwrap_or_default().to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat()
}

pub fn number(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_ne_bytes)
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned()
}

/// The kernel's notice that a link, an address, a route or a policy rule has changed.
pub fn subscribe(groups: u32) -> Option<Notifier> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let socket = socket(AddressFamily::Netlink, SockType::Raw, flags, SockProtocol::NetlinkRoute).ok()?;
    bind(socket.as_raw_fd(), &NetlinkAddr::new(0, groups)).ok()?;
    Notifier::new(socket, Interest::READABLE)
}
