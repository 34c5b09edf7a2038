//! What pods' volumes need of the host.

pub mod disks;
pub mod drivers;
pub mod helpers;
pub mod mounts;
