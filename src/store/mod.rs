//! nodeready's own files. Those on a disk are read and written in the helper.

pub mod answers;
pub mod boot_file;
mod files;
pub mod history;
pub mod silences;
pub mod starts;
pub mod tunnels;
mod versioned;

pub use files::replace_file;
pub use versioned::boot_id;
