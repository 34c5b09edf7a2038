//! The runtime's own state, and its effective configuration.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::messages::{DRIVER_SYSTEMD, Empty, RuntimeConfigResponse, StatusRequest, StatusResponse, VersionResponse};
use super::{Client, with_runtime};
use crate::base::clock::Tick;
use crate::base::text::{bounded, join};
use crate::facts::kubelet::Driver;
use crate::facts::runtime::{CniSettings, Program, Runtime};
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, slots};
use crate::host::{HostFs, Job, JobKind};
use crate::probe::layout::Locate;
use crate::probe::{Context, Probe, Schedule, UnitRun, unit_run};

const PROGRAMS_PERIOD: Duration = Duration::from_secs(24);

pub struct RuntimeProbe {
    client: Client,
    /// Its version and config change only when it restarts.
    cache: Option<Runtime>,
    program_names: Vec<String>,
    sought_programs: Tick,
}

impl Probe for RuntimeProbe {
    type Input = (crate::facts::layout::Runtime, Option<UnitRun>);
    type Output = Runtime;
    const SLOT: Slot<Self::Output> = slots::RUNTIME;
    const SCHEDULE: Schedule = Schedule::every(3).when_ready(3).full_read_every(600);
    const JOBS: &[JobKind] = &[JobKind::of::<Locate>(), JobKind::of::<FindPrograms>()];

    fn new(context: &Context) -> Self {
        RuntimeProbe {
            client: Client::new(&context.host, "RuntimeService"),
            cache: None,
            program_names: Vec::new(),
            sought_programs: Tick::default(),
        }
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let runtime = &with_runtime(facts)?.runtime;
        Some((runtime.clone(), unit_run(facts, &runtime.unit)))
    }

    async fn run(&mut self, (layout, _): &Self::Input, full: bool) -> Result<Runtime, ProbeError> {
        let runtime = match self.cache.take().filter(|_| !full) {
            Some(cache) => {
                let status = self.client.call(&layout.socket, "Status", StatusRequest { verbose: false }).await?;
                let mut runtime = Runtime { not_ready: complaint(&status), ..cache };
                if Tick::now().since(self.sought_programs) >= PROGRAMS_PERIOD {
                    runtime.programs = self.seek(layout).await?;
                }
                runtime
            }
            None => self.read_all(layout).await?,
        };
        Ok(self.cache.insert(runtime).clone())
    }
}

impl RuntimeProbe {
    async fn read_all(&mut self, layout: &crate::facts::layout::Runtime) -> Result<Runtime, ProbeError> {
        let (client, socket) = (&mut self.client, layout.socket.as_str());
        let version: VersionResponse = client.call(socket, "Version", Empty {}).await?;
        let status: StatusResponse = client.call(socket, "Status", StatusRequest { verbose: true }).await?;
        let announced = match client.call::<_, RuntimeConfigResponse>(socket, "RuntimeConfig", Empty {}).await {
            Ok(config) => config.linux.map(|linux| driver(linux.cgroup_driver == DRIVER_SYSTEMD)),
            Err(error) if error.kind == ErrorKind::Unimplemented => None,
            Err(error) => return Err(error),
        };
        let config = status.info.get("config").and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let handler = Handler::default_of(&config, &version.runtime_version);
        self.program_names = handler
            .as_ref()
            .map_or_else(|| layout.oci_runtime.iter().cloned().collect(), |handler| handler.programs.clone());
        Ok(Runtime {
            name: bounded(&version.runtime_name),
            version: bounded(&version.runtime_version),
            not_ready: complaint(&status),
            driver: announced.or(handler.as_ref().and_then(|handler| handler.driver)),
            announces_driver: announced.is_some(),
            sandbox_image: text(&config["sandboxImage"]),
            cni: cni_settings(&config["cni"]),
            driver_table: handler.map(|handler| handler.table),
            programs: self.seek(layout).await?,
        })
    }

    async fn seek(&mut self, layout: &crate::facts::layout::Runtime) -> Result<Vec<Program>, ProbeError> {
        self.sought_programs = Tick::now();
        let job = FindPrograms { names: self.program_names.clone(), path: layout.search_path.clone() };
        Ok(self.client.host.run(job).await?)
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
        skips_unusable: false,
    })
}

fn driver(is_systemd: bool) -> Driver {
    if is_systemd { Driver::Systemd } else { Driver::Cgroupfs }
}

/// containerd's default runtime handler, from the config that it really runs with.
struct Handler {
    driver: Option<Driver>,
    table: String,
    programs: Vec<String>,
}

impl Handler {
    fn default_of(config: &Value, version: &str) -> Option<Handler> {
        let name = config["containerd"]["defaultRuntimeName"].as_str()?;
        let handler = &config["containerd"]["runtimes"][name];

        let kind = text(&handler["runtimeType"])?;
        let is_runc = kind.starts_with("io.containerd.runc.");
        let shim = text(&handler["runtimePath"]).or_else(|| match kind.rsplit('.').collect::<Vec<_>>()[..] {
            _ if kind.starts_with('/') => Some(kind.clone()),
            [version, name, ..] if version.starts_with('v') => Some(format!("containerd-shim-{name}-{version}")),
            _ => None,
        });
        let oci = is_runc.then(|| text(&handler["options"]["BinaryName"]).unwrap_or("runc".to_owned()));
        let plugin = if version.trim_start_matches('v').starts_with("1.") {
            "io.containerd.grpc.v1.cri"
        } else {
            "io.containerd.cri.v1.runtime"
        };
        Some(Handler {
            driver: is_runc.then(|| driver(handler["options"]["SystemdCgroup"] == true)),
            table: bounded(&format!("[plugins.\"{plugin}\".containerd.runtimes.{name}.options]")),
            programs: oci.into_iter().chain(shim).collect(),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct FindPrograms {
    names: Vec<String>,
    path: Vec<String>,
}

impl Job for FindPrograms {
    const NAME: &'static str = "programs";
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
            Err(_) if fs.lacks(&file) => false,
            Err(error) => return Err(ProbeError::io(&file, &error)),
        };
        if is_runnable {
            found = Some(file);
            break;
        }
    }
    Ok(Program { found, searched: if name.starts_with('/') { Vec::new() } else { directories.to_vec() }, name })
}
