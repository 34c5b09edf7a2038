//! Puts one request on a Node, and waits for its daemon's answer.

use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;

use super::kubectl::{Kubectl, Right};
use crate::base::text::one_line;
use crate::console::{Channel, Exit, Failure, complain};
use crate::facts::cluster::{ANSWER_PREFIX, REQUEST_LIMIT, REQUEST_PREFIX};
use crate::fleet::Node;
use crate::render::{Document, ErrorCode};
use crate::request::{Answer, Body, FILE_DIRECTORY, FILE_LIMIT, Request};

/// A daemon whose watch is refused polls its Node every 15 s.
const TO_BE_TAKEN: Duration = Duration::from_secs(20);
/// Longer than the daemon gives a command.
pub const TO_BE_ANSWERED: Duration = Duration::from_secs(140);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Asker<'a> {
    pub kubectl: &'a Kubectl,
    pub node: &'a str,
    /// For the whole, from when it is asked.
    pub limit: Duration,
}

pub struct Reply {
    pub answer: Answer,
    pub bundle: Vec<u8>,
}

impl<'a> Asker<'a> {
    pub fn new(kubectl: &'a Kubectl, node: &'a str) -> Asker<'a> {
        Asker { kubectl, node, limit: TO_BE_ANSWERED }
    }

    fn read_node(&self) -> Result<Node, Failure> {
        let node = self.kubectl.get(Right::to_node("get", self.node))?;
        node.ok_or_else(|| Failure(ErrorCode::NotFound, format!("the cluster has no node {}", self.node)))
    }

    pub fn ask(&self, request: &Request) -> Result<Reply, Failure> {
        self.ask_and_watch(request, |_| {})
    }

    /// `each` is given the Node while there is no answer.
    pub fn ask_and_watch(&self, request: &Request, each: impl FnMut(&Node)) -> Result<Reply, Failure> {
        let (id, text, node) = (format!("{:016x}", fastrand::u64(..)), json!(request).to_string(), self.read_node()?);
        if text.len() > REQUEST_LIMIT {
            return Err(format!("the request is larger than {REQUEST_LIMIT} bytes").into());
        }
        let (asking, answering) = (format!("{REQUEST_PREFIX}{id}"), format!("{ANSWER_PREFIX}{id}"));
        let asked = self.kubectl.annotate(self.node, &json!({&asking: text}));
        asked.map_err(|Failure(code, why)| Failure(code, format!("{why}. {}", last_words(&node))))?;
        let reply = self.await_answer(&asking, &answering, each).and_then(|answer| self.complete(&id, answer));
        // What this leaves, the daemon removes or refuses in five minutes.
        let _ = self.kubectl.impatient().annotate(self.node, &json!({asking: null, answering: null}));
        reply
    }

    fn await_answer(&self, asking: &str, answering: &str, mut each: impl FnMut(&Node)) -> Result<Answer, Failure> {
        let (began, name) = (Instant::now(), self.node);
        loop {
            sleep((began.elapsed() / 4).clamp(FIRST_PAUSE, LONGEST_PAUSE));
            let node = self.read_node()?;
            let (is_waiting, answer) =
                (node.metadata.annotations.contains_key(asking), node.metadata.annotations.get(answering));
            let why = match answer {
                Some(text) if !text.is_empty() => {
                    return Answer::from_annotation(text).ok_or_else(|| self.unreadable());
                }
                None if !is_waiting => {
                    "has lost the request, as at a restart, so it may or may not have been carried out".to_owned()
                }
                None if began.elapsed() > TO_BE_TAKEN.min(self.limit) => {
                    "has not taken the request. It has to run, reach the API server, and have kubectl.requests on"
                        .to_owned()
                }
                Some(_) if began.elapsed() > self.limit => {
                    format!("has taken the request, and not answered in {} s", self.limit.as_secs())
                }
                _ => {
                    each(&node);
                    continue;
                }
            };
            return Err(Failure(ErrorCode::NoDaemon, format!("the daemon on {name} {why}. {}", last_words(&node))));
        }
    }

    /// Fetches what only `nodes/proxy` gives. All but a bundle is of use without that.
    fn complete(&self, id: &str, answer: Answer) -> Result<Reply, Failure> {
        let fetch = |kubectl: &Kubectl| kubectl.node_file(self.node, &format!("{FILE_DIRECTORY}/{id}"), FILE_LIMIT);
        let explained = |Failure(code, why)| match code {
            ErrorCode::CannotProbe => {
                Failure(code, format!("{why}: the kubelet on {} has to run, and to serve /logs", self.node))
            }
            _ => Failure(code, why),
        };
        if answer.body == Body::Bundle {
            return Ok(Reply { bundle: fetch(self.kubectl).map_err(explained)?, answer });
        }
        let Some(left_out) = answer.left_out.clone() else { return Ok(Reply { answer, bundle: Vec::new() }) };
        let whole = fetch(&self.kubectl.impatient())
            .map_err(explained)
            .and_then(|json| Answer::from_file(&json).ok_or_else(|| self.unreadable()));
        let answer = whole.unwrap_or_else(|Failure(_, why)| {
            complain(&format!("this answer lacks {}, since {why}", one_line(&left_out)));
            answer
        });
        Ok(Reply { answer, bundle: Vec::new() })
    }

    pub fn unreadable(&self) -> Failure {
        Failure(
            ErrorCode::CannotProbe,
            format!("the answer of {} cannot be read. Use the plugin of its daemon's version", self.node),
        )
    }
}

impl Reply {
    /// Passes the node's messages on. An answer with no body is an error, which they explain.
    pub fn into_body(self) -> Result<(Exit, Body), Failure> {
        let Answer { exit, messages, body, .. } = self.answer;
        if body == Body::Nothing {
            let code = if exit == Exit::Usage { ErrorCode::BadRequest } else { ErrorCode::CannotProbe };
            return Err(Failure(code, messages.trim().trim_start_matches("nodeready: ").to_owned()));
        }
        Channel::Stderr.write(&Document::text(&messages))?;
        Ok((exit, body))
    }
}

/// What is known with no answer.
fn last_words(node: &Node) -> String {
    format!("Its Node says: {}", one_line(&node.state(Timestamp::now()).1))
}
