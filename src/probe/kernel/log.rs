//! Follows `/dev/kmsg`, whose reads never wait for a disk.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;

use tokio::io::Interest;

use crate::base::clock::Tick;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::{Host, Notifier};
use crate::probe::layout::Locate;

const PATH: &str = "/dev/kmsg";
/// The kernel refuses a read that is too small for a whole record.
const RECORD_LIMIT: usize = 8192;
/// Between these, requests are answered.
const BATCH: usize = 128;
/// The most lines of one run. A writer that is faster than we are must not hold the probe for ever.
pub const ALL: usize = 256 * BATCH;

pub struct Record<'a> {
    /// What is written from user space never has the kernel's facility.
    pub is_kernels: bool,
    pub sequence: u64,
    pub at: Tick,
    pub text: &'a str,
}

pub struct KernelLog {
    reader: BufReader<File>,
    notifier: Option<Notifier>,
    /// Once the end was reached. The kernel's own stamps drift from the monotonic clock, so newer records go by ours.
    was_read_at: Option<Tick>,
    is_at_end: bool,
}

/// `PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT`. The lines that follow a record begin with a space.
pub fn parse(line: &str) -> Option<Record<'_>> {
    let (head, text) = line.split_once(';')?;
    let mut numbers = head.split(',').map(|field| field.parse::<u64>().ok());
    let mut next = || numbers.next().flatten();
    Some(Record { is_kernels: next()? < 8, sequence: next()?, at: Tick(next()?), text: text.trim_end() })
}

impl KernelLog {
    pub async fn open(host: &Host) -> Result<KernelLog, ProbeError> {
        let path = host.run(Locate(PATH.to_owned())).await?;
        let file = OpenOptions::new().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path);
        let file = file.map_err(|error| ProbeError::io(PATH, &error))?;
        let notifier = file.try_clone().ok().and_then(|copy| Notifier::new(copy.into(), Interest::READABLE));
        Ok(KernelLog {
            reader: BufReader::with_capacity(RECORD_LIMIT, file),
            notifier,
            was_read_at: None,
            is_at_end: false,
        })
    }

    /// Calls `each` with the records that have come since, in `limit` lines at most. Returns how often some were overwritten first.
    pub async fn read(&mut self, limit: usize, mut each: impl FnMut(Record<'_>) + Send) -> Result<u64, ProbeError> {
        let (mut line, mut overruns, began) = (Vec::new(), 0, Tick::now());
        self.is_at_end = false;
        for count in 1..=limit {
            line.clear();
            match self.reader.by_ref().take(RECORD_LIMIT as u64).read_until(b'\n', &mut line) {
                Ok(1..) => {
                    if let Some(record) = parse(&String::from_utf8_lossy(&line)) {
                        each(Record {
                            at: record.at.max(self.was_read_at.unwrap_or_default()).min(Tick::now()),
                            ..record
                        });
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => overruns += 1,
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                    return Err(ProbeError::new(ErrorKind::Failed, format!("{PATH}: {error}")));
                }
                _ => {
                    (self.was_read_at, self.is_at_end) = (Some(began), true);
                    break;
                }
            }
            if count % BATCH == 0 {
                tokio::task::yield_now().await;
            }
        }
        Ok(overruns)
    }

    /// Whether the last `read` left nothing.
    pub fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    pub async fn changed(&self) {
        Notifier::notice_of(self.notifier.as_ref()).await;
    }
}
