//! Writes the man pages and shell completions that the packages carry.

use std::io;
use std::path::Path;

use clap::builder::PossibleValuesParser;
use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::arguments::Arguments;
use crate::base::Stage;
use crate::check::{self, Reason};

const VERDICT_CODES: &[(&str, &str)] = &[
    ("0", "Ready."),
    ("1", "Not ready, or wait timed out or gave up."),
    ("2", "A usage or config error, or a file that cannot be read or written."),
    ("3", "Cannot tell: a check could not be probed, or the daemon does not answer."),
];
const DIFF_CODES: &[(&str, &str)] =
    &[("0", "Nothing differs."), ("1", "Something differs."), ("2", "A usage error, or a file that cannot be read.")];
const HISTORY_CODES: &[(&str, &str)] = &[
    ("0", "Done."),
    ("2", "A usage or config error."),
    ("3", "The daemon does not answer, and has stored no history."),
];
const PODS_CODES: &[(&str, &str)] = &[
    ("0", "No pod waits because of this node."),
    ("1", "A pod waits because of this node."),
    ("2", "A usage or config error."),
    ("3", "Cannot tell: the pods could not be listed."),
];
const PLAIN_CODES: &[(&str, &str)] = &[("0", "Done."), ("2", "An error, which stderr names.")];

/// A page shows those whose command begins with its own.
const EXAMPLES: &[(&str, &str)] = &[
    ("nodeready status", "Show whether the node can run pods, and if not, why."),
    ("nodeready status --output json", "Print the report for a program."),
    ("nodeready pods shop/web", "Say why that pod has not started, and whose fault it is."),
    ("nodeready check --canary", "Probe now, and start a test pod."),
    ("nodeready check --record node1.json", "Save a recording."),
    ("nodeready check --from *.tar.gz", "Group the bundles of several nodes by cause."),
    ("nodeready wait --stage runtime --timeout 5m", "Wait until the host can join a cluster."),
    (
        "nodeready wait --upgrade",
        "Before and after an upgrade, wait until the node can run pods and etcd can lose a member.",
    ),
    (
        "nodeready wait --fail-fast --output jsonl",
        "For an installer: print each change, and give up on a fault that will not end by itself.",
    ),
    ("nodeready history --since 12h", "Show what has changed, and when."),
    ("nodeready silence host.disk --for 2h --reason cleanup", "Keep one check from counting."),
    ("nodeready silence host.disk --end", "Let it count again."),
    ("nodeready maintenance --for 1h --reason upgrade", "Hold off alerts and repairs."),
    ("nodeready diff good.json bad.tar.gz", "Compare a healthy node with a broken one."),
    ("nodeready diff *.json", "Find the settings in which a few nodes differ from the others."),
    ("nodeready wait --baseline before.json", "After an upgrade, wait until nothing is worse than in that recording."),
    ("nodeready controller --lift --kubeconfig admin.conf", "Remove the taints that a controller has left."),
    ("nodeready explain host.swap", "Explain a check."),
    ("nodeready inspect", "Write a bundle for a ticket."),
    ("nodeready gate add kubelet", "Make the kubelet wait until the runtime works."),
    ("nodeready gate list", "Show the gates."),
    ("nodeready gate remove kubelet", "Remove a gate."),
    ("nodeready config --quiet", "Validate the config."),
    ("nodeready reload", "Apply an edited config."),
    ("nodeready serve --listen 127.0.0.1:9441", "Run a daemon on another port."),
];

pub fn write(directory: &Path) -> io::Result<()> {
    std::fs::create_dir_all(directory)?;
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(shell, &mut with_names(Arguments::command()), "nodeready", directory)?;
    }
    let mut command = Arguments::command().disable_help_subcommand(true).after_help(None::<&str>);
    command.build();
    write_pages(&command, directory)?;
    std::fs::write(directory.join("nodeready.toml.5"), config_page().render())
}

