//! How nodeready gets from a pod to the host.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sched::{CloneFlags, setns, unshare};

/// systemd makes it at boot.
const BOOTED: &str = "/run/systemd/system";
const INIT_ROOT: &str = "/proc/1/root";
const PRIVILEGED: &str = "securityContext.privileged: true, as the user 0";
/// That of a main thread.
const STACK: usize = 8 << 20;

/// What the chart tells its daemon.
pub struct Chart {
    /// As JSON.
    pub config: String,
    pub namespace: String,
    /// It goes when the chart is uninstalled, and has the `revision` that the chart now wants.
    pub config_map: String,
    pub revision: String,
}

impl Chart {
    pub fn of_this_pod() -> Option<Chart> {
        let variable = |name: &str| std::env::var(format!("NODEREADY_CHART_{name}")).ok();
        Some(Chart {
            config: variable("CONFIG")?,
            namespace: variable("NAMESPACE")?,
            config_map: variable("CONFIG_MAP")?,
            revision: variable("REVISION")?,
        })
    }
}

fn is_same(one: &str, other: &str) -> std::io::Result<bool> {
    let identity = |path: &str| std::fs::metadata(path).map(|meta| (meta.dev(), meta.ino()));
    Ok(identity(one)? == identity(other)?)
}

/// False too for a process that has left its pod, and on a node that itself runs in one.
pub fn is_in_pod() -> bool {
    let is_on_host = || Path::new(BOOTED).is_dir() && !matches!(is_same("/", INIT_ROOT), Ok(false));
    (std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() || Chart::of_this_pod().is_some()) && !is_on_host()
}

/// Runs `work` in the host's namespaces. The main thread stays, since `kubectl exec` goes where that one is.
pub fn on_host<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, String> {
    let enter_and_work = || {
        enter().map_err(|lack| {
            format!("cannot see the host from this pod, so nothing is known of it. The pod needs {lack}")
        })?;
        Ok(work())
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, enter_and_work);
        let thread = thread.map_err(|error| format!("cannot start a thread: {error}"))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The error is what the pod lacks.
fn enter() -> Result<(), String> {
    let denied = |error: std::io::Error| format!("{PRIVILEGED} ({error})");
    let has_own_pids = is_same("/", INIT_ROOT).map_err(denied)?;
    if has_own_pids || !Path::new(&format!("{INIT_ROOT}{BOOTED}")).is_dir() {
        return Err("hostPID: true, and a host whose first process is systemd".to_owned());
    }
    if !is_same("/proc/self/ns/net", "/proc/1/ns/net").map_err(denied)? {
        return Err("hostNetwork: true".to_owned());
    }
    let directory = File::open(".").map_err(denied)?;
    unshare(CloneFlags::CLONE_FS).map_err(|errno| denied(errno.into()))?;
    for (name, kind) in
        [("cgroup", CloneFlags::CLONE_NEWCGROUP), ("uts", CloneFlags::CLONE_NEWUTS), ("mnt", CloneFlags::CLONE_NEWNS)]
    {
        File::open(format!("/proc/1/ns/{name}")).and_then(|it| Ok(setns(it, kind)?)).map_err(denied)?;
    }
    // So that a file with a relative name is still written in the pod.
    nix::unistd::fchdir(directory).map_err(|errno| denied(errno.into()))
}
