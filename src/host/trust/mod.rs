//! Root believes only root: a file, process or socket counts only if no other user could have made or changed it.
//!
//! Only this module makes a `Trusted`, and whatever runs a program, reads a key or writes a file takes one.

mod command;
mod file;
mod owners;
mod process;
mod socket;

use std::ops::Deref;

pub(super) use self::command::first_line_of_script;
pub use self::owners::Owners;
pub use self::process::Process;
pub use self::socket::{is_root_or_own, listener};

#[derive(Debug)]
pub struct Trusted<T>(T);

impl<T> Deref for Trusted<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
