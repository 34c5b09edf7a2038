//! `nodeready serve`, and all that only the daemon does.

mod logging;
mod service;
mod storing;
mod supervisor;

pub use logging::log_if_asked;
pub use service::serve;
