//! Finds the settings in which a few nodes differ from the others of their role.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::base::Redacted;
use crate::base::text::one_line;
use crate::report::Profile;
use crate::report::settings::{MODULE, MTU, Setting, VERSION};

/// Of a value's nodes, in text.
const NAMED: usize = 3;

/// It keeps each value once, so that a fleet's fit in little memory.
#[derive(Default)]
pub struct Comparison {
    nodes: Vec<Node>,
    names: BTreeSet<String>,
    /// By role and name.
    groups: BTreeMap<(String, String), Group>,
}

#[derive(Serialize)]
pub struct Node {
    name: String,
    role: String,
    causes: Vec<String>,
}

/// Nodes are given by their place in `Comparison::nodes`.
#[derive(Default)]
struct Group {
    /// The lower, the more it tells.
    rank: usize,
    known_on: Vec<u32>,
    settings: BTreeMap<String, Vec<(Setting, Vec<u32>)>>,
}

#[derive(Serialize)]
pub struct Odd<'a> {
    schema: u32,
    /// The rarest first.
    differences: Vec<Difference<'a>>,
    nodes: &'a [Node],
}

#[derive(Serialize)]
struct Difference<'a> {
    name: Redacted,
    role: &'a str,
    /// The commonest first.
    values: Vec<Value<'a>>,
}

#[derive(Serialize)]
struct Value<'a> {
    /// `None` where it is not set.
    value: Option<Redacted>,
    #[serde(serialize_with = "names")]
    nodes: Vec<&'a Node>,
}

fn names<S: serde::Serializer>(nodes: &[&Node], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(nodes.iter().map(|node| &node.name))
}

impl Comparison {
    /// `source` tells two recordings of one node apart.
    pub fn add(&mut self, source: &str, Profile { node, role, causes, groups }: Profile) {
        let name = one_line(&if self.names.insert(node.clone()) { node } else { format!("{node} ({source})") });
        let (index, role) = (self.nodes.len() as u32, one_line(&role));
        for (rank, (group_name, settings)) in groups.into_iter().enumerate() {
            let group = self.groups.entry((role.clone(), group_name.clone())).or_default();
            group.rank = group.rank.max(rank);
            group.known_on.push(index);
            for (name, setting) in settings {
                let values = match group.settings.get_mut(&name) {
                    Some(values) => values,
                    None => group.settings.entry(name.clone()).or_default(),
                };
                match values.iter_mut().find(|(known, _)| known.is_like(&setting, &group_name, &name)) {
                    Some((_, nodes)) => nodes.push(index),
                    None => values.push((setting, vec![index])),
                }
            }
        }
        self.nodes.push(Node { name, role, causes: causes.iter().map(|id| one_line(id)).collect() });
    }

    pub fn odd(&self) -> Odd<'_> {
        let mut found = Vec::new();
        for ((role, group_name), group) in &self.groups {
            for (name, values) in &group.settings {
                let values = self.values(group_name, group, values);
                let (total, own) = values
                    .iter()
                    .map(|it| it.nodes.len())
                    .fold((0, 0), |(total, own), count| (total + count, own + usize::from(count == 1)));
                // Such as an address, which each node has of its own.
                if values.len() < 2 || (total > 2 && 2 * own > total) {
                    continue;
                }
                let fewest = values.last().map_or(0, |it| it.nodes.len());
                let is_on_healthy = !values.iter().filter(|it| it.nodes.len() == fewest).any(Value::is_only_on_broken);
                // The kernel loads a module at its first use, so healthy nodes differ in those.
                let order = (group_name == MODULE && is_on_healthy, fewest, is_on_healthy, group.rank);
                found.push((order, Difference { name: Redacted::line(format!("{group_name} {name}")), role, values }));
            }
        }
        found.sort_by_key(|(order, _)| *order);
        Odd { schema: 1, differences: found.into_iter().map(|(_, it)| it).collect(), nodes: &self.nodes }
    }

    fn values(&self, group_name: &str, group: &Group, set: &[(Setting, Vec<u32>)]) -> Vec<Value<'_>> {
        let count: usize = set.iter().map(|(_, nodes)| nodes.len()).sum();
        // A program that does not answer tells no version, and another machine has other links.
        let has_unset = count < group.known_on.len() && ![VERSION, MTU].contains(&group_name);
        if set.len() == 1 && !has_unset {
            return Vec::new();
        }
        let nodes = |indexes: &[u32]| {
            let mut nodes: Vec<&Node> = indexes.iter().map(|&index| &self.nodes[index as usize]).collect();
            nodes.sort_by_key(|node| (node.causes.is_empty(), &node.name));
            nodes
        };
        let text = |it: &Setting| Redacted::line(it.text.as_deref().unwrap_or("a value that is not shown"));
        let mut values: Vec<Value<'_>> =
            set.iter().map(|(it, on)| Value { value: Some(text(it)), nodes: nodes(on) }).collect();
        if has_unset {
            let with: BTreeSet<&u32> = set.iter().flat_map(|(_, nodes)| nodes).collect();
            let without: Vec<u32> = group.known_on.iter().filter(|index| !with.contains(index)).copied().collect();
            values.push(Value { value: None, nodes: nodes(&without) });
        }
        values.sort_by_key(|it| (std::cmp::Reverse(it.nodes.len()), it.is_only_on_broken(), it.value.clone()));
        values
    }
}

