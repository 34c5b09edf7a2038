//! The CSI drivers that offer themselves to the kubelet, asked as a liveness probe would.

use std::collections::BTreeMap;
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;

use futures_util::future::join_all;
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::base::clock::Tick;
use crate::base::text::{file_name, join, one_line};
use crate::facts::volumes::{Csi, Plugin};
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, if_present, slot_set, slots};
use crate::host::{Host, HostFs, Job, JobKind};
use crate::probe::cri::Client;
use crate::probe::cri::messages::Empty;
use crate::probe::layout::Locate;
use crate::probe::{BACKSTOP, Context, Depth, Probe, Retry, SWEEP, Schedule, Strikes};

const SOCKET_LIMIT: usize = 32;
/// A driver may have been taken off this node on purpose.
const MEMORY: Duration = Duration::from_secs(86_400);
/// A socket's address has room for 107 bytes, and ours begins with `/proc/1/root`.
const PATH_LIMIT: usize = 95;

#[derive(Clone, PartialEq, Message)]
struct PluginInfo {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, tag = "3")]
    endpoint: String,
}

#[derive(Clone, PartialEq, Message)]
struct ProbeResponse {
    #[prost(message, optional, tag = "1")]
    ready: Option<bool>,
}

pub struct CsiProbe {
    host: Host,
    /// By socket, with its fingerprint. A registrar logs each question.
    told: BTreeMap<(String, u64), PluginInfo>,
    /// When each driver last answered.
    seen: BTreeMap<String, Tick>,
    strikes: Strikes<String>,
    has_sockets: bool,
}

impl Probe for CsiProbe {
    /// The kubelet's directory.
    type Input = String;
    type Output = Csi;
    const SLOT: Slot<Csi> = slots::CSI;
    const READS: SlotSet = slot_set!(LAYOUT);
    const SCHEDULE: Schedule = Schedule::every(BACKSTOP).retry(Retry::Backoff);
    const JOBS: &[JobKind] = &[JobKind::of::<ListSockets>(), JobKind::of::<Locate>()];

    fn new(context: &Context) -> Self {
        let (told, seen, strikes, has_sockets) = Default::default();
        CsiProbe { host: context.host.clone(), told, seen, strikes, has_sockets }
    }

    fn input(facts: &Facts) -> Option<String> {
        facts.layout.known().filter(|it| it.role.runs_pods()).map(|it| it.kubelet.root_directory.clone())
    }

    fn schedule(&self, _: &String) -> Schedule {
        if self.has_sockets { Schedule::every(SWEEP).when_failing(10) } else { Self::SCHEDULE }
    }

    async fn run(&mut self, root: &String, _: Depth) -> Result<Csi, ProbeError> {
        let sockets = self.host.run(ListSockets(join(root, "plugins_registry"))).await?;
        let answers = join_all(sockets.iter().map(|socket| self.ask(root, socket))).await;
        let (infos, plugins): (Vec<_>, Vec<_>) = answers.into_iter().unzip();
        self.has_sockets = !sockets.is_empty();
        self.told = sockets.into_iter().zip(infos).filter_map(|(socket, info)| Some((socket, info?))).collect();
        let (plugins, now): (Vec<Plugin>, _) = (plugins.into_iter().flatten().collect(), Tick::now());
        self.seen.extend(plugins.iter().filter(|it| it.is_ready.is_ok()).map(|it| (it.driver.clone(), now)));
        self.seen.retain(|_, at| now.since(*at) < MEMORY);
        self.strikes.confirm(plugins.iter().filter_map(|it| Some((it.driver.clone(), it.is_ready.as_ref().err()?))))?;
        let gone = self.seen.keys().filter(|name| plugins.iter().all(|it| it.driver != **name)).take(SOCKET_LIMIT);
        Ok(Csi { gone: gone.cloned().collect(), plugins })
    }
}

impl CsiProbe {
    /// The kubelet goes on using a driver whose registrar has died, so only the driver's own answer counts.
    async fn ask(&self, root: &str, key @ (socket, _): &(String, u64)) -> (Option<PluginInfo>, Option<Plugin>) {
        let info = match self.told.get(key) {
            Some(info) => Ok(info.clone()),
            None => self.call::<PluginInfo>(socket, "pluginregistration.Registration", "GetInfo").await,
        };
        let (driver, endpoint) = match (&info, file_name(socket).strip_suffix("-reg.sock")) {
            (Ok(info), _) if info.kind != "CSIPlugin" => return (Some(info.clone()), None),
            (Ok(info), _) if info.endpoint.is_empty() => (one_line(&info.name), socket.clone()),
            (Ok(info), _) => (one_line(&info.name), one_line(info.endpoint.trim_start_matches("unix://"))),
            (Err(_), Some(name)) => (one_line(name), format!("{root}/plugins/{name}/csi.sock")),
            (Err(_), None) => return (None, None),
        };
        let answer = self.call::<ProbeResponse>(&endpoint, "csi.v1.Identity", "Probe").await;
        let is_ready = match (answer, &info) {
            // That endpoint was only a guess.
            (Err(error), Err(of_registrar)) if error.kind == ErrorKind::Missing => Err(of_registrar.clone()),
            (answer, _) => answer.map(|it| it.ready != Some(false)),
        };
        (info.ok(), Some(Plugin { driver, endpoint, is_ready }))
    }

    async fn call<R: Message + Default + 'static>(
        &self,
        socket: &str,
        service: &'static str,
        method: &str,
    ) -> Result<R, ProbeError> {
        if socket.len() > PATH_LIMIT {
            return Err(ProbeError::new(
                ErrorKind::Unimplemented,
                format!("{socket}: the path is too long for nodeready"),
            ));
        }
        Client::new(&self.host.for_target(socket), service).call(socket, method, Empty {}).await
    }
}

#[derive(Serialize, Deserialize)]
struct ListSockets(String);

impl Job for ListSockets {
    const NAME: &'static str = "plugin-sockets";
    const IS_WATCHED: bool = true;
    type Output = Vec<(String, u64)>;

    fn run(self, fs: &HostFs) -> Result<Self::Output, ProbeError> {
        let has_type = |path: &str, test: fn(&std::fs::FileType) -> bool| {
            !file_name(path).starts_with('.') && fs.metadata(path).is_ok_and(|meta| test(&meta.file_type()))
        };
        let mut paths = if_present(fs.list(&self.0))?.unwrap_or_default();
        for directory in paths.clone().iter().filter(|it| has_type(it, std::fs::FileType::is_dir)).take(SOCKET_LIMIT) {
            paths.extend(if_present(fs.list(directory))?.into_iter().flatten());
        }
        let sockets = paths.into_iter().filter(|it| has_type(it, FileTypeExt::is_socket)).take(SOCKET_LIMIT);
        Ok(sockets.map(|path| (path.clone(), fs.fingerprint(&[path]))).collect())
    }
}
