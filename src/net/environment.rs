//! The kubelet's environment, which decides its proxy and what its exec plugin does.

use std::collections::BTreeMap;
use std::sync::Mutex;

use procfs::FromRead;
use procfs::process::Stat;

use crate::base::lock;
use crate::facts::layout::Caller;
use crate::host::{HostFs, Trusted};

pub type Environment = BTreeMap<String, String>;

/// The helper keeps it for while the kubelet is stopped.
static LAST: Mutex<Environment> = Mutex::new(BTreeMap::new());

pub fn identify(fs: &HostFs, pid: u32) -> Caller {
    let stat = fs.bytes(&format!("/proc/{pid}/stat")).ok().and_then(|bytes| Stat::from_read(&bytes[..]).ok());
    Caller { pid, started: stat.map(|stat| stat.starttime) }
}

/// Empty where the process is gone, or is not root's.
pub fn of_process(fs: &HostFs, pid: u32) -> Environment {
    Trusted::of_root(fs, pid).map(|process| process.environment.clone()).unwrap_or_default()
}

pub fn of(fs: &HostFs, caller: &Caller) -> Environment {
    let (read, mut last) = (of_process(fs, caller.pid), lock(&LAST));
    // Another of root's processes could have the pid by now.
    if !read.is_empty() && identify(fs, caller.pid) == *caller {
        *last = read;
    }
    last.clone()
}
