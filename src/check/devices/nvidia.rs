//! What keeps a pod from using an NVIDIA card that is there.

use crate::base::Stage;
use crate::base::text::{list, shell_word};
use crate::check::advice::READ_KERNEL_WARNINGS;
use crate::check::needs::AFTER_ROLLOUT;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::config::keys;
use crate::facts::devices::{self, Card, Nvidia};
use crate::facts::needs::Need;
use crate::facts::slots;

pub const NVIDIA: Check = Check {
    id: "devices.nvidia",
    title: "NVIDIA's cards have a driver that pods can use",
    why: "A kernel upgrade leaves cards with no driver, and a driver upgrade leaves the old module and CDI spec behind. Cards that are bound to vfio-pci do not count. A fault counts after 30 s. This check has been tested with files only, and on no real GPU.",
    stage: Stage::Node,
    importance: Importance::IfNeeded(keys::NEEDS_DEVICES.name),
    applies: applies::runs_pods,
    breaks: Parts::GPU,
    reasons: &[Reason::GpuDriverMissing, Reason::GpuDriverMismatch, Reason::FabricManagerMissing, Reason::CdiSpecStale],
    judge: nvidia,
};

fn nvidia(view: &View<'_>) -> Findings {
    let needed = view.config.needed_devices().map(|(name, _)| name).find(|name| name.starts_with("nvidia.com/"));
    let Some(nvidia) = view.if_probed(&slots::NVIDIA, "NVIDIA's cards", needed.is_some())?.filter(|it| it.is_present())
    else {
        return Finding::skip("this host has no NVIDIA card").into();
    };
    let need = || Need::Device(needed.unwrap_or("nvidia.com/gpu").to_owned());
    let mut findings =
        Vec::from_iter(mismatch(nvidia).into_iter().chain(without_fabric(nvidia)).map(|it| view.lacking(need(), it)));
    // The other cards may be all that is needed, and pods may get theirs without CDI.
    let has_none = nvidia.cards.iter().all(|card| !is_bound(card));
    findings.extend(unbound(nvidia).map(|it| if has_none { view.lacking(need(), it) } else { it.lacking(need()) }));
    findings.extend(nvidia.stale_specs.iter().map(|(spec, file)| stale(spec, file).lacking(need())));
    Ok(findings
        .into_iter()
        .map(|it| it.confirm(AFTER_ROLLOUT))
        .chain([Finding::pass("each card has its driver")])
        .collect())
}

fn is_bound(card: &Card) -> bool {
    card.driver.as_deref() == Some(devices::NVIDIA)
}

fn unbound(nvidia: &Nvidia) -> Option<Finding> {
    let cards: Vec<&Card> = nvidia.cards.iter().filter(|card| !is_bound(card)).collect();
    let addresses: Vec<&str> = cards.iter().map(|card| card.address.as_str()).collect();
    let other = cards.first()?.driver.as_deref();
    let finding = Finding::warn(
        Reason::GpuDriverMissing,
        format!("NVIDIA's driver does not hold the GPU at {}", list(&addresses)),
    );
    Some(match (other, &nvidia.module) {
        (Some(other), _) => finding.evidence(format!("the driver {other} holds it")).fix(format!(
            "Blacklist {} in /etc/modprobe.d, and install NVIDIA's driver. Then drain the node and reboot",
            shell_word(other)
        )),
        (None, None) => finding
            .evidence("the module nvidia is not loaded")
            .fix_with("Install NVIDIA's driver for the running kernel, and load it", "modprobe nvidia"),
        (None, Some(_)) => finding.fix_with("See why the driver has not taken it", READ_KERNEL_WARNINGS),
    })
}

fn mismatch(nvidia: &Nvidia) -> Option<Finding> {
    let (module, (file, library)) =
        nvidia.module.as_ref().zip(nvidia.library.as_ref()).filter(|(module, (_, library))| *module != library)?;
    let summary =
        format!("NVIDIA's kernel module is {module} and its library is {library}, so no new pod can use a GPU");
    Some(
        Finding::warn(Reason::GpuDriverMismatch, summary)
            .evidence(format!("the library is {file}"))
            .fix("Drain the node and reboot, so that the installed module is loaded"),
    )
}

fn without_fabric(nvidia: &Nvidia) -> Option<Finding> {
    (nvidia.has_fabric_manager == Some(false) && nvidia.module.is_some()).then(|| {
        Finding::warn(
            Reason::FabricManagerMissing,
            "the host has NVSwitches and no fabric manager runs, so CUDA does not start",
        )
        .fix_with(
            "Install nvidia-fabricmanager in the driver's own version, and start it",
            "systemctl enable --now nvidia-fabricmanager",
        )
    })
}

fn stale(spec: &str, file: &str) -> Finding {
    Finding::warn(Reason::CdiSpecStale, format!("the CDI spec {spec} is stale, so containers that use it cannot start"))
        .evidence(format!("it mounts {file}, which does not exist"))
        .run(format!("nvidia-ctk cdi generate --output {}", shell_word(spec)))
}
