//! Whether a process uses the CPU. One that has been stopped or frozen does not, and asking the kernel costs far less than a request.

use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;
use tokio::sync::watch;

use super::{SWEEP, Schedule};
use crate::base::lock;
use crate::config::keys;
use crate::facts::Facts;

/// The kubelet asks the runtime for its pods each second, so both run in each such period.
const PERIOD: Duration = Duration::from_millis(1500);
/// For the health of a process that uses the CPU, and of any other.
pub const WHILE_ACTIVE: Schedule = Schedule::every(SWEEP / 2).when_failing(3);
const OTHERWISE: Schedule = Schedule::every(3);

static FOLLOWED: Mutex<Vec<Weak<Process>>> = Mutex::new(Vec::new());

#[derive(Default)]
struct Process {
    /// 0 for none.
    pid: AtomicI32,
    cpu_time: Mutex<Option<Duration>>,
    is_active: watch::Sender<bool>,
}

/// It follows one process at a time.
#[derive(Default)]
pub struct Activity(Arc<Process>);

impl Activity {
    /// The ids of a host below `host.root` are not those of our kernel.
    pub fn own_pid(facts: &Facts, pid: Option<u32>) -> Option<u32> {
        pid.filter(|_| facts.config.text(&keys::HOST_ROOT).is_none())
    }

    pub fn follow(&self, pid: Option<u32>) {
        static THREAD: Once = Once::new();
        let pid = pid.map_or(0, u32::cast_signed);
        if self.0.pid.swap(pid, Ordering::Relaxed) == pid {
            return;
        }
        self.0.is_active.send_replace(false);
        if Arc::weak_count(&self.0) == 0 {
            lock(&FOLLOWED).push(Arc::downgrade(&self.0));
        }
        // Waking the async runtime would cost four times as much. With no thread to be had, no process counts as active.
        THREAD.call_once(|| drop(std::thread::Builder::new().name("activity".into()).spawn(measure_all)));
    }

    pub fn schedule(&self) -> Schedule {
        if *self.0.is_active.borrow() { WHILE_ACTIVE } else { OTHERWISE }
    }

    /// Completes when a process that was active is no longer.
    pub async fn ended(&self) {
        let mut is_active = self.0.is_active.subscribe();
        let _ = is_active.wait_for(|it| *it).await.map(drop);
        let _ = is_active.wait_for(|it| !*it).await.map(drop);
    }
}

fn measure_all() {
    loop {
        lock(&FOLLOWED).iter().filter_map(Weak::upgrade).for_each(|process| process.measure());
        std::thread::sleep(PERIOD);
    }
}

impl Process {
    fn measure(&self) {
        let pid = Some(self.pid.load(Ordering::Relaxed)).filter(|pid| *pid > 0).map(Pid::from_raw);
        let used = pid.and_then(|pid| ClockId::pid_cpu_clock_id(pid).and_then(ClockId::now).ok()).map(Duration::from);
        let before = std::mem::replace(&mut *lock(&self.cpu_time), used);
        let is_active = before.is_some() && used > before;
        self.is_active.send_if_modified(|known| std::mem::replace(known, is_active) != is_active);
    }
}

#[cfg(test)]
mod tests {
    use nix::sys::signal::{Signal, kill};

    use super::*;

    #[tokio::test]
    async fn a_process_that_is_stopped_is_asked_at_once_and_then_more_often() {
        let mut command = tokio::process::Command::new("sh");
        let child = command.args(["-c", "while sleep 0.1; do :; done"]).kill_on_drop(true).spawn().unwrap();
        let activity = Activity::default();
        activity.follow(child.id());
        assert_eq!(activity.schedule().period, OTHERWISE.period);
        let stop = async {
            while activity.schedule().period != WHILE_ACTIVE.period {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            kill(Pid::from_raw(child.id().unwrap().cast_signed()), Signal::SIGSTOP).unwrap();
        };
        tokio::time::timeout(Duration::from_secs(60), async { tokio::join!(activity.ended(), stop) }).await.unwrap();
        assert_eq!(activity.schedule().period, OTHERWISE.period);
    }
}
