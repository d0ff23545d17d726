//! Calls from the thread that drains the rings, which has hardly any time to wait.

use std::cell::Cell;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::pool::{Lane, Workers};
use super::task::{Task, Unready};

/// How long the thread may wait for workers, in all, between two visits to the rings. Most calls take
/// microseconds, and to wait for those spares it a copy of every sample that depends on them.
const ALLOWANCE: Duration = Duration::from_millis(5);
/// A call whose result nobody has asked for in this time is forgotten.
const ABANDONED: Duration = Duration::from_secs(5);

/// Starts tasks, and waits for them within an allowance. Clones share it.
#[derive(Clone)]
pub struct Caller {
    workers: Workers,
    allowance: Rc<Cell<Duration>>,
}

impl Caller {
    pub fn new(workers: Workers) -> Self {
        Self { workers, allowance: Rc::new(ALLOWANCE.into()) }
    }

    pub fn renew_allowance(&self) {
        self.allowance.set(ALLOWANCE);
    }

    pub fn has_allowance(&self) -> bool {
        !self.allowance.get().is_zero()
    }

    fn start<T: Send + 'static>(
        &self,
        lane: Lane,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Task<T> {
        Task::start(&self.workers, lane, job)
    }

    /// The result of `job`, or else the task is left in `slot` for [`Self::collect`].
    pub fn call<T: Send + 'static>(
        &self,
        slot: &mut Option<Task<T>>,
        lane: Lane,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Unready> {
        let mut task = self.start(lane, job);
        self.wait(&mut task).inspect_err(|_| *slot = Some(task))
    }

    /// The result of the task in `slot`, if there is one. It does not wait.
    pub fn collect<T: Send + 'static>(slot: &mut Option<Task<T>>) -> Result<Option<T>, Unready> {
        let result = slot.as_mut().map(|task| task.poll(Duration::ZERO)).transpose()?;
        *slot = None;
        Ok(result)
    }

    fn wait<T: Send + 'static>(&self, task: &mut Task<T>) -> Result<T, Unready> {
        // A job behind stalled ones is not worth the allowance.
        task.poll(Duration::ZERO).or_else(|unready| {
            let (start, allowance) = (Instant::now(), self.allowance.get());
            let result = match unready {
                Unready::Pending => task.poll(allowance),
                Unready::Stalled => Err(unready),
            };
            self.allowance.set(allowance.saturating_sub(start.elapsed()));
            result
        })
    }
}

/// Calls of one kind that are in progress. The caller repeats a call until it has the result.
pub struct Calls<K, T> {
    caller: Caller,
    /// With the time when each was last asked for.
    tasks: FxHashMap<K, (Task<T>, Instant)>,
}

impl<K: Eq + Hash, T: Send + 'static> Calls<K, T> {
    pub fn new(caller: Caller) -> Self {
        Self { caller, tasks: FxHashMap::default() }
    }

    /// `job` is dropped if the call for `key` is already in progress.
    pub fn get(
        &mut self,
        key: K,
        lane: Lane,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Unready> {
        match self.tasks.entry(key) {
            Entry::Occupied(mut entry) => {
                entry.get_mut().1 = Instant::now();
                entry.get_mut().0.poll(Duration::ZERO).inspect(|_| drop(entry.remove()))
            }
            Entry::Vacant(entry) => {
                let mut task = self.caller.start(lane, job);
                self.caller
                    .wait(&mut task)
                    .inspect_err(|_| _ = entry.insert((task, Instant::now())))
            }
        }
    }

    /// Starts a call whose result will be wanted soon.
    pub fn prefetch(&mut self, key: K, lane: Lane, job: impl FnOnce() -> T + Send + 'static) {
        self.tasks.entry(key).or_insert_with(|| (self.caller.start(lane, job), Instant::now()));
    }

    pub fn contains(&self, key: &K) -> bool {
        self.tasks.contains_key(key)
    }

    pub fn count(&self) -> usize {
        self.tasks.len()
    }

    /// Forgets the abandoned ones.
    pub fn sweep(&mut self) {
        self.tasks.retain(|_, (_, asked)| asked.elapsed() < ABANDONED);
    }
}
