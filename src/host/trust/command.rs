//! A program that root may run.

use std::io::Read;
use std::ops::DerefMut;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{Owners, Trusted};
use crate::facts::trust::Untrusted;
use crate::host::HostFs;
use crate::host::fs::open_regular_file;

impl Trusted<Command> {
    /// `inputs` are the files that decide what it does: a script that it is given, or the config that names it.
    pub fn command(fs: &HostFs, program: &str, inputs: &[&str]) -> Result<Self, Untrusted> {
        let located = Trusted::path(fs, program, Owners::Root)?;
        let line = first_line_of_script(fs, program);
        let interpreter = line.as_ref().and_then(|line| line.split_whitespace().next());
        for file in inputs.iter().copied().chain(interpreter) {
            Trusted::path(fs, file, Owners::Root)?;
        }
        let mut command = Command::new(&*located);
        // Programs such as busybox and iptables go by the name that they are called.
        command.arg0(program);
        Ok(Trusted(command))
    }

    /// The path stays valid when an upgrade replaces the file, and where the file is in a container that we have left.
    pub fn own_program() -> Self {
        let mut command = Command::new("/proc/self/exe");
        command.arg0("nodeready");
        Trusted(command)
    }

    pub fn into_command(self) -> Command {
        self.0
    }
}

/// What follows `#!`.
pub fn first_line_of_script(fs: &HostFs, program: &str) -> Option<String> {
    let mut head = Vec::new();
    open_regular_file(&fs.locate(program)).ok()?.take(256).read_to_end(&mut head).ok()?;
    Some(String::from_utf8_lossy(head.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?).into_owned())
}

impl DerefMut for Trusted<Command> {
    fn deref_mut(&mut self) -> &mut Command {
        &mut self.0
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::host::fixture::Fixture;

    #[test]
    fn a_scripts_interpreter_and_inputs_count_too() {
        let host = Fixture::with(&[("/bin/a", "#!/opt/python -u\n"), ("/bin/b", "#!/bin/sh\n"), ("/opt/python", "")]);
        std::fs::set_permissions(host.fs.locate("/opt"), std::fs::Permissions::from_mode(0o777)).unwrap();
        let refused = |program, inputs| Trusted::command(&host.fs, program, inputs).err().map(|it| it.subject);
        assert_eq!(refused("/bin/a", &[]).as_deref(), Some("/opt"));
        assert_eq!(refused("/bin/b", &["/opt/config"]).as_deref(), Some("/opt"));
        assert_eq!(refused("/bin/b", &["/bin/a"]), None);
    }
}
