//! The faults of the host that a program's exit message points to.

use crate::base::text::mentions;
use crate::check::Parts;

const HINTS: &[(&[&str], Parts)] = &[
    (&["no space left", "disk quota"], Parts::DISK),
    (&["read-only file system", "input/output error"], Parts::FILESYSTEM),
    (&["out of memory", "cannot allocate memory"], Parts::MEMORY),
    (&["fork", "os thread", "newosproc", "pthread_create", "resource temporarily unavailable"], Parts::PIDS),
    (&["inotify", "too many open files", "fsnotify"], Parts::INOTIFY),
    (&["x509", "certificate", "unauthorized"], Parts::TRUST),
];

pub fn suspects(words: &str) -> Parts {
    HINTS.iter().filter(|(phrases, _)| mentions(words, phrases)).fold(Parts::NONE, |all, (_, parts)| all.and(*parts))
}
