//! The scheduler's hooks. They time every spell of every target, and copy the stacks of some waits.

use aya_ebpf::helpers::bpf_ktime_get_ns;
use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use stackpulse_common::record::kind;
use stackpulse_common::wait::{Clock, occasion, state};

use crate::memory::Current;
use crate::ring::Ring;
use crate::task::{Kernel, Task};
use crate::{clock, instruction, odds, sample, target};

/// Runs in the task that leaves, with interrupts off.
#[btf_tracepoint(function = "sched_switch")]
fn on_switch(context: BtfTracePointContext) {
    let is_preempted = context.arg::<u64>(0) & 1 == 1;
    let (previous, next) = (Task(Kernel(context.arg(1))), Task(Kernel(context.arg(2))));
    if target::may_include(next) {
        arrive(next);
    }
    if target::may_include(previous) {
        leave(Task::current(), if is_preempted { 0 } else { context.arg(3) });
    }
}

#[btf_tracepoint(function = "sched_wakeup")]
fn on_wakeup(context: BtfTracePointContext) {
    let task = Task(Kernel(context.arg(0)));
    if target::may_include(task)
        && let Some(clock) = clock::find(task)
        && clock.state != state::RUNNING
        && clock.woken_ns == 0
    {
        clock.woken_ns = now();
    }
}

#[inline(always)]
fn now() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { bpf_ktime_get_ns() }
}

#[inline(always)]
fn arrive(task: Task) -> Option<()> {
    let ring = Ring::of_cpu()?;
    let Some(clock) = clock::find(task) else {
        if target::includes(task, task.pid()) {
            clock::open(ring, task, state::RUNNING, now());
        }
        return None;
    };
    let now_ns = now();
    let was_seen = clock.seen_ns == clock.since_ns;
    if was_seen || clock.odds != 0 {
        // Until the switch, its kernel stack is as it left it, and has no frames of ours.
        clock::report(ring, task, clock, occasion::ARRIVED, !was_seen)
            .and_then(|()| ring.commit(kind::REPORT, now_ns));
    }
    odds::learn(clock.site, now_ns.wrapping_sub(clock.since_ns));
    begin_spell(clock, state::RUNNING, now_ns);
    Some(())
}

#[inline(always)]
fn leave(task: Task, task_state: u32) -> Option<()> {
    const TASK_DEAD: u32 = 0x80;
    let (ring, pid) = (Ring::of_cpu()?, task.pid());
    let is_wanted = task_state & TASK_DEAD == 0 && target::includes(task, pid);
    let clock = match clock::find(task) {
        None if is_wanted => clock::open(ring, task, state::RUNNING, now())?,
        found => found?,
    };
    let now_ns = now();
    // A thread that calls `exec` takes over its leader's id.
    if !is_wanted || clock.tid != task.tid() {
        clock::report(ring, task, clock, occasion::ENDED, false)
            .and_then(|()| ring.commit(kind::REPORT, now_ns));
        clock::close(task);
        return None;
    }
    begin_spell(clock, clock::state_of(task_state), now_ns);
    clock.site = odds::site(task, clock.state);
    let odds = odds::draw(clock.site, now_ns)?;
    sample::write(ring, Current, pid, false, |_| 0)?;
    ring.commit(kind::WAITING, now_ns)?;
    clock.odds = odds;
    Some(())
}

#[inline(always)]
fn begin_spell(clock: &mut Clock, state: u32, now_ns: u64) {
    let [first, queued] = clock.spell(now_ns);
    clock.since_ns = now_ns;
    // A visit that reads the new totals must see that the spell has changed.
    instruction::barrier();
    clock.totals[clock.state as usize % 4] += first;
    clock.totals[state::RUNNABLE as usize] += queued;
    (clock.state, clock.woken_ns, clock.odds) = (state, 0, 0);
}
