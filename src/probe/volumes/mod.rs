//! What volumes need of the host.

mod csi;
mod data_disks;
mod directories;
mod helpers;
pub mod mounts;
mod network_mounts;

pub use self::csi::CsiProbe;
pub use self::data_disks::DataDisksProbe;
pub use self::helpers::FindHelpers;
pub use self::mounts::ReadMounts;
pub use self::network_mounts::NetworkMountsProbe;
