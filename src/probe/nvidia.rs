//! NVIDIA's cards, driver and CDI specs, from files alone. NVML can hang for good when a GPU does.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::resources::census::Census;
use super::{BACKSTOP, Context, Depth, Probe, Retry, SLOW_SWEEP, Schedule};
use crate::base::text::{file_name, one_line};
use crate::facts::devices::{Card, Nvidia};
use crate::facts::pod_spec::items;
use crate::facts::{Facts, ProbeError, Slot, SlotSet, if_present, slot_set, slots};
use crate::host::{Host, HostFs, Job, JobKind};

const VENDOR: &str = "0x10de";
const GPU_CLASS: &str = "0x03";
const SWITCH_CLASS: &str = "0x0680";
/// They hand a device to a virtual machine.
const PASSTHROUGH: [&str; 3] = ["vfio-pci", "pci-stub", "nvgrace_gpu_vfio_pci"];
/// A driver that runs as a container comes first.
const DRIVER_ROOTS: [&str; 2] = ["/run/nvidia/driver", ""];
const LIBRARY_DIRECTORIES: [&str; 5] = [
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/home/kubernetes/bin/nvidia/lib64",
];
const LIBRARY: &str = "libnvidia-ml.so.";
/// As the kernel shortens it.
const FABRIC_MANAGER: &str = "nv-fabricmanage";
const CDI_DIRECTORIES: [&str; 2] = ["/etc/cdi", "/var/run/cdi"];
const FILE_LIMIT: usize = 256;

pub struct NvidiaProbe {
    host: Host,
    is_present: bool,
}

impl Probe for NvidiaProbe {
    type Input = ();
    type Output = Nvidia;
    const SLOT: Slot<Nvidia> = slots::NVIDIA;
    const READS: SlotSet = slot_set!(LAYOUT);
    const SCHEDULE: Schedule = Schedule::every(BACKSTOP).retry(Retry::Backoff);
    const JOBS: &[JobKind] = &[JobKind::of::<ReadNvidia>()];

    fn new(context: &Context) -> Self {
        NvidiaProbe { host: context.host.clone(), is_present: false }
    }

    fn input(facts: &Facts) -> Option<()> {
        facts.layout.known().filter(|it| it.role.runs_pods()).map(drop)
    }

    fn schedule(&self, (): &()) -> Schedule {
        if self.is_present { Schedule::every(SLOW_SWEEP).when_failing(10) } else { Self::SCHEDULE }
    }

    async fn run(&mut self, (): &(), _: Depth) -> Result<Nvidia, ProbeError> {
        let nvidia = self.host.run(ReadNvidia).await?;
        self.is_present = nvidia.is_present();
        Ok(nvidia)
    }
}

#[derive(Serialize, Deserialize)]
struct ReadNvidia;

impl Job for ReadNvidia {
    const NAME: &'static str = "nvidia";
    const IS_WATCHED: bool = true;
    type Output = Nvidia;

    fn run(self, fs: &HostFs) -> Result<Nvidia, ProbeError> {
        let word = |file: &str| if_present(fs.text(file)).map(|text| text.map(|it| one_line(it.trim())));
        let (mut nvidia, mut has_switch) =
            (Nvidia { module: word("/sys/module/nvidia/version")?, ..Nvidia::default() }, false);
        for device in if_present(fs.list("/sys/bus/pci/devices"))?.into_iter().flatten() {
            // A virtual function is a part of a card.
            if word(&format!("{device}/vendor"))?.as_deref() != Some(VENDOR) || fs.exists(&format!("{device}/physfn")) {
                continue;
            }
            let class = word(&format!("{device}/class"))?.unwrap_or_default();
            let driver =
                fs.locate(&device).join("driver").read_link().ok().map(|it| one_line(file_name(&it.to_string_lossy())));
            if !driver.as_deref().is_some_and(|it| PASSTHROUGH.contains(&it)) {
                has_switch |= class.starts_with(SWITCH_CLASS);
                nvidia.cards.extend(
                    class.starts_with(GPU_CLASS).then(|| Card { address: one_line(file_name(&device)), driver }),
                );
            }
        }
        if nvidia.is_present() {
            nvidia.library = library(fs);
            nvidia.has_fabric_manager =
                has_switch.then(|| Census::new(fs).processes().iter().any(|it| it.comm == FABRIC_MANAGER));
            nvidia.stale_specs = stale_specs(fs)?;
        }
        Ok(nvidia)
    }
}

