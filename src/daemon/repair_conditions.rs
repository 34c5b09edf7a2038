//! Keeps the operator's further conditions on the Node, and removes those that are no longer configured.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::publisher::{WRITE_SPACING, reachable_node};
use crate::base::clock::{Moment, Tick};
use crate::config::conditions::ConditionRule;
use crate::facts::cluster::{Condition, Node};
use crate::monitor::Monitor;
use crate::net::backoff::backoff;
use crate::probe::Mode;
use crate::probe::api::Writer;
use crate::render;
use crate::report::Report;

/// By type: since when a fault that it covers has lasted, if there is one.
#[derive(Default)]
struct Timers(BTreeMap<String, Option<Tick>>);

pub async fn publish(monitor: Monitor, mode: Mode) {
    let (mut snapshots, mut writer) = (monitor.subscribe(), Writer::new(&monitor.host, &monitor.retry_after));
    let (mut timers, mut written, mut failures, mut is_informed) = (Timers::default(), None::<Node>, 0, false);
    // A daemon that somebody runs by hand must not remove the service's conditions.
    let mut may_remove = mode == Mode::Service;
    while timeout(timers.patience(), snapshots.changed()).await.unwrap_or(Ok(())).is_ok() {
        let (snapshot, rules) = (snapshots.borrow_and_update().clone(), monitor.config().conditions());
        may_remove |= !rules.is_empty();
        is_informed |= snapshot.is_informed();
        let Some((target, seen)) = monitor.with_facts(reachable_node).filter(|_| may_remove && is_informed) else {
            timers.stop_where_healthy(&rules, &snapshot.report);
            continue;
        };
        written.take_if(|written| written.version <= seen.version);
        let changes = timers.changes(
            &rules,
            &snapshot.report,
            &written.as_ref().unwrap_or(&seen).repair_conditions,
            Moment::now(),
        );
        if changes.is_empty() {
            continue;
        }
        match writer.patch_conditions(&target, &changes).await {
            Ok(node) => (written, failures) = (Some(node), 0),
            Err(error) => {
                if failures == 0 {
                    tracing::warn!("cannot write the Node's conditions, and will go on trying: {error}");
                }
                failures += 1;
            }
        }
        writer.hang_up();
        sleep(if failures == 0 { WRITE_SPACING } else { backoff(failures).max(WRITE_SPACING) }).await;
    }
}

impl Timers {
    /// A ready node's next snapshot may be far off.
    fn patience(&self) -> Duration {
        Duration::from_secs(if self.0.values().any(Option::is_some) { 3 } else { 600 })
    }

    fn stop_where_healthy(&mut self, rules: &[ConditionRule], report: &Report) {
        for rule in rules.iter().filter(|rule| render::repair_cause(rule, report).is_none()) {
            self.0.entry(rule.name.clone()).and_modify(|since| *since = None);
        }
    }

    /// What has to be written for the Node to say what is true now.
    fn changes(
        &mut self,
        rules: &[ConditionRule],
        report: &Report,
        present: &BTreeMap<String, Condition>,
        now: Moment,
    ) -> Vec<(String, Option<Condition>)> {
        let is_configured = |kind: &String| rules.iter().any(|rule| rule.name == *kind);
        self.0.retain(|kind, _| is_configured(kind));
        let mut changes: Vec<_> =
            present.keys().filter(|kind| !is_configured(kind)).map(|kind| (kind.clone(), None)).collect();
        for rule in rules {
            let (cause, present) = (render::repair_cause(rule, report), present.get(&rule.name));
            let firing = render::repair_condition(rule, report, cause);
            // After a restart, what the last daemon of this boot had seen last still counts.
            let has_lasted = !self.0.contains_key(&rule.name)
                && present
                    .is_some_and(|it| it.status == firing.status && it.since > Some(now.wall_at(Tick::default())));
            let since = self.0.entry(rule.name.clone()).or_default();
            *since = cause.map(|_| since.unwrap_or(if has_lasted { Tick::default() } else { now.tick }));
            let is_due = since.is_some_and(|since| since == Tick::default() || now.tick.since(since) >= rule.after);
            let wanted = if is_due { firing } else { render::repair_condition(rule, report, None) };
            if present.is_none_or(|it| (&it.status, &it.reason) != (&wanted.status, &wanted.reason)) {
                let date = Some(now.whole_second());
                let since = present.filter(|it| it.status == wanted.status).and_then(|it| it.since).or(date);
                changes.push((rule.name.clone(), Some(Condition { heartbeat: date, since, ..wanted })));
            }
        }
        changes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::tests::{KUBELET, World, lose};
    use crate::config::Config;
    use crate::facts::ErrorKind;

    type Fault = fn(&mut World);

    struct Bench {
        world: World,
        timers: Timers,
        on_node: BTreeMap<String, Condition>,
    }

    impl Bench {
        /// The status of each condition, this much later.
        fn after(&mut self, seconds: u64, toml: &str) -> String {
            let mut config = Config::default();
            crate::config::merge(&mut config, "c.toml", toml, &crate::check::names()).unwrap();
            self.world.pass(seconds);
            for (kind, condition) in
                self.timers.changes(&config.conditions(), &self.world.report(), &self.on_node, self.world.now)
            {
                self.on_node.remove(&kind);
                self.on_node.extend(condition.map(|it| (kind, it)));
            }
            self.on_node
                .iter()
                .map(|(kind, it)| format!("{kind}={}/{}", it.status, it.reason))
                .collect::<Vec<_>>()
                .join(" ")
        }
    }

    fn bench() -> Bench {
        Bench { world: World::healthy(), timers: Timers::default(), on_node: BTreeMap::new() }
    }

    #[test]
    fn a_condition_fires_after_its_delay_outlasts_a_restart_and_goes_with_its_config() {
        let toml = "[[condition]]\ntype='Bad'\nremedies=['restart']\n[[condition]]\ntype='a.b/Good'\nhealthy='True'\nafter='1m'\nchecks=['kubelet.unit/Stopped']";
        let mut bench = bench();
        assert_eq!(bench.after(1, toml), "Bad=False/ChecksPassed a.b/Good=True/ChecksPassed");
        bench.world.stop(KUBELET, "inactive", "dead");
        assert_eq!(bench.after(1, toml), bench.after(59, toml));
        assert_eq!(bench.after(1, toml), "Bad=False/ChecksPassed a.b/Good=False/Stopped");
        assert_eq!(bench.after(240, toml), "Bad=True/Stopped a.b/Good=False/Stopped");
        let before = bench.on_node.clone();
        bench.timers = Timers::default();
        bench.after(1, toml);
        assert_eq!(bench.on_node, before);
        assert_eq!(bench.after(1, ""), "");
    }

    #[test]
    fn by_default_none_fires_for_the_cluster_a_warning_or_what_is_unknown() {
        let faults: [(Fault, &str); 3] = [
            (|w| _ = w.end("cni", 1, [1, 1], "no bpf"), "cluster"),
            (|w| w.unit(KUBELET).file_state = "disabled".into(), "warnings"),
            (|w| lose(&mut w.facts.kernel_limits, ErrorKind::Internal), "unknown"),
        ];
        for (fault, switch) in faults {
            let (mut bench, toml) =
                (bench(), "[[condition]]\ntype='A'\nafter='0s'\nremedies=['restart', 'reboot', 'replace', 'manual']");
            fault(&mut bench.world);
            assert_eq!(bench.after(1, toml), "A=False/ChecksPassed", "{switch}");
            assert!(bench.after(1, &format!("{toml}\n{switch}=true")).starts_with("A=True"), "{switch}");
        }
    }
}
