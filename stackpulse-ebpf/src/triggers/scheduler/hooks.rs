//! The scheduler's hooks. They time every interval of every target, and copy the stacks of some waits.
//!
//! `sched_switch` fires under the run queue's lock, with interrupts off (`kernel/sched/core.c`). So
//! does `sched_wakeup`, except for a task that is still running, whose clock it leaves alone.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use stackpulse_common::record::kind;
use stackpulse_common::wait::{Clock, flag, late_copy, occasion, stack, state, user_stack};

use super::{clock, futexes, long_waits, sampling_rate, throttling};
use crate::maps::config;
use crate::memory::Current;
use crate::ring::{Ring, count_loss, now_ns};
use crate::task::{Kernel, Task};
use crate::triggers::sampler;
use crate::{sample, target};

/// Runs in the task that leaves the CPU. The arguments are `preempt`, `prev`, `next`, `prev_state`.
#[btf_tracepoint(function = "sched_switch")]
// The macro calls it. Linux 5.10 refuses a tail call in a function that returns nothing.
#[inline(always)]
fn on_switch(context: BtfTracePointContext) {
    let is_preempted = context.arg::<u64>(0) & 1 == 1;
    let (previous, next) = (Task(Kernel(context.arg(1))), Task(Kernel(context.arg(2))));
    let owes_stack =
        config!(waits.late_copy) == late_copy::AT_SYSCALL_EXIT && long_waits::set_late_copy(false);
    if target::may_include(next) {
        switch_in(next);
    }
    // The last argument came in Linux 5.18.
    let state = || if cfg!(feature = "legacy") { previous.state() } else { context.arg(3) };
    if target::may_include(previous)
        && switch_out(Task::current(), if is_preempted { 0 } else { state() }, owes_stack).is_some()
    {
        sampler::tail_call(&context);
    }
}

/// Copies the current thread's user stack: for the wait that [`on_switch`] has just begun and chosen,
/// or where it is loaded for those, for a waker or a long wait.
#[btf_tracepoint(function = "sched_switch")]
fn sample_wait(_context: BtfTracePointContext) {
    let (task, kind) = (Task::current(), config!(waits.record) as u8);
    let clock = if kind == kind::WAITING { clock::find(task) } else { None };
    let start_ns = clock.as_ref().map_or_else(now_ns, |clock| clock.since_ns);
    let written = Ring::with(|ring| {
        sample::write(ring, Current, task.pid(), false, |_| 0)?;
        ring.charge_wait(start_ns);
        ring.commit(kind, start_ns)
    });
    if let Some(clock) = written.and(clock) {
        clock.stack = stack::COPIED;
    }
}

#[btf_tracepoint(function = "sched_wakeup")]
fn on_wakeup(context: BtfTracePointContext) {
    let task = Task(Kernel(context.arg(0)));
    if !target::may_include(task) {
        return;
    }
    let clock = match clock::find(task) {
        None if clock::attached_ns().is_some() && !task.is_on_cpu() => open(task, state::SLEEPING),
        found => found,
    };
    if let Some(clock) = clock
        && clock.state != state::RUNNING
        && clock.woken_ns == 0
    {
        clock.woken_ns = now_ns();
        throttling::join_queue(task, clock);
    }
}

/// A thread's life begins with a wait for a CPU.
#[btf_tracepoint(function = "sched_wakeup_new")]
fn on_new_task(context: BtfTracePointContext) {
    let task = Task(Kernel(context.arg(0)));
    if target::includes(task, task.pid()) {
        clock::open(task, state::RUNNABLE, now_ns());
    }
}

/// A launched command becomes a target while it runs, and its first switch may be far off.
#[btf_tracepoint(function = "sched_process_exec")]
fn on_exec(_context: BtfTracePointContext) {
    let task = Task::current();
    if target::includes(task, task.pid()) {
        clock::open(task, state::RUNNING, now_ns());
    }
}

