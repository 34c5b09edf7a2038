//! A probe or a stream that is broken costs only its own fact, and is tried again.

use super::*;
use crate::check::Focus;
use crate::facts::{ErrorKind, ProbeError, Reply, Slot, slots};
use crate::host::JobKind;
use crate::probe::{Depth, Next, RUN_LIMIT, Schedule};

const PANICS: u8 = 0;
const NEVER_RETURNS: u8 = 1;
const PANICS_AT_INPUT: u8 = 2;

struct Broken<const HOW: u8>;

impl<const HOW: u8> Probe for Broken<HOW> {
    type Input = ();
    type Output = Reply;
    const SLOT: Slot<Reply> = slots::HEALTHZ;
    const READS: SlotSet = SlotSet::NONE;
    const SCHEDULE: Schedule = Schedule::every(1);
    const JOBS: &[JobKind] = &[];

    fn new(_: &Context) -> Self {
        Broken
    }

    fn input(_: &Facts) -> Option<()> {
        assert_ne!(HOW, PANICS_AT_INPUT);
        Some(())
    }

    async fn run(&mut self, (): &(), _: Depth) -> Result<Reply, ProbeError> {
        assert_ne!(HOW, PANICS);
        std::future::pending().await
    }
}

/// Panics at its first event, and is quiet after that.
struct PanicsOnce {
    reads: u32,
}

impl Stream for PanicsOnce {
    type Input = ();
    type Output = bool;
    const SLOT: Slot<bool> = slots::SANDBOX_IMAGE;
    const READS: SlotSet = SlotSet::NONE;
    const JOBS: &[JobKind] = &[];

    fn new(_: &Context, (): ()) -> Self {
        PanicsOnce { reads: 0 }
    }

    fn input(_: &Facts) -> Option<()> {
        Some(())
    }

    fn is_peer_away(_: &Facts) -> bool {
        false
    }

    fn retry_after(&self) -> Duration {
        Duration::ZERO
    }

    async fn read(&mut self) -> Result<(), ProbeError> {
        self.reads += 1;
        Ok(())
    }

    async fn open(&mut self) -> Result<Next, ProbeError> {
        Ok(Next::Event)
    }

    async fn next(&mut self) -> Result<Next, ProbeError> {
        assert_ne!(self.reads, 1);
        std::future::pending().await
    }

    fn value(&self) -> bool {
        self.reads > 1
    }
}

async fn survive<const HOW: u8>(words: &str) {
    let shared = Arc::new(Shared::default());
    let context = Context {
        host: Host::without_helper(),
        retry_after: RetryAfter::default(),
        root_asked: shared.root_asked.subscribe(),
        mode: Mode::Command,
        focus: Focus::ALL,
    };
    let _probes = [probe::spawn::<Broken<HOW>>(&shared, &context), stream::spawn::<PanicsOnce>(&shared, context)];
    tokio::time::sleep(Duration::from_millis(500)).await;
    assert_eq!(shared.facts.borrow().has_sandbox_image.error.as_ref().unwrap().kind, ErrorKind::Internal);
    tokio::time::sleep(3 * RUN_LIMIT).await;
    let facts = shared.facts.borrow().clone();
    let error = facts.healthz.current(Tick::now(), RUN_LIMIT).unwrap_err();
    assert!(error.kind == ErrorKind::Internal && error.detail.contains(words), "{error:?}");
    assert!(facts.healthz.failures >= 2);
    assert_eq!(facts.has_sandbox_image.current(Tick::now(), RUN_LIMIT), Ok(&true));
}

#[tokio::test(start_paused = true)]
async fn a_panic_or_an_endless_run_is_our_own_error_and_is_tried_again() {
    survive::<PANICS>("panicked").await;
    survive::<PANICS_AT_INPUT>("panicked").await;
    survive::<NEVER_RETURNS>("not finished in 15 s").await;
}

#[tokio::test(start_paused = true)]
async fn a_routine_run_that_hangs_delays_a_round_only_briefly() {
    let monitor = Monitor::without_probes(&Config::default());
    let mut snapshots = monitor.subscribe();
    let mut time_a_round = async || {
        snapshots.changed().await.unwrap();
        let began = tokio::time::Instant::now();
        monitor.shared.round_after_sweep.notify_one();
        snapshots.changed().await.unwrap();
        began.elapsed().as_millis()
    };
    assert!(time_a_round().await < 100);
    let _hangs = monitor.shared.sweep.subscribe();
    assert!((250..350).contains(&time_a_round().await));
}
