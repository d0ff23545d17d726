//! What a thread waits on or releases, as the names in its stack tell. The system call cannot:
//! Rust's mutexes and glibc's condition variables sleep with the same operation.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::profile::origin::table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum LockKind {
    Mutex,
    RwLock,
    RustRwLock,
    ParkingLot,
    JavaMonitor,
    JavaLock,
    PythonLock,
    Gil,
    GoMutex,
    LwLock,
    /// PostgreSQL's lock on a table, a row or a transaction.
    HeavyweightLock,
    Malloc,
    FileLock,
    PthreadCondition,
    Condition,
    Semaphore,
    /// All that is known of a lock in stripped code.
    Futex,
    /// A queue, a future or the like.
    Handover,
    /// The end of a thread or a process.
    Join,
    /// Of a waker: it ended the wait by force.
    Signal,
}

impl LockKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mutex => "mutex",
            Self::RwLock | Self::RustRwLock => "rwlock",
            Self::ParkingLot => "parking_lot lock",
            Self::JavaMonitor => "monitor",
            Self::JavaLock => "java.util.concurrent lock",
            Self::PythonLock => "Python lock",
            Self::Gil => "GIL",
            Self::GoMutex => "Go mutex",
            Self::LwLock => "LWLock",
            Self::HeavyweightLock => "heavyweight lock",
            Self::Malloc => "malloc arena",
            Self::FileLock => "file lock",
            Self::PthreadCondition | Self::Condition => "condition variable",
            Self::Semaphore => "semaphore",
            Self::Futex => "futex",
            Self::Handover => "queue",
            Self::Join => "join",
            Self::Signal => "signal",
        }
    }

    /// Whether threads hold it, so that a wait for it is never one for work.
    pub fn is_held(self) -> bool {
        self < Self::PthreadCondition
    }

    pub fn is_lock(self) -> bool {
        self < Self::Handover
    }

    /// Whether the recorder can ask a runtime what the lock is called.
    pub(super) fn is_named_by_runtime(self) -> bool {
        matches!(self, Self::JavaMonitor | Self::JavaLock | Self::LwLock | Self::HeavyweightLock)
    }

    /// Whether each waiter sleeps on a word of its own, or on none, so that no address tells the lock.
    fn parks(self) -> bool {
        (Self::ParkingLot..=Self::JavaLock).contains(&self)
            || (Self::Gil..=Self::HeavyweightLock).contains(&self)
    }
}

