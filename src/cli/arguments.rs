//! The command line's grammar.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand};

use super::gate::{self, service_named};
use crate::base::clock::parse_duration;
use crate::base::{Stage, Subject};
use crate::console::{Format, HistoryOptions, Period, Question, Since, Terms};

/// Says whether this Kubernetes host can run pods, and if not, what broke first and how to fix it.
#[derive(Parser)]
#[command(
    name = "nodeready",
    version,
    after_help = "With no command, on a terminal, it shows the status.\nExit status: 0 ready, 1 not ready or timed out, 2 usage or config error, 3 cannot tell."
)]
pub struct Arguments {
    /// Read this file, and conf.d/*.toml beside it [default: /etc/nodeready/config.toml, or the snap's own]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The daemon's address; may be repeated [default: 127.0.0.1:9440 and [::1]:9440]
    #[arg(long, global = true, value_name = "ADDRESS")]
    pub listen: Vec<SocketAddr>,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the daemon
    Serve {
        /// Append each change of the facts and of the verdict to this file, up to 64 MiB
        #[arg(long, value_name = "FILE")]
        trace: Option<PathBuf>,
    },
    /// Probe now, with no daemon
    Check {
        #[command(flatten)]
        question: Question,
        /// Also save a recording, for --from and diff; - is stdout
        #[arg(long, value_name = "FILE", conflicts_with = "from")]
        record: Option<PathBuf>,
        /// Check recordings or bundles instead of this host, and group several by cause; - is stdin
        #[arg(long, value_name = "FILE", num_args = 1..)]
        from: Vec<PathBuf>,
        /// Also start a test pod and remove it, for an idle or drained node; needs root
        #[arg(long, conflicts_with = "from")]
        canary: bool,
    },
    /// Show the daemon's report
    Status(Question),
    /// List the pods that have not started, and say whether that is the node's fault or the pod's
    Pods {
        #[arg(value_name = "NAMESPACE/NAME", value_parser = crate::facts::cluster::pod_named)]
        pod: Option<String>,
        /// The format
        #[arg(long, short, default_value = "text")]
        output: Format,
    },
    /// Wait until ready, asking the daemon or else probing
    Wait {
        #[command(flatten)]
        question: Question,
        #[command(flatten)]
        terms: Terms,
    },
    /// Keep a check from counting for a time, or list the silences; a change needs root
    Silence {
        #[arg(value_name = "CHECK[/REASON]")]
        check: Option<String>,
        #[command(flatten)]
        period: Period,
    },
    /// Hold off alerts, Events and repairs for a time, or show whether they are; a change needs root
    Maintenance(Period),
    /// Show what has changed, and when, also before a reboot
    History(HistoryOptions),
    /// Compare recordings or bundles: what has changed between two, or which of many nodes is the odd one
    Diff {
        /// Of two, the first is from a healthy node or from before the fault
        #[arg(value_name = "FILE", num_args = 2.., required = true)]
        files: Vec<PathBuf>,
        /// The format
        #[arg(long, short, default_value = "text")]
        output: Format,
    },
    /// Validate the configuration, and print each effective value with where it came from
    Config {
        /// Only validate it
        #[arg(long, short)]
        quiet: bool,
    },
    /// Make the daemon read its config again; fails if it cannot apply all of it
    Reload,
    /// Say what a check or reason means and how to fix it, or list the checks
    Explain {
        #[arg(value_name = "CHECK|REASON")]
        name: Option<String>,
        /// Print every check as Markdown
        #[arg(long, conflicts_with = "name")]
        markdown: bool,
        /// The format
        #[arg(long, short, default_value = "text", conflicts_with = "markdown")]
        output: Format,
    },
    /// Write a bundle for a ticket: the report, a recording, the config and logs
    Inspect {
        /// Where to write it; - is stdout [default: nodeready-NODE-TIME.tar.gz]
        file: Option<PathBuf>,
        #[command(flatten)]
        start: Since,
    },
    /// Make a service wait before it starts, with a drop-in
    Gate {
        #[command(subcommand)]
        action: GateAction,
    },
    /// Keep a taint on each broken node of a cluster; --listen serves its metrics
    Controller(crate::controller::Options),
    /// Removes the Node's condition, for a package that is being removed
    #[command(hide = true)]
    Unpublish,
    /// Prints what diff compares, for kubectl
    #[command(hide = true)]
    Profile,
    /// Writes man pages and shell completions, for the packages
    #[command(hide = true)]
    Manuals { directory: PathBuf },
    /// What the chart's canary runs
    #[command(hide = true)]
    CanaryPod {
        /// Exit at once: with 0 if the pod has its token, and with 1 if not
        #[arg(long)]
        has_token: bool,
    },
    /// Tries Services from inside a canary, for another nodeready process
    #[command(hide = true)]
    PodTraffic { targets: String },
    /// Reads the host's files for another nodeready process
    #[command(hide = true)]
    Helper { root: Option<String> },
}

#[derive(Subcommand)]
pub enum GateAction {
    /// Gate a service from its next start on
    Add(gate::Request),
    /// Remove a service's gate; a service that waits at it then starts
    Remove {
        #[arg(value_parser = service_named)]
        unit: String,
    },
    /// Show the gates, or that of one service
    List {
        #[arg(value_parser = service_named)]
        unit: Option<String>,
    },
    /// What a gate's drop-in runs
    #[command(hide = true)]
    Hold {
        unit: String,
        #[arg(long)]
        subject: Subject,
        #[arg(long, value_parser = Stage::named)]
        stage: Stage,
        #[arg(long, value_parser = parse_duration)]
        timeout: Duration,
    },
}

impl Command {
    pub fn looks_at_host(&self) -> bool {
        match self {
            Command::Check { from, .. } => from.is_empty(),
            Command::Config { quiet } => !quiet,
            Command::Diff { .. }
            | Command::Controller(_)
            | Command::Explain { .. }
            | Command::Manuals { .. }
            | Command::CanaryPod { .. }
            | Command::PodTraffic { .. }
            | Command::Helper { .. } => false,
            _ => true,
        }
    }
}
