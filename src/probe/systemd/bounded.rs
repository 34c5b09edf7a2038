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

impl Bounded<OwnedReadHalf> {
    async fn fill(&mut self, received: &mut Vec<u8>, length: usize) -> io::Result<()> {
        let mut chunk = [0; 256];
        while received.len() < length {
            let wanted = chunk.len().min(length - received.len());
            match self.0.recvmsg(&mut chunk[..wanted]).await?.0 {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => received.extend(&chunk[..count]),
            }
        }
        Ok(())
    }
}

/// On its own socket systemd signs with its well-known name, and zbus panics on any sender but a unique one.
fn make_sender_unique(header: &mut [u8]) {
    const SENDER_FIELD: &[u8] = b"\x07\x01s\0";
    // Each field begins at a multiple of eight, and a text follows its length.
    let is_sender = |at: &usize| {
        header[*at..].starts_with(SENDER_FIELD)
            && header.get(at + 8..).is_some_and(|name| name.starts_with(b"org.freedesktop.systemd1\0"))
    };
    if let Some(at) = (HEADER_SIZE..header.len()).step_by(8).find(is_sender) {
        header[at + 8] = b':';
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
        self.fill(received, HEADER_SIZE).await?;
        let number_at = |at: usize| {
            let bytes = [0, 1, 2, 3].map(|index| received[at + index]);
            u64::from(if received[0] == b'B' { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
        };
        // The lengths of the body and of the header's fields.
        if number_at(4) + number_at(12) > MESSAGE_LIMIT {
            return Err(io::Error::other(format!("a message is larger than {} MiB", MESSAGE_LIMIT >> 20)).into());
        }
        let header_end = HEADER_SIZE + number_at(12) as usize;
        self.fill(received, header_end).await?;
        make_sender_unique(&mut received[..header_end]);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_message_that_systemd_signs_with_its_own_name_can_be_read() {
        let message = Message::signal("/a", "a.b", "C")
            .unwrap()
            .sender(":rg.freedesktop.systemd1")
            .unwrap()
            .build(&"body")
            .unwrap();
        let mut bytes = message.data().to_vec();
        let colon = bytes.windows(3).position(|it| it == b":rg").unwrap();
        bytes[colon] = b'o';
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        tokio::io::AsyncWriteExt::write_all(&mut theirs, &bytes).await.unwrap();
        let read = Bounded(ours.into_split().0).receive_message(1, &mut Vec::new(), &mut Vec::new()).await.unwrap();
        assert_eq!(
            (read.header().member().unwrap().as_str(), read.body().deserialize::<&str>().unwrap()),
            ("C", "body")
        );
    }
}
