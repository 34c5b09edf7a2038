//! What `kubectl exec` needs of the runtime, tried without running anything in a container.

use std::fs::OpenOptions;
use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;

use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;

use super::messages::{ExecRequest, ExecResponse};
use super::{Client, DEADLINE, RUNTIME_SERVICE};
use crate::base::Url;
use crate::facts::exec::Exec;
use crate::facts::runtime::RunState;
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{HostFs, Job, JobKind};
use crate::net::{environment, within};
use crate::probe::layout::Locate;
use crate::probe::{Context, Depth, Probe, SLOW_SWEEP, SWEEP, Schedule, Strikes};

pub struct ExecProbe {
    client: Client,
    strikes: Strikes<()>,
    /// With the runtime's pid, since it keeps its address for as long as that runs.
    server: Option<(u32, SocketAddr)>,
    has_failed: bool,
}

impl Probe for ExecProbe {
    /// The runtime's socket and pid, and one of the node's own containers that runs.
    type Input = (String, u32, Option<String>);
    type Output = Exec;
    const SLOT: Slot<Exec> = slots::EXEC;
    const READS: SlotSet = slot_set!(LAYOUT, SYSTEMD, RUNTIME, SANDBOXES);
    const SCHEDULE: Schedule = Schedule::every(SLOW_SWEEP);
    const JOBS: &[JobKind] = &[JobKind::of::<Locate>(), JobKind::of::<WriteTemporary>()];

    fn new(context: &Context) -> Self {
        let client = Client::new(&context.host, RUNTIME_SERVICE);
        ExecProbe { client, strikes: Strikes::default(), server: None, has_failed: false }
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let runtime = &facts.layout.known().filter(|it| it.role.runs_pods() && !facts.runtime.is_failing())?.runtime;
        let mut runs = facts.sandboxes.known()?.iter().flat_map(|sandbox| &sandbox.runs);
        let container = runs.find(|run| run.state == RunState::Running && !run.torn_down).map(|run| run.id.clone());
        Some((runtime.socket.clone(), facts.unit(&runtime.unit).map_or(0, |unit| unit.main_pid), container))
    }

    fn schedule(&self, _: &Self::Input) -> Schedule {
        if self.has_failed { Schedule::every(SWEEP) } else { Self::SCHEDULE }
    }

    async fn run(&mut self, (socket, pid, container): &Self::Input, depth: Depth) -> Result<Exec, ProbeError> {
        if depth > Depth::Cached || self.has_failed || self.server.is_none() {
            let told = self.ask_for_server(socket, container.as_deref()).await.map(|address| (*pid, address));
            self.server = told.or(self.server.filter(|(known, _)| known == pid && *pid != 0));
        }
        let connect = async |(_, address): (u32, SocketAddr)| {
            let name = address.to_string();
            let stream = async { TcpStream::connect(address).await.map_err(|error| ProbeError::io(&name, &error)) };
            (address.to_string(), within(DEADLINE, &name, stream).await.map(drop))
        };
        let server = futures_util::future::OptionFuture::from(self.server.map(connect)).await;
        let error = server.as_ref().and_then(|(_, outcome)| outcome.as_ref().err());
        let unwritable = self.client.host.run(WriteTemporary { runtime: *pid }).await?;
        self.has_failed = error.is_some() || unwritable.is_some();
        self.strikes.confirm(error.into_iter().map(|error| ((), error)))?;
        Ok(Exec { server, unwritable })
    }
}

impl ExecProbe {
    /// `Exec` only hands out a URL, which lapses unused. A container that has just ended is refused.
    async fn ask_for_server(&mut self, socket: &str, container: Option<&str>) -> Option<SocketAddr> {
        let request = ExecRequest { container_id: container?.to_owned(), cmd: vec!["true".to_owned()], stdout: true };
        let reply: ExecResponse = self.client.call(socket, "Exec", request).await.ok()?;
        let url = Url::parse(&reply.url)?;
        Some((url.host.parse::<IpAddr>().ok()?, url.port).into())
    }
}

/// For each exec, the runtime writes the process's description to a temporary file.
#[derive(Serialize, Deserialize)]
struct WriteTemporary {
    runtime: u32,
}

impl Job for WriteTemporary {
    const NAME: &'static str = "temporary-file";
    type Output = Option<(String, i32)>;

    fn run(self, fs: &HostFs) -> Result<Self::Output, ProbeError> {
        let write = |directory: &str| {
            let file = OpenOptions::new()
                .write(true)
                .custom_flags(nix::libc::O_TMPFILE)
                .mode(0o600)
                .open(fs.locate(directory));
            Some((directory.to_owned(), file.and_then(|mut file| file.write_all(&[0; 4096])).err()?.raw_os_error()?))
        };
        let Some(failure) = write("/tmp") else { return Ok(None) };
        let environment = environment::of_process(fs, self.runtime);
        let own =
            ["XDG_RUNTIME_DIR", "TMPDIR"].iter().find_map(|name| environment.get(*name).filter(|it| !it.is_empty()));
        Ok(own.map_or(Some(failure), |directory| write(directory)))
    }
}
