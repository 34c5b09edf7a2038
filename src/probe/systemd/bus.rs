//! One connection to systemd on the system bus, or on its own socket where there is no bus.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use tokio::net::UnixStream;
use tokio::sync::Notify;
use zbus::message::{Message, Type};
use zbus::zvariant::OwnedValue;
use zbus::{Connection, MessageStream};

use super::DEADLINE;
use super::bounded::Bounded;
use super::properties::Properties;
use crate::base::lock;
use crate::facts::unit::Unit;
use crate::facts::{ErrorKind, ProbeError, if_present};
use crate::host::{Host, Trusted};
use crate::net::{AbortOnDrop, within};
use crate::probe::layout::Locate;

const SOCKET: &str = "/run/dbus/system_bus_socket";
/// For root alone. systemctl uses it too.
const PRIVATE_SOCKET: &str = "/run/systemd/private";
/// Exists exactly when systemd is the init system.
const BOOTED: &str = "/run/systemd/system";
const SYSTEMD: &str = "org.freedesktop.systemd1";
const MANAGER_PATH: &str = "/org/freedesktop/systemd1";
const MANAGER: &str = "org.freedesktop.systemd1.Manager";
const UNIT: &str = "org.freedesktop.systemd1.Unit";
const PROPERTIES: &str = "org.freedesktop.DBus.Properties";

/// By object path.
type States = Arc<Mutex<HashMap<String, Known>>>;

#[derive(Default)]
struct Known {
    /// The state in which we last read the unit.
    state: [String; 3],
    /// What we read, until a signal outdates it.
    unit: Option<Unit>,
    /// The same after a signal that it is being stopped. It stands in once, since systemd is slow to answer just then.
    stopping: Option<Unit>,
    /// For an alias: the path of the main name, from which the signals come.
    main_path: Option<String>,
    /// Counts those signals, so that one that comes during a read is not lost.
    signals: u64,
}

impl Known {
    fn outdate(&mut self) {
        (self.unit, self.stopping, self.signals) = (None, None, self.signals + 1);
    }

    fn take_signal(&mut self, told: &Properties) {
        let stopping = self.unit.take().or(self.stopping.take()).and_then(|unit| told.stop_of(unit));
        self.outdate();
        self.stopping = stopping;
    }
}

pub struct Bus {
    connection: Connection,
    states: States,
    listener: AbortOnDrop,
    signal: Arc<Notify>,
    /// There systemd sends every signal, unasked.
    is_private: bool,
}

impl Bus {
    pub async fn connect(host: &Host, signal: Arc<Notify>) -> Result<Bus, ProbeError> {
        if if_present(host.run(Locate(BOOTED.into())).await.map_err(ProbeError::from))?.is_none() {
            return Err(ProbeError::new(ErrorKind::Unimplemented, "this host does not run systemd"));
        }
        let (stream, is_private) = match reach(host, SOCKET).await {
            Err(error) if matches!(error.kind, ErrorKind::Missing | ErrorKind::Refused | ErrorKind::Untrusted) => {
                (reach(host, PRIVATE_SOCKET).await.map_err(|_| error)?, true)
            }
            stream => (stream?, false),
        };
        let builder = zbus::connection::Builder::socket(Bounded(stream));
        let connection = within(DEADLINE, "systemd", async {
            if is_private { builder.p2p() } else { builder }.build().await.map_err(failure)
        })
        .await?;
        let states = States::default();
        let listener = AbortOnDrop::spawn(listen(MessageStream::from(&connection), states.clone(), signal.clone()));
        Ok(Bus { connection, states, listener, signal, is_private })
    }

    pub async fn match_signals(&self, units: &[String]) -> Result<(), ProbeError> {
        let of_units = units.iter().map(|name| rule_for(&unit_path(name)));
        let of_manager = ["Reloading", "UnitFilesChanged"]
            .map(|member| format!("type='signal',sender='{SYSTEMD}',member='{member}'"));
        let of_bus = format!("type='signal',member='NameOwnerChanged',arg0='{SYSTEMD}'");
        try_join_all(of_units.chain(of_manager).chain([of_bus]).map(|rule| self.add_match(rule))).await.map(drop)
    }

    async fn add_match(&self, rule: String) -> Result<(), ProbeError> {
        let bus = Some("org.freedesktop.DBus");
        if self.is_private {
            return Ok(());
        }
        self.connection
            .call_method(bus, "/org/freedesktop/DBus", bus, "AddMatch", &rule)
            .await
            .map(drop)
            .map_err(failure)
    }

    pub fn is_open(&self) -> bool {
        !self.listener.is_finished()
    }

    /// systemd signals only while somebody subscribes, and forgets us if it leaves the bus.
    pub async fn subscribe(&self) -> Result<(), ProbeError> {
        match self.connection.call_method(Some(SYSTEMD), MANAGER_PATH, Some(MANAGER), "Subscribe", &()).await {
            Err(zbus::Error::MethodError(name, ..)) if name.ends_with(".AlreadySubscribed") => Ok(()),
            outcome => outcome.map(drop).map_err(failure),
        }
    }

