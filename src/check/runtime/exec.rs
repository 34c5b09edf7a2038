//! The runtime's part in `kubectl exec`.

use syscalls::Errno;

use crate::base::Stage;
use crate::base::text::shell_word;
use crate::check::advice::restart;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::facts::{ProbeError, slots};

pub const EXEC: Check = Check {
    id: "runtime.exec",
    title: "The runtime can run a command in a container",
    why: "Exec, attach and port-forward go through the runtime's streaming server, and each exec writes a file in /tmp. Pods run well without either. nodeready asks for an exec's URL and connects to it, and runs nothing.",
    stage: Stage::Node,
    importance: Importance::Advises,
    applies: applies::runs_pods,
    breaks: Parts::NONE,
    reasons: &[Reason::StreamingUnreachable, Reason::TmpUnwritable],
    judge: exec,
};

fn exec(view: &View<'_>) -> Findings {
    let Some(exec) =
        view.if_probed(&slots::EXEC, "the runtime's exec", false).map_err(|it| it.suspects(Parts::FILESYSTEM))?
    else {
        return Finding::skip("the runtime has not been asked").into();
    };
    let server = match &exec.server {
        Some((address, Ok(()))) => Finding::pass(format!("the streaming server answers at {address}")),
        Some((_, Err(error))) if error.kind.is_ours() => Finding::unavailable("the streaming server", error),
        Some((_, Err(error))) => unreachable(view, error),
        None => Finding::skip("the runtime has told no streaming server for any of the node's own containers"),
    };
    let file = exec.unwritable.as_ref().and_then(|(directory, errno)| unwritable(directory, Errno::new(*errno)));
    Ok(file.into_iter().chain([server]).collect())
}

fn unreachable(view: &View<'_>, error: &ProbeError) -> Finding {
    let summary = "kubectl exec and port-forward fail, since the runtime's streaming server does not take a connection";
    Finding::warn(Reason::StreamingUnreachable, summary)
        .with_error(error)
        .fix_with("If a firewall drops loopback traffic, accept that first", "iptables -I INPUT -i lo -j ACCEPT")
        .fix_with(
            format!("Or correct the stream server's address in {}, and run", view.runtime_settings_place()),
            restart(&view.layout.runtime.unit),
        )
}

fn unwritable(directory: &str, errno: Errno) -> Option<Finding> {
    let word = shell_word(directory);
    let warn = |state| {
        Finding::warn(Reason::TmpUnwritable, format!("kubectl exec and exec probes fail, since {directory} is {state}"))
    };
    Some(match errno {
        Errno::ENOSPC | Errno::EDQUOT => warn("full").fix_with(
            "Remove the files that are not needed. This lists the biggest",
            format!("du -xah {word} | sort -h | tail -20"),
        ),
        Errno::EROFS => warn("read-only").run(format!("mount -o remount,rw {word}")),
        Errno::ENOENT => warn("missing").run(format!("mkdir -m 1777 {word}")),
        _ => return None,
    })
}
