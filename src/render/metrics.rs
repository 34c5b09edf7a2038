//! `/metrics`. Every label takes its values from a fixed list or from the operator's config, but for the Node's name.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use prometheus_client::encoding::text::encode_registry;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::base::Stage;
use crate::base::clock::Moment;
use crate::check::{Clock, Focus, History, Status, View, disk_headroom};
use crate::facts::{Facts, slots};
use crate::report::{Readiness, Report, Selection, Target, Timing};

type Labels = Vec<(&'static str, String)>;

/// What the daemon knows besides the report.
pub struct Detail<'a> {
    pub facts: &'a Facts,
    pub timings: BTreeMap<&'static str, Timing>,
    pub config_is_current: bool,
    pub now: Moment,
}

pub struct Metrics(Registry);

impl Metrics {
    pub fn named(prefix: &str) -> Metrics {
        Metrics(Registry::with_prefix(prefix))
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = encode_registry(&mut text, &self.0);
        text
    }

    pub fn gauge(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in samples {
            family.get_or_create(&labels).set(value);
        }
        self.0.register(name, help, family);
    }

    pub fn single(&mut self, name: &str, help: &str, value: f64) {
        let gauge = Gauge::<f64, AtomicU64>::default();
        gauge.set(value);
        self.0.register(name, help, gauge);
    }
}

pub fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}

/// The encoder escapes nothing.
pub fn safe_label(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_")
}

/// The name that JSON has for a value.
fn word(value: impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(String::from)).unwrap_or_default()
}

/// Gauges alone read the same in Prometheus' text format and in OpenMetrics.
pub fn metrics(report: &Report, detail: Option<&Detail<'_>>) -> String {
    let mut metrics = Metrics::named("nodeready");
    let stages = Stage::ALL.into_iter().filter_map(|stage| {
        let state = Selection { target: Target::Stage(stage), ..Selection::default() }.state(report);
        (state != Readiness::Inapplicable)
            .then(|| (labels([("stage", stage.name())]), f64::from(state == Readiness::Ready)))
    });
    metrics.gauge("ready", "1 if the stage is ready. A stage that does not apply is left out", stages);
    let for_host = Selection { host_only: true, ..Selection::default() }.state(report) == Readiness::Ready;
    metrics.single(
        "host_ready",
        "1 if the node is ready but for faults that may be on other machines",
        for_host.into(),
    );
    let only_silenced = [("host", true), ("cluster", false)].map(|(scope, host_only)| {
        let selection = Selection { host_only, ..Selection::default() };
        (labels([("scope", scope)]), f64::from(selection.is_only_silenced(report)))
    });
    metrics.gauge(
        "only_silenced",
        "1 if the node is not ready in this scope, and each cause is silenced",
        only_silenced,
    );
    let statuses =
        report.checks.iter().map(|entry| (labels([("check", &entry.id), ("status", entry.status.name())]), 1.0));
    metrics.gauge("check_status", "1 for the status that each check has now", statuses);
    let silenced = report
        .checks
        .iter()
        .filter(|entry| entry.silenced.is_some())
        .map(|entry| (labels([("check", &entry.id)]), 1.0));
    metrics.gauge("check_silenced", "1 for each check that a silence covers", silenced);
    let maintenance_end = report.maintenance.as_ref().map_or(0, |it| it.until.as_second());
    metrics.single(
        "maintenance_end_timestamp_seconds",
        "When the node's maintenance ends, or 0 if it is in none",
        maintenance_end as f64,
    );
    if let Some(detail) = detail {
        add_daemon(&mut metrics, report, detail);
        add_host(&mut metrics, detail);
    }
    metrics.text()
}

