//! The nodes, grouped by cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::arguments::Overview;
use super::kubectl::Kubectl;
use super::remote_words;
use crate::base::text::one_line;
use crate::check::Scope;
use crate::console::{Channel, Exit, Failure, Format, print};
use crate::fleet::{Node, State};
use crate::render::{Document, ErrorCode, Trouble};

/// Of a group, unless all are asked for.
const SHOWN: usize = 5;

/// A node with two causes is in two groups.
#[derive(Serialize)]
struct Group {
    #[serde(flatten)]
    name: GroupName,
    /// That of the first node.
    fix: Vec<String>,
    nodes: Vec<Member>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct GroupName {
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scope: Option<Scope>,
}

#[derive(Serialize)]
struct Member {
    name: String,
    summary: String,
}

#[derive(Default)]
struct Groups(BTreeMap<GroupName, Group>);

impl GroupName {
    fn of(state: State) -> GroupName {
        GroupName { state, check: None, reason: None, scope: None }
    }
}

impl Groups {
    fn add(&mut self, name: GroupName, node: &Node, summary: &str) -> &mut Group {
        let group = self.0.entry(name.clone()).or_insert(Group { name, fix: Vec::new(), nodes: Vec::new() });
        let name = one_line(&node.metadata.name);
        if group.nodes.last().is_none_or(|last| last.name != name) {
            group.nodes.push(Member { name, summary: one_line(summary) });
        }
        group
    }

    fn add_trouble(&mut self, state: State, node: &Node, Trouble { check, reason, scope, summary, fix, .. }: &Trouble) {
        let name =
            GroupName { state, check: Some(check.to_string()), reason: Some(reason.to_string()), scope: Some(*scope) };
        let group = self.add(name, node, summary);
        if group.nodes.len() == 1 {
            group.fix = fix.iter().map(|line| remote_words(line, &node.metadata.name)).collect();
        }
    }

    fn add_node(&mut self, node: &Node, now: Timestamp) -> State {
        let (state, words) = node.state(now);
        let details = node.details().filter(|_| !matches!(state, State::Quiet | State::NoDaemon)).unwrap_or_default();
        match state {
            State::NotReady | State::CannotTell if !details.causes.is_empty() => {
                details.causes.iter().for_each(|cause| self.add_trouble(state, node, cause))
            }
            State::NotReady | State::CannotTell => {
                let reason = node.verdict().map(|it| one_line(&it.reason));
                self.add(GroupName { reason, ..GroupName::of(state) }, node, &words);
            }
            State::Ready => _ = self.add(GroupName::of(state), node, ""),
            _ => _ = self.add(GroupName::of(state), node, &words),
        }
        details.warnings.iter().for_each(|warning| self.add_trouble(State::Warning, node, warning));
        for silence in details.silences.iter().filter(|it| it.until > now) {
            let name = match &silence.covers {
                Some(check) => GroupName { check: Some(check.to_string()), ..GroupName::of(State::Silenced) },
                None => GroupName::of(State::Maintenance),
            };
            self.add(name, node, &silence.to_string());
        }
        state
    }

    fn worst_first(self) -> Vec<Group> {
        let mut groups: Vec<Group> = self.0.into_values().collect();
        groups.sort_by_key(|group| (group.name.state, Reverse(group.nodes.len())));
        groups
    }
}

pub fn show(kubectl: &Kubectl, Overview { selector, all, output }: &Overview) -> Result<Exit, Failure> {
    let (nodes, now, mut groups) = (kubectl.list_nodes(selector.as_deref())?, Timestamp::now(), Groups::default());
    let states: Vec<State> = nodes.iter().map(|node| groups.add_node(node, now)).collect();
    let Some(worst) = states.into_iter().min() else {
        let why =
            if selector.is_some() { "no node has those labels" } else { "no node has registered with this cluster" };
        return Err(Failure(ErrorCode::CannotProbe, why.to_owned()));
    };
    let groups = groups.worst_first();
    match output {
        Format::Json => {
            Channel::Stdout.write(&Document::json(&json!({"schema": 1, "node_count": nodes.len(), "groups": groups})))
        }
        Format::Text => {
            print(&groups.iter().map(|group| text(group, nodes.len(), *all)).collect::<Vec<_>>().join("\n"))
        }
    }?;
    Ok(match worst {
        State::NotReady => Exit::NotReady,
        State::Ready => Exit::Ready,
        _ => Exit::CannotTell,
    })
}

fn text(Group { name, fix, nodes }: &Group, total: usize, all: bool) -> String {
    let (title, advice) = match name.state {
        State::NotReady => ("not ready", None),
        State::CannotTell => ("cannot tell", None),
        State::Quiet => {
            ("gone quiet", Some("See that the host is up and reaches the API server, and that nodeready runs there"))
        }
        State::NoDaemon => ("no word from nodeready", Some(NO_DAEMON)),
        State::Warning => ("warning", None),
        State::Maintenance => ("in maintenance", None),
        State::Silenced => ("silenced", None),
        State::Ready => ("ready", None),
    };
    let cause = match (&name.check, &name.reason) {
        (Some(check), Some(reason)) => format!(": {check} ({reason})"),
        (Some(word), None) | (None, Some(word)) => format!(": {word}"),
        (None, None) => String::new(),
    };
    let elsewhere = if name.scope == Some(Scope::Cluster) { ", perhaps through a fault elsewhere" } else { "" };
    let mut lines = vec![format!("{title}{cause}: {} of {total} nodes{elsewhere}", nodes.len())];
    let shown = match name.state {
        _ if all => nodes.len(),
        State::Ready => 0,
        _ => nodes.len().min(SHOWN),
    };
    lines.extend(
        nodes[..shown].iter().map(|it| format!("  {}: {}", it.name, it.summary).trim_end_matches(": ").to_owned()),
    );
    if (1..nodes.len()).contains(&shown) {
        lines.push(format!("  and {} more (--all)", nodes.len() - shown));
    }
    if let Some(first) = nodes.first().filter(|_| !fix.is_empty()) {
        lines.push(format!("  The fix for {}:", first.name));
        lines.extend(fix.iter().map(|line| format!("    {line}")));
    }
    lines.extend(advice.map(|advice| format!("  {advice}")));
    lines.join("\n") + "\n"
}

const NO_DAEMON: &str = "Install the chart, or with a package set publish.node-condition = true. The chart's pod needs a node that can start it";
