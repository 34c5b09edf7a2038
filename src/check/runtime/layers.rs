//! The runtime's store: its database, and the layers of its images.

use std::path::Path;

use crate::base::Stage;
use crate::base::text::{mentions, shell_word};
use crate::check::{Check, Finding, Findings, FixStep, Importance, Parts, Reason, View, applies};
use crate::facts::slots;

/// What bbolt says of a damaged file.
const DATABASE_WORDS: &[&str] = &[
    "bolt",
    "meta.db",
    "metadata.db",
    "freelist",
    "invalid page type",
    "page expected to be",
    "invalid database",
    "already freed",
];

pub const LAYERS: Check = Check {
    id: "runtime.layers",
    title: "The layers that containers run on are still on the disk",
    why: "After a clean-up of its directory the runtime still lists the images, and cannot start them. It fails for the sandbox image's layers, and warns for others.",
    stage: Stage::Runtime,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::SPAWNING,
    reasons: &[Reason::StoreDamaged],
    judge: layers,
};

fn layers(view: &View<'_>) -> Findings {
    let lost = view.recent(&slots::LOST_LAYERS, "the images' layers").map_err(|it| it.suspects(Parts::FILESYSTEM))?;
    let finding = match (&lost.of_sandbox[..], &lost.others[..]) {
        ([], []) => return Finding::pass("the running containers' image layers are on the disk").into(),
        ([], _) => Finding::warn(
            Reason::StoreDamaged,
            "snapshots of some images are gone from the disk, so their containers cannot start again",
        ),
        _ => Finding::fail(
            Reason::StoreDamaged,
            "no pod can start, since the sandbox image's snapshot is gone from the disk",
        ),
    };
    let finding = finding
        .evidence_from(lost.of_sandbox.iter().chain(&lost.others).map(|layer| format!("{layer} does not exist")));
    with_new_store(view, finding.fix("If those directories were moved, move them back")).into()
}

/// For a runtime that has died.
pub fn damaged_database(view: &View<'_>, death: &Finding) -> Option<Finding> {
    let unit = &view.layout.runtime.unit;
    let words = view.exit_message(unit).filter(|it| {
        it.fatal && mentions(&it.line, DATABASE_WORDS) && !mentions(&it.line, &["no space", "read-only", "timeout"])
    })?;
    let finding = Finding::fail(Reason::StoreDamaged, format!("{unit} exits because its metadata database is damaged"));
    Some(with_new_store(view, finding.evidence_from(&death.evidence).quoting([&words.line])))
}

/// The database and the snapshots describe each other, so neither can be replaced alone.
fn with_new_store(view: &View<'_>, finding: Finding) -> Finding {
    let runtime = &view.layout.runtime;
    let [kubelet, unit, store] =
        [&view.layout.kubelet.unit, &runtime.unit, &runtime.data_directory].map(|it| shell_word(it));
    let is_known = runtime.data_directory.starts_with('/') && Path::new(&runtime.data_directory).file_name().is_some();
    let finding = if is_known {
        // The directory may be a mount point, which cannot be renamed. `*` leaves the hidden directory out.
        let aside = format!("mv -t \"$(mktemp -d {store}/.damaged.XXXXXX)\" {store}/*");
        finding
            .fix(FixStep::destructive(
                "Drain the node, and move the runtime's data into a hidden directory",
                "it forgets every pod and image",
                format!("systemctl stop {kubelet} {unit} && {aside}"),
            ))
            .fix("If mv calls a directory busy, that is a mount point. Move its contents aside in the same way")
    } else {
        finding.fix(
            "Drain the node. Stop the kubelet and the runtime, and move aside what is in the runtime's data directory",
        )
    };
    finding.fix("Reboot. The images are pulled again, and any that were imported must be imported again")
}
