//! Has the probes of the CNI's and the runtime's files run as soon as one changes. Their periods stay behind it.

use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use tokio::io::Interest;
use tokio::time::sleep;

use super::shared::{Shared, until};
use crate::config::keys;
use crate::facts::Facts;
use crate::host::{HostFs, Notifier};

/// A file that was replaced needs a new watch.
const RENEWAL: Duration = Duration::from_secs(120);
const PATH_LIMIT: usize = 64;

fn paths(facts: &Facts) -> BTreeSet<&String> {
    let layout = facts.layout.known().into_iter().flat_map(|layout| {
        let of_runtime = layout.runtime.next_start.iter().flat_map(|next| &next.files);
        of_runtime.chain(&layout.kubelet.config_file).chain(&layout.kubelet.manifest_directory)
    });
    let cni = facts.network.known().map(|network| &network.cni);
    let programs =
        facts.runtime.known().into_iter().flat_map(|it| &it.programs).chain(cni.into_iter().flat_map(|it| &it.plugins));
    layout
        .chain(cni.map(|it| &it.directory))
        .chain(programs.filter_map(|it| it.found.as_ref()))
        .take(PATH_LIMIT)
        .collect()
}

/// Ends at once where the host has no inotify instance or thread left.
pub async fn follow(shared: Arc<Shared>) -> Option<()> {
    let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
    let notifier = Notifier::new(inotify.as_fd().try_clone_to_owned().ok()?, Interest::READABLE)?;
    let (mut facts, (sender, wanted)) = (shared.facts.subscribe(), mpsc::sync_channel::<Vec<String>>(1));
    let root = facts.borrow().config.text(&keys::HOST_ROOT).map(String::from);
    // Adding a watch looks its path up, which a dead disk can block.
    let add = move || {
        let fs = HostFs::new(root.as_deref());
        let changes = AddWatchFlags::IN_CLOSE_WRITE
            | AddWatchFlags::IN_ATTRIB
            | AddWatchFlags::IN_DELETE
            | AddWatchFlags::IN_MOVE
            | AddWatchFlags::IN_MOVE_SELF;
        wanted
            .iter()
            .flatten()
            .filter(|path| !path.is_empty())
            .for_each(|path| _ = inotify.add_watch(&fs.locate(&path), changes));
    };
    std::thread::Builder::new().name("watches".to_owned()).spawn(add).ok()?;
    loop {
        let watched: Vec<String> = paths(&facts.borrow_and_update()).into_iter().cloned().collect();
        let _ = sender.try_send(watched.clone());
        let have_moved = |facts: &Facts| !paths(facts).into_iter().eq(&watched);
        tokio::select! {
            () = notifier.drained_notice() => shared.files_changed.send_replace(()),
            // Others follow at once, and the thread takes one list at a time.
            () = until(&mut facts, &have_moved) => sleep(Duration::from_millis(100)).await,
            () = sleep(RENEWAL) => {}
        }
    }
}
