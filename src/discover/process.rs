//! Finds a component that is no unit's main process.

use crate::base::text::file_name;
use crate::facts::trust::{Flaw, Untrusted};
use crate::facts::unit::Unit;
use crate::host::trust::Process;
use crate::host::{HostFs, Owners, Trusted};

/// The kernel cuts a process's name to this many bytes.
const NAME_LIMIT: usize = 15;

pub fn runs(argv: &[String], program: &str) -> bool {
    argv.first().is_some_and(|first| file_name(first) == program)
}

/// A process with the name of a part of Kubernetes, which any user can give to theirs.
pub struct Candidate {
    pid: u32,
    name: String,
    parent: Option<u32>,
    cgroups: String,
}

/// Those of this host's own PID namespace.
pub fn candidates(fs: &HostFs) -> Vec<Candidate> {
    let root = fs.locate("/proc");
    let read = |pid: u32, file: &str| {
        std::fs::read(root.join(format!("{pid}/{file}"))).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    };
    let candidate = |pid: u32| {
        let name = read(pid, "comm").filter(|name| name.starts_with("kube") || name.trim_end() == "etcd")?;
        let status = read(pid, "status").unwrap_or_default();
        let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
        // Those of a nested node, or of a pod, have a second pid.
        (field("NSpid:").split_whitespace().count() < 2).then(|| Candidate {
            pid,
            name: name.trim_end().to_owned(),
            parent: field("PPid:").trim().parse().ok(),
            cgroups: read(pid, "cgroup").unwrap_or_default(),
        })
    };
    let entries = std::fs::read_dir(&root).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter_map(candidate).collect()
}

impl Candidate {
    /// A kubelet may move itself to another cgroup.
    fn is_of(&self, name: &str, unit: &Unit) -> bool {
        (unit.main_pid != 0 && self.parent == Some(unit.main_pid))
            || self.cgroups.split(['/', '\n']).any(|cgroup| cgroup == name)
    }
}

/// Root runs programs with the kubelet's environment, and takes only ports and paths from the others.
pub fn owners_of(program: &str) -> Owners {
    if program == "kubelet" { Owners::Root } else { Owners::Kubernetes }
}

/// The process that runs `program`, in the unit if there is one. And the first that only has its name.
pub fn find(
    fs: &HostFs,
    candidates: &[Candidate],
    program: &str,
    unit: Option<(&str, &Unit)>,
) -> (Option<Trusted<Process>>, Option<Untrusted>) {
    let (mut found, mut stranger) = (None, None);
    for candidate in candidates.iter().filter(|it| it.name == program.get(..NAME_LIMIT).unwrap_or(program)) {
        let is_of_unit = unit.map(|(name, unit)| candidate.is_of(name, unit));
        match Trusted::process(fs, candidate.pid, owners_of(program)) {
            Some(Ok(process)) if is_of_unit != Some(false) && runs(&process.argv, program) => {
                found = found.or(Some(process))
            }
            // Root may run the unit's children as any user.
            Some(Err(Flaw::ProcessOwner)) if is_of_unit == Some(true) && program != "kubelet" => {}
            Some(Err(flaw)) => {
                stranger.get_or_insert_with(|| Untrusted { subject: format!("process {}", candidate.pid), flaw });
            }
            _ => {}
        }
    }
    (found, stranger)
}
