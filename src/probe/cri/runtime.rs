//! The runtime's own state, and its effective configuration.

use std::os::unix::fs::PermissionsExt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::messages::{
    DRIVER_SYSTEMD, Empty, ImageFsInfoResponse, RuntimeConfigResponse, StatusRequest, StatusResponse, VersionResponse,
};
use super::{Client, DEADLINE, IMAGE_SERVICE, RUNTIME_SERVICE, with_runtime};
use crate::base::text::{bounded, join};
use crate::discover::cri_o::CriOConfig;
use crate::facts::kubelet::Driver;
use crate::facts::runtime::{CniSettings, Program, Runtime};
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{HostFs, Job, JobKind};
use crate::probe::activity::{Activity, WHILE_ACTIVE};
use crate::probe::layout::{Locate, get_at_socket};
use crate::probe::{Context, Depth, Probe, Schedule, UnitRun, unit_run};

/// containerd's `max_conf_num = 0` means every CNI config. More than this are not read.
const CONFIG_LIMIT: i64 = 16;
const HANDLER_LIMIT: usize = 64;

pub struct RuntimeProbe {
    client: Client,
    /// Its version and config change only when it restarts.
    cache: Option<Runtime>,
    /// With the run that was asked. CRI-O walks its whole store to answer, so each is asked once.
    image_directory: Option<(Option<UnitRun>, Option<String>)>,
    activity: Activity,
}

impl Probe for RuntimeProbe {
    /// The last is its pid.
    type Input = (crate::facts::layout::Runtime, Option<UnitRun>, Option<u32>);
    type Output = Runtime;
    const SLOT: Slot<Self::Output> = slots::RUNTIME;
    const READS: SlotSet = slot_set!(LAYOUT, SYSTEMD);
    const SCHEDULE: Schedule = WHILE_ACTIVE;
    const JOBS: &[JobKind] = &[JobKind::of::<Locate>(), JobKind::of::<FindPrograms>()];

    fn new(context: &Context) -> Self {
        RuntimeProbe {
            client: Client::new(&context.host, RUNTIME_SERVICE),
            cache: None,
            image_directory: None,
            activity: Activity::default(),
        }
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let runtime = &with_runtime(facts)?.runtime;
        // A distribution's own runtime is not its unit's main process.
        let pid = facts.unit(&runtime.unit).filter(|_| !runtime.bundled).map(|unit| unit.main_pid);
        Some((runtime.clone(), unit_run(facts, &runtime.unit), Activity::own_pid(facts, pid)))
    }

    fn schedule(&self, _: &Self::Input) -> Schedule {
        self.activity.schedule()
    }

    async fn changed(&self) {
        self.activity.ended().await;
    }

    async fn run(&mut self, (layout, run, pid): &Self::Input, depth: Depth) -> Result<Runtime, ProbeError> {
        self.activity.follow(*pid);
        let runtime = match self.cache.take().filter(|_| depth == Depth::Cached) {
            Some(cache) => {
                let status = self.client.call(&layout.socket, "Status", StatusRequest { verbose: false }).await?;
                Runtime { not_ready: complaint(&status), ..cache }
            }
            None => self.read_all(layout, run).await?,
        };
        Ok(self.cache.insert(runtime).clone())
    }
}

