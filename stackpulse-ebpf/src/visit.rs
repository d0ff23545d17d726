//! A visit to every thread, made by the reader. It finds the long waits, and those that began
//! before the recording, without waking anything.

use aya_ebpf::helpers::bpf_ktime_get_ns;
use stackpulse_common::record::kind;
use stackpulse_common::wait::{Clock, occasion, state};

use crate::maps::{VISIT, config};
use crate::memory::Other;
use crate::ring::Ring;
use crate::task::{Kernel, Task};
use crate::{clock, instruction, odds, sample, target};

/// Returns 1 if the ring is full. The reader then drains it, and the same task comes again.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter.s/task")]
extern "C" fn on_visit(context: *const u8) -> u32 {
    let task = Task(Kernel(context).follow(8));
    u32::from(!task.0.0.is_null() && visit(task).is_none())
}

#[inline(always)]
fn visit(task: Task) -> Option<()> {
    let pid = task.pid();
    if !target::includes(task, pid) {
        return Some(());
    }
    // SAFETY: the helper has no preconditions.
    let now_ns = unsafe { bpf_ktime_get_ns() };
    let (ring, wishes) = (Ring::get(config!(visit_ring))?, *VISIT.get(0)?);
    let Some(live) = clock::find(task).or_else(|| open(ring, task, now_ns)) else {
        return Some(());
    };
    let copy: Clock = *live;
    let is_new =
        copy.state != state::RUNNING && (copy.seen_ns != copy.since_ns || wishes.repeats != 0);
    let is_due = is_new && now_ns.saturating_sub(copy.since_ns) >= wishes.least_age_ns;
    if is_new && !is_due && copy.odds != 1 {
        odds::want_visit();
    }
    // If the thread has run meanwhile, what was read may be torn. The hooks have timed its wait.
    let commit_if_still = |live: &Clock, kind: u32| {
        instruction::barrier();
        (live.since_ns == copy.since_ns).then(|| ring.commit(kind, now_ns)).is_some()
    };
    if is_due {
        sample::write(ring, Other(task), pid, false, |_| 0)?;
        if !commit_if_still(live, kind::WAITING) {
            return Some(());
        }
    }
    if is_due || wishes.polls != 0 {
        let occasion = if wishes.polls == 0 { occasion::SEEN } else { occasion::POLLED };
        clock::report(ring, task, &copy, occasion, is_due)?;
        if commit_if_still(live, kind::REPORT) && is_due {
            live.seen_ns = copy.since_ns;
        }
    }
    Some(())
}

/// A task that is exiting may have had its last switch, and then nothing would close its clock.
#[inline(always)]
fn open<'a>(ring: Ring, task: Task, now_ns: u64) -> Option<&'a mut Clock> {
    if task.is_exiting() {
        return None;
    }
    let state = if task.is_on_cpu() { state::RUNNING } else { clock::state_of(task.state()) };
    clock::open(ring, task, state, now_ns)
}
