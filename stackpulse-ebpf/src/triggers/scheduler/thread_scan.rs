//! A task iterator that the reader runs over all threads. It finds the long waits, and those that
//! began before the recording, without waking anything.
//!
//! <https://docs.kernel.org/bpf/bpf_iterators.html>

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use stackpulse_common::record::kind;
use stackpulse_common::wait::{Clock, occasion, stack, state, user_stack};

use super::clock;
use super::sampling_rate::{SCAN_REQUEST, request_scan};
use crate::memory::Other;
use crate::ring::{self, Ring};
use crate::task::{Kernel, Task};
use crate::{sample, target};

/// The copy of the scanned thread's clock. On the stack, it would take the room of the runtimes' loops.
#[map]
static SCANNED_CLOCK: Array<Clock> = Array::with_max_entries(1, 0);

/// Returns 1 if the ring is full, or a page is not at hand. The `read` then fails with `EAGAIN`, the reader
/// helps, and the same task comes again: see `bpf_iter_run_prog` in `kernel/bpf/bpf_iter.c`.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter.s/task")]
extern "C" fn scan_thread(context: *const u8) -> u32 {
    let task = Task(Kernel(Kernel(context).load(8)));
    u32::from(!task.0.0.is_null() && scan(task).is_none())
}

#[inline(always)]
fn scan(task: Task) -> Option<()> {
    let pid = task.pid();
    if !target::includes(task, pid) {
        return Some(());
    }
    let (now_ns, request) = (ring::now_ns(), SCAN_REQUEST.get(0)?);
    if clock::find(task).is_none() {
        open(task, now_ns);
    }
    let Some(live) = clock::find(task) else { return Some(()) };
    let copy = scanned_clock()?;
    clock::snapshot(live, copy);
    let is_new = copy.state != state::RUNNING
        && (copy.seen_ns != copy.since_ns || request.copies_again != 0);
    let is_due = is_new && now_ns.saturating_sub(copy.since_ns) >= request.least_age_ns;
    if is_new && !is_due && (copy.one_in != 1 || copy.stack != stack::COPIED) {
        request_scan();
    }
    let memory = if is_due { Other::of(task, copy.since_ns) } else { None };
    if let Some(memory) = memory {
        sample::write(Ring::of_thread_scan()?, memory, pid, false, |_| 0)?;
    }
    report(task, memory, now_ns)
}

/// Commits the stack, if one was copied from `memory`, and reports the thread's time.
///
/// It looks up the maps again. Pointers that were kept during the copy would take the stack that
/// the runtimes' loops need.
#[inline(always)]
fn report(task: Task, memory: Option<Other>, now_ns: u64) -> Option<()> {
    let (ring, request, copy) = (Ring::of_thread_scan()?, SCAN_REQUEST.get(0)?, scanned_clock()?);
    let Some(live) = clock::find(task) else { return Some(()) };
    // If the thread has run meanwhile, what was read may be torn. The hooks have timed its wait.
    let commit_if_current = |copy: &Clock, live: &Clock, kind: u8, time_ns: u64| {
        clock::is_current(copy, live).then(|| ring.commit(kind, time_ns)).is_some()
    };
    let occasion = if request.reports_all == 0 { occasion::LONG_WAIT } else { occasion::POLLED };
    if let Some(memory) = memory {
        // The reader counts all the time of the other scans.
        if request.reports_all != 0 {
            ring.charge_wait(now_ns);
        }
        memory.was_at_hand().then_some(())?;
        if commit_if_current(copy, live, kind::WAITING, now_ns) {
            clock::report(ring, task, copy, occasion, user_stack::EARLIER)?;
            if commit_if_current(copy, live, kind::REPORT, now_ns) {
                live.seen_ns = copy.since_ns;
                return Some(());
            }
        }
        // SAFETY: it is a map's value, and the reader runs one scan at a time.
        unsafe { (*SCAN_REQUEST.get_ptr_mut(0)?).changed += 1 };
    }
    // The totals are wanted also of a thread that switches faster than its stack is copied.
    if request.reports_all != 0 {
        clock::snapshot(live, copy);
        clock::report(ring, task, copy, occasion, user_stack::NONE)?;
        commit_if_current(copy, live, kind::REPORT, ring::now_ns());
    }
    Some(())
}

#[inline(always)]
fn scanned_clock<'a>() -> Option<&'a mut Clock> {
    // SAFETY: it is a map's value, and the reader runs one scan at a time.
    SCANNED_CLOCK.get_ptr_mut(0).map(|copy| unsafe { &mut *copy })
}

/// A task that is exiting may have had its last switch, and then nothing would close its clock.
///
/// The new clock is in a frame of its own, since a chain of calls may take only 512 bytes of stack.
#[inline(never)]
fn open(task: Task, now_ns: u64) {
    if task.is_exiting() {
        return;
    }
    let state = if task.is_on_cpu() { state::RUNNING } else { clock::state_of(task.state()) };
    clock::open(task, state, clock::unchanged_since(now_ns));
}
