//! Image pulls: the runtime's mirrors, tries of registries, the kubelet's queue and its credential providers.

mod images;
mod mirrors;
pub mod providers;
mod queue;
mod registries;
pub mod routes;

pub use self::mirrors::FindMirrors;
pub use self::providers::ReadProviderErrors;
pub use self::queue::QueueProbe;
pub use self::registries::RegistriesProbe;
