//! `nodeready controller`: keeps a taint on each broken node. `fleet::taints` decides, and this carries it out.

mod api;
mod leader;
mod lease;
mod metrics;
mod nodes;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use self::api::Api;
use self::lease::Lease;
use crate::base::clock::parse_duration_with_unit;
use crate::facts::cluster::pod_named;
use crate::fleet::taints::{Brake, Policy};
use crate::http;

const LAST_WRITE: Duration = Duration::from_secs(2);
const BETWEEN_TERMS: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Options {
    /// How long a fault must last
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = parse_duration_with_unit)]
    after: Duration,
    /// Taint no more nodes than this
    #[arg(long, value_name = "COUNT", default_value_t = 50)]
    max_nodes: u32,
    /// And no larger share of those that run nodeready, but at least one
    #[arg(long, value_name = "PERCENT", default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=100))]
    max_percent: u8,
    /// The Lease by which one of several copies leads; it has to exist
    #[arg(long, value_name = "NAMESPACE/NAME", required_unless_present = "lift", value_parser = pod_named)]
    lease: Option<String>,
    /// This copy's name in the Lease, by which it leads again at once after a restart [default: the host's name and the process id]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    identity: Option<String>,
    /// Outside a cluster, where there is no service account
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Only remove each taint that a controller has added, and exit
    #[arg(long, conflicts_with = "lease")]
    lift: bool,
}

/// It serves `/metrics` at each of `listen`.
pub async fn run(options: &Options, listen: &[SocketAddr]) -> Result<(), String> {
    let api = Api::connect(options.kubeconfig.as_deref())?;
    let Some(lease) = &options.lease else {
        return leader::lift_all(api).await.map_err(|error| format!("cannot lift the taints: {error}"));
    };
    let policy =
        Policy { after: options.after, max_nodes: options.max_nodes as usize, max_percent: options.max_percent.into() };
    let (brake, shown) = watch::channel(None::<Brake>);
    http::serve_metrics(listen, move || metrics::text(shown.borrow().as_ref()));
    let identity = options.identity.clone().map_or_else(own_name, Ok)?;
    let mut lease = Lease::new(api.another("lease"), lease, identity);
    let mut terminate = signal(SignalKind::terminate()).map_err(|error| format!("cannot handle signals: {error}"))?;
    let terms = async {
        loop {
            lease.acquire().await;
            tracing::info!("this copy leads");
            tokio::select! {
                biased;
                () = lease.keep() => tracing::warn!("this copy has lost the Lease, and changes nothing until it leads again"),
                () = leader::lead(&api, policy, &brake) => {}
            }
            brake.send_replace(None);
            sleep(BETWEEN_TERMS).await;
        }
    };
    tokio::select! {
        () = terms => {}
        _ = terminate.recv() => {}
    }
    let _ = timeout(LAST_WRITE, lease.release()).await;
    Ok(())
}

fn own_name() -> Result<String, String> {
    let host = nix::unistd::gethostname().map_err(|error| format!("cannot read the host's name: {error}"))?;
    Ok(format!("{}_{}", host.display(), std::process::id()))
}
