//! Stands between a server and its callers, and spoils the replies on demand, on open connections too.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Misbehaviour {
    Hang,
    Drip,
    /// Only the server can begin one, so this passes its replies on.
    EndlessBody,
    Garbage,
    CloseMidReply,
}

#[derive(Clone, Default)]
pub struct Saboteur(watch::Sender<Option<Misbehaviour>>);

impl Saboteur {
    /// The end of a misbehaviour closes every connection, as a restart would.
    pub fn misbehave(&self, how: Option<Misbehaviour>) {
        self.0.send_replace(how);
    }

    pub fn is_endless(&self) -> bool {
        *self.0.borrow() == Some(Misbehaviour::EndlessBody)
    }

    /// Returns what the server uses in place of `caller`. `endless` is for a server that cannot be endless itself.
    pub fn before(&self, caller: impl AsyncRead + AsyncWrite + Send + 'static, endless: &'static [u8]) -> UnixStream {
        let (near, far) = UnixStream::pair().unwrap();
        let (how, mut changes) = (self.0.subscribe(), self.0.subscribe());
        tokio::spawn(async move {
            let ((mut requests, to_caller), (replies, mut to_server)) = (tokio::io::split(caller), near.into_split());
            tokio::select! {
                _ = tokio::io::copy(&mut requests, &mut to_server) => {}
                _ = relay(replies, to_caller, how, endless) => {}
                () = async { while changes.changed().await.is_ok() && changes.borrow().is_some() {} } => {}
            }
        });
        far
    }
}

async fn relay(
    mut replies: impl AsyncRead + Unpin,
    mut caller: impl AsyncWrite + Unpin,
    how: watch::Receiver<Option<Misbehaviour>>,
    endless: &[u8],
) -> std::io::Result<()> {
    let mut buffer = vec![0; 65536];
    while let count @ 1.. = replies.read(&mut buffer).await? {
        let (reply, how) = (&buffer[..count], *how.borrow());
        match how {
            Some(Misbehaviour::Hang) => std::future::pending().await,
            Some(Misbehaviour::Drip) => {
                for byte in reply {
                    caller.write_all(&[*byte]).await?;
                    caller.flush().await?;
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
            }
            Some(Misbehaviour::EndlessBody) if !endless.is_empty() => {
                caller.write_all(endless).await?;
                tokio::io::copy(&mut tokio::io::repeat(b'x'), &mut caller).await?;
            }
            Some(Misbehaviour::Garbage) => caller.write_all(b"\x00\xff\x1b[2J this is no reply\r\n\r\n").await?,
            Some(Misbehaviour::CloseMidReply) => {
                caller.write_all(&reply[..count - 1]).await?;
                break;
            }
            _ => caller.write_all(reply).await?,
        }
        caller.flush().await?;
    }
    caller.shutdown().await
}
