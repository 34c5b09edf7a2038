//! Reads the config again at each SIGHUP.

use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::time::timeout;

use crate::config::{Config, keys};
use crate::monitor::Monitor;

const DEADLINE: Duration = Duration::from_secs(10);
/// What the listeners and the helper were started with.
const FIXED: [&str; 4] =
    [keys::HTTP_LISTEN.name, keys::HTTP_REMOTE_DETAIL.name, keys::HTTP_CONTROL_SOCKET.name, keys::HOST_ROOT.name];

pub async fn on_hangup(
    monitor: Monitor,
    mut hangups: Signal,
    load: impl Fn() -> Result<Config, String> + Clone + Send + 'static,
) {
    while hangups.recv().await.is_some() {
        // A hung disk must hold up this task alone.
        let (sender, loaded) = tokio::sync::oneshot::channel();
        let load = load.clone();
        let outcome = match std::thread::Builder::new().spawn(move || drop(sender.send(load()))) {
            Ok(_) => match timeout(DEADLINE, loaded).await {
                Ok(Ok(outcome)) => outcome,
                Ok(Err(_)) => Err("reading it panicked, which is a bug in nodeready".to_owned()),
                Err(_) => {
                    Err(format!("it could not be read in {} s, as happens when a disk hangs", DEADLINE.as_secs()))
                }
            },
            Err(error) => Err(format!("cannot start a thread: {error}")),
        };
        monitor.config_is_current.send_replace(outcome.is_ok());
        match outcome {
            Ok(config) => {
                monitor.reconfigure(keep_fixed(&config, &monitor.with_facts(|facts| facts.config.clone())));
                tracing::info!("reloaded the config");
            }
            Err(why) => {
                tracing::error!("keeping the old config: {why}");
                // The status line follows the snapshots, and a ready node's next one may be far off.
                monitor.evaluate_again();
            }
        }
    }
}

fn keep_fixed(new: &Config, old: &Config) -> Config {
    let mut settings = new.settings().clone();
    for name in FIXED {
        let in_force = old.settings().get(name);
        if settings.get(name).map(|it| &it.value) != in_force.map(|it| &it.value) {
            tracing::warn!("{name} changes only at a restart");
            settings.remove(name);
            settings.extend(in_force.map(|setting| (name.to_owned(), setting.clone())));
        }
    }
    settings.into()
}
