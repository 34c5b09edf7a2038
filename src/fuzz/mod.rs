//! What must hold for any input. The property tests and `cargo fuzz` both drive these, which panic when it does not.

mod documents;
mod jobs;
mod samples;
#[cfg(test)]
pub mod tests;

use std::path::Path;

use serde_json::{Value, json};

use crate::base::Redacted;
use crate::base::Url;
use crate::base::text::{is_unsafe, one_line, shell_word};
use crate::check::Status;
use crate::config::{Config, keys};
use crate::console::{Exit, bundle};
use crate::discover::Discover;
use crate::facts::kubelet::FIELDS;
use crate::facts::unit::{Command, Unit};
use crate::fleet::odd::Comparison;
use crate::host::{HostFs, Job};
use crate::probe::api::split::Splitter;
use crate::probe::api::{Nodes, Pods, Resource};
use crate::probe::{cri, firewall, kernel, network, resources, systemd};
use crate::report::{Baseline, Profile, Recording, Report, Selection};
use crate::request::{Answer, Body};
use crate::{config, render};

/// Every parser that takes text as it is.
pub fn text(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    for line in [one_line(&text), Redacted::line(&text).to_string(), shell_word(&text)] {
        assert!(!line.contains(is_unsafe), "{line:?}");
    }
    if !text.contains(is_unsafe) {
        assert_eq!(shlex::split(&shell_word(&text)), Some(vec![text.to_string()]));
    }
    if let Some(url) = Url::parse(&text) {
        assert!(Url::parse(&url.to_string()).is_none_or(|again| again.port == url.port));
    }
    if let Err(why) = config::merge(&mut Config::default(), "c.toml", &text, &crate::check::names()) {
        assert!(why.starts_with("c.toml:") && !why.contains(is_unsafe), "{why:?}");
    }
    if let Err(why) = crate::http::Query::parse(&text) {
        assert!(!why.contains(is_unsafe), "{why:?}");
    }
    let _ = (crate::base::clock::parse_duration(&text), Answer::from_annotation(&text));
    let (mut values, mut lines) = (crate::base::redact::Values::default(), cri::log_lines(&text));
    values.add(&bytes[..bytes.len() / 2]);
    values.mask(&mut lines);
    let _ = crate::facts::pod_spec::secrets::without_command(&text);
    let _ = (crate::report::gate::drop_in::parse(&text), crate::report::gate::drop_in::own_start_limit(&text));
    FIELDS.iter().for_each(|field| drop(field.parse_flag(&text)));
    let entry = json!({"_SYSTEMD_INVOCATION_ID": "a", "MESSAGE": text});
    let journal: systemd::ReadJournal = from(json!({"unit": "kubelet.service", "invocation": "a", "alive": false}));
    let _ = journal.exit_message(&format!("{entry}\n{text}"));

    let object = serde_json::from_str(&text).unwrap_or_default();
    let clock = crate::probe::api::ServerClock(Default::default());
    let _ = (Nodes::pick(&object, &[], clock), Pods::pick(&object, &[], clock));
    let _ = crate::net::proxy::Proxy::parse(&text);
    let _ = crate::discover::cri_o::CriOConfig::parse(&text).map(|it| (it.handlers(), it.programs(), it.cni()));
    let _ = crate::probe::kubelet::parse_error(&text, Default::default(), &Default::default());
    let _ = (
        firewall::iptables::parse(&format!(":FORWARD DROP\n-A FORWARD {text}"), firewall::FILTERING),
        firewall::nft::parse(&text, firewall::FILTERING),
    );
    let _ = (network::links::parse_any(bytes), network::pod_links::parse(bytes), crate::store::history::parse(&text));
    let _ = (kernel::log::parse(&text), kernel::rules::fault_in(&text), simple_dns::Packet::parse(bytes));
    assert_eq!(split(bytes, 1), split(bytes, usize::MAX));
}

/// The items of a list that arrives `size` bytes at a time, and what is left of it.
fn split(list: &[u8], size: usize) -> (Vec<Vec<u8>>, Vec<u8>) {
    let (mut splitter, mut items) = (Splitter::of_list(), Vec::new());
    for mut chunk in list.chunks(size) {
        items.extend(std::iter::from_fn(|| splitter.next(&mut chunk).ok()?));
    }
    (items, splitter.rest().to_vec())
}

fn samples() -> Vec<&'static str> {
    let of_discovery = samples::FILES.iter().map(|(.., sample)| *sample);
    of_discovery.chain(jobs::samples()).chain(documents::DOCUMENTS.iter().map(|(sample, _)| *sample)).collect()
}

/// A corpus for `sample`, with each sample as it is.
pub fn seeds() -> impl Iterator<Item = Vec<u8>> {
    (0..).zip(samples()).map(|(choice, sample)| [&[choice, u8::MAX], sample.as_bytes()].concat())
}

/// Every parser of a format, given a change to a valid sample. `root` is an empty directory.
///
/// The first byte chooses the sample. The second says where in it the rest goes, or with 255 that the rest stands alone.
/// Returns whether the result was parsed.
pub fn sample(bytes: &[u8], root: &Path) -> bool {
    let (Some((&[choice, place], rest)), samples) = (bytes.split_first_chunk(), samples()) else { return false };
    let choice = usize::from(choice) % samples.len();
    let valid = if place == u8::MAX { &[] } else { samples[choice].as_bytes() };
    let (before, after) = valid.split_at(usize::from(place) * valid.len() / 254);
    let content = [before, rest, after].concat();
    let (first_job, first_document) = (samples::FILES.len(), samples.len() - documents::DOCUMENTS.len());
    match choice {
        _ if choice < first_job => discover(samples::FILES[choice], &content, root),
        _ if choice < first_document => jobs::read(choice - first_job, &content, root),
        _ => documents::DOCUMENTS[choice - first_document].1(&String::from_utf8_lossy(&content)),
    }
}

