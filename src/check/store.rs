//! The runtime's store: its database, and the layers of its images.

use super::{Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::base::Stage;
use crate::base::text::{mentions, shell_word};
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
    let lost = view.value(&slots::LOST_LAYERS, "the images' layers").map_err(|it| it.suspects(Parts::FILESYSTEM))?;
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
        view.focus.causes
            && it.fatal
            && mentions(&it.line, DATABASE_WORDS)
            && !mentions(&it.line, &["no space", "read-only", "timeout"])
    })?;
    let finding = Finding::fail(Reason::StoreDamaged, format!("{unit} exits because its metadata database is damaged"));
    Some(with_new_store(view, finding.evidence_from(&death.evidence).quoting([&words.line])))
}

/// The database and the snapshots describe each other, so neither can be replaced alone.
fn with_new_store(view: &View<'_>, finding: Finding) -> Finding {
    let runtime = &view.layout.runtime;
    let [kubelet, unit, store, aside] = [
        &view.layout.kubelet.unit,
        &runtime.unit,
        &runtime.data_directory,
        &format!("{}.damaged", runtime.data_directory),
    ]
    .map(|it| shell_word(it));
    finding
        .fix_with(
            "To give the runtime a new data directory, drain the node and run",
            format!("systemctl stop {kubelet} {unit} && mv {store} {aside}"),
        )
        .fix("Reboot. The images are pulled again, and any that were imported must be imported again")
}
