//! `nodeready serve`, and all that only the daemon does.

mod logging;
mod publisher;
mod reload;
mod service;

pub use service::serve;
