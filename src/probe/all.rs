//! The only list of probes.

use super::control_plane::{ApiserverProbe, ControllerManagerProbe, SchedulerProbe};
use super::{
    JobProbe, Mode, Probe, Stream, api, certificates, cgroup, cri, custom, etcd, etcd_peers, etcd_status, excerpt,
    firewall, handlers, kernel, kernel_limits, kubelet, layers, layout, network, nvidia, pressure, programs, pulls,
    resources, services, settings, storage, system, systemd, time_sync, volumes,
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
    all.probe::<ApiserverProbe>(Mode::Once);
    all.probe::<ControllerManagerProbe>(Mode::Once);
    all.probe::<SchedulerProbe>(Mode::Once);
    all.probe::<api::NodeProbe>(Mode::Once);
    all.probe::<network::NetworkProbe>(Mode::Once);
    all.probe::<JobProbe<certificates::ReadCertificates>>(Mode::Once);
    all.probe::<certificates::ServedProbe>(Mode::Once);
    all.probe::<etcd_peers::PeersProbe>(Mode::Once);
    all.probe::<cri::SandboxImageProbe>(Mode::Once);
    all.probe::<cri::StartsProbe>(Mode::Once);
    all.probe::<kubelet::PodErrorsProbe>(Mode::Once);
    all.probe::<JobProbe<resources::calls::FindCalls>>(Mode::Once);
    all.probe::<programs::ProgramsProbe>(Mode::Once);
    all.probe::<JobProbe<kernel_limits::ReadLimits>>(Mode::Once);
    all.probe::<JobProbe<layers::FindLostLayers>>(Mode::Once);
    all.probe::<JobProbe<system::ReadSystem>>(Mode::Once);
    all.probe::<JobProbe<settings::ReadSettings>>(Mode::Once);
    all.probe::<etcd_status::StatusProbe>(Mode::Once);
    all.probe::<JobProbe<resources::deleted::FindDeleted>>(Mode::Once);
    all.probe::<network::links::LinksProbe>(Mode::Once);
    all.probe::<firewall::FirewallProbe>(Mode::Once);
    all.probe::<network::agents::AgentsProbe>(Mode::Once);
    all.probe::<services::api::ServicesProbe>(Mode::Once);
    all.probe::<services::dns::DnsProbe>(Mode::Once);
    all.probe::<JobProbe<kernel::disks::FindDisks>>(Mode::Once);
    all.probe::<kernel::KernelProbe>(Mode::Once);
    all.probe::<JobProbe<time_sync::ReadTimeSync>>(Mode::Once);
    all.probe::<JobProbe<ReadSilences>>(Mode::Once);
    all.probe::<api::lookups::LookupsProbe>(Mode::Once);
    all.probe::<JobProbe<pulls::FindMirrors>>(Mode::Once);
    all.probe::<pulls::RegistriesProbe>(Mode::Once);
    all.probe::<pulls::QueueProbe>(Mode::Once);
    all.probe::<JobProbe<pulls::ReadProviderErrors>>(Mode::Once);
    all.probe::<volumes::CsiProbe>(Mode::Once);
    all.probe::<JobProbe<volumes::FindHelpers>>(Mode::Once);
    all.probe::<JobProbe<volumes::ReadMounts>>(Mode::Once);
    all.probe::<volumes::NetworkMountsProbe>(Mode::Once);
    all.probe::<volumes::DataDisksProbe>(Mode::Once);
    all.probe::<nvidia::NvidiaProbe>(Mode::Once);
    all.probe::<handlers::HandlersProbe>(Mode::Once);
    all.probe::<cri::exec::ExecProbe>(Mode::Once);
    all.probe::<JobProbe<pressure::ReadPressure>>(Mode::Once);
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
    use std::collections::BTreeSet;
    use std::time::Duration;

    use super::*;
    use crate::facts::{Facts, Slot, SlotSet};
    use crate::net::backoff::LONGEST_PAUSE;
    use crate::probe::{RUN_LIMIT, Retry};
    use crate::report::Recording;

    /// Holds each probe to the facts of real nodes.
    struct Trial {
        nodes: Vec<Facts>,
        labels: BTreeSet<&'static str>,
    }

    impl Trial {
        fn try_one<T, I: PartialEq>(
            &mut self,
            slot: Slot<T>,
            longest: Duration,
            reads: SlotSet,
            input: fn(&Facts) -> I,
        ) {
            assert!(self.labels.insert(slot.label) && slot.max_age >= longest + RUN_LIMIT, "{}", slot.label);
            assert!(
                self.nodes.iter().all(|facts| input(facts) == input(&facts.only(reads))),
                "{} reads more",
                slot.label
            );
        }
    }

    impl Visitor for Trial {
        fn probe<P: Probe>(&mut self, _: Mode) {
            let it = P::SCHEDULE;
            let retry = if matches!(it.retry, Retry::Backoff) { LONGEST_PAUSE } else { it.retry_pause(1) };
            self.try_one(P::SLOT, (it.period.max(it.slowest) + it.jitter).max(retry), P::READS, P::input);
        }

        fn stream<S: Stream>(&mut self, _: Mode) {
            self.try_one(S::SLOT, LONGEST_PAUSE, S::READS, |facts| (S::input(facts), S::is_peer_away(facts)));
        }
    }

    #[test]
    fn each_fact_has_one_probe_which_declares_what_it_reads_and_runs_before_the_fact_is_too_old() {
        let recordings = glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recordings/*")).unwrap();
        let facts_in = |file| Recording::parse(&std::fs::read(file).unwrap()).unwrap().rounds.pop().unwrap().facts;
        let mut trial = Trial { nodes: recordings.flatten().map(facts_in).collect(), labels: BTreeSet::new() };
        visit(&mut trial);
        assert!(trial.nodes.len() > 100);
        assert_eq!(trial.labels.len(), serde_json::to_value(Facts::default()).unwrap().as_object().unwrap().len());
    }
}
