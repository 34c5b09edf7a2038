//! The options that several commands share.

use clap::{Args, ValueEnum};

use crate::report::{Selection, Target, excludable, strict_named};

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
