//! The only list of probes.

use super::control_plane::{Apiserver, ComponentProbe, ControllerManager, Scheduler};
use super::{
    JobProbe, Mode, Probe, Stream, api, certificates, cgroup, cri, custom, etcd, etcd_peers, etcd_status, excerpt,
    firewall, kernel, kernel_limits, kubelet, layers, layout, network, programs, resources, services, storage, system,
    systemd, time_sync,
};
use crate::host::JobKind;
use crate::store::silences::ReadSilences;

/// Is shown each probe, with the least mode that runs it.
pub trait Visitor {
    fn probe<P: Probe>(&mut self, least: Mode);
    fn stream<S: Stream>(&mut self, least: Mode);
}

pub fn visit(all: &mut impl Visitor) {
    all.probe::<JobProbe<layout::ListUnits>>(Mode::Detect);
    all.probe::<systemd::SystemdProbe>(Mode::Detect);
    all.probe::<layout::LayoutProbe>(Mode::Detect);
    all.probe::<cgroup::CgroupProbe>(Mode::Gate);
    all.probe::<JobProbe<resources::Measure>>(Mode::Gate);
    all.probe::<storage::StorageProbe>(Mode::Gate);
    all.probe::<cri::RuntimeProbe>(Mode::Gate);
    all.probe::<systemd::JournalProbe>(Mode::Once);
    all.probe::<kubelet::HealthzProbe>(Mode::Once);
    all.probe::<kubelet::ConfigzProbe>(Mode::Once);
    all.probe::<cri::SandboxProbe>(Mode::Once);
    all.probe::<etcd::EtcdProbe>(Mode::Once);
    all.probe::<ComponentProbe<Apiserver>>(Mode::Once);
    all.probe::<ComponentProbe<ControllerManager>>(Mode::Once);
    all.probe::<ComponentProbe<Scheduler>>(Mode::Once);
    all.probe::<api::NodeProbe>(Mode::Once);
    all.probe::<JobProbe<network::ReadNetwork>>(Mode::Once);
    all.probe::<certificates::StoredProbe>(Mode::Once);
    all.probe::<certificates::ServedProbe>(Mode::Once);
    all.probe::<etcd_peers::PeersProbe>(Mode::Once);
    all.probe::<cri::SandboxImageProbe>(Mode::Once);

    all.probe::<cri::StartsProbe>(Mode::Once);
    all.probe::<kubelet::PodErrorsProbe>(Mode::Once);
    all.probe::<programs::ProgramsProbe>(Mode::Once);
    all.probe::<JobProbe<kernel_limits::ReadLimits>>(Mode::Once);
    all.probe::<JobProbe<layers::FindLostLayers>>(Mode::Once);
    all.probe::<JobProbe<system::ReadSystem>>(Mode::Once);
    all.probe::<etcd_status::StatusProbe>(Mode::Once);
    all.probe::<JobProbe<resources::deleted::FindDeleted>>(Mode::Once);
    all.probe::<network::links::LinksProbe>(Mode::Once);
    all.probe::<firewall::FirewallProbe>(Mode::Once);
    all.probe::<services::api::ServicesProbe>(Mode::Once);
    all.probe::<services::dns::DnsProbe>(Mode::Once);
    all.probe::<JobProbe<kernel::disks::FindDisks>>(Mode::Once);
    all.probe::<kernel::KernelProbe>(Mode::Once);
    all.probe::<time_sync::TimeSyncProbe>(Mode::Once);
    all.probe::<JobProbe<ReadSilences>>(Mode::Once);
    all.stream::<api::Watch<api::Pods>>(Mode::Once);
    // For one round, the request for the Node tells all that this would.
    all.stream::<api::Watch<api::Nodes>>(Mode::Command);
}

/// All that the probes run in the helper.
pub fn jobs() -> Vec<JobKind> {
    struct Jobs(Vec<JobKind>);

    impl Visitor for Jobs {
        fn probe<P: Probe>(&mut self, _: Mode) {
            self.0.extend(P::JOBS);
        }

        fn stream<S: Stream>(&mut self, _: Mode) {
            self.0.extend(S::JOBS);
        }
    }

    let mut jobs = Jobs([excerpt::JOBS, custom::JOBS, resources::FIND_HOLDER].concat());
    visit(&mut jobs);
    jobs.0
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::net::backoff::LONGEST_PAUSE;
    use crate::probe::{RUN_LIMIT, Retry, Schedule};

    /// Each probe's label, maximum age and schedule.
    #[derive(Default)]
    struct Rows(Vec<(&'static str, Duration, Option<Schedule>)>);

    impl Visitor for Rows {
        fn probe<P: Probe>(&mut self, _: Mode) {
            self.0.push((P::SLOT.label, P::SLOT.max_age, Some(P::SCHEDULE)));
        }

        fn stream<S: Stream>(&mut self, _: Mode) {
            self.0.push((S::SLOT.label, S::SLOT.max_age, None));
        }
    }

    fn rows() -> Rows {
        let mut rows = Rows::default();
        visit(&mut rows);
        rows
    }

    #[test]
    fn each_fact_has_one_probe_that_runs_again_before_it_is_too_old() {
        let facts = serde_json::to_value(crate::facts::Facts::default()).unwrap();
        let labels: std::collections::BTreeSet<&str> = rows().0.iter().map(|(label, ..)| *label).collect();
        assert_eq!([labels.len(), rows().0.len()], [facts.as_object().unwrap().len(); 2]);
        for (label, max_age, schedule) in rows().0 {
            let longest = schedule.map_or(LONGEST_PAUSE, |it| {
                let retry = if matches!(it.retry, Retry::Backoff) { LONGEST_PAUSE } else { it.pause(1) };
                (it.period + it.jitter).max(it.period_when_ready.unwrap_or_default()).max(retry)
            });
            assert!(max_age >= longest + RUN_LIMIT, "{label}");
        }
    }

    #[test]
    fn the_manual_has_each_probes_periods() {
        let shown = |time: Duration| match time.as_secs() {
            u64::MAX => "until the next".to_owned(),
            seconds @ 120.. if seconds % 60 == 0 => format!("{} min", seconds / 60),
            seconds => format!("{seconds} s"),
        };
        let row = |(label, max_age, schedule): (&str, Duration, Option<Schedule>)| {
            let periods = schedule.map_or("on change | on change | ".to_owned(), |it| {
                let full = it.full_read_every.map(shown).unwrap_or_default();
                format!("{} | {} | {full}", shown(it.period_when_ready.unwrap_or(it.period)), shown(it.period))
            });
            format!("| `{label}` | {periods} | {} |\n", shown(max_age))
        };
        let table: String = rows().0.into_iter().map(row).collect();
        let manual = include_str!("../../docs/configuration.md");
        assert!(manual.contains(&format!("---|\n{table}\n")), "docs/configuration.md should have:\n{table}");
    }
}