#[inline(always)]
fn switch_in(task: Task) {
    let Some(clock) = clock::find(task).or_else(|| open(task, state::RUNNABLE)) else { return };
    let now_ns = now_ns();
    let was_scanned = clock.seen_ns == clock.since_ns;
    let is_long = long_waits::is_long(task, clock, now_ns);
    sampling_rate::learn(clock.site, now_ns.saturating_sub(clock.since_ns));
    if config!(waits.wakers) != 0 {
        futexes::end_wait(task, clock);
    }
    // Whether it was chosen or not, such a wait stands for itself alone, and no other stands for it.
    if was_scanned || is_long || clock.one_in == 0 {
        clock.one_in = 1;
    }
    let is_kept = if long_waits::are_alone() {
        was_scanned || is_long
    } else {
        clock.one_in == 1 || clock.stack != stack::PASSED_OVER
    };
    if is_kept {
        let stack = match clock.stack {
            _ if was_scanned => user_stack::NONE,
            stack::COPIED => user_stack::EARLIER,
            _ if is_long && long_waits::can_copy_late(task, clock) => {
                long_waits::set_late_copy(true);
                user_stack::LATER
            }
            _ => user_stack::NONE,
        };
        // Until the switch, its kernel stack is as it left it, and has no frames of ours.
        report(task, clock, occasion::SWITCHED_IN, stack, now_ns);
    }
    let flags = if is_long { long_waits::flags_after(clock, now_ns) } else { 0 };
    clock::begin_interval(clock, state::RUNNING, flags, now_ns);
}

/// `Some` if a wait has begun whose stack is to be copied. If it `owes_stack`, the task is still in
/// the system call of a long wait, and one copy serves both.
#[inline(always)]
fn switch_out(task: Task, task_state: u32, owes_stack: bool) -> Option<()> {
    const TASK_DEAD: u32 = 0x80;
    let is_wanted = task_state & TASK_DEAD == 0 && target::includes(task, task.pid());
    let mut found = clock::find(task);
    // A thread that calls `exec` takes over its leader's id.
    if let Some(clock) = found.take_if(|clock| !is_wanted || clock.tid != task.tid()) {
        report(task, clock, occasion::ENDED, user_stack::NONE, now_ns());
        clock::close(task);
    }
    if !is_wanted {
        return None;
    }
    let clock = found.or_else(|| open_target(task, state::RUNNING))?;
    let (now_ns, flags) = (now_ns(), clock.flags & flag::AFTER_TURN);
    clock::begin_interval(clock, clock::state_of(task_state), flags, now_ns);
    clock.site = sampling_rate::site(task, clock.state);
    if clock.state == state::RUNNABLE {
        throttling::join_queue(task, clock);
    }
    if owes_stack {
        (clock.one_in, clock.stack) = (1, stack::CHOSEN);
    } else if !(long_waits::are_alone() && long_waits::can_copy_late(task, clock)) {
        sampling_rate::choose(clock, now_ns);
    }
    if config!(waits.wakers) != 0 {
        futexes::begin_wait(task, clock);
    }
    (clock.stack == stack::CHOSEN).then_some(())
}

/// `None` if the task is no target.
#[inline(always)]
fn open<'a>(task: Task, state: u32) -> Option<&'a mut Clock> {
    if target::includes(task, task.pid()) { open_target(task, state) } else { None }
}

#[inline(always)]
fn open_target<'a>(task: Task, state: u32) -> Option<&'a mut Clock> {
    let clock = clock::open(task, state, clock::unchanged_since(now_ns()));
    if clock.is_none() {
        count_loss();
    }
    clock
}

#[inline(always)]
fn report(task: Task, clock: &Clock, occasion: u32, stack: u32, now_ns: u64) {
    Ring::with(
        // Before Linux 6.0, AArch64 allows a program either calls or a tail call.
        #[cfg_attr(feature = "legacy", inline(always))]
        |ring| {
            clock::report(ring, task, clock, occasion, stack)?;
            ring.commit(kind::REPORT, now_ns)
        },
    );
}