impl RuntimeProbe {
    async fn read_all(
        &mut self,
        layout: &crate::facts::layout::Runtime,
        run: &Option<UnitRun>,
    ) -> Result<Runtime, ProbeError> {
        let (client, socket) = (&mut self.client, layout.socket.as_str());
        let version: VersionResponse = client.call(socket, "Version", Empty {}).await?;
        let status: StatusResponse = client.call(socket, "Status", StatusRequest { verbose: true }).await?;
        let announced = match client.call::<_, RuntimeConfigResponse>(socket, "RuntimeConfig", Empty {}).await {
            Ok(config) => config.linux.map(|linux| driver(linux.cgroup_driver == DRIVER_SYSTEMD)),
            Err(error) if error.kind == ErrorKind::Unimplemented => None,
            Err(error) => return Err(error),
        };
        let config: Value =
            status.info.get("config").and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let (name, version) = (bounded(&version.runtime_name), bounded(&version.runtime_version));
        let running = Runtime { name, version, ..Runtime::default() };
        let cri_o = if running.is_cri_o() { self.config_of_cri_o(socket).await? } else { None };
        // In an older file, containerd 2 drops the old table of runtimes once the new one is there.
        let has_old_tables = running.is_containerd_1() || layout.config_version.is_some_and(|version| version < 3);
        let named = |name: &str| Handler::named(&config, name, has_old_tables);
        let handler = config["containerd"]["defaultRuntimeName"].as_str().and_then(named);
        let told = config["containerd"]["runtimes"].as_object().map(|all| {
            all.keys().take(HANDLER_LIMIT).filter_map(|name| Some((bounded(name), named(name)?.programs))).collect()
        });
        let names = handler.as_ref().map(|it| it.programs.clone()).or(cri_o.as_ref().map(CriOConfig::programs));
        let find = FindPrograms { names: names.unwrap_or_default(), path: layout.search_path.clone() };
        Ok(Runtime {
            not_ready: complaint(&status),
            driver: announced.or(handler.as_ref().and_then(|handler| handler.driver)),
            announces_driver: announced.is_some(),
            sandbox_image: text(&config["sandboxImage"]).or_else(|| cri_o.as_ref()?.sandbox_image()),
            cni: cni_settings(&config["cni"]).or_else(|| cri_o.as_ref()?.cni()),
            handlers: told.or(cri_o.as_ref().map(CriOConfig::handlers)),
            registry_path: config["registry"]["configPath"].as_str().map(bounded),
            driver_table: handler.map(|handler| handler.table),
            image_directory: self.image_directory(socket, run).await,
            programs: self.client.host.run(find).await?,
            ..running
        })
    }

