//! Keeps the listeners and the probes in line with the config, at each SIGHUP or `nodeready reload`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};

use crate::config::{Config, keys};
use crate::http::Listeners;
use crate::http::control::Order;
use crate::monitor::Monitor;
use crate::probe::Mode;
use crate::probe::resources::{FIND_HOLDER, FindHolder};

const LOAD_DEADLINE: Duration = Duration::from_secs(10);
const PORT_RETRY: Duration = Duration::from_secs(2);
const REFUSED_NOTE: &str = " (with the old config, since the new one is wrong: see nodeready config)";

pub type Load = Arc<dyn Fn() -> Result<Config, String> + Send + Sync>;

pub struct Supervisor {
    monitor: Monitor,
    listeners: Listeners,
    load: Load,
    orders: mpsc::Receiver<(Order, oneshot::Sender<Result<(), String>>)>,
    /// What the status line says of the daemon itself.
    pub note: watch::Sender<String>,
    /// The last port that was found taken, and the words for that.
    taken: Option<(SocketAddr, String)>,
}

impl Supervisor {
    /// A service goes on without a port that is taken, since root's questions and the Node's condition need none.
    pub async fn start(monitor: &Monitor, mode: Mode, load: Load) -> Result<Supervisor, String> {
        let (sender, orders) = mpsc::channel(4);
        let listeners = Listeners::new(monitor, &sender)?;
        let mut supervisor =
            Supervisor { monitor: monitor.clone(), listeners, load, orders, note: Default::default(), taken: None };
        log_notices(&monitor.config());
        supervisor.listeners.apply(&monitor.config()).await?;
        if let Some(&address) = supervisor.listeners.taken().first().filter(|_| !mode.is_installed()) {
            return Err(format!(
                "{}. Stop that, or give another address with --listen",
                supervisor.in_use(address).await
            ));
        }
        supervisor.listeners.apply_control(&monitor.config()).await?;
        Ok(supervisor)
    }

    pub async fn run(&mut self, mut hangups: Signal) {
        loop {
            self.update_note().await;
            tokio::select! {
                _ = hangups.recv() => drop(self.reload().await),
                Some((order, outcome)) = self.orders.recv() => drop(outcome.send(self.obey(order).await)),
                () = sleep(PORT_RETRY), if self.taken.is_some() || self.listeners.is_control_taken() => {
                    let _ = self.listeners.apply(&self.monitor.config()).await;
                    let _ = self.listeners.apply_control(&self.monitor.config()).await;
                }
            }
        }
    }

    async fn obey(&mut self, order: Order) -> Result<(), String> {
        match order {
            Order::Reload => return self.reload().await,
            Order::ReadSilences => self.monitor.note_root(),
            Order::NoteCanary(canary) => self.monitor.note_canary(canary),
        }
        Ok(())
    }

    async fn update_note(&mut self) {
        self.taken = match (self.listeners.taken().first(), self.taken.take()) {
            (Some(address), Some(known)) if *address == known.0 => Some(known),
            (Some(&address), _) => {
                let words = self.in_use(address).await;
                tracing::warn!("{words}; trying again every {} s", PORT_RETRY.as_secs());
                Some((address, words))
            }
            (None, _) => None,
        };
        let refused = if *self.monitor.config_is_current.borrow() { "" } else { REFUSED_NOTE };
        let note = self.taken.iter().fold(refused.to_owned(), |note, (_, words)| format!("{note} ({words})"));
        if self.note.send_replace(note) != *self.note.borrow() {
            // The status line follows the snapshots, and a ready node's next one may be far off.
            self.monitor.evaluate_again();
        }
    }

    async fn in_use(&self, address: SocketAddr) -> String {
        let holder = self.monitor.host.for_caller("listener", FIND_HOLDER).run(FindHolder(address.port())).await;
        let by = holder.ok().flatten().map(|it| format!(" by {} (pid {})", it.name, it.pid)).unwrap_or_default();
        crate::base::Redacted::line(format!("cannot listen on {address}: it is in use{by}")).to_string()
    }

    async fn reload(&mut self) -> Result<(), String> {
        let outcome = self.replace_config().await;
        self.monitor.config_is_current.send_replace(outcome.is_ok());
        match &outcome {
            Ok(()) => tracing::info!("reloaded the config"),
            Err(why) => {
                tracing::error!("keeping the old config: {why}");
                let _ = self.listeners.apply(&self.monitor.config()).await;
            }
        }
        outcome
    }

    async fn replace_config(&mut self) -> Result<(), String> {
        let (old, new) = (self.monitor.config(), load_aside(self.load.clone()).await?);
        if old.text(&keys::HOST_ROOT) != new.text(&keys::HOST_ROOT) {
            return Err("host.root changes only at a restart".to_owned());
        }
        self.listeners.apply(&new).await?;
        if let Some(address) = self.listeners.taken().into_iter().find(|address| !old.listen().contains(address)) {
            return Err(self.in_use(address).await);
        }
        self.listeners.apply_control(&new).await?;
        log_notices(&new);
        self.monitor.reconfigure(new);
        Ok(())
    }
}

fn log_notices(config: &Config) {
    config.checks_of_other_releases(&crate::check::ids()).for_each(|notice| tracing::warn!("{notice}"));
}

/// A hung disk must not hold up the answers.
async fn load_aside(load: Load) -> Result<Config, String> {
    let (sender, loaded) = oneshot::channel();
    std::thread::Builder::new()
        .spawn(move || drop(sender.send(load())))
        .map_err(|error| format!("cannot start a thread: {error}"))?;
    match timeout(LOAD_DEADLINE, loaded).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err("reading it panicked, which is a bug in nodeready".to_owned()),
        Err(_) => Err(format!("it could not be read in {} s, as happens when a disk hangs", LOAD_DEADLINE.as_secs())),
    }
}
