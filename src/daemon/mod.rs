//! `nodeready serve`, and all that only the daemon does.

mod events;
mod logging;
mod publisher;
mod reload;
mod service;

pub use logging::log_if_asked;
pub use service::serve;
