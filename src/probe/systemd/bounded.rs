//! A socket that refuses a huge message. zbus would fill 128 MiB on the word of its first sixteen bytes.

use std::io;
use std::os::fd::OwnedFd;

use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use zbus::Message;
use zbus::connection::socket::{ReadHalf, Socket, Split};

const MESSAGE_LIMIT: u64 = 4 << 20;
const HEADER_SIZE: usize = 16;

#[derive(Debug)]
pub struct Bounded<T>(pub T);

impl Socket for Bounded<UnixStream> {
    type ReadHalf = Bounded<OwnedReadHalf>;
    type WriteHalf = OwnedWriteHalf;

    fn split(self) -> Split<Self::ReadHalf, OwnedWriteHalf> {
        let (read, write) = self.0.into_split();
        Split::new(Bounded(read), write)
    }
}

#[async_trait::async_trait]
impl ReadHalf for Bounded<OwnedReadHalf> {
    async fn receive_message(
        &mut self,
        number: u64,
        received: &mut Vec<u8>,
        files: &mut Vec<OwnedFd>,
    ) -> zbus::Result<Message> {
        let mut header = [0; HEADER_SIZE];
        while received.len() < HEADER_SIZE {
            match self.0.recvmsg(&mut header[received.len()..]).await?.0 {
                0 => return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
                count => received.extend(header.iter().skip(received.len()).take(count)),
            }
        }
        let number_at = |at: usize| {
            let bytes = [0, 1, 2, 3].map(|index| received[at + index]);
            u64::from(if received[0] == b'B' { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
        };
        // The lengths of the body and of the header's fields.
        if number_at(4) + number_at(12) > MESSAGE_LIMIT {
            return Err(io::Error::other(format!("a message is larger than {} MiB", MESSAGE_LIMIT >> 20)).into());
        }
        self.0.receive_message(number, received, files).await
    }

    /// This makes the handshake wait for an answer. systemd overlooks a message that comes in one read with its end.
    fn can_pass_unix_fd(&self) -> bool {
        true
    }

    /// Only the handshake comes here, and it would keep a line of any length.
    async fn recvmsg(&mut self, buffer: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
        let (count, files) = self.0.recvmsg(buffer).await?;
        if count == buffer.len() && !buffer.contains(&b'\n') {
            return Err(io::Error::other("the greeting is not that of D-Bus"));
        }
        Ok((count, files))
    }
}
