//! A descriptor through which the kernel says that something has changed.

use std::os::fd::OwnedFd;
use std::time::Duration;

use nix::errno::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// One change comes as several notices, and a flood must cost few runs of a probe.
pub(super) const SETTLING: Duration = Duration::from_millis(300);
const READ_LIMIT: usize = 4096;
/// It gives a notice at each change.
pub const MOUNTS: &str = "/proc/1/mountinfo";

pub struct Notifier(AsyncFd<OwnedFd>, Interest);

impl Notifier {
    /// `None` for a file that cannot be waited on.
    pub fn new(descriptor: OwnedFd, interest: Interest) -> Option<Notifier> {
        #[allow(
            deprecated,
            reason = "it is unsound only for a type that can lose its descriptor, which OwnedFd cannot"
        )]
        AsyncFd::with_interest(descriptor, interest).ok().map(|registered| Notifier(registered, interest))
    }

    /// Completes a moment after a notice.
    pub async fn notice(&self) {
        if self.0.ready(self.1).await.is_err() {
            return std::future::pending().await;
        }
        tokio::time::sleep(SETTLING).await;
        // Those that came meanwhile count as the same.
        let _ = self.0.try_io(self.1, |_| Err::<(), _>(std::io::ErrorKind::WouldBlock.into()));
    }

    /// With none, it never completes.
    pub async fn notice_of(notifier: Option<&Notifier>) {
        match notifier {
            Some(notifier) => notifier.notice().await,
            None => std::future::pending().await,
        }
    }

    /// The same, where each notice has to be read. What it says is not looked at, so an overrun is one more change.
    pub async fn drained_notice(&self) {
        self.notice().await;
        let mut buffer = [0; 4096];
        let _ = (0..READ_LIMIT).find(|_| nix::unistd::read(self.0.get_ref(), &mut buffer) == Err(Errno::EAGAIN));
    }
}
