//! The workers, and the queue of jobs that wait for one.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::process;
use super::watchdog::Watchdog;
use crate::sys::limits::Priority;
use crate::sys::sync::{lock, unpoisoned};
use crate::sys::{clock, shortage};

/// A job waits this long for a busy worker before another is started.
const GROW_AFTER: Duration = Duration::from_millis(5);
const MAX_WORKERS: usize = 64;
const MAX_PER_LANE: usize = 2;
const FINISH: Duration = Duration::from_millis(150);
/// An idle worker ends after this long.
const LINGER: Duration = Duration::from_secs(3);

static CPU_NS: AtomicU64 = AtomicU64::new(0);
static BUSY: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// On a worker: its pool, and the lane of its job.
    static CURRENT: RefCell<Option<(Workers, Lane)>> = const { RefCell::new(None) };
}

/// The CPU time of this process and of all its workers.
pub fn cpu_ns() -> u64 {
    clock::process_cpu() + CPU_NS.load(Relaxed)
}

pub(super) fn is_any_busy() -> bool {
    BUSY.load(Relaxed) > 0
}

/// What a job may block on. Few jobs of a lane run at once, so a hung mount takes few workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// The files on a device, by its major and minor number.
    Device(u32, u32),
    /// A process's `/proc` entries, memory and private files.
    Process(u32),
    /// The cgroup hierarchy, which has one lock.
    Cgroups,
    /// The files that name containers.
    Containers,
    /// The kernel's own files, and its list of threads.
    Kernel,
}

pub(super) type JobId = u64;

struct Job {
    id: JobId,
    lane: Lane,
    run: Box<dyn FnOnce() + Send>,
}

/// A job that a worker has taken.
struct Running {
    lane: Lane,
    since: Instant,
    watchdog: Watchdog,
}

#[derive(Default)]
struct State {
    /// It holds a job for each task and each open file at most: a dropped task takes its job out.
    queue: VecDeque<Job>,
    running: FxHashMap<JobId, Running>,
    next_id: JobId,
    /// Those that take jobs, and those that are not yet reaped.
    workers: usize,
    threads: usize,
    is_finished: bool,
    /// When a worker last failed to start, as under a limit on processes.
    failed: Option<Instant>,
}

impl State {
    fn is_full(&self, lane: Lane) -> bool {
        self.running.values().filter(|job| job.lane == lane).count() >= MAX_PER_LANE
    }

    fn next_runnable(&self) -> Option<usize> {
        self.queue.iter().position(|job| !self.is_full(job.lane))
    }

    /// Whether all the running jobs that one of `lane` waits for have slept for `time`.
    fn is_held_up(&mut self, lane: Lane, time: Duration) -> bool {
        let in_lane = self.is_full(lane);
        let has_room = !in_lane && (self.workers > 0 && self.running.len() < MAX_WORKERS);
        let ahead = self.running.values_mut().filter(|job| !in_lane || job.lane == lane);
        !has_room
            && ahead.map(|job| job.watchdog.has_slept(time)).filter(|&has_slept| !has_slept).count()
                == 0
    }
}

struct Pool {
    name: &'static CStr,
    niceness: Option<i32>,
    state: Mutex<State>,
    has_job: Condvar,
    has_room: Condvar,
}

/// A pool that starts its workers as they are needed. Clones share it.
#[derive(Clone)]
pub struct Workers(Option<Arc<Pool>>);

impl Workers {
    /// `name` is what `ps` shows.
    pub fn new(name: &'static CStr, niceness: Option<i32>) -> Self {
        let (state, has_job, has_room) = Default::default();
        Self(Some(Arc::new(Pool { name, niceness, state, has_job, has_room })))
    }

    /// Runs each job at once on the caller's thread, for a caller that may take as long as it needs.
    pub fn inline() -> Self {
        Self(None)
    }

    pub(super) fn current() -> Option<(Self, Lane)> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    /// `run` must not panic.
    pub(super) fn submit(&self, lane: Lane, run: impl FnOnce() + Send + 'static) -> JobId {
        let Some(pool) = &self.0 else {
            run();
            return 0;
        };
        let mut state = pool.lock();
        state.next_id += 1;
        let id = state.next_id;
        state.queue.push_back(Job { id, lane, run: Box::new(run) });
        pool.grow(&mut state);
        drop(state);
        pool.has_job.notify_one();
        id
    }

