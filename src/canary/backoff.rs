//! How often the daemon starts a canary by itself.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::base::clock::Tick;
use crate::check::{CanaryNeed, Symptom};

const HOUR: Duration = Duration::from_secs(3600);
/// After the first, the second and any later canary for one kind of symptom within an hour.
const PAUSES: [Duration; 3] = [Duration::from_secs(60), Duration::from_secs(900), Duration::from_secs(1800)];
/// The kubelet has removed the last one by then.
const LEAST_PAUSE: Duration = Duration::from_secs(15);
/// On a broken node the pause is a quarter of the time for which it has been broken, up to this.
const LONGEST_RETRY: Duration = Duration::from_secs(300);

/// Once this many have found no fault within an hour, that symptom starts none.
fn hourly_limit(symptom: &Symptom) -> Option<usize> {
    match symptom {
        Symptom::OwnFault => Some(2),
        Symptom::Stuck(_) => Some(5),
        Symptom::OfHost => None,
    }
}

#[derive(Default)]
pub struct Backoff {
    /// The end of each that has found no fault, oldest first.
    needless: Vec<(Tick, BTreeSet<Symptom>)>,
    /// When the last began and ended.
    last: Option<(Tick, Tick)>,
    broken_since: Option<Tick>,
}

impl Backoff {
    pub fn due(&mut self, need: &CanaryNeed, now: Tick) -> Tick {
        self.needless.retain(|(ended, _)| now.since(*ended) < HOUR);
        let Some((began, ended)) = self.last else { return now };
        let CanaryNeed::For(symptoms) = need else {
            // It has found a fault after all, which no tenant can bring about.
            self.needless.retain(|(at, _)| *at != ended);
            let broken = ended.since(*self.broken_since.get_or_insert(ended));
            // One that hangs leaves a process behind, so those come less often.
            return ended.after((broken / 4).max(ended.since(began)).clamp(LEAST_PAUSE, LONGEST_RETRY));
        };
        self.broken_since = None;
        let due_for = |symptom: &Symptom| {
            let ends: Vec<Tick> =
                self.needless.iter().filter(|(_, all)| all.contains(symptom)).map(|it| it.0).collect();
            let paused = ends.last().map_or(now, |last| last.after(PAUSES[(ends.len() - 1).min(PAUSES.len() - 1)]));
            let filled = hourly_limit(symptom).and_then(|limit| self.needless.iter().nth_back(limit - 1));
            paused.max(filled.map_or(now, |(ended, _)| ended.after(HOUR)))
        };
        symptoms.iter().map(due_for).min().unwrap_or(now).max(ended.after(LEAST_PAUSE))
    }

    pub fn note(&mut self, need: CanaryNeed, began: Tick, ended: Tick) {
        self.last = Some((began, ended));
        if let CanaryNeed::For(symptoms) = need {
            self.needless.push((ended, symptoms));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::starts::Step;

    /// The seconds at which canaries start, each of which takes ten.
    fn starts(backoff: &mut Backoff, seconds: std::ops::Range<u64>, need: impl Fn(u64) -> CanaryNeed) -> Vec<u64> {
        let mut is_started = |&second: &u64| {
            let now = Tick(second * 1_000_000);
            let is_due = backoff.due(&need(second), now) <= now;
            is_due.then(|| backoff.note(need(second), now, now.after(Duration::from_secs(10)))).is_some()
        };
        seconds.filter(|second| is_started(second)).collect()
    }

    fn only(symptom: Symptom) -> CanaryNeed {
        CanaryNeed::For([symptom].into())
    }

    #[test]
    fn no_order_of_symptoms_starts_more_than_five_in_an_hour() {
        let steps = [Step::Kubelet, Step::Volumes, Step::Sandbox, Step::Image, Step::Container].map(Symptom::Stuck);
        for spell in [1, 7, 30, 200, 100_000] {
            let all = starts(&mut Backoff::default(), 1..40_000, |second| only(steps[(second / spell) as usize % 5]));
            assert!(all.len() > 20 && all.windows(6).all(|six| six[5] - six[0] > 3600), "{all:?}");
        }
    }

    #[test]
    fn a_tenants_bad_pods_do_not_delay_the_canary_for_another_symptom() {
        let mut backoff = Backoff::default();
        assert_eq!(starts(&mut backoff, 1..3600, |_| only(Symptom::OwnFault)), [1, 71]);
        assert_eq!(starts(&mut backoff, 3600..3601, |_| only(Symptom::Stuck(Step::Container))), [3600]);

        let (mut backoff, steps) = (Backoff::default(), [Step::Volumes, Step::Sandbox, Step::Container]);
        assert_eq!(starts(&mut backoff, 1..600, |_| CanaryNeed::For(steps.map(Symptom::Stuck).into())), [1, 71]);
        assert_eq!(starts(&mut backoff, 600..2000, |second| only(Symptom::Stuck(steps[second as usize % 3]))).len(), 3);
        assert_eq!(starts(&mut backoff, 2000..2001, |_| only(Symptom::OfHost)), [2000]);
    }

    #[test]
    fn a_broken_node_is_tried_again_less_and_less_often_and_uses_up_nothing() {
        let (mut backoff, stuck) = (Backoff::default(), |_| only(Symptom::Stuck(Step::Sandbox)));
        starts(&mut backoff, 1..2, stuck);
        let again = starts(&mut backoff, 11..9000, |_| CanaryNeed::Again);
        assert!(again[0] == 26 && again.windows(2).last().is_some_and(|two| two[1] - two[0] == 310), "{again:?}");
        assert_eq!(starts(&mut backoff, 9100..9101, stuck), [9100]);
    }
}
