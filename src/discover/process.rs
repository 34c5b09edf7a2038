//! Finds a component that is no unit's main process.

use crate::base::text::file_name;
use crate::host::HostFs;

/// The kernel cuts a process's name to this many bytes.
const NAME_LIMIT: usize = 15;

pub fn runs(argv: &[String], program: &str) -> bool {
    argv.first().is_some_and(|first| file_name(first) == program)
}

/// The pid and name of each process of this host's own PID namespace that may be a part of Kubernetes.
pub fn candidates(fs: &HostFs) -> Vec<(u32, String)> {
    let root = fs.locate("/proc");
    let read = |pid: u32, file: &str| std::fs::read_to_string(root.join(format!("{pid}/{file}"))).ok();
    let pids = std::fs::read_dir(&root)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let named = pids.filter_map(|pid| Some((pid, read(pid, "comm")?.trim_end().to_owned())));
    // Those of a nested node, or of a pod, have a second pid.
    let is_nested =
        |status: String| status.lines().any(|line| line.starts_with("NSpid:") && line.split_whitespace().count() > 2);
    named
        .filter(|(pid, name)| {
            (name.starts_with("kube") || name == "etcd") && !read(*pid, "status").is_some_and(is_nested)
        })
        .collect()
}

pub fn find(candidates: &[(u32, String)], program: &str) -> Option<u32> {
    candidates.iter().find(|(_, name)| name == program.get(..NAME_LIMIT).unwrap_or(program)).map(|(pid, _)| *pid)
}
