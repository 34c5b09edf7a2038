//! nodeready says whether a Kubernetes host can run pods, and if not, what broke first.
//!
//! The product's interfaces are its command lines and HTTP routes. [`run`] and [`run_plugin`] are the only Rust API.

// Other systems get only the kubectl plugin, which needs a part of what it shares with the daemon.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports, unused_macros))]

mod base;
#[cfg(target_os = "linux")]
mod canary;
mod check;
#[cfg(target_os = "linux")]
mod cli;
mod config;
mod console;
#[cfg(target_os = "linux")]
mod controller;
#[cfg(target_os = "linux")]
mod daemon;
#[cfg(target_os = "linux")]
mod discover;
mod facts;
mod fleet;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
#[cfg(target_os = "linux")]
mod host;
#[cfg(target_os = "linux")]
mod http;
#[cfg(target_os = "linux")]
mod monitor;
#[cfg(target_os = "linux")]
mod net;
mod plugin;
#[cfg(target_os = "linux")]
mod probe;
#[cfg(target_os = "linux")]
mod publish;
mod render;
mod report;
mod request;
#[cfg(target_os = "linux")]
mod store;

/// Runs the `nodeready` command with this process's arguments.
#[cfg(target_os = "linux")]
pub fn run() -> std::process::ExitCode {
    cli::run()
}

/// Runs `kubectl nodeready` with this process's arguments.
pub fn run_plugin() -> std::process::ExitCode {
    plugin::run()
}
