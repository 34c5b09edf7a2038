//! `nodeready serve`, and all that only the daemon does.

mod chart;
mod logging;
mod requests;
mod service;
mod storing;
mod supervisor;

pub use logging::{log_if_asked, start_logging};
pub use requests::JOBS;
pub use service::serve;