impl Value<'_> {
    fn is_only_on_broken(&self) -> bool {
        self.nodes.iter().all(|node| !node.causes.is_empty())
    }

    fn words(&self, is_usual: bool) -> String {
        let named = |node: &&Node| format!("{}{}", node.name, if node.causes.is_empty() { "" } else { " (broken)" });
        let who = match self.nodes.len() {
            count if is_usual && count > 1 => count.to_string(),
            ..=NAMED => Vec::from_iter(self.nodes.iter().map(named)).join(", "),
            count => format!(
                "{} and {} more",
                Vec::from_iter(self.nodes[..NAMED].iter().map(named)).join(", "),
                count - NAMED
            ),
        };
        let what = self.value.as_deref().map_or("none", |text| if text.is_empty() { "an empty one" } else { text });
        format!("{who} {} {what}", if self.nodes.len() == 1 { "has" } else { "have" })
    }
}

impl Odd<'_> {
    pub fn is_empty(&self) -> bool {
        self.differences.is_empty() && self.nodes.windows(2).all(|two| two[0].causes == two[1].causes)
    }

    pub fn text(&self) -> String {
        let (mut roles, mut broken) = (BTreeMap::<&str, usize>::new(), BTreeMap::<&str, Vec<&str>>::new());
        for node in self.nodes {
            *roles.entry(&node.role).or_default() += 1;
            node.causes.iter().for_each(|cause| broken.entry(cause).or_default().push(&node.name));
        }
        let line = |Difference { name, role, values }: &Difference<'_>| {
            let role = if roles.len() > 1 { format!(", among {role} nodes") } else { String::new() };
            let all = values.iter().enumerate().map(|(index, value)| value.words(index == 0));
            format!("{name}{role}: {}\n", Vec::from_iter(all).join("; "))
        };
        let of_cause = |(cause, nodes): (&&str, &Vec<&str>)| {
            let more = if nodes.len() > NAMED { format!(" and {} more", nodes.len() - NAMED) } else { String::new() };
            format!("broken: {cause}: {}{more}\n", nodes[..nodes.len().min(NAMED)].join(", "))
        };
        let counts = Vec::from_iter(roles.iter().map(|(role, count)| format!("{count} {role}"))).join(", ");
        let last = format!("compared within each role: {counts}\n");
        self.differences.iter().map(line).chain(broken.iter().map(of_cause)).chain([last]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A line for each node: its role, `!` if it is broken, and `group:name=value` for each setting.
    fn compared(nodes: &[String]) -> String {
        let mut comparison = Comparison::default();
        for (index, line) in nodes.iter().enumerate() {
            let mut words = line.split(' ');
            let (role, mut groups) = (words.next().unwrap(), BTreeMap::<String, BTreeMap<_, _>>::new());
            for (group, setting) in words.map(|word| word.split_once(':').unwrap()) {
                let pair =
                    setting.split_once('=').map(|(name, value)| (name.to_owned(), Setting::plain(value.to_owned())));
                groups.entry(group.to_owned()).or_default().extend(pair);
            }
            let causes = Vec::from_iter(role.ends_with('!').then(|| "a.b".to_owned()));
            let (node, role, groups) = (format!("n{index}"), role.replace('!', ""), groups.into_iter().collect());
            comparison.add("", Profile { node, role, causes, groups });
        }
        comparison.odd().text()
    }

    #[test]
    fn the_rarest_comes_first_and_among_equals_that_of_a_broken_node() {
        let node = |index: usize| {
            let (role, b) = if index == 7 { ("w!", 0) } else { ("w", 1) };
            let module = if index == 1 { "x=loaded" } else { "" };
            format!("{role} s:a={} s:b={b} s:half={} s:own={index} module:{module}", u8::from(index == 3), index % 2)
        };
        let expected = "s b: 9 have 1; n7 (broken) has 0\ns a: 9 have 0; n3 has 1\n\
            s half: 5 have 0; n7 (broken), n1, n3 and 2 more have 1\nmodule x: 9 have none; n1 has loaded\n\
            broken: a.b: n7\ncompared within each role: 10 w\n";
        assert_eq!(compared(&Vec::from_iter((0..10).map(node))), expected);
    }

    #[test]
    fn another_role_an_unread_group_and_another_machines_links_are_no_difference() {
        let nodes = ["w s:a=1 MTU:e0=9 host:m=100000", "w s:a=1 MTU:e1=8 host:m=100001", "w MTU:", "c s:a=2"];
        assert_eq!(compared(&nodes.map(String::from)), "compared within each role: 1 c, 3 w\n");
    }
}
