//! Who ends a wait. All is decided before anything is copied, so most wake-ups cost a table lookup.
//!
//! `sched_waking` fires in the waker, which `sched_wakeup` need not. Interrupts are off, unless a task
//! wakes itself: see `try_to_wake_up` in `kernel/sched/core.c`.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::{bpf_get_prandom_u32, bpf_get_stack};
use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use stackpulse_common::record::kind;
use stackpulse_common::wait::{Clock, stack, state};
use stackpulse_common::wake::{Futex, Wake, waker};

use super::futexes::{self, RESOLUTION, Release};
use super::sampling_rate::Allowance;
use super::{clock, long_waits};
use crate::ring::{Ring, now_ns};
use crate::sample::KernelStack;
use crate::target;
use crate::task::{Kernel, Task};
use crate::triggers::sampler;

/// Goes on in the sampler, which copies the waker's user stack, only if the waker is a target.
#[btf_tracepoint(function = "sched_waking")]
fn on_waking(context: BtfTracePointContext) {
    let woken = Task(Kernel(context.arg(0)));
    if target::may_include(woken) && record(&context, woken) == Some(waker::TARGET) {
        sampler::tail_call(&context);
    }
}

/// Returns [`Wake::waker`] if it has written one.
#[inline(always)]
fn record(context: &BtfTracePointContext, woken: Task) -> Option<u32> {
    let (clock, task) = (clock::find(woken)?, Task::current());
    let is_asleep = matches!(clock.state, state::SLEEPING | state::DISK_WAIT);
    if !is_asleep || clock.woken_ns != 0 || task.0.0 == woken.0.0 {
        return None;
    }
    let now_ns = now_ns();
    let futex =
        if futexes::is_in_call(task) { futexes::of(woken, clock) } else { Futex::default() };
    let release = if futex.address == 0 {
        Release::default()
    } else {
        futexes::release(futex, clock, now_ns)
    };
    let is_kept = is_kept(woken, clock, now_ns);
    if !is_kept && !release.leaves_sleepers {
        return None;
    }
    let allowance = Allowance::at(now_ns)?;
    let gap_ns = if is_kept { 0 } else { draw(release, allowance.sure_ns)? };
    allowance.spend(now_ns);

    let (pid, since_ns, woken) = (task.pid(), clock.since_ns, clock.tid);
    let waker = match task.start_stack() {
        _ if target::includes(task, pid) => waker::TARGET,
        Some(_) => waker::OUTSIDER,
        None => waker::KERNEL_THREAD,
    };
    Ring::with(
        // Before Linux 6.0, AArch64 allows a program either calls or a tail call.
        #[inline(always)]
        |ring| {
            ring.begin(size_of::<(Wake, KernelStack)>() as u64)?;
            let (comm, tid, held_ns) = (task.comm(), task.tid(), release.held_ns);
            *ring.push()? = Wake { since_ns, futex, held_ns, gap_ns, comm, pid, tid, woken, waker };
            // Also without kernel frames in the recording: they tell a thread from an interrupt.
            let to = ring.at::<KernelStack>(ring.scratch().cursor)?.as_mut_ptr().cast();
            // SAFETY: the length is the buffer's.
            let len =
                unsafe { bpf_get_stack(context.as_ptr(), to, size_of::<KernelStack>() as u32, 0) };
            ring.scratch().cursor += len.max(0) as u64;
            ring.charge_wait(now_ns);
            ring.commit(kind::WAKE, now_ns)
        },
    )?;
    Some(waker)
}

/// Whether the wait will be in the recording with its stack.
#[inline(always)]
fn is_kept(task: Task, clock: &Clock, now_ns: u64) -> bool {
    clock.stack != stack::PASSED_OVER
        || clock.seen_ns == clock.since_ns
        || long_waits::is_long(task, clock, now_ns)
}

/// Whether to copy a release for the sake of those that sleep on, and if so its [`Wake::gap_ns`].
/// Any of their waits may turn out long, so some are copied even if none was chosen.
#[inline(always)]
fn draw(release: Release, sure_ns: u64) -> Option<u64> {
    let gap_ns = (long_waits::least_ns() / RESOLUTION).max(sure_ns).min(release.watched_gap_ns);
    // SAFETY: the helper has no preconditions.
    let lot = u64::from(unsafe { bpf_get_prandom_u32() } >> 12);
    ((gap_ns * lot) >> 20 < release.held_ns).then_some(gap_ns)
}
