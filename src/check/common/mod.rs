//! What the checks are made of, and what several of them use.

pub mod advice;
pub mod applies;
pub mod canary;
pub mod certificates;
pub mod clock;
pub mod container;
pub mod defaults;
pub mod distributions;
pub mod exit_words;
pub mod finding;
pub mod history;
pub mod measurement;
pub mod needs;
pub mod parts;
pub mod reason;
pub mod redact;
pub mod starting;
pub mod static_pod;
pub mod step;
pub mod unit;
pub mod unseen;
pub mod view;
