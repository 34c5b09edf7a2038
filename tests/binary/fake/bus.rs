//! A system bus with systemd on it, as one peer-to-peer server.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::broadcast;
use zbus::zvariant::Value;
use zbus::{Connection, Guid, Message};

use super::Saboteur;

/// The header of a reply of 127 MiB, which D-Bus allows.
const HUGE_REPLY: &[u8] = b"l\x02\0\x01\0\0\xf0\x07\x01\0\0\0\0\0\0\0";
pub const KUBELET_PID: u32 = 4242;
pub const OWN_CGROUP: &str = "/nodeready.service";
const UNIT: &str = "org.freedesktop.systemd1.Unit";

#[derive(Clone)]
enum Event {
    Changed(String),
    Restart,
}

#[derive(Clone)]
pub struct Bus {
    /// The active state and sub-state of each unit that exists, by object path.
    units: Arc<Mutex<HashMap<String, [&'static str; 2]>>>,
    pub subscriptions: Arc<Mutex<usize>>,
    /// How often the caller's own unit was asked for. The first time gives an error, as a re-executing systemd does.
    own_unit_calls: Arc<AtomicUsize>,
    pub is_restarting: Arc<AtomicBool>,
    pub is_shutting_down: Arc<AtomicBool>,
    /// In microseconds since 1970. 0 stands for none.
    pub containerd_started: Arc<AtomicU64>,
    pub saboteur: Saboteur,
    events: broadcast::Sender<Event>,
}

fn unit_path(name: &str) -> String {
    format!("/org/freedesktop/systemd1/unit/{name}_2eservice")
}

impl Bus {
    pub fn start(socket: &Path) -> Bus {
        let listener = UnixListener::bind(socket).unwrap();
        let bus = Bus {
            units: Arc::default(),
            subscriptions: Arc::default(),
            own_unit_calls: Arc::default(),
            is_restarting: Arc::default(),
            is_shutting_down: Arc::default(),
            containerd_started: Arc::default(),
            saboteur: Saboteur::default(),
            events: broadcast::channel(64).0,
        };
        let server = bus.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let pid = stream.peer_cred().unwrap().pid().unwrap().cast_unsigned();
                tokio::spawn(server.clone().serve(server.saboteur.before(stream, HUGE_REPLY), pid));
            }
        });
        bus
    }

    pub fn set(&self, name: &str, active: &'static str, sub: &'static str) {
        self.units.lock().unwrap().insert(unit_path(name), [active, sub]);
        let _ = self.events.send(Event::Changed(unit_path(name)));
    }

    pub fn restart(&self) {
        let _ = self.events.send(Event::Restart);
    }

    async fn serve(self, stream: UnixStream, pid: u32) -> zbus::Result<()> {
        let mut messages = zbus::connection::Builder::unix_stream(stream)
            .server(Guid::generate())?
            .p2p()
            .build_message_stream()
            .await?;
        let (connection, mut events, mut subscribed) = (Connection::from(&messages), self.events.subscribe(), false);
        loop {
            tokio::select! {
                message = messages.next() => match message {
                    Some(message) => self.reply(&connection, &message?, pid, &mut subscribed).await?,
                    None => return Ok(()),
                },
                event = events.recv() => match event {
                    Ok(Event::Changed(path)) if subscribed => {
                        let body = (UNIT, self.properties(&path), Vec::<String>::new());
                        connection.emit_signal(None::<&str>, path.as_str(), "org.freedesktop.DBus.Properties", "PropertiesChanged", &body).await?;
                    }
                    Ok(Event::Restart) => return connection.close().await,
                    _ => {}
                },
            }
        }
    }

    async fn reply(
        &self,
        connection: &Connection,
        call: &Message,
        pid: u32,
        subscribed: &mut bool,
    ) -> zbus::Result<()> {
        let header = call.header();
        match header.member().unwrap().as_str() {
            "Hello" => connection.reply(&header, &":1.7").await,
            "GetAll" if self.is_restarting.load(Ordering::Relaxed) && !header.path().unwrap().contains("_2e") => {
                let job = (7_u32, zbus::zvariant::ObjectPath::try_from("/org/freedesktop/systemd1/job/7").unwrap());
                let both: [(&str, Value<'_>); 2] = [("Job", job.into()), ("JobType", "restart".into())];
                connection.reply(&header, &HashMap::from(both)).await
            }
            "GetAll" if header.path().unwrap().ends_with("/unit/self") => {
                if self.own_unit_calls.fetch_add(1, Ordering::Relaxed) == 0 {
                    return connection
                        .reply_error(&header, "org.freedesktop.DBus.Error.NoReply", &"re-executing")
                        .await;
                }
                let own: [(&str, Value<'_>); 3] =
                    [("Delegate", true.into()), ("MainPID", pid.into()), ("ControlGroup", OWN_CGROUP.into())];
                connection.reply(&header, &HashMap::from(own)).await
            }
            "GetAll" => connection.reply(&header, &self.properties(header.path().unwrap())).await,
            "Subscribe" if !*subscribed => {
                *subscribed = true;
                *self.subscriptions.lock().unwrap() += 1;
                connection.reply(&header, &()).await
            }
            _ => connection.reply(&header, &()).await,
        }
    }

    fn properties(&self, path: &str) -> HashMap<&'static str, Value<'static>> {
        // Debian's sshd.service is an alias.
        let (path, id) =
            if path == unit_path("sshd") { (unit_path("ssh"), "ssh.service") } else { (path.to_owned(), "") };
        let path = path.as_str();
        let state = self.units.lock().unwrap().get(path).copied();
        let [active, sub] = state.unwrap_or(["inactive", "dead"]);
        let is_kubelet = path == unit_path("kubelet");
        let argv = if is_kubelet { vec!["/usr/bin/kubelet", "$ARGS"] } else { vec![] };
        HashMap::from([
            ("LoadState", if state.is_some() { "loaded" } else { "not-found" }.into()),
            ("UnitFileState", if state.is_some() { "enabled" } else { "" }.into()),
            ("Id", id.into()),
            ("SystemState", if self.is_shutting_down.load(Ordering::Relaxed) { "stopping" } else { "running" }.into()),
            ("ActiveState", active.into()),
            ("SubState", sub.into()),
            ("InvocationID", vec![0xab_u8, 0xcd].into()),
            ("MainPID", if is_kubelet && active == "active" { KUBELET_PID } else { 0 }.into()),
            ("ExecMainStartTimestampMonotonic", 1_u64.into()),
            (
                "ExecMainStartTimestamp",
                if path == unit_path("containerd") { self.containerd_started.load(Ordering::Relaxed) } else { 0 }
                    .into(),
            ),
            ("ExecStart", vec![("/usr/bin/kubelet", argv)].into()),
            ("EnvironmentFiles", vec![("/etc/default/kubelet", true)].into()),
        ])
    }
}
