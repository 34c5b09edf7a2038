//! The commands.

mod arguments;
mod canary;
mod check;
mod config_files;
mod deadlock;
mod flawed_config;
mod gate;
mod hints;
mod history;
mod hold;
mod inspect;
mod installation;
mod manuals;
mod pods;
mod progress;
mod replay;
mod saving;
mod settings;
mod silence;
mod source;
mod wait;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::arguments::{Arguments, Command, GateAction};
use self::flawed_config::{Need, SoundPart};
use self::installation::Installation;
use crate::config::{Config, keys};
use crate::console::{Channel, Exit, Failure, Format, Question, answer, complain, exit_with_usage, print, refuse};
use crate::host::pod;
use crate::http::client::{Client, Refusal};
use crate::render::{Document, ErrorCode};
use crate::report::gate::Gate;
use crate::{controller, daemon, host, http, probe, publish, render, store};

pub fn run() -> ExitCode {
    let arguments = Arguments::try_parse().unwrap_or_else(|mut error| {
        hints::add_to(&mut error);
        exit_with_usage(&error)
    });
    let exit = dispatch_on_host(&arguments).unwrap_or_else(|Failure(code, why)| {
        refuse(code, &why);
        Exit::Usage
    });
    ExitCode::from(exit as u8)
}

/// From a pod, all would look broken.
fn dispatch_on_host(arguments: &Arguments) -> Result<Exit, Failure> {
    // A config of its own says with `host.root` where the host is.
    let has_config = || arguments.config.is_some() || Installation::detect().config_file.exists();
    if !arguments.command.as_ref().is_none_or(Command::looks_at_host) || !pod::is_in_pod() || has_config() {
        return dispatch(arguments);
    }
    if matches!(arguments.command, Some(Command::Gate { .. })) {
        return Err("a gate runs nodeready from the host, so it takes a package and not a pod".to_owned().into());
    }
    pod::on_host(|| dispatch(arguments)).unwrap_or_else(|why| {
        refuse(ErrorCode::CannotProbe, &why);
        Ok(Exit::CannotTell)
    })
}

