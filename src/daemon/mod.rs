//! `nodeready serve`, and all that only the daemon does.

mod events;
mod history_writer;
mod housekeeping;
mod logging;
mod publisher;
mod repair_conditions;
mod service;
mod sign_off;
mod supervisor;

pub use logging::log_if_asked;
pub use service::serve;
pub use sign_off::unpublish;
