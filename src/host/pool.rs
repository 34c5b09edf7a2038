//! The helper's threads. A caller has one at a time, so a job that hangs holds up only that caller's next.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};

use crate::base::lock;

/// These start beforehand, since a host may have no thread left to give. Any more last only while there is work.
const THREADS: usize = 16;
/// A thread keeps each page that its stack has ever needed, and the YAML parser needs 24. Only its end gives them back.
const PAGE_FAULT_LIMIT: nix::libc::c_long = 16;

pub struct Task {
    pub caller: u64,
    /// After this nobody waits for it.
    pub expires: Instant,
    pub work: Box<dyn FnOnce() + Send>,
}

#[derive(Default)]
struct Tasks {
    waiting: VecDeque<Task>,
    /// By caller: when its task began.
    running: BTreeMap<u64, Instant>,
    /// The last is woken first, so that most stacks are never touched.
    idle: Vec<Thread>,
}

#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Tasks>>);

impl Pool {
    pub fn start() -> std::io::Result<Pool> {
        let pool = Pool::default();
        (0..THREADS).try_for_each(|_| pool.add_thread(true))?;
        Ok(pool)
    }

    pub fn submit(&self, task: Task) {
        let mut tasks = lock(&self.0);
        let can_start = !tasks.running.contains_key(&task.caller);
        tasks.drop_expired();
        tasks.waiting.push_back(task);
        if !can_start {
            return;
        }
        match tasks.idle.pop() {
            Some(thread) => thread.unpark(),
            // If that is refused, the task waits for a thread to finish.
            None => drop(self.add_thread(false)),
        }
    }

    pub fn running_for(&self, caller: u64) -> Option<Duration> {
        lock(&self.0).running.get(&caller).map(Instant::elapsed)
    }

    fn add_thread(&self, stays: bool) -> std::io::Result<()> {
        let pool = self.clone();
        thread::Builder::new().name("worker".into()).spawn(move || pool.work(stays)).map(drop)
    }

    fn work(&self, stays: bool) {
        let mut tasks = lock(&self.0);
        loop {
            if let Some(task) = tasks.start_next() {
                drop(tasks);
                (task.work)();
                tasks = lock(&self.0);
                tasks.running.remove(&task.caller);
                if stays && has_grown() && self.add_thread(true).is_ok() {
                    return;
                }
            } else if stays {
                tasks.idle.push(thread::current());
                drop(tasks);
                thread::park();
                tasks = lock(&self.0);
                tasks.idle.retain(|idle| idle.id() != thread::current().id());
            } else {
                return;
            }
        }
    }
}

fn has_grown() -> bool {
    getrusage(UsageWho::RUSAGE_THREAD).is_ok_and(|usage| usage.minor_page_faults() > PAGE_FAULT_LIMIT)
}

impl Tasks {
    fn drop_expired(&mut self) {
        let now = Instant::now();
        self.waiting.retain(|task| task.expires > now);
    }

    fn start_next(&mut self) -> Option<Task> {
        self.drop_expired();
        let index = self.waiting.iter().position(|task| !self.running.contains_key(&task.caller))?;
        let task = self.waiting.remove(index)?;
        self.running.insert(task.caller, Instant::now());
        Some(task)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(30);

    fn submit(pool: &Pool, caller: u64, work: impl FnOnce() + Send + 'static) {
        pool.submit(Task { caller, expires: Instant::now() + PATIENCE, work: Box::new(work) });
    }

    #[test]
    fn tasks_that_hang_hold_up_only_their_own_callers() {
        let (pool, (done, finished)) = (Pool::start().unwrap(), channel());
        let hang = |caller| {
            let (release, released) = channel::<()>();
            submit(&pool, caller, move || _ = released.recv());
            release
        };
        let hung: Vec<_> = (0..2 * THREADS as u64).map(hang).collect();
        for caller in [0, 999] {
            let done = done.clone();
            submit(&pool, caller, move || done.send(caller).unwrap());
        }
        assert_eq!(finished.recv_timeout(PATIENCE), Ok(999));
        assert!(pool.running_for(0).is_some() && finished.try_recv().is_err());
        drop(hung);
        assert_eq!(finished.recv_timeout(PATIENCE), Ok(0));
    }

    fn threads_for_40(work: fn()) -> usize {
        let (pool, (done, finished)) = (Pool::start().unwrap(), channel());
        let run = |_| {
            let done = done.clone();
            submit(&pool, 0, move || {
                work();
                done.send(thread::current().id()).unwrap();
            });
            finished.recv_timeout(PATIENCE).unwrap()
        };
        (0..40).map(run).collect::<std::collections::HashSet<_>>().len()
    }

    #[test]
    fn only_a_thread_whose_stack_has_grown_is_replaced() {
        assert_eq!(threads_for_40(|| _ = std::hint::black_box(&mut [1u8; 1 << 20])), 40);
        assert!(threads_for_40(|| ()) <= THREADS + 4);
    }
}
