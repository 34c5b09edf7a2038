//! What keeps the service's two processes small, and alive when the host runs out of memory. Each step may be refused.

use nix::sys::mman::{MlockAllFlags, mlockall};

const OOM_SCORE: &str = "/proc/self/oom_score_adj";

/// Comes before the helper starts, which inherits all but the lock.
pub fn secure() {
    // One huge page would be a fifth of all that we use.
    let _ = nix::sys::prctl::set_thp_disable(true);
    // A snap cannot ask for this in its unit. Any other value is the operator's choice.
    if std::fs::read_to_string(OOM_SCORE).is_ok_and(|score| score.trim() == "0") {
        let _ = std::fs::write(OOM_SCORE, "-999");
    }
    keep_code_resident();
}

/// Code that has run once stays in memory, so that an answer never waits for a disk that thrashes or hangs.
pub fn keep_code_resident() {
    // Later mappings are left out, since past the limit on locked memory they would fail.
    let _ = mlockall(MlockAllFlags::MCL_CURRENT | MlockAllFlags::from_bits_retain(nix::libc::MCL_ONFAULT));
}