fn add_daemon(metrics: &mut Metrics, report: &Report, detail: &Detail<'_>) {
    let causes = report.causes.iter().filter_map(|id| report.entry(id)).map(|entry| {
        (
            labels([
                ("check", &entry.id),
                ("reason", entry.reason.as_deref().unwrap_or_default()),
                ("scope", &word(entry.scope)),
            ]),
            1.0,
        )
    });
    metrics.gauge("cause", "1 for each failure that no other explains", causes);
    let warnings = report.checks.iter().filter(|entry| entry.status == Status::Warn);
    let warnings = warnings
        .map(|entry| (labels([("check", &entry.id), ("reason", entry.reason.as_deref().unwrap_or_default())]), 1.0));
    metrics.gauge("warning", "1 for each check that warns", warnings);
    let measured = || {
        let all = report.checks.iter().flat_map(|entry| entry.measurements.iter().map(move |it| (entry, it)));
        all.map(|(entry, it)| (labels([("check", &entry.id), ("resource", &it.resource), ("of", &it.of)]), it))
    };
    metrics.gauge(
        "resource_used",
        "How much of a resource is in use",
        measured().map(|(labels, it)| (labels, it.used as f64)),
    );
    metrics.gauge(
        "resource_limit",
        "The use at which its check fails",
        measured().map(|(labels, it)| (labels, it.limit as f64)),
    );
    let is_cordoned = detail.facts.node().is_some_and(|node| node.cordoned);
    metrics.single("cordoned", "1 if the Node is cordoned", is_cordoned.into());
    let build = labels([("version", env!("CARGO_PKG_VERSION"))]);
    metrics.gauge("build_info", "The version of nodeready", [(build, 1.0)]);
    metrics.gauge(
        "node_info",
        "The Node's name, distribution and role",
        [(labels([("node", &safe_label(&report.node)), ("layout", &report.layout), ("role", &report.role)]), 1.0)],
    );
    metrics.single(
        "config_reload_successful",
        "0 while the config on disk is refused",
        detail.config_is_current.into(),
    );
    let probes = || detail.timings.iter().map(|(probe, timing)| (labels([("probe", probe)]), timing));
    let durations = probes().map(|(labels, timing)| (labels, timing.took.as_secs_f64()));
    metrics.gauge(
        "probe_duration_seconds",
        "How long the probe's last run took; for a watch, its last list",
        durations,
    );
    let ages = probes().map(|(labels, timing)| (labels, detail.now.tick.since(timing.ended).as_secs_f64()));
    metrics.gauge("probe_age_seconds", "The time since the probe last reported", ages);
}

fn add_host(metrics: &mut Metrics, Detail { facts, now, .. }: &Detail<'_>) {
    let mut expiries: BTreeMap<Labels, i64> = BTreeMap::new();
    for (usage, dates) in
        facts.certificates.known().into_iter().flatten().filter_map(|it| Some((&it.usage, it.dates.as_ref().ok()?)))
    {
        let earliest =
            expiries.entry(labels([("owner", &usage.owner), ("purpose", &word(usage.purpose))])).or_insert(i64::MAX);
        *earliest = dates.until.as_second().min(*earliest);
    }
    let expiries = expiries.into_iter().map(|(labels, second)| (labels, second as f64));
    metrics.gauge(
        "certificate_expiry_timestamp_seconds",
        "When the first of these certificates on disk expires",
        expiries,
    );

    let history = History::default();
    let clock = Clock::at(*now);
    let Ok(view) = View::new(facts, &facts.config, &history, Focus::ALL, &clock) else { return };
    let measured = view
        .if_current(&slots::STORAGE)
        .into_iter()
        .flatten()
        .filter_map(|it| Some((&it.data_dir, it.usage.as_ref().ok()?)));
    let each =
        || measured.clone().map(|(data_dir, usage)| (labels([("holds", data_dir.kind.name())]), data_dir, usage));
    let sizes = each().map(|(labels, _, usage)| (labels, usage.bytes.total as f64));
    metrics.gauge("disk_size_bytes", "The size of the filesystem", sizes);
    for (name, inodes) in [("disk_headroom_bytes", false), ("disk_headroom_inodes", true)] {
        let rooms = each()
            .filter_map(|(labels, data_dir, usage)| Some((labels, disk_headroom(&view, data_dir, usage, inodes)?)));
        metrics.gauge(name, "What is free beyond the level at which host.disk complains; negative past it", rooms);
    }
}