    pub async fn unit(&self, name: &str) -> Result<Unit, ProbeError> {
        let path = unit_path(name);
        let signals = match lock(&self.states).entry(path.clone()).or_default() {
            Known { unit: Some(unit), .. } => return Ok(unit.clone()),
            known => {
                if let Some(unit) = known.stopping.take() {
                    self.signal.notify_one();
                    return Ok(unit);
                }
                known.signals
            }
        };
        let mut properties = self.properties(&path).await?;
        let main_path = Some(properties.text("Id")).filter(|id| !id.is_empty() && id != name).map(|id| unit_path(&id));
        let earlier = lock(&self.states)
            .get_mut(&path)
            .and_then(|known| std::mem::replace(&mut known.main_path, main_path.clone()));
        if let Some(main_path) = main_path.filter(|main_path| Some(main_path) != earlier.as_ref()) {
            self.add_match(rule_for(&main_path)).await?;
            // It may have changed before we listened.
            properties = self.properties(&path).await?;
        }
        let unit = properties.unit();
        if let Some(known) = lock(&self.states).get_mut(&path) {
            (known.state, known.unit) = (properties.state(), (known.signals == signals).then(|| unit.clone()));
        }
        Ok(unit)
    }

    pub fn invalidate(&self) {
        lock(&self.states).values_mut().for_each(Known::outdate);
    }

    /// Some units have signalled, and the others are still known.
    pub fn has_news(&self) -> bool {
        let states = lock(&self.states);
        [true, false].iter().all(|&is_known| states.values().any(|known| known.unit.is_some() == is_known))
    }

    pub async fn delegated_cgroup(&self) -> Result<Option<String>, ProbeError> {
        Ok(self.properties(&format!("{MANAGER_PATH}/unit/self")).await?.cgroup_delegated_to(std::process::id()))
    }

    /// Whether our own unit is being stopped only to be started again.
    pub async fn is_restarting(&self) -> Result<bool, ProbeError> {
        let Some(job) = self.properties(&format!("{MANAGER_PATH}/unit/self")).await?.job() else { return Ok(false) };
        Ok(self.properties(&job).await?.text("JobType").contains("restart"))
    }

    pub async fn is_shutting_down(&self) -> Result<bool, ProbeError> {
        Ok(self.properties(MANAGER_PATH).await?.text("SystemState").contains("stopping"))
    }

    /// Every interface in one call, so that the values belong together. Asking loads the unit.
    async fn properties(&self, path: &str) -> Result<Properties, ProbeError> {
        let reply =
            self.connection.call_method(Some(SYSTEMD), path, Some(PROPERTIES), "GetAll", &"").await.map_err(failure)?;
        reply.body().deserialize().map(Properties).map_err(failure)
    }
}

async fn reach(host: &Host, socket: &str) -> Result<UnixStream, ProbeError> {
    let located = host.run(Locate(socket.into())).await?;
    within(DEADLINE, "systemd", Trusted::connect(&located, socket)).await.map(Trusted::into_stream)
}

fn rule_for(unit_path: &str) -> String {
    format!("type='signal',sender='{SYSTEMD}',path='{unit_path}',arg0='{UNIT}'")
}

async fn listen(mut messages: MessageStream, states: States, signal: Arc<Notify>) {
    while let Some(Ok(message)) = messages.next().await {
        if message.message_type() == Type::Signal && outdates(&message, &states) {
            signal.notify_one();
        }
    }
    signal.notify_one();
}

/// Forgets the units that the signal concerns, and says whether there were any.
/// Reading an unused unit loads and unloads it, which signals too. Reacting to that would never end.
fn outdates(message: &Message, states: &States) -> bool {
    let (header, body) = (message.header(), message.body());
    match header.member().map(|member| member.as_str()) {
        Some("Reloading" | "UnitFilesChanged" | "NameOwnerChanged") => {
            lock(states).values_mut().for_each(Known::outdate);
            true
        }
        Some("PropertiesChanged") => {
            let Ok((UNIT, values, _)) = body.deserialize::<(&str, HashMap<String, OwnedValue>, Vec<&str>)>() else {
                return false;
            };
            let told = Properties(values);
            let (from, state, mut states) = (header.path().map(|path| path.as_str()), told.state(), lock(states));
            let concerned = states.iter_mut().filter(|(path, known)| {
                Some(known.main_path.as_ref().unwrap_or(path).as_str()) == from && known.state != state
            });
            concerned.map(|(_, known)| known.take_signal(&told)).count() > 0
        }
        _ => false,
    }
}

fn unit_path(name: &str) -> String {
    let escape = |(index, byte): (usize, u8)| match byte {
        b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        b'0'..=b'9' if index > 0 => char::from(byte).to_string(),
        _ => format!("_{byte:02x}"),
    };
    format!("{MANAGER_PATH}/unit/{}", name.bytes().enumerate().map(escape).collect::<String>())
}

fn failure(error: zbus::Error) -> ProbeError {
    match error {
        zbus::Error::InputOutput(error) => ProbeError::io(SOCKET, &error),
        // systemd is off the bus for a moment while it re-executes or the bus restarts.
        error => {
            ProbeError::new(ErrorKind::Closed, "a call to systemd on D-Bus has failed").quoting(&error.to_string())
        }
    }
}
