//! The commands.

mod arguments;
mod check;
mod settings;
mod wait;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

use self::arguments::{Arguments, Command, Output, Question};
use crate::config::{self, Config, Value, keys};
use crate::recording::Recording;
use crate::report::{Report, State, Verdict};
use crate::{daemon, host, http, probe, render};

#[derive(Clone, Copy)]
enum Exit {
    Ready = 0,
    NotReady = 1,
    Usage = 2,
    CannotTell = 3,
}

pub fn run() -> ExitCode {
    let arguments = Arguments::parse();
    let outcome = match &arguments.command {
        Command::Helper { root } => {
            host::helper::serve(root.as_deref(), probe::LANES).map(|()| Exit::Ready).map_err(|error| error.to_string())
        }
        _ => match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(dispatch(&arguments)),
            Err(error) => Err(format!("cannot start: {error}")),
        },
    };
    let exit = outcome.unwrap_or_else(|why| {
        complain(&why);
        Exit::Usage
    });
    ExitCode::from(exit as u8)
}

async fn dispatch(arguments: &Arguments) -> Result<Exit, String> {
    // A recording brings its own config, so that it gives the same report on any machine.
    if let Command::Check { question, from: Some(file), .. } = &arguments.command {
        let mut recording = Recording::load(file)?;
        if arguments.config.is_some() {
            recording.config = load_config(arguments)?;
        }
        return Ok(answer(question, &recording.replay()));
    }
    let config = load_config(arguments)?;
    match &arguments.command {
        Command::Serve => daemon::serve(&config).await.map(|()| Exit::Ready),
        Command::Check { question, record, .. } => {
            let recording = check::observe(config).await?;
            let exit = answer(question, &recording.replay());
            record.as_ref().map_or(Ok(()), |file| recording.save(file)).map(|()| exit)
        }
        Command::Status { question } => Ok(status(&config, question).await),
        Command::Wait { question, timeout, stable_for } => wait::wait(&config, question, *timeout, *stable_for).await,
        Command::Config | Command::Helper { .. } => settings::show(&config).await.map(|()| Exit::Ready),
    }
}

fn load_config(arguments: &Arguments) -> Result<Config, String> {
    let mut config = config::load(arguments.config.as_deref())?;
    if !arguments.listen.is_empty() {
        config.set(
            keys::HTTP_LISTEN.name,
            Value::List(arguments.listen.iter().map(ToString::to_string).collect()),
            "--listen",
        );
    }
    Ok(config)
}

async fn status(config: &Config, question: &Question) -> Exit {
    match http::client::fetch_report(config, false).await {
        Ok(report) => answer(question, &report),
        Err(why) => {
            complain(&format!(
                "the daemon does not answer at {why}. Start nodeready.service, or probe without it: nodeready check"
            ));
            Exit::CannotTell
        }
    }
}

fn answer(question: &Question, report: &Report) -> Exit {
    let verdict = question.selection().apply(report);
    show(&verdict, question.output);
    match verdict.state {
        State::Ready => Exit::Ready,
        State::NotReady | State::Inapplicable => Exit::NotReady,
        State::CannotTell => Exit::CannotTell,
    }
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
