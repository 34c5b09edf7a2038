//! nodeready says whether a Kubernetes host can run pods, and if not, what broke first.
//!
//! The product's interfaces are its command line and HTTP routes. [`run`] is the only Rust API.

mod bundle;
mod check;
mod cli;
mod clock;
mod config;
mod daemon;
mod facts;
mod footing;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gate;
mod host;
mod http;
mod installation;
mod layout;
mod probe;
mod recording;
mod redact;
mod render;
mod report;
mod text;

/// Runs the `nodeready` command with this process's arguments.
pub fn run() -> std::process::ExitCode {
    cli::run()
}
