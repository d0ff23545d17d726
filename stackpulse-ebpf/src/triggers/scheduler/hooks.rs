//! The scheduler's hooks. They time every interval of every target, and copy the stacks of some waits.
//!
//! `sched_switch` fires under the run queue's lock, with interrupts off (`kernel/sched/core.c`). So
//! does `sched_wakeup`, except for a task that is still running, whose clock it leaves alone.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use stackpulse_common::record::kind;
use stackpulse_common::wait::{Clock, occasion, state};

use super::{clock, sampling_rate};
use crate::memory::Current;
use crate::ring::{Ring, count_loss, now_ns};
use crate::task::{Kernel, Task};
use crate::triggers::sampler;
use crate::{sample, target};

/// Runs in the task that leaves the CPU. The arguments are `preempt`, `prev`, `next`, `prev_state`.
#[btf_tracepoint(function = "sched_switch")]
fn on_switch(context: BtfTracePointContext) {
    let is_preempted = context.arg::<u64>(0) & 1 == 1;
    let (previous, next) = (Task(Kernel(context.arg(1))), Task(Kernel(context.arg(2))));
    if target::may_include(next) {
        switch_in(next);
    }
    if target::may_include(previous)
        && switch_out(Task::current(), if is_preempted { 0 } else { context.arg(3) }).is_some()
    {
        sampler::tail_call(&context);
    }
}

/// Copies the user stack of the wait that [`on_switch`] has just begun and chosen.
#[btf_tracepoint(function = "sched_switch")]
fn sample_wait(_context: BtfTracePointContext) {
    let task = Task::current();
    let Some(clock) = clock::find(task) else { return };
    let written = Ring::with(|ring| {
        sample::write(ring, Current, task.pid(), false, |_| 0)?;
        ring.commit(kind::WAITING, clock.since_ns)
    });
    if written.is_none() {
        clock.one_in = 0;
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
        clock.woken_ns = now_ns();
    }
}

#[inline(always)]
fn switch_in(task: Task) {
    let Some(clock) = clock::find(task) else {
        if target::includes(task, task.pid()) {
            open_running(task);
        }
        return;
    };
    let now_ns = now_ns();
    let was_scanned = clock.seen_ns == clock.since_ns;
    if was_scanned || clock.one_in != 0 {
        // Until the switch, its kernel stack is as it left it, and has no frames of ours.
        report(task, clock, occasion::SWITCHED_IN, !was_scanned, now_ns);
    }
    sampling_rate::learn(clock.site, now_ns.wrapping_sub(clock.since_ns));
    clock::begin_interval(clock, state::RUNNING, now_ns);
}

/// `Some` if a wait has begun whose stack is to be copied.
#[inline(always)]
fn switch_out(task: Task, task_state: u32) -> Option<()> {
    const TASK_DEAD: u32 = 0x80;
    let is_wanted = task_state & TASK_DEAD == 0 && target::includes(task, task.pid());
    let clock = match clock::find(task) {
        None if is_wanted => open_running(task)?,
        found => found?,
    };
    let now_ns = now_ns();
    // A thread that calls `exec` takes over its leader's id.
    if !is_wanted || clock.tid != task.tid() {
        report(task, clock, occasion::ENDED, false, now_ns);
        clock::close(task);
        return None;
    }
    clock::begin_interval(clock, clock::state_of(task_state), now_ns);
    clock.site = sampling_rate::site(task, clock.state);
    clock.one_in = sampling_rate::choose(clock.site, now_ns)?;
    Some(())
}

#[inline(always)]
fn open_running<'a>(task: Task) -> Option<&'a mut Clock> {
    let clock = clock::open(task, state::RUNNING, now_ns());
    if clock.is_none() {
        count_loss();
    }
    clock
}

#[inline(always)]
fn report(task: Task, clock: &Clock, occasion: u32, has_stack: bool, now_ns: u64) {
    Ring::with(|ring| {
        clock::report(ring, task, clock, occasion, has_stack)?;
        ring.commit(kind::REPORT, now_ns)
    });
}
