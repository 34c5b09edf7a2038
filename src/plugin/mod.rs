//! `kubectl nodeready`. It starts no pod, since the node may start none, and builds for any system.

mod arguments;
mod ask;
mod diff;
mod inspect;
mod kubectl;
mod overview;
mod pod;
pub mod scheduling;
mod wait;

use std::process::ExitCode;

use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches};

use self::arguments::{Arguments, Cluster, Command, typed_flags};
use self::ask::Asker;
use self::kubectl::Kubectl;
use crate::base::Redacted;
use crate::check::ShownStep;
use crate::console::{
    Channel, Exit, Failure, Format, HistoryOptions, Output, Period, Question, Since, Terms, answer, exit_with_usage,
    print, refuse,
};
use crate::render::{Document, ErrorCode};
use crate::report::Report;
use crate::request::{Body, Request};

pub fn run() -> ExitCode {
    let matches = Arguments::command().try_get_matches().unwrap_or_else(|error| exit_with_usage(&error));
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| exit_with_usage(&error));
    let exit = dispatch(&arguments, &matches).unwrap_or_else(|Failure(code, why)| {
        refuse(code, &why);
        exit_for(code)
    });
    ExitCode::from(exit as u8)
}

fn exit_for(code: ErrorCode) -> Exit {
    if matches!(code, ErrorCode::NoDaemon | ErrorCode::CannotProbe) { Exit::CannotTell } else { Exit::Usage }
}

fn dispatch(arguments: &Arguments, all: &ArgMatches) -> Result<Exit, Failure> {
    let kubectl = &Kubectl { flags: typed_flags::<Cluster>(all, &[]) };
    let (Some(command), Some((name, own))) = (&arguments.command, all.subcommand()) else {
        return overview::show(kubectl, &arguments.overview);
    };
    if let Some(flag) =
        ["selector", "all", "output"].iter().find(|id| all.value_source(id) == Some(ValueSource::CommandLine))
    {
        return Err(format!("--{flag} before a command has no meaning; see kubectl nodeready {name} --help").into());
    }
    let request = |flags: Vec<String>, by| Request::new([vec![name.to_owned()], flags].concat(), by);
    let who = |period: &Period| period.is_change().then(|| kubectl.user()).flatten();
    match command {
        Command::Status { node, question } => {
            let asker = Asker::new(kubectl, node);
            let (_, Body::Report(report)) = asker.ask(&request(Vec::new(), None))?.into_body()? else {
                return Err(asker.unreadable());
            };
            Ok(show_report(node, question, None, *report)?)
        }
        Command::History { node, options } => show_text(
            &Asker::new(kubectl, node),
            &request(typed_flags::<HistoryOptions>(own, &[]), None),
            options.output,
        ),
        Command::Pod { pod, output } => pod::explain(kubectl, pod, *output),
        Command::Inspect { nodes, directory, .. } => {
            inspect::inspect(kubectl, nodes, directory, &typed_flags::<Since>(own, &[]))
        }
        Command::Diff { nodes, selector, output } => diff::diff(kubectl, nodes, selector.as_deref(), *output),
        Command::Wait { node, question, terms } => {
            let mut flags = typed_flags::<Question>(own, &["output"]);
            flags.extend(typed_flags::<Terms>(own, &["timeout", "baseline"]));
            flags.extend(terms.read_baseline()?.map(|it| format!("--baseline-json={}", serde_json::json!(it))));
            wait::wait(kubectl, node, question, terms, &flags)
        }
        Command::Silence { node, check, period } => {
            let operand = check.iter().flat_map(|check| ["--".to_owned(), check.clone()]);
            let flags = typed_flags::<Period>(own, &[]).into_iter().chain(operand).collect();
            show_text(&Asker::new(kubectl, node), &request(flags, who(period)), period.output)
        }
        Command::Maintenance { node, period } => {
            show_text(&Asker::new(kubectl, node), &request(typed_flags::<Period>(own, &[]), who(period)), period.output)
        }
    }
}

/// A node's text passes the rules again, since a node may be in other hands.
fn show_text(asker: &Asker<'_>, request: &Request, format: Format) -> Result<Exit, Failure> {
    let (exit, Body::Text(text)) = asker.ask(request)?.into_body()? else { return Err(asker.unreadable()) };
    match format {
        Format::Text => print(&text)?,
        Format::Json => {
            let value: serde_json::Value = serde_json::from_str(&text).map_err(|_| asker.unreadable())?;
            Channel::Stdout.write(&Document::json(&value))?
        }
    }
    Ok(exit)
}

/// `event` is how a wait has ended.
fn show_report(
    node: &str,
    question: &Question,
    event: Option<&'static str>,
    mut report: Report,
) -> Result<Exit, String> {
    for entry in &mut report.checks {
        entry
            .fix
            .iter_mut()
            .chain(&mut entry.commands)
            .for_each(|line| *line = Redacted::whole(remote_words(line, node)));
        remote_steps(&mut entry.steps, node);
    }
    if event.is_some() && question.output == Some(Output::Jsonl) {
        let verdict = question.selection().apply(&report);
        return Channel::Stdout.write(&Document::event(event, &verdict)).map(|()| verdict.state.into());
    }
    answer(&question.selection(), question.output, &report, Channel::Stdout)
}

fn remote_steps(steps: &mut [ShownStep], node: &str) {
    steps
        .iter_mut()
        .flat_map(|step| &mut step.command)
        .for_each(|line| *line = Redacted::whole(remote_words(line, node)));
}

/// A step of a fix, for somebody who has no shell on the node.
fn remote_words(line: &str, node: &str) -> String {
    match line.strip_prefix("sudo nodeready ") {
        Some("status") => format!("kubectl nodeready status {node}"),
        Some("check --canary") => format!("kubectl nodeready wait {node} --canary"),
        Some("pods") => "kubectl nodeready pod NAMESPACE/NAME".to_owned(),
        _ => line.to_owned(),
    }
}
