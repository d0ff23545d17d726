//! A job's result, and values that only a worker may drop.

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::pool::{JobId, Lane, Workers};
use super::watchdog::DEADLINE;
use crate::sys::sync::{lock, unpoisoned};

/// How often one who waits for a task checks whether it has stalled.
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// Why a task has no result yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unready {
    /// Ask again soon.
    Pending,
    /// It has missed its deadline, so go on without it. It may still end.
    Stalled,
}

/// The work that this comes from must be repeated soon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending;

impl Unready {
    /// `Ok` once it is time to go on without the result.
    pub fn give_up(self) -> Result<(), Pending> {
        if self == Self::Stalled { Ok(()) } else { Err(Pending) }
    }
}

struct Slot<T> {
    result: Mutex<Option<std::thread::Result<T>>>,
    is_filled: Condvar,
}

/// A job on a worker. To drop it cancels the job, unless that has started.
pub struct Task<T> {
    workers: Workers,
    id: JobId,
    slot: Arc<Slot<T>>,
    has_ended: bool,
}

impl<T: Send + 'static> Task<T> {
    pub fn start(workers: &Workers, lane: Lane, job: impl FnOnce() -> T + Send + 'static) -> Self {
        let slot = Arc::new(Slot { result: Mutex::new(None), is_filled: Condvar::new() });
        let theirs = slot.clone();
        let id = workers.submit(lane, move || {
            let result = catch_unwind(AssertUnwindSafe(job));
            *lock(&theirs.result) = Some(result);
            theirs.is_filled.notify_one();
        });
        Self { workers: workers.clone(), id, slot, has_ended: false }
    }

    /// The result, once, if it comes within `timeout`. A job's panic goes on here.
    pub fn poll(&mut self, timeout: Duration) -> Result<T, Unready> {
        self.take(timeout).ok_or_else(|| {
            if self.workers.has_slept(self.id, DEADLINE) {
                Unready::Stalled
            } else {
                Unready::Pending
            }
        })
    }

    /// Waits for as long as the job makes progress. `None` if it has stalled.
    pub fn wait(&mut self) -> Option<T> {
        self.wait_until_asleep(DEADLINE)
    }

    /// The same, but gives up once the job has slept for `time`.
    pub fn wait_until_asleep(&mut self, time: Duration) -> Option<T> {
        let mut result = self.take(Duration::ZERO);
        while result.is_none() && !self.workers.has_slept(self.id, time) {
            result = self.take(LOOK_EVERY);
        }
        result
    }

    fn take(&mut self, timeout: Duration) -> Option<T> {
        let guard = lock(&self.slot.result);
        let waited = self.slot.is_filled.wait_timeout_while(guard, timeout, |it| it.is_none());
        let result = unpoisoned(waited).0.take()?;
        self.has_ended = true;
        Some(result.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        if !self.has_ended {
            self.workers.cancel(self.id);
        }
    }
}

/// A descriptor that a worker has opened, and that a worker closes, whoever drops it last. Closing
/// can block too: FUSE and NFS ask their server, and a namespace's last user unmounts what is in it.
pub struct ClosedByWorker<T: Send + 'static> {
    value: Option<T>,
    opened_by: Option<(Workers, Lane)>,
}

impl<T: Send + 'static> From<T> for ClosedByWorker<T> {
    fn from(value: T) -> Self {
        Self { value: Some(value), opened_by: Workers::current() }
    }
}

impl<T: Send + 'static> Deref for ClosedByWorker<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("it is only taken to be dropped")
    }
}

impl<T: Send + 'static> Drop for ClosedByWorker<T> {
    fn drop(&mut self) {
        if let Some((workers, lane)) = self.opened_by.take()
            && Workers::current().is_none_or(|(_, current)| current != lane)
        {
            let value = self.value.take();
            workers.submit(lane, move || drop(value));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Sender, channel};

    use super::*;

    const HUNG: Lane = Lane::Device(0, 1);

    /// A task that blocks until the sender is dropped.
    fn blocked(workers: &Workers) -> (Task<()>, Sender<()>) {
        let (release, released) = channel();
        (Task::start(workers, HUNG, move || _ = released.recv()), release)
    }

    #[test]
    fn a_job_runs_in_another_process_that_shares_our_descriptors() {
        let workers = Workers::new(c"test", None);
        let open = || (std::process::id(), std::fs::File::open("/proc/version").unwrap());
        let (pid, file) = Task::start(&workers, HUNG, open).wait().unwrap();
        assert_ne!(pid, std::process::id());
        assert!(std::io::read_to_string(file).unwrap().starts_with("Linux"));
        while std::fs::exists(format!("/proc/{pid}")).unwrap() {
            workers.finish();
        }
    }

    #[test]
    fn a_hung_lane_stalls_its_own_jobs_only_and_may_recover() {
        let workers = Workers::new(c"test", None);
        let (mut tasks, releases): (Vec<_>, Vec<_>) = (0..100).map(|_| blocked(&workers)).unzip();
        assert_eq!(Task::start(&workers, Lane::Process(1), || 7).wait(), Some(7));
        assert!(tasks.iter_mut().all(|task| task.wait().is_none()));
        drop(releases);
        assert!(tasks.iter_mut().all(|task| task.poll(Duration::from_mins(10)).is_ok()));
    }

    #[test]
    fn a_job_that_computes_is_never_stalled() {
        let start = std::time::Instant::now();
        let spin = move || while start.elapsed() < Duration::from_millis(1500) {};
        assert_eq!(Task::start(&Workers::new(c"test", None), HUNG, spin).wait(), Some(()));
    }

    #[test]
    fn what_a_worker_opened_is_dropped_by_one() {
        struct Tell(Sender<u32>);
        impl Drop for Tell {
            fn drop(&mut self) {
                self.0.send(std::process::id()).unwrap();
            }
        }
        let (tell, told) = channel();
        let open = || ClosedByWorker::from(Tell(tell));
        drop(Task::start(&Workers::new(c"test", None), HUNG, open).wait());
        assert_ne!(told.recv().unwrap(), std::process::id());
    }
}
