//! nodeready says whether a Kubernetes host can run pods, and if not, what broke first.
//!
//! The product's interfaces are its command line and HTTP routes. [`run`] is the only Rust API.

mod base;
mod canary;
mod check;
mod cli;
mod config;
mod daemon;
mod discover;
mod facts;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod host;
mod http;
mod monitor;
mod net;
mod probe;
mod publish;
mod render;
mod report;
mod store;

/// Runs the `nodeready` command with this process's arguments.
pub fn run() -> std::process::ExitCode {
    cli::run()
}