/// The real parsers also take the names of the operator's checks, so they have no list.
fn with_names(command: Command) -> Command {
    let stages = Stage::ALL.map(Stage::name).to_vec();
    let is_gate = command.get_name() == "add";
    let offer = |argument: Arg| {
        let names = match argument.get_id().as_str() {
            "stage" if is_gate => stages.clone(),
            "stage" => [stages.clone(), check::ids()].concat(),
            "exclude" | "strict" | "check" if !is_gate => check::ids(),
            "name" => [check::ids(), Reason::ALL.iter().map(|reason| reason.name()).collect()].concat(),
            _ => return argument,
        };
        argument.value_parser(PossibleValuesParser::new(names))
    };
    command.mut_args(offer).mut_subcommands(with_names)
}

fn list<'a>(page: &mut Roff, title: &str, rows: impl IntoIterator<Item = (&'a str, &'a str)>) {
    page.control("SH", [title]);
    for (term, meaning) in rows {
        page.control("TP", []).text([bold(term)]).text([roman(meaning)]);
    }
}

fn write_pages(command: &Command, directory: &Path) -> io::Result<()> {
    let (man, mut bytes, mut more) = (Man::new(command.clone()), Vec::new(), Roff::new());
    man.render(&mut bytes)?;
    let name = command.get_bin_name().unwrap_or(command.get_name());
    list(&mut more, "EXAMPLES", EXAMPLES.iter().copied().filter(|(example, _)| example.starts_with(name)));
    let codes = match command.get_name() {
        "nodeready" | "check" | "status" | "wait" => VERDICT_CODES,
        "diff" => DIFF_CODES,
        "history" => HISTORY_CODES,
        "pods" => PODS_CODES,
        _ => PLAIN_CODES,
    };
    list(&mut more, "EXIT STATUS", codes.iter().copied());
    more.control("SH", ["SEE ALSO"]).text([roman("nodeready(1), nodeready.toml(5), /usr/share/doc/nodeready")]);
    bytes.extend(more.to_roff().into_bytes());
    std::fs::write(directory.join(man.get_filename()), bytes)?;
    command.get_subcommands().filter(|it| !it.is_hide_set()).try_for_each(|it| write_pages(it, directory))
}

/// The keys come from the manual's tables, so that the two cannot disagree.
fn config_page() -> Roff {
    const MANUAL: &str = include_str!("../../docs/configuration.md");
    let mut page = Roff::new();
    page.control("TH", ["nodeready.toml", "5"]);
    page.control("SH", ["NAME"]).text([roman("nodeready.toml - the configuration of nodeready")]);
    page.control("SH", ["DESCRIPTION"]).text([roman(
        "nodeready reads /etc/nodeready/config.toml, and then conf.d/*.toml beside it. A later value replaces an earlier one. \
         A known distribution needs no configuration. nodeready config prints each value in use, and nodeready reload applies an edit.",
    )]);
    let links = regex_lite::Regex::new(r"\[([^\]]+)\]\([^)]+\)|`").expect("a constant pattern");
    for (heading, title) in [("## Keys\n", "KEYS"), ("## Your own checks\n", "KEYS OF A [[check]]")] {
        let section = MANUAL.split(heading).nth(1).and_then(|rest| rest.split("\n## ").next()).unwrap_or_default();
        let row = |line: &str| match links.replace_all(line, "$1").split('|').map(str::trim).collect::<Vec<_>>()[..] {
            [_, key, "", meaning, _] | [_, key, meaning, _] => Some((key.to_owned(), meaning.to_owned())),
            [_, key, default, meaning, _] => Some((key.to_owned(), format!("{meaning} Default: {default}."))),
            _ => None,
        };
        let rows: Vec<(String, String)> =
            section.lines().filter(|line| line.starts_with("| `")).filter_map(row).collect();
        list(&mut page, title, rows.iter().map(|(key, meaning)| (key.as_str(), meaning.as_str())));
    }
    page.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in MANUAL
        .split("```toml\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next())
        .flat_map(|example| example.split('\n'))
    {
        page.text([roman(line)]);
    }
    page.control("fi", [])
        .control("SH", ["SEE ALSO"])
        .text([roman("nodeready(1), /usr/share/doc/nodeready/configuration.md")]);
    page
}
