//! A task iterator that the reader runs over all threads. It finds the long waits, and those that
//! began before the recording, without waking anything.
//!
//! <https://docs.kernel.org/bpf/bpf_iterators.html>

use stackpulse_common::record::kind;
use stackpulse_common::wait::{Clock, occasion, state};

use super::clock;
use super::sampling_rate::{SCAN_REQUEST, request_scan};
use crate::memory::Other;
use crate::ring::{Ring, now_ns};
use crate::task::{Kernel, Task};
use crate::{sample, target};

/// Returns 1 if the ring is full. The `read` then fails with `EAGAIN`, the reader drains the ring,
/// and the same task comes again: see `bpf_iter_run_prog` in `kernel/bpf/bpf_iter.c`.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter.s/task")]
extern "C" fn scan_thread(context: *const u8) -> u32 {
    let task = Task(Kernel(context).follow(8));
    u32::from(!task.0.0.is_null() && scan(task).is_none())
}

#[inline(always)]
fn scan(task: Task) -> Option<()> {
    let pid = task.pid();
    if !target::includes(task, pid) {
        return Some(());
    }
    let (now_ns, ring, request) = (now_ns(), Ring::of_thread_scan()?, *SCAN_REQUEST.get(0)?);
    let Some(live) = clock::find(task).or_else(|| open(task, now_ns)) else {
        return Some(());
    };
    let copy = clock::snapshot(live);
    let is_new = copy.state != state::RUNNING
        && (copy.seen_ns != copy.since_ns || request.copies_again != 0);
    let is_due = is_new && now_ns.saturating_sub(copy.since_ns) >= request.least_age_ns;
    if is_new && !is_due && copy.one_in != 1 {
        request_scan();
    }
    // If the thread has run meanwhile, what was read may be torn. The hooks have timed its wait.
    let commit_if_current = |live: &Clock, kind: u16| {
        clock::is_current(&copy, live).then(|| ring.commit(kind, now_ns)).is_some()
    };
    if is_due {
        sample::write(ring, Other(task), pid, false, |_| 0)?;
        if !commit_if_current(live, kind::WAITING) {
            return Some(());
        }
    }
    if is_due || request.reports_all != 0 {
        let occasion =
            if request.reports_all == 0 { occasion::LONG_WAIT } else { occasion::POLLED };
        clock::report(ring, task, &copy, occasion, is_due)?;
        if commit_if_current(live, kind::REPORT) && is_due {
            live.seen_ns = copy.since_ns;
        }
    }
    Some(())
}

/// A task that is exiting may have had its last switch, and then nothing would close its clock.
#[inline(always)]
fn open<'a>(task: Task, now_ns: u64) -> Option<&'a mut Clock> {
    if task.is_exiting() {
        return None;
    }
    let state = if task.is_on_cpu() { state::RUNNING } else { clock::state_of(task.state()) };
    clock::open(task, state, now_ns)
}