/// The link that programs load leads to a file whose name ends in the version.
fn library(fs: &HostFs) -> Option<(String, String)> {
    let mut links = DRIVER_ROOTS.iter().flat_map(|root| LIBRARY_DIRECTORIES.map(|it| format!("{root}{it}/{LIBRARY}1")));
    let file = fs.name_of(&fs.locate(&links.find(|it| fs.exists(it))?));
    let version = one_line(file_name(&file).strip_prefix(LIBRARY).filter(|it| it.contains('.'))?);
    Some((file, version))
}

fn stale_specs(fs: &HostFs) -> Result<Vec<(String, String)>, ProbeError> {
    let mut files = Vec::new();
    for directory in CDI_DIRECTORIES {
        files.extend(
            if_present(fs.list(directory))?
                .into_iter()
                .flatten()
                .filter(|it| it.ends_with(".yaml") || it.ends_with(".json")),
        );
    }
    // The runtime passes over a spec that it cannot read. Of two for one kind, that of the later directory counts.
    let specs = files.into_iter().take(FILE_LIMIT).filter_map(|file| Some((fs.yaml(&file).ok()?, file)));
    let by_kind: std::collections::BTreeMap<String, (Value, String)> = specs
        .filter_map(|(spec, file)| {
            Some((spec["kind"].as_str().filter(|it| it.contains("nvidia.com/"))?.to_owned(), (spec, file)))
        })
        .collect();
    let stale = |(spec, file): (Value, String)| {
        let mut paths =
            items(&spec["containerEdits"]["mounts"]).iter().take(FILE_LIMIT).filter_map(|it| it["hostPath"].as_str());
        Some((file, one_line(paths.find(|path| fs.lacks(path))?)))
    };
    Ok(by_kind.into_values().filter_map(stale).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    #[test]
    fn cards_their_driver_and_stale_specs_are_read_from_files() {
        let spec = "kind: nvidia.com/gpu\ncontainerEdits:\n  mounts:\n  - hostPath: /usr/lib64/libnvidia-ml.so.535.2\n";
        let host = Fixture::with(&[
            ("/sys/module/nvidia/version", "535.2\n"),
            ("/usr/lib64/libnvidia-ml.so.550.1", ""),
            ("/etc/cdi/n.yaml", spec),
        ]);
        let link = |target: &str, path: &str| std::os::unix::fs::symlink(target, host.fs.locate(path)).unwrap();
        link("libnvidia-ml.so.550.1", "/usr/lib64/libnvidia-ml.so.1");
        let devices = [
            ("01", VENDOR, "0x030200", "nvidia"),
            ("02", VENDOR, "0x030200", "vfio-pci"),
            ("03", VENDOR, "0x030000", ""),
            ("04", VENDOR, "0x040300", "snd_hda_intel"),
            ("05", VENDOR, "0x068000", "nvidia-nvswitch"),
            ("06", "0x1a03", "0x030000", "ast"),
        ];
        for (address, vendor, class, driver) in devices {
            host.write(&format!("/sys/bus/pci/devices/{address}/vendor"), vendor);
            host.write(&format!("/sys/bus/pci/devices/{address}/class"), class);
            if !driver.is_empty() {
                link(&format!("../../drivers/{driver}"), &format!("/sys/bus/pci/devices/{address}/driver"));
            }
        }
        let card =
            |address: &str, driver: Option<&str>| Card { address: address.into(), driver: driver.map(String::from) };
        let expected = Nvidia {
            cards: vec![card("01", Some("nvidia")), card("03", None)],
            module: Some("535.2".into()),
            library: Some(("/usr/lib64/libnvidia-ml.so.550.1".into(), "550.1".into())),
            has_fabric_manager: Some(false),
            stale_specs: vec![("/etc/cdi/n.yaml".into(), "/usr/lib64/libnvidia-ml.so.535.2".into())],
        };
        assert_eq!(ReadNvidia.run(&host.fs).unwrap(), expected);
    }
}
