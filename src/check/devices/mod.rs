//! The devices that pods ask for.

pub mod nvidia;
pub mod past;
pub mod plugins;
