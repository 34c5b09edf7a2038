//! `kubectl nodeready wait`: the node waits itself, and is asked again after a restart or a reboot.

use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::ask::{Asker, TO_BE_ANSWERED};
use super::kubectl::Kubectl;
use super::show_report;
use crate::base::text::one_line;
use crate::console::{Channel, Exit, Failure, Output, Question, Terms, complain, error_as_json};
use crate::fleet::{Node, State};
use crate::render::{Document, ErrorCode};
use crate::request::{Body, LONGEST_WAIT, Request};

/// Besides `--stable-for`. It has room for a canary whose every step is slow.
const ONE_WAIT: Duration = Duration::from_secs(900);
const RETRY: Duration = Duration::from_secs(2);
/// For the answer of a wait that ends with ours.
const LAST_WORD: Duration = Duration::from_secs(20);

pub fn wait(
    kubectl: &Kubectl,
    node: &str,
    question: &Question,
    terms: &Terms,
    flags: &[String],
) -> Result<Exit, Failure> {
    terms.verify()?;
    let deadline = (!terms.timeout.is_zero()).then(|| Instant::now() + terms.timeout);
    let left = || deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
    let mut said = String::new();
    let mut say = |line: String| {
        if line != said && !matches!(question.output, Some(Output::Brief | Output::Jsonl)) {
            let _ = Channel::Stderr.write(&Document::text(&format!("waiting: {line}")));
        }
        said = line;
    };
    let mut last = None;
    loop {
        let seconds = left().min(terms.stable_for + ONE_WAIT).min(LONGEST_WAIT).as_secs_f64().ceil() as u64;
        let arguments = [&["wait".to_owned(), format!("--timeout={seconds}s")], flags].concat();
        let limit = (Duration::from_secs(seconds) + TO_BE_ANSWERED).min(left().saturating_add(LAST_WORD));
        let reply = Asker { kubectl, node, limit }.ask_and_watch(&Request::new(arguments, None), |node: &Node| {
            let (state, words) = node.state(Timestamp::now());
            say(if state == State::Ready { "for the node's answer".to_owned() } else { one_line(&words) })
        });
        match reply {
            Ok(reply) if matches!(reply.answer.body, Body::TimedOut(_)) => last = Some(reply),
            Ok(reply) => {
                let (exit, Body::Report(report)) = reply.into_body()? else {
                    return Err(Asker::new(kubectl, node).unreadable());
                };
                show_report(node, question, Some(if exit == Exit::Ready { "ready" } else { "gave-up" }), *report)?;
                return Ok(exit);
            }
            // It may be joining or rebooting, and may be the API server's own host.
            Err(Failure(ErrorCode::NotFound | ErrorCode::NoDaemon | ErrorCode::CannotProbe, why)) => {
                say(why);
                sleep(RETRY.min(left()));
            }
            Err(failure) => return Err(failure),
        }
        if left() <= terms.stable_for {
            break;
        }
    }
    match last.map(|reply| reply.into_body()).transpose()? {
        Some((_, Body::TimedOut(Some(report)))) => show_report(node, question, Some("timeout"), *report).map(drop)?,
        _ => {
            complain(&format!("timed out after {:?}, with no verdict from {node}", terms.timeout));
            error_as_json(ErrorCode::CannotProbe, "timeout, before the first answer");
        }
    }
    Ok(Exit::NotReady)
}
