//! The options that several commands share, on a node and through kubectl.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::ArgPredicate;
use clap::{Args, ValueEnum};
use jiff::Timestamp;

use super::Failure;
use super::recording_file::load_baseline;
use crate::base::clock::{parse_duration, parse_duration_with_unit, parse_past_time, whole_second};
use crate::render::ErrorCode;
use crate::report::{Baseline, Selection, Target, excludable, strict_named};

#[derive(Args, Default)]
pub struct Question {
    /// host, runtime, kubelet, control-plane or node; or one check's id
    #[arg(long, default_value = "node", value_parser = Target::named)]
    stage: Target,
    /// Leave a check out; may be repeated
    #[arg(long, value_name = "CHECK", value_delimiter = ',', value_parser = excludable)]
    exclude: Vec<String>,
    /// `host` ignores faults that may be on other machines
    #[arg(long, default_value = "cluster")]
    scope: Reach,
    /// Fail on this check's warning; takes all, or a pattern such as 'volumes.*'; may be repeated
    #[arg(long, value_name = "CHECK", value_delimiter = ',', value_parser = strict_named)]
    strict: Vec<String>,
    /// The format [default: summary on a terminal, and text elsewhere]
    #[arg(long, short)]
    pub output: Option<Output>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Reach {
    Host,
    #[default]
    Cluster,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Output {
    /// The verdict, each cause with its fix, and the warnings
    Summary,
    /// The same, and a table of every check
    Text,
    /// The report
    Json,
    /// The report on one line; wait prints one for each change
    Jsonl,
    /// One line of at most 80 characters
    Brief,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Question {
    pub fn selection(&self) -> Selection {
        Selection {
            target: self.stage.clone(),
            exclude: self.exclude.clone(),
            host_only: self.scope == Reach::Host,
            strict: self.strict.clone(),
        }
    }
}

#[derive(Args)]
pub struct Terms {
    /// Give up after this long; 0 waits for ever
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    pub timeout: Duration,
    /// Return only once it has been ready for this long
    #[arg(long, value_name = "DURATION", default_value = "0s", default_value_if("upgrade", "true", "15s"))]
    #[arg(default_value_ifs(["baseline", "baseline_json"].map(|id| (id, ArgPredicate::IsPresent, "15s"))), value_parser = parse_duration)]
    pub stable_for: Duration,
    /// Give up as soon as a cause is not expected to end by itself
    #[arg(long)]
    pub fail_fast: bool,
    /// Also wait until a test pod has run, and remove it; on a node, it needs root
    #[arg(long)]
    pub canary: bool,
    /// Before and after an upgrade: --strict etcd.redundancy, --stable-for 15s, and --canary on a host that runs pods
    #[arg(long)]
    pub upgrade: bool,
    /// After an upgrade: --upgrade, and nothing is worse than in this recording, bundle or JSON report
    #[arg(long, value_name = "FILE", group = "before")]
    pub baseline: Option<PathBuf>,
    /// What kubectl sends of that file
    #[arg(long, hide = true, group = "before", value_parser = |json: &str| serde_json::from_str::<Baseline>(json))]
    baseline_json: Option<Baseline>,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("change").args(["length", "end"]))]
pub struct Period {
    /// How long it lasts, such as 30m, 2h or 7d
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration_with_unit, requires = "reason")]
    pub length: Option<Duration>,
    /// Why, for those who see it; with --end, which one to end
    #[arg(long, value_name = "TEXT", requires = "change")]
    pub reason: Option<String>,
    /// End it now; of several, your own that would end first
    #[arg(long)]
    pub end: bool,
    /// List those that are in force, as with no other option
    #[arg(long, conflicts_with_all = ["length", "end"])]
    pub list: bool,
    /// The format
    #[arg(long, short, default_value = "text")]
    pub output: Format,
}

#[derive(Args)]
pub struct HistoryOptions {
    #[command(flatten)]
    pub filter: Filter,
    /// Show every change, also the repeats and the consequences of a fault
    #[arg(long)]
    pub all: bool,
    /// The format
    #[arg(long, short, default_value = "text")]
    pub output: Format,
}

#[derive(Args, Default)]
pub struct Filter {
    #[command(flatten)]
    pub start: Since,
    /// Only this check, with every change of it; may be repeated
    #[arg(long = "check", value_name = "CHECK", value_delimiter = ',')]
    pub checks: Vec<String>,
}

#[derive(Args, Default)]
pub struct Since {
    /// Only from then on: a duration such as 2h or 1d, or a time in UTC such as 03:00, yesterday or "2026-01-31 03:00"
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    #[arg(value_parser = |text: &str| parse_past_time(text, Timestamp::now()).map(whole_second))]
    pub since: Option<Timestamp>,
}

impl Period {
    pub fn is_change(&self) -> bool {
        self.end || self.length.is_some()
    }
}

impl Terms {
    pub fn read_baseline(&self) -> Result<Option<Baseline>, Failure> {
        let of_file = self.baseline.as_deref().map(load_baseline).transpose();
        Ok(of_file.map_err(|why| Failure(ErrorCode::BadFile, why))?.or(self.baseline_json.clone()))
    }

    pub fn verify(&self) -> Result<(), String> {
        let Terms { timeout, stable_for, .. } = *self;
        if !timeout.is_zero() && stable_for >= timeout {
            return Err(format!("--stable-for {stable_for:?} cannot be met within --timeout {timeout:?}"));
        }
        Ok(())
    }
}
