//! Tells the waits of threads that have nothing to do from those that hold work up. That is judged
//! before any filter takes frames or samples away.

use std::sync::LazyLock;

use regex::bytes::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::measure::Total;
use super::origin::{Origin, table};
use crate::model::{State, Thread, task};

/// A thread idles if it sleeps in one place for this share of its time.
const IDLE_SHARE: f64 = 0.99;
/// Readings of tasks cover this much of even a brief process's life.
const READ_SHARE: f64 = 0.9;
/// A place where a thread sleeps for less, as while it starts, is not its main loop.
const MIN_LOOP_SHARE: f64 = 0.01;
/// A worker's loop and its queue take this many functions at most, besides the runtime's.
const MAX_LOOP_DEPTH: u8 = 4;

/// What a thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Cause {
    Lock,
    /// The outcome of something that it has asked for.
    Reply,
    /// The next job or event.
    Work,
    /// A queue or a condition, which may stand for either of those two.
    Queue,
    /// One to run. If the thread waits for a CPU instead, so does that goroutine, in its own stack.
    Goroutine,
}

/// The first that matches counts. A Python function's class is not known before 3.11.
static CAUSES: LazyLock<[(Cause, Regex); 5]> = LazyLock::new(|| {
    let lock = r"pthread_(mutex|rwlock)_\w*lock | lll_lock_wait | \b(Raw|RW)?([mM]utex|RwLock)\b.*[lL]ock
        | PyThread_acquire_lock | lock_acquire | PyMutex_Lock | PyEval_RestoreThread | ^take_gil
        | \bacquire\ \(threading\.py | ObjectMonitor::enter | ^(__)?flock$
        | (Reentrant(ReadWrite)?|Stamped)Lock | complete_monitor_locking | \bmonitorenter
        | ^ProcSleep$";
    let reply = r"pthread_\w*join | std::(__)?future | FutureTask | CompletableFuture
        | ^Thread\#(join|value)$ | ^Thread::SizedQueue\#(push|<<)
        | ^java\.lang\.Thread\.(join|sleep) | CountDownLatch\.await | ForkJoinTask\.(join|get)$
        | SyncProcessRunner | FutexEmulation::Wait
        | [(/](_base|subprocess)\.py\) | \b((start|join)\ \(threading|put\ \(queue)\.py";
    let work = r"epoll_p?wait | ^\w*accept4?$ | ^\w*sig(timedwait|wait|suspend)$ | ^(__libc_)?pause$
        | ^_worker\ \(.*thread\.py | \bselect\ \(selectors\.py | \baccept\ \(socket\.py
        | ThreadPoolExecutor.*getTask | ForkJoinPool.*awaitWork | TaskQueue.*BlockingPop
        | ReferenceQueue\.remove | waitForReferencePendingList | TimerThread\.mainLoop
        | ^net\.\(\*\w+Listener\)\.[aA]ccept | ^os/signal\.loop$ | ^database/sql\.\(\*DB\)\.connection(Opener|Cleaner)$
        | ^net/http\.\(\*(conn\)\.serve|connReader\)\.backgroundRead|persistConn\)\.(read|write)Loop)$
        | \bserve_forever\ \(asyncio/
        | ^IO\.select$ | ^NIO::Selector\#select | ^(TCP|UNIX)Server\#accept$
        | ^rayon_core::sleep:: | ^tokio::runtime::.*Context::park";
    let queue = r"pthread_cond_\w*wait | condition_variable | Condvar | sem_\w*wait | ^(msgrcv|mq_\w*receive)$
        | mp[sm]c::.*recv | ^crossbeam_channel::.*recv | BlockingQueue.*(take|poll) | SimpleQueue_get
        | ^Thread::((Sized)?Queue\#(pop|shift|deq)|ConditionVariable\#wait)
        | \bget\ \(.*queues?\.py | \bwait\ \(threading\.py";
    let goroutine = r"^runtime\.(park_m|schedule|find[Rr]unnable|stopm|sysmon|templateThread)$";
    [
        (Cause::Lock, lock),
        (Cause::Reply, reply),
        (Cause::Work, work),
        (Cause::Queue, queue),
        (Cause::Goroutine, goroutine),
    ]
    .map(|(cause, pattern)| (cause, table(pattern)))
});

/// What some frames in a row say of a wait at their end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Wait {
    /// That of the outermost function that has one: a queue is built on a condition, and that on a lock.
    cause: Option<Cause>,
    /// They hold a job, so what their callers say no longer applies.
    starts_job: bool,
    /// The functions that are not the runtime's.
    depth: u8,
}

impl Wait {
    pub fn of(name: &str, origin: Origin) -> Self {
        let known = CAUSES.iter().find(|(_, names)| names.is_match(name.as_bytes()));
        let is_own = origin == Origin::Program;
        let cause = known.map(|it| it.0).filter(|&cause| !is_own || cause == Cause::Lock);
        // Python's pool waits in `_worker` itself, and calls `_WorkItem.run` for a job.
        let is_pools_job = cause.is_none() && name.ends_with("thread.py)");
        // Go's server waits in `serve` itself, and even a library's handler is a job.
        let is_pools_job = is_pools_job || name.ends_with(".ServeHTTP");
        let depth = u8::from(origin > Origin::Runtime);
        Self { cause, starts_job: is_own || is_pools_job, depth }
    }

    pub fn then(self, callee: Self) -> Self {
        Self {
            cause: self.cause.filter(|_| !callee.starts_job).or(callee.cause),
            starts_job: self.starts_job || callee.starts_job,
            depth: self.depth.saturating_add(callee.depth),
        }
    }
}

/// Where a thread was.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub thread: u32,
    pub stack: Option<u32>,
    pub state: State,
    pub wait: Wait,
}

pub struct Idleness {
    /// Those that do next to nothing but sleep in one place.
    idle_threads: FxHashSet<u32>,
    /// By thread, the depth of the outermost place where it sleeps.
    loop_depths: FxHashMap<u32, u8>,
}

impl Idleness {
    pub fn new<'a>(all: impl Iterator<Item = (Place, &'a Thread, Total)>) -> Self {
        let (mut threads, mut sleeps) = <(FxHashMap<_, Total>, FxHashMap<_, Total>)>::default();
        let mut described = FxHashMap::default();
        for (place, thread, total) in all {
            described.insert(place.thread, thread);
            *threads.entry(place.thread).or_default() += total;
            if place.state == State::Sleeping && place.wait.cause != Some(Cause::Lock) {
                *sleeps.entry(place).or_default() += total;
            }
        }
        // While the main goroutine runs, its time is some thread's. So it is held against its process's.
        let mut lifetimes = FxHashMap::<u32, u64>::default();
        for (id, thread) in described.iter().filter(|it| !it.1.is_for_tasks()) {
            let longest = lifetimes.entry(thread.pid).or_default();
            *longest = threads[id].weight.max(*longest);
        }
        for (id, total) in threads.iter_mut().filter(|it| described[it.0].is_for_tasks()) {
            let lifetime = lifetimes.get(&described[id].pid).copied().unwrap_or(0);
            total.weight = total.weight.max((lifetime as f64 * READ_SHARE) as u64);
        }
        let share =
            |(place, total): (Place, Total)| (place, total.share_of(threads[&place.thread]));
        let sleeps: FxHashMap<Place, f64> = sleeps.into_iter().map(share).collect();
        let mut loop_depths = FxHashMap::default();
        for (place, _) in sleeps.iter().filter(|&(_, &share)| share >= MIN_LOOP_SHARE) {
            let depth = loop_depths.entry(place.thread).or_insert(MAX_LOOP_DEPTH);
            *depth = place.wait.depth.min(*depth);
        }
        let idle = sleeps.iter().filter(|&(_, &share)| share >= IDLE_SHARE);
        Self { idle_threads: idle.map(|(place, _)| place.thread).collect(), loop_depths }
    }

    /// `thread` is that of `place`.
    pub fn is_idle(&self, place: &Place, thread: &Thread) -> bool {
        // Tasks share their thread, so it says nothing that they sleep in one place: all may be stuck.
        let is_alone = !thread.is_for_tasks() || *thread.name == *task::MAIN_GOROUTINE;
        let is_in_loop = || self.loop_depths.get(&place.thread) >= Some(&place.wait.depth);
        let waits_for_work = match (place.wait.cause, place.state) {
            (Some(Cause::Goroutine), state) => state != State::Running,
            (Some(Cause::Work), State::Sleeping) => true,
            (Some(Cause::Queue), State::Sleeping) => is_alone && is_in_loop(),
            _ => false,
        };
        waits_for_work || (is_alone && self.idle_threads.contains(&place.thread))
    }
}
