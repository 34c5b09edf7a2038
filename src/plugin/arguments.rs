//! The plugin's command line.

use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Parser, Subcommand};

use crate::console::{Format, HistoryOptions, Period, Question, Since, Terms};
use crate::facts::cluster::{is_object_name, pod_named};

/// Says which nodes cannot run pods, what broke first, and how to fix it.
#[derive(Parser)]
#[command(
    name = "kubectl-nodeready",
    bin_name = "kubectl nodeready",
    version,
    after_help = "With no command, it shows the nodes, grouped by cause.\nExit status: 0 ready, 1 not ready or timed out, 2 a usage error or a missing right, 3 cannot tell."
)]
pub struct Arguments {
    #[command(flatten)]
    pub overview: Overview,
    #[command(flatten)]
    pub cluster: Cluster,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Args)]
pub struct Overview {
    /// Only the nodes with these labels
    #[arg(long, short = 'l')]
    pub selector: Option<String>,
    /// Name every node of a group
    #[arg(long)]
    pub all: bool,
    /// The format
    #[arg(long, short, default_value = "text")]
    pub output: Format,
}

#[derive(Args)]
#[command(next_help_heading = "Passed on to kubectl")]
pub struct Cluster {
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    #[arg(long, global = true, value_name = "NAME")]
    cluster: Option<String>,
    #[arg(long, global = true, value_name = "NAME")]
    user: Option<String>,
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// [default: 2m]
    #[arg(long, global = true, value_name = "DURATION")]
    request_timeout: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show a node's report, as root sees it there
    Status {
        #[arg(value_parser = node_named)]
        node: String,
        #[command(flatten)]
        question: Question,
    },
    /// Show what has changed on a node, and when
    History {
        #[arg(value_parser = node_named)]
        node: String,
        #[command(flatten)]
        options: HistoryOptions,
    },
    /// Say why a pod has not started, and whether that is the node's fault or the pod's
    Pod {
        #[arg(value_name = "NAMESPACE/NAME", value_parser = pod_named)]
        pod: String,
        /// The format
        #[arg(long, short, default_value = "text")]
        output: Format,
    },
    /// Save each node's bundle for a ticket
    Inspect {
        #[command(flatten)]
        nodes: Nodes,
        /// Where to save them
        #[arg(long, default_value = ".")]
        directory: PathBuf,
        #[command(flatten)]
        start: Since,
    },
    /// Find the settings in which a few nodes differ from the others
    Diff {
        /// [default: all]
        #[arg(value_name = "NODE", value_parser = node_named)]
        nodes: Vec<String>,
        /// The nodes with these labels
        #[arg(long, short = 'l', conflicts_with = "nodes")]
        selector: Option<String>,
        /// The format
        #[arg(long, short, default_value = "text")]
        output: Format,
    },
    /// Wait until a node is ready, also through a join or a reboot
    Wait {
        #[arg(value_parser = node_named)]
        node: String,
        #[command(flatten)]
        question: Question,
        #[command(flatten)]
        terms: Terms,
    },
    /// Keep a check from counting on a node for a time, or list its silences
    Silence {
        #[arg(value_parser = node_named)]
        node: String,
        #[arg(value_name = "CHECK[/REASON]")]
        check: Option<String>,
        #[command(flatten)]
        period: Period,
    },
    /// Hold off a node's alerts, Events and repairs for a time, or show whether they are
    Maintenance {
        #[arg(value_parser = node_named)]
        node: String,
        #[command(flatten)]
        period: Period,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Nodes {
    #[arg(value_name = "NODE", value_parser = node_named)]
    pub names: Vec<String>,
    /// The nodes with these labels
    #[arg(long, short = 'l')]
    pub selector: Option<String>,
}

/// It takes `node/NAME` too, as `kubectl get -o name` prints it.
pub fn node_named(typed: &str) -> Result<String, String> {
    let name = typed.strip_prefix("node/").unwrap_or(typed);
    is_object_name(name)
        .then(|| name.to_owned())
        .ok_or("a node's name has small letters, digits, dots and dashes".to_owned())
}

/// Those flags of `T` that were typed, but for the ones with these ids, for another program.
pub fn typed_flags<T: Args>(matches: &ArgMatches, but: &[&str]) -> Vec<String> {
    let (grammar, mut flags) = (T::augment_args(clap::Command::default()), Vec::new());
    for argument in grammar.get_arguments() {
        let (id, long) = (argument.get_id().as_str(), argument.get_long().unwrap_or_default());
        if but.contains(&id) || matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        match matches.get_raw(id).filter(|_| argument.get_action().takes_values()) {
            Some(values) => flags.extend(values.map(|value| format!("--{long}={}", value.display()))),
            None => flags.push(format!("--{long}")),
        }
    }
    flags
}