    /// `None` behind a proxy that passes on only CRI.
    async fn config_of_cri_o(&self, socket: &str) -> Result<Option<CriOConfig>, ProbeError> {
        match get_at_socket(&self.client.host, socket, "/config", DEADLINE).await {
            Ok((_, body)) => Ok(CriOConfig::parse(&String::from_utf8_lossy(&body))),
            Err(error) if matches!(error.kind, ErrorKind::Closed | ErrorKind::Invalid) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Without an answer, the runtime's root stands for it.
    async fn image_directory(&mut self, socket: &str, run: &Option<UnitRun>) -> Option<String> {
        if self.image_directory.as_ref().is_none_or(|(asked, _)| asked != run) {
            let reply = Client::new(&self.client.host, IMAGE_SERVICE)
                .call::<_, ImageFsInfoResponse>(socket, "ImageFsInfo", Empty {})
                .await;
            let first = reply.ok().and_then(|reply| reply.image_filesystems.into_iter().next());
            self.image_directory = Some((
                run.clone(),
                first.map(|usage| bounded(&usage.fs_id.mountpoint)).filter(|path| path.starts_with('/')),
            ));
        }
        self.image_directory.clone()?.1
    }
}

/// The other conditions are false on healthy nodes too, or are the network's business.
fn complaint(status: &StatusResponse) -> Option<String> {
    match status.status.iter().flat_map(|status| &status.conditions).find(|it| it.kind == "RuntimeReady") {
        Some(condition) => (!condition.status).then(|| bounded(&format!("{} {}", condition.reason, condition.message))),
        None => Some("its status has no RuntimeReady condition".to_owned()),
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(bounded)
}

fn cni_settings(cni: &Value) -> Option<CniSettings> {
    let directories = cni["binDirs"].as_array().into_iter().flatten().chain([&cni["binDir"]]).filter_map(text);
    Some(CniSettings {
        directory: text(&cni["confDir"])?,
        program_directories: directories.collect(),
        needs_loopback: cni["useInternalLoopback"] != true,
        further_configs: cni["maxConfNum"]
            .as_i64()
            .map_or(0, |most| if most > 0 { most.min(CONFIG_LIMIT) } else { CONFIG_LIMIT } as usize - 1),
        ..CniSettings::default()
    })
}

fn driver(is_systemd: bool) -> Driver {
    if is_systemd { Driver::Systemd } else { Driver::Cgroupfs }
}

/// One of containerd's runtime handlers, from the config that it really runs with.
struct Handler {
    driver: Option<Driver>,
    table: String,
    programs: Vec<String>,
}

impl Handler {
    fn named(config: &Value, name: &str, has_old_tables: bool) -> Option<Handler> {
        let handler = &config["containerd"]["runtimes"][name];

        let kind = text(&handler["runtimeType"])?;
        // They are echoed as they were typed, and containerd obeys them in small letters too.
        let option = |name: &str| {
            handler["options"]
                .as_object()
                .into_iter()
                .flatten()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map_or(&Value::Null, |(_, value)| value)
        };
        let is_runc = kind.starts_with("io.containerd.runc.");
        let shim = text(&handler["runtimePath"]).or_else(|| match kind.rsplit('.').collect::<Vec<_>>()[..] {
            _ if kind.starts_with('/') => Some(kind.clone()),
            [version, name, ..] if version.starts_with('v') => Some(format!("containerd-shim-{name}-{version}")),
            _ => None,
        });
        let oci = is_runc.then(|| text(option("BinaryName")).unwrap_or("runc".to_owned()));
        let plugin = if has_old_tables { "io.containerd.grpc.v1.cri" } else { "io.containerd.cri.v1.runtime" };
        Some(Handler {
            driver: is_runc.then(|| driver(option("SystemdCgroup") == true)),
            table: bounded(&format!("[plugins.\"{plugin}\".containerd.runtimes.{name}.options]")),
            programs: oci.into_iter().chain(shim).collect(),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct FindPrograms {
    pub names: Vec<String>,
    pub path: Vec<String>,
}

impl Job for FindPrograms {
    const NAME: &'static str = "programs";
    const IS_WATCHED: bool = true;
    type Output = Vec<Program>;

    fn run(self, fs: &HostFs) -> Result<Vec<Program>, ProbeError> {
        // A read that fails here is not the runtime's answer.
        let ours = |error: ProbeError| ProbeError::internal(error.detail);
        self.names.into_iter().map(|name| find_program(fs, name, &self.path).map_err(ours)).collect()
    }
}

pub fn find_program(fs: &HostFs, name: String, directories: &[String]) -> Result<Program, ProbeError> {
    let mut found = None;
    for file in directories.iter().map(|directory| join(directory, &name)) {
        let is_runnable = match fs.metadata(&file) {
            Ok(meta) => meta.is_file() && meta.permissions().mode() & 0o111 != 0,
            // Root may see what this user may not.
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => true,
            Err(error) if HostFs::is_absence(&error) => false,
            Err(error) => return Err(ProbeError::io(&file, &error)),
        };
        if is_runnable {
            found = Some(file);
            break;
        }
    }
    Ok(Program { found, searched: if name.starts_with('/') { Vec::new() } else { directories.to_vec() }, name })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn max_conf_num_counts_the_first_config_and_zero_means_all() {
        let further = |most: Value| {
            cni_settings(&serde_json::json!({"confDir": "/d", "maxConfNum": most})).unwrap().further_configs
        };
        assert_eq!([Value::Null, 1.into(), 2.into(), 0.into(), (-1).into()].map(further), [0, 0, 1, 15, 15]);
    }

    #[test]
    fn a_handlers_options_count_in_any_case_and_its_table_follows_the_file() {
        let runc = serde_json::json!({"runtimeType": "io.containerd.runc.v2", "options": {"systemdCgroup": true, "binaryName": "/own/runc"}});
        let config = serde_json::json!({"containerd": {"defaultRuntimeName": "runc", "runtimes": {"runc": runc}}});
        let handler = Handler::named(&config, "runc", true).unwrap();
        assert_eq!((handler.driver, handler.programs[0].as_str()), (Some(Driver::Systemd), "/own/runc"));
        assert!(
            handler.table.contains("grpc.v1.cri")
                && Handler::named(&config, "runc", false).unwrap().table.contains("cri.v1.runtime")
        );
    }
}