/// The functions that take, wait for or release each kind. The first that matches counts.
const FUNCTIONS: [(LockKind, &str); 19] = [
    (
        LockKind::Join,
        r"pthread_\w*join | ^(__)?(waitpid|wait4|waitid)$ | JoinHandle.*join | ^std::thread::scoped::scope
        | ^java\.lang\.Thread\.join | \.awaitTermination$ | jni_DestroyJavaVM | Threads::destroy_vm
        | \b(join|_shutdown)\ \(threading\.py | \bshutdown\ \(.*thread\.py | ^Thread\#(join|value)$",
    ),
    (
        LockKind::Handover,
        r"^std::(sync::mp[sm]c::|thread::.*park) | ^crossbeam_channel:: | ^rayon_core::(sleep|latch)::
        | ^tokio::runtime::.*park | std::__future_base | __atomic_futex_unsigned | pthread_barrier_wait
        | ^java\.util\.concurrent\.(FutureTask\.(get|awaitDone)|CountDownLatch|SynchronousQueue|LinkedTransferQueue)
        | CompletableFuture\.(get|join) | ForkJoinPool.*awaitWork | ^java\.lang\.Thread\.sleep
        | SimpleQueue_(get|put) | ^_worker\ \(.*thread\.py | ^runtime\.(note|futex)
        | ^java\.util\.concurrent\.locks\.LockSupport\.(un)?park",
    ),
    (LockKind::PthreadCondition, r"pthread_cond_(\w*wait|signal|broadcast)"),
    (
        LockKind::Condition,
        r"\bCondvar>?::(wait|notify) | ConditionObject\.(await|signal) | ^java\.lang\.Object\.(wait|notify)
        | \b(wait|wait_for|notify|notify_all)\ \(threading\.py | ^sync\.\(\*Cond\)\.Wait
        | ^ConditionVariable(\w*Sleep|Signal|Broadcast)$",
    ),
    (LockKind::ParkingLot, r"^<?(parking_lot|lock_api)::"),
    (LockKind::RustRwLock, r"^<?std::\S*rwlock\S*RwLock"),
    (LockKind::RwLock, r"pthread_rwlock_\w*lock"),
    (
        LockKind::Mutex,
        r"pthread_mutex_\w*lock | ^(__)?mtx_\w*lock | ^<?std::\S*(mutex|futex)\S*Mutex",
    ),
    (
        LockKind::JavaMonitor,
        r"ObjectMonitor::(enter|exit) | ObjectSynchronizer::(\w+_)?(enter|exit)
        | complete_monitor_(un)?locking | \bmonitor(enter|exit)",
    ),
    (LockKind::JavaLock, r"^java\.util\.concurrent\.locks\.(Reentrant(ReadWrite)?|Stamped)Lock"),
    (
        LockKind::PythonLock,
        r"PyThread_(acquire|release)_lock | ^_thread_(RLock|lock)_ | ^rlock_(acquire|release)
        | ^_?Py(Recursive)?Mutex_\w*(Lock|Unlock)",
    ),
    (LockKind::GoMutex, r"^(internal/)?sync\.\(\*(RW)?Mutex\)\.R?Lock"),
    (
        LockKind::LwLock,
        r"^LWLock(Acquire|WaitFor|Release|UpdateVar|Wakeup) | ^PGSemaphore(Lock|Unlock)$",
    ),
    (
        LockKind::HeavyweightLock,
        r"^(Lock(Acquire|Release)\w*|(Lock|Unlock)(Tuple|Relation\w*)|XactLockTableWait|WaitOnLock)$
        | ^(Proc(Sleep|Wakeup|LockWakeup|ReleaseLocks)|CleanUpLock|SetLatch)$",
    ),
    (LockKind::Malloc, r"^(__libc_)?(malloc|calloc|realloc|free)$"),
    (LockKind::FileLock, r"^(__)?(flock|lockf(64)?)$"),
    (
        LockKind::Semaphore,
        r"^(__new_|__)?sem_(\w*wait|post) | ^java\.util\.concurrent\.Semaphore\.
        | \b(acquire|release)\ \(threading\.py",
    ),
    (LockKind::Futex, r"^futex_wake$"),
    (LockKind::Signal, r"^(zap_other_threads|do_group_exit|complete_signal)$"),
];

static KINDS: LazyLock<[(LockKind, Regex); 19]> =
    LazyLock::new(|| FUNCTIONS.map(|(kind, pattern)| (kind, table(pattern))));

/// Below these a thread sleeps on a word of its own, whatever it waits for.
static PARKERS: LazyLock<Regex> = LazyLock::new(|| {
    table(
        r"^<?parking_lot | ParkingLot_Park | ^java\. | \(threading\.py | ^sync\. | ^ConditionVariable",
    )
});

/// What some frames in a row say of the primitive at their end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Primitive {
    /// That of the outermost function that has one: a monitor is built on a condition variable.
    pub kind: Option<LockKind>,
    /// The word that the thread sleeps on is not the lock's.
    pub is_parked: bool,
    /// They hold the program's own code, so what their callers say no longer applies.
    has_own_code: bool,
}

impl Primitive {
    pub(in crate::profile) fn of(function: &str, is_own: bool) -> Self {
        let name = function.as_bytes();
        let kind = KINDS.iter().find(|(_, names)| names.is_match(name)).map(|it| it.0);
        let is_parked = kind.is_some_and(LockKind::parks) || PARKERS.is_match(name);
        // What a library has linked into the program counts as the program's, by its paths.
        Self { kind, is_parked, has_own_code: is_own && kind.is_none() && !is_parked }
    }

    pub(in crate::profile) fn then(self, callee: Self) -> Self {
        if callee.has_own_code {
            return callee;
        }
        let kind = self.kind.or(callee.kind);
        // `Thread.run` is at the root of each Java stack, and says nothing of a native lock in it.
        let is_parked = callee.is_parked || (self.is_parked && self.kind.is_some());
        Self { kind, is_parked, ..self }
    }

    pub(super) fn has_own_code(self) -> bool {
        self.has_own_code
    }
}

#[cfg(test)]
mod tests {
    use super::LockKind::*;
    use super::Primitive;

    /// The stacks are from the root. A `*` marks what counts as the program's own code.
    #[test]
    fn the_outermost_primitive_below_the_programs_code_tells_the_kind() {
        for (stack, kind, is_parked) in [
            ("*main|pthread_mutex_lock|__lll_lock_wait", Some(Mutex), false),
            ("*main|__pthread_rwlock_wrlock_full64|pthread_rwlock_wrlock", Some(RwLock), false),
            ("*main|read", None, false),
            ("*a|std::sys::sync::mutex::futex::Mutex::lock_contended", Some(Mutex), false),
            ("*a|std::sys::sync::rwlock::futex::RwLock::write_contended", Some(RustRwLock), false),
            ("*a|std::sync::poison::condvar::Condvar::wait", Some(Condition), false),
            ("*a|*parking_lot::raw_mutex::RawMutex::lock_slow|syscall", Some(ParkingLot), true),
            ("*a|*parking_lot::condvar::Condvar::wait_until_internal", Some(Condition), true),
            (
                "*a|ObjectMonitor::enter|PlatformEvent::park|pthread_cond_wait",
                Some(JavaMonitor),
                true,
            ),
            (
                "*a|java.lang.Object.wait|ObjectMonitor::wait|pthread_cond_wait",
                Some(Condition),
                true,
            ),
            ("java.lang.Thread.run|*a|pthread_mutex_lock", Some(Mutex), false),
            ("*a|PyThread_acquire_lock_timed|sem_wait", Some(PythonLock), false),
            ("*a|_PyMutex_LockTimed|_PyParkingLot_Park|sem_wait", Some(PythonLock), true),
            ("*a|Thread.join (threading.py)|PyThread_acquire_lock_timed", Some(Join), true),
            ("_worker (thread.py)|*job|PyThread_acquire_lock_timed", Some(PythonLock), false),
            ("*XLogFlush|*LWLockAcquireOrWait|*PGSemaphoreLock|sem_wait", Some(LwLock), true),
            ("*heap_update|*XactLockTableWait|*ProcSleep|WaitLatch", Some(HeavyweightLock), true),
        ] {
            let frames = stack.split('|');
            let frames = frames.map(|it| Primitive::of(it.trim_matches('*'), it.starts_with('*')));
            let found = frames.fold(Primitive::default(), Primitive::then);
            assert_eq!((found.kind, found.is_parked), (kind, is_parked), "{stack}");
        }
    }
}