fn write(fs: &HostFs, path: &str, content: &[u8]) {
    std::fs::create_dir_all(fs.locate(crate::base::text::parent(path))).expect("a directory");
    std::fs::write(fs.locate(path), content).expect("a file");
}

fn discover((distribution, path, _): (&str, &str, &str), content: &[u8], root: &Path) -> bool {
    let fs = HostFs::new(root.to_str());
    for (path, content) in [
        ("/var/lib/kubelet/config.yaml", &b"staticPodPath: /etc/kubernetes/manifests"[..]),
        ("/proc/swaps", b"Filename Type Size Used Priority\n/swap file 1 0 -2\n"),
        ("/proc/sys/net/ipv4/ip_forward", b"0"),
        (path, content),
    ] {
        write(&fs, path, content);
    }
    let mut config = Config::default();
    config.set(keys::NODE_DISTRIBUTION.name, config::Value::Text(distribution.into()), "");
    let unit = |(name, line): (&str, &str)| {
        let argv = line.split(' ').map(String::from).collect();
        let command = Command { argv, environment_files: vec!["/etc/default/kubelet".into()], ..Command::default() };
        (format!("{name}.service"), (Unit { active_state: "active".into(), ..Unit::default() }, command))
    };
    let kubelet = "kubelet --config=/var/lib/kubelet/config.yaml --node-ip=${A} $A";
    let units = [("kubelet", kubelet), ("k3s", "k3s server"), ("k0scontroller", "k0s controller")].map(unit).into();
    let layout = Discover { config, units, previous: None }.run(&fs).expect("a layout, whatever a file holds");
    let network: network::ReadFiles =
        from(json!({"cni": layout.runtime.cni, "pods": {"subnets": ["10.0.0.0/24"], "addresses": ["10.0.0.2"]}}));
    assert!(resources::Measure::default().run(&fs).is_ok());
    let cni = network.run(&fs).expect("the network's settings, whatever a file holds").cni;
    let of_manifests = layout.manifests.iter().map(|it| &it.problem);
    let mut problems = [&cni.problem, &layout.kubelet.on_disk.problem].into_iter().chain(of_manifests).flatten();
    layout.unparsed.is_empty() && problems.all(|it| it.kind != crate::facts::ErrorKind::Invalid)
}

fn from<T: serde::de::DeserializeOwned>(fields: Value) -> T {
    serde_json::from_value(fields).expect("a job's own fields")
}

/// Every check on any facts, alone or in a bundle, and all that reads a report or compares nodes.
pub fn recording(bytes: &[u8]) {
    let Ok(bytes) = bundle::recording_in(bytes.to_vec(), 1 << 20) else { return };
    let _ = (Answer::from_file(&bytes), Baseline::parse(&bytes));
    let Ok(recording) = Recording::parse(&bytes) else { return };
    let mut report = recording.replay();
    keeps_the_rules(&report);

    let answer = Answer::new(Exit::NotReady, Body::Report(Box::new(report.clone())));
    assert!(Answer::from_annotation(&answer.annotation().0).is_some());
    let (mut comparison, profile) = (Comparison::default(), Profile::of(&recording));
    let lacking = profile.groups.iter().map(|(name, _)| (name.clone(), Default::default())).collect();
    comparison.add("a", Profile { groups: lacking, ..profile.clone() });
    comparison.add("b", profile);
    assert!(!comparison.odd().text().contains(|c| c != '\n' && c != '\x1b' && is_unsafe(c)));
    if let Ok(baseline) = Baseline::parse(render::json(&report).as_bytes()) {
        baseline.fail_what_is_worse(&mut report);
    }
}

fn keeps_the_rules(report: &Report) {
    let having = |status| report.checks.iter().filter(move |entry| entry.status == status && entry.silenced.is_none());
    assert!(!report.ready || having(Status::Fail).chain(having(Status::Blocked)).count() == 0);
    let is_unsilenced = |id: &&String| report.entry(id).is_some_and(|entry| entry.silenced.is_none());
    assert!(having(Status::Fail).map(|entry| &entry.id).eq(report.causes.iter().filter(is_unsilenced)));
    assert!(having(Status::Blocked).all(|entry| report.causes.iter().any(|id| Some(id) == entry.blocked_by.as_ref())));
    assert_eq!(
        crate::http::client::parse_report(render::json(report).as_bytes()).map(|it| render::json(&it.checks)),
        Some(render::json(&report.checks))
    );
    assert!(!render::json(report).contains("the check panicked"));
    let verdict = Selection::default().apply(report);
    assert_eq!(render::brief(&verdict).lines().count(), 1);
    assert!(!render::verbose_body(&verdict).contains(|c| c != '\n' && is_unsafe(c)));
    let metrics = render::metrics::metrics(report, None);
    assert!(metrics.lines().all(|line| line.starts_with("nodeready_") || line.starts_with("# ")));
}