fn dispatch(arguments: &Arguments) -> Result<Exit, Failure> {
    let load = || config_files::load(arguments.config.as_deref(), &arguments.listen);
    let config = || load().map_err(|why| Failure(ErrorCode::BadConfig, why));
    let sound = |need| block_on(SoundPart::load(arguments, need)).map_err(|why| Failure(ErrorCode::BadConfig, why));
    let done = |()| Exit::Ready;
    if !matches!(arguments.command, Some(Command::Serve { .. } | Command::Controller(_))) {
        daemon::log_if_asked();
    }
    let Some(command) = &arguments.command else {
        // A script that forgot its command must not get a verdict.
        if !std::io::stdout().is_terminal() {
            Channel::Stderr.write(&Document::text(&Arguments::command().render_help().to_string()))?;
            return Ok(Exit::Usage);
        }
        return Ok(block_on(status_or_check(sound(Need::Verdict)?))?);
    };
    let outcome = match command {
        Command::Serve { trace } => {
            let (file, listen) = (arguments.config.clone(), arguments.listen.clone());
            let load = move || config_files::load(file.as_deref(), &listen);
            block_on(daemon::serve(load, arguments.config.clone(), trace.as_deref())).map(done)
        }
        Command::Check { question, from, .. } if !from.is_empty() => {
            return replay::check(from, question, arguments.config.as_ref().map(|_| config()).transpose()?.as_ref());
        }
        Command::Check { question, record, canary, .. } => {
            block_on(check::check(config()?, question, record.as_deref(), *canary))
        }
        Command::Status(question) => block_on(status(sound(Need::Verdict)?.daemon(), question)),
        Command::Pods { pod, output } => block_on(pods::run(sound(Need::Verdict)?.daemon(), pod.as_deref(), *output)),
        Command::CanaryPod { has_token: true } => {
            Ok(if crate::canary::inside::has_token() { Exit::Ready } else { Exit::NotReady })
        }
        Command::CanaryPod { has_token: false } => block_on(crate::canary::inside::idle()).map(done),
        Command::PodTraffic { targets } => Channel::Stdout
            .write(&Document::json(&block_on(probe::services::from_pod::from_inside(targets))?))
            .map(done),
        Command::Wait { question, terms } => {
            return block_on(wait::wait(sound(Need::Verdict)?.daemon(), question, terms));
        }
        Command::History(options) => block_on(history::run(sound(Need::HISTORY)?.daemon(), options)),
        Command::Silence { check, period } => {
            block_on(silence::apply(&sound(Need::SILENCES)?.config, silence::Subject::Check(check.as_deref()), period))
                .map(done)
        }
        Command::Maintenance(period) => {
            block_on(silence::apply(&sound(Need::SILENCES)?.config, silence::Subject::Node, period)).map(done)
        }
        Command::Diff { files, output } => return replay::diff(files, *output),
        Command::Profile => block_on(check::profile(config()?)).map(done),
        Command::Config { quiet } => {
            let config = config()?;
            config.checks_of_other_releases(&crate::check::ids()).for_each(|notice| complain(&notice));
            if *quiet { Ok(Exit::Ready) } else { block_on(settings::show(&config)).map(done) }
        }
        Command::Reload => block_on(reload(load(), arguments.config.is_none())).map(done),
        Command::Controller(options) => {
            daemon::start_logging()?;
            block_on(controller::run(options, &arguments.listen)).map(done)
        }
        Command::Unpublish => block_on(publish::unpublish(&config()?)).map(done),
        Command::Inspect { file, start } => {
            file.as_deref().map_or(Ok(()), |file| saving::Saved::Bundle.may_go_to(file))?;
            block_on(inspect::inspect(sound(Need::HOST)?.config, file.as_deref(), start.since)).map(done)
        }
        Command::Gate { action } => {
            let lenient = || flawed_config::for_gate(arguments);
            match *action {
                GateAction::Add(ref request) => gate::add(&config()?, request, arguments.config.as_deref()),
                GateAction::Remove { ref unit } => gate::remove(&lenient(), unit),
                GateAction::List { ref unit } => gate::list(&lenient(), unit.as_deref()),
                GateAction::Hold { ref unit, subject, stage, timeout } => {
                    let opens_after = Some(timeout).filter(|timeout| !timeout.is_zero());
                    let daemon = Client { config: &lenient(), needs_same_config: arguments.config.is_some() };
                    block_on(hold::hold(daemon, unit, &Gate { subject, stage, opens_after }))
                }
            }
            .map(done)
        }
        Command::Explain { name, output: Format::Json, .. } => {
            render::explain(name.as_deref()).map_err(|why| Failure(ErrorCode::NotFound, why))?;
            Channel::Stdout.write(&Document::json(&render::catalogue(&[], name.as_deref()))).map(done)
        }
        Command::Explain { name, markdown, .. } => {
            print(&if *markdown { render::manual() } else { render::explain(name.as_deref())? }).map(done)
        }
        Command::Manuals { directory } => {
            manuals::write(directory).map(done).map_err(|error| format!("{}: {error}", directory.display()))
        }
        Command::Helper { root } => {
            let of_store = [store::silences::JOBS, store::history::JOBS, store::answers::JOBS].concat();
            let jobs = [&probe::all::jobs()[..], &crate::canary::jobs(), &of_store, daemon::JOBS].concat();
            host::helper::serve(root.as_deref(), &jobs).map(done).map_err(|error| error.to_string())
        }
    };
    Ok(outcome?)
}

fn block_on<T, E: From<String>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| format!("cannot start: {error}"))?.block_on(work)
}

/// The daemon judges the config. Ours only says where its socket may be.
async fn reload(config: Result<Config, String>, is_usual_file: bool) -> Result<(), String> {
    if !is_usual_file && let Err(why) = &config {
        return Err(why.clone());
    }
    let order = async |config: &Config| {
        http::client::order(config.control_socket(), http::control::RELOAD, Default::default()).await
    };
    let (mut answer, is_named) = (
        order(&config.clone().unwrap_or_default()).await,
        config.is_ok_and(|it| it.get(&keys::HTTP_CONTROL_SOCKET).is_some()),
    );
    // The edit may be what names another socket.
    if answer.is_err() && is_named && is_usual_file {
        answer = order(&Config::default()).await;
    }
    answer
        .map_err(|why| format!("the daemon does not answer at {why}. Run this as root, or send it SIGHUP"))?
        .map_err(|why| format!("the daemon keeps its old config: {why}"))
}

async fn status_or_check(sound: SoundPart) -> Result<Exit, String> {
    let question = Question::default();
    match sound.daemon().report().await {
        Ok(report) => answer(&question.selection(), None, &report, Channel::Stdout),
        Err(_) => check::check(sound.config, &question, None, false).await,
    }
}

async fn status(daemon: Client<'_>, question: &Question) -> Result<Exit, String> {
    match daemon.report().await {
        Ok(report) => answer(&question.selection(), question.output, &report, Channel::Stdout),
        Err(Refusal::OtherConfig) => Err("the daemon runs with another config, and status cannot apply this one. \
             Use check or wait, or leave --config out"
            .to_owned()),
        Err(Refusal::NoDaemon(why)) => {
            let advice = format!("Start {}, or probe without it: nodeready check", Installation::detect().service);
            refuse(ErrorCode::NoDaemon, &format!("the daemon does not answer at {why}. {advice}"));
            Ok(Exit::CannotTell)
        }
    }
}
