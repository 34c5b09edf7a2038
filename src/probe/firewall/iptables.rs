//! Reads what `iptables-save` or `iptables -S` prints of one table.

use std::collections::BTreeMap;

use super::ruleset::{Hooks, Ruleset, range};
use crate::base::text::one_line;
use crate::facts::ProbeError;
use crate::facts::firewall::{Action, Chain, Match, Rule};

/// After these the packet goes on to the next rule, and is the same to it.
const PASSING_TARGETS: &[&str] = &["LOG", "NFLOG", "ULOG", "TRACE", "AUDIT", "TCPMSS", "CHECKSUM", "CLASSIFY"];
/// They do nothing without their options.
const PLAIN_MODULES: &[&str] = &["comment", "conntrack", "state", "mark", "tcp", "udp", "multiport"];

pub fn parse(text: &str, hooks: Hooks) -> Result<BTreeMap<String, Chain>, ProbeError> {
    let mut ruleset = Ruleset::of(hooks);
    for line in text.lines() {
        let built_in = line.strip_prefix(':').or(line.strip_prefix("-P ")).and_then(|rest| rest.split_once(' '));
        if let Some((name, rest)) = built_in.or(line.strip_prefix("-N ").map(|name| (name, "-"))) {
            let policy = if rest.starts_with("DROP") { Action::Drop } else { Action::Accept };
            // A chain of the user's own has a dash for its policy.
            ruleset.add_chain(name, &if rest.starts_with('-') { String::new() } else { name.to_lowercase() }, policy);
        } else if let Some((chain, rest)) =
            line.strip_prefix("-A ").map(|rest| rest.split_once(' ').unwrap_or((rest, "")))
        {
            let (matches, action) =
                shlex::split(rest).map_or((Vec::new(), Some(Action::Unknown)), |words| rule(&words));
            if let Some(action) = action {
                ruleset.add_rule(chain, Rule { text: one_line(line), matches, action });
            }
        }
    }
    ruleset.reachable()
}

fn rule(words: &[String]) -> (Vec<(Match, bool)>, Option<Action>) {
    let (mut words, mut matches) = (words.iter().map(String::as_str).peekable(), Vec::new());
    while let Some(word) = words.next() {
        let is_negated = word == "!";
        let option = if is_negated { words.next().unwrap_or_default() } else { word };
        // Free text may look like an option.
        let is_text = option == "--comment" || option.ends_with("string");
        let value = words.next_if(|next| is_text || (!next.starts_with('-') && *next != "!")).unwrap_or_default();
        let names = || value.to_lowercase().split(',').map(String::from).collect();
        let link = || vec![value.strip_suffix('+').map_or(value.to_owned(), |prefix| format!("{prefix}*"))];
        let found = match option {
            "-j" => return (matches, target(value)),
            "-g" => return (matches, Some(Action::Goto(value.to_owned()))),
            "--comment" => continue,
            "-m" if PLAIN_MODULES.contains(&value) => continue,
            "-s" => range(value).map(|range| Match::Source(vec![range])),
            "-d" => range(value).map(|range| Match::Destination(vec![range])),
            "-i" => Some(Match::InLink(link())),
            "-o" => Some(Match::OutLink(link())),
            "-p" => Some(Match::Protocol(names())),
            "--ctstate" | "--state" => Some(Match::State(names())),
            "--mark" => match mark_bits(value) {
                Some((bits, true)) => Some(Match::MarkBits(bits)),
                // One of its bits is needed, and is not enough.
                some => {
                    matches.extend(some.filter(|_| !is_negated).map(|(bits, _)| (Match::MarkBits(bits), false)));
                    None
                }
            },
            "--dport" | "--dports" => value.split(',').map(port_range).collect::<Option<_>>().map(Match::Ports),
            _ => None,
        };
        let found = found.map_or((Match::Unknown, false), |found| (found, is_negated));
        if !matches.contains(&found) {
            matches.push(found);
        }
    }
    (matches, None)
}

fn port_range(text: &str) -> Option<(u16, u16)> {
    let (first, last) = text.split_once(':').unwrap_or((text, text));
    first.parse().ok().zip(last.parse().ok())
}

/// The bits that must be set, and whether that is one bit and the whole test.
fn mark_bits(text: &str) -> Option<(u32, bool)> {
    let (value, mask) = text.split_once('/')?;
    let bits = u32::from_str_radix(value.strip_prefix("0x")?, 16).ok().filter(|bits| *bits != 0)?;
    Some((bits, value == mask && bits.is_power_of_two()))
}

/// Any other target is taken for a chain. If there is none of its name, its outcome is unknown.
fn target(name: &str) -> Option<Action> {
    Some(match name {
        "ACCEPT" => Action::Accept,
        "DROP" | "REJECT" => Action::Drop,
        "RETURN" => Action::Return,
        _ if PASSING_TARGETS.contains(&name) => return None,
        _ => Action::Jump(name.to_owned()),
    })
}
