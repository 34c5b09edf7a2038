//! `nodeready serve`, and all that only the daemon does.

mod events;
mod housekeeping;
mod logging;
mod publisher;
mod service;
mod supervisor;

pub use logging::log_if_asked;
pub use publisher::unpublish;
pub use service::serve;