    /// Takes a job back, unless it has started.
    pub(super) fn cancel(&self, id: JobId) {
        let Some(pool) = &self.0 else { return };
        let mut state = pool.lock();
        let job = state.queue.iter().position(|job| job.id == id).map(|at| state.queue.remove(at));
        // What the job owns may submit another as it is dropped.
        drop(state);
        drop(job);
    }

    /// Whether a job, or all that it waits for, has slept for `time`.
    pub(super) fn has_slept(&self, id: JobId, time: Duration) -> bool {
        let Some(pool) = &self.0 else { return false };
        let mut state = pool.lock();
        pool.grow(&mut state);
        if let Some(job) = state.running.get_mut(&id) {
            return job.watchdog.has_slept(time);
        }
        let lane = state.queue.iter().find(|job| job.id == id).map(|job| job.lane);
        lane.is_some_and(|lane| state.is_held_up(lane, time))
    }

    /// Waits for the jobs that are left, which close files, and reaps the workers. It does not wait
    /// long, since nothing depends on them.
    pub fn finish(&self) {
        let Some(pool) = &self.0 else { return };
        let (mut state, start) = (pool.lock(), Instant::now());
        state.is_finished = true;
        pool.has_job.notify_all();
        while state.threads > 0 && start.elapsed() < FINISH {
            pool.grow(&mut state);
            state = wait(&pool.has_room, state, GROW_AFTER).0;
        }
    }
}

impl Pool {
    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Starts a worker if a job is ready, and none is about to take it.
    fn grow(self: &Arc<Self>, state: &mut State) {
        let all_are_slow = state.workers == state.running.len()
            && state.running.values().all(|job| job.since.elapsed() >= GROW_AFTER);
        let may_start = state.failed.is_none_or(|failed| failed.elapsed() >= LINGER);
        if all_are_slow
            && may_start
            && state.workers < MAX_WORKERS
            && state.next_runnable().is_some()
        {
            let pool = self.clone();
            let thread = std::thread::Builder::new().name(self.name.to_string_lossy().into());
            if thread.spawn(move || pool.host_worker()).is_ok() {
                state.workers += 1;
                state.threads += 1;
            }
        }
    }

    fn host_worker(self: Arc<Self>) {
        let _priority = self.niceness.map(Priority::raise);
        let outcome = process::run(&mut || self.work());
        let mut state = self.lock();
        state.threads -= 1;
        if let Err(error) = outcome {
            state.workers -= 1;
            if state.failed.replace(Instant::now()).is_none() {
                let cure = shortage::cure_or(&error, "allow this process to fork");
                log::warn!("cannot start a worker, so files count as stalled: {error}; {cure}");
            }
        }
        self.has_room.notify_all();
    }

    fn work(self: &Arc<Self>) {
        let (fresh, mut counted_ns) = (Watchdog::of_this_process(), 0);
        let mut state = self.lock();
        loop {
            let Some(job) = state.next_runnable().and_then(|at| state.queue.remove(at)) else {
                let mut has_lingered = true;
                if !state.is_finished {
                    (state, has_lingered) = wait(&self.has_job, state, LINGER);
                }
                if has_lingered && state.next_runnable().is_none() {
                    state.workers -= 1;
                    return;
                }
                continue;
            };
            let (lane, since, watchdog) = (job.lane, Instant::now(), fresh.clone());
            state.running.insert(job.id, Running { lane, since, watchdog });
            drop(state);

            CURRENT.set(Some((Workers(Some(self.clone())), lane)));
            BUSY.fetch_add(1, Relaxed);
            (job.run)();
            BUSY.fetch_sub(1, Relaxed);
            CURRENT.set(None);
            let used_ns = clock::thread_cpu();
            CPU_NS.fetch_add(used_ns - std::mem::replace(&mut counted_ns, used_ns), Relaxed);

            state = self.lock();
            state.running.remove(&job.id);
        }
    }
}

/// Also returns whether the time ran out.
fn wait<'a, T>(
    condition: &Condvar,
    guard: MutexGuard<'a, T>,
    time: Duration,
) -> (MutexGuard<'a, T>, bool) {
    let (guard, result) = unpoisoned(condition.wait_timeout(guard, time));
    (guard, result.timed_out())
}
