//! The commands.

mod arguments;
mod bundle;
mod check;
mod config_files;
mod gate;
mod hold;
mod inspect;
mod installation;
mod manuals;
mod replay;
mod save;
mod settings;
mod source;
mod wait;

use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

use self::arguments::{Arguments, Command, GateAction, Output, Question};
use self::installation::Installation;
use crate::config::{Config, Value, keys};
use crate::monitor::Monitor;
use crate::probe::Mode;
use crate::report::gate::Gate;
use crate::report::{Readiness, Report, Verdict};
use crate::{daemon, host, http, probe, render};

#[derive(Clone, Copy)]
enum Exit {
    Ready = 0,
    NotReady = 1,
    Usage = 2,
    CannotTell = 3,
}

pub fn run() -> ExitCode {
    let exit = dispatch(&Arguments::parse()).unwrap_or_else(|why| {
        complain(&why);
        Exit::Usage
    });
    ExitCode::from(exit as u8)
}

fn dispatch(arguments: &Arguments) -> Result<Exit, String> {
    let config = || load_config(arguments.config.as_deref(), &arguments.listen);
    let done = |()| Exit::Ready;
    if !matches!(arguments.command, Command::Serve) {
        daemon::log_if_asked();
    }
    match &arguments.command {
        Command::Serve => {
            let (file, listen) = (arguments.config.clone(), arguments.listen.clone());
            block_on(daemon::serve(move || load_config(file.as_deref(), &listen))).map(done)
        }
        Command::Check { question, from: Some(file), .. } => {
            // A recording brings its own config, so that it gives the same report on any machine.
            let mut recording = replay::load(file)?;
            if arguments.config.is_some() {
                recording.config = config()?;
            }
            answer(question, &recording.replay())
        }
        Command::Check { question, record, .. } => block_on(check_here(config()?, question, record.as_deref())),
        Command::Status { question } => block_on(async { status(&config()?, question).await }),
        Command::Wait { question, timeout, stable_for } => {
            block_on(wait::wait(&config()?, question, *timeout, *stable_for))
        }
        Command::Config { quiet: true } => config().map(drop).map(done),
        Command::Config { quiet: false } => block_on(settings::show(&config()?)).map(done),
        Command::Inspect { file } => block_on(inspect::inspect(config()?, file.as_deref())).map(done),
        Command::Gate { action: action @ GateAction::Add { .. } } => run_gate(arguments, &config()?, action).map(done),
        Command::Gate { action } => {
            // A wrong config must neither open a gate nor keep it from being removed.
            let config = config()
                .inspect_err(|why| complain(&format!("going on without the config: {why}")))
                .unwrap_or_default();
            run_gate(arguments, &config, action).map(done)
        }
        Command::Explain { name, markdown } => {
            print(&if *markdown { render::manual() } else { render::explain(name.as_deref())? });
            Ok(Exit::Ready)
        }
        Command::Manuals { directory } => {
            manuals::write(directory).map(done).map_err(|error| format!("{}: {error}", directory.display()))
        }
        Command::Helper { root } => {
            host::helper::serve(root.as_deref(), &probe::all::jobs()).map(done).map_err(|error| error.to_string())
        }
    }
}

fn run_gate(arguments: &Arguments, config: &Config, action: &GateAction) -> Result<(), String> {
    match *action {
        GateAction::Add { ref unit, stage, timeout, strict } => {
            let (opens_after, config_file) = ((!strict).then_some(timeout), arguments.config.as_deref());
            gate::add(config, &gate::Request { unit, stage, opens_after, config_file })
        }
        GateAction::Remove { ref unit } => gate::remove(config, unit),
        GateAction::List { ref unit } => {
            gate::list(config, unit.as_deref());
            Ok(())
        }
        GateAction::Hold { ref unit, subject, stage, timeout } => {
            let opens_after = Some(timeout).filter(|timeout| !timeout.is_zero());
            block_on(hold::hold(config, unit, &Gate { subject, stage, opens_after }))
        }
    }
}

fn block_on<T>(work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| format!("cannot start: {error}"))?.block_on(work)
}

async fn check_here(config: Config, question: &Question, record: Option<&Path>) -> Result<Exit, String> {
    let Ok(monitor) = Monitor::start(&config, Mode::Once).inspect_err(|why| complain(why)) else {
        return Ok(Exit::CannotTell);
    };
    let recording = check::observe(&monitor, config).await;
    let exit = answer(question, &recording.replay())?;
    record.map_or(Ok(()), |file| save::privately(file, render::json(&recording).as_bytes())).map(|()| exit)
}

fn load_config(file: Option<&Path>, listen: &[SocketAddr]) -> Result<Config, String> {
    let mut config = config_files::load(file)?;
    if !listen.is_empty() {
        config.set(keys::HTTP_LISTEN.name, Value::List(listen.iter().map(ToString::to_string).collect()), "--listen");
    }
    Ok(config)
}

async fn status(config: &Config, question: &Question) -> Result<Exit, String> {
    match http::client::fetch_report(config, false).await {
        Ok(report) => answer(question, &report),
        Err(why) => {
            complain(&format!(
                "the daemon does not answer at {why}. Start {}, or probe without it: nodeready check",
                Installation::detect().service
            ));
            Ok(Exit::CannotTell)
        }
    }
}

fn answer(question: &Question, report: &Report) -> Result<Exit, String> {
    question.selection().verify(report)?;
    let verdict = question.selection().apply(report);
    show(&verdict, question.output);
    Ok(match verdict.state {
        Readiness::Ready => Exit::Ready,
        Readiness::NotReady | Readiness::Inapplicable => Exit::NotReady,
        Readiness::CannotTell => Exit::CannotTell,
    })
}

fn show(verdict: &Verdict, output: Output) {
    print(&match output {
        Output::Text => render::checklist(verdict),
        Output::Json => render::json(&verdict.report),
        Output::Brief => render::brief(verdict),
    });
}

/// A reader that has gone, such as `head`, does not change the exit status.
fn print(text: &str) {
    let _ = anstream::stdout().write_all(text.as_bytes());
}

fn complain(why: &str) {
    let _ = writeln!(anstream::stderr(), "nodeready: {why}");
}
