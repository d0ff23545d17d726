//! Each target thread's clock, and the record that reports it.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::helpers::generated::bpf_get_task_stack;
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use stackpulse_common::wait::{CHANGING, Clock, MAX_THREADS, Report, stack, state, user_stack};
use stackpulse_common::wake::Futex;

use super::sampling_rate::SCAN_REQUEST;
use super::{futexes, throttling};
use crate::arch;
use crate::instruction::{read_barrier, store_in_order};
use crate::maps::config;
use crate::ring::Ring;
use crate::sample::KernelStack;
use crate::task::Task;

/// By the task's address. It is allocated whole, since the hooks hold a run queue's lock.
#[map]
static CLOCKS: HashMap<u64, Clock> = HashMap::with_max_entries(MAX_THREADS, 0);

#[inline(always)]
pub fn find<'a>(task: Task) -> Option<&'a mut Clock> {
    // SAFETY: the hooks hold the lock of the task's run queue. A thread scan writes a field of its
    // own, and reads through `snapshot`.
    CLOCKS.get_ptr_mut(task.0.0 as u64).map(|clock| unsafe { &mut *clock })
}

/// For a task that has been in `state` since `since_ns`. `None` if there are too many threads.
#[inline(always)]
pub fn open<'a>(task: Task, state: u32, since_ns: u64) -> Option<&'a mut Clock> {
    let (pid, tid) = (task.pid(), task.tid());
    let clock = Clock { opened_ns: since_ns, since_ns, pid, tid, state, ..Clock::default() };
    let _ = CLOCKS.insert(task.0.0 as u64, clock, BPF_NOEXIST.into());
    find(task)
}

/// Since when a target without a clock has been as it is. At the start of a recording, that is since
/// the hooks were attached: any switch would have opened one. Later it has only just become a target.
#[inline(always)]
pub fn unchanged_since(now_ns: u64) -> u64 {
    attached_ns().map_or(now_ns, |attached_ns| attached_ns.min(now_ns))
}

/// `None` once the first scan has given every target a clock.
#[inline(always)]
pub fn attached_ns() -> Option<u64> {
    Some(SCAN_REQUEST.get(0)?.attached_ns).filter(|&attached_ns| attached_ns != 0)
}

/// Adds the interval that ends now to the totals, and starts one in `state`.
#[inline(always)]
pub fn begin_interval(clock: &mut Clock, state: u32, flags: u16, now_ns: u64) {
    let [first, queued] = clock.interval(now_ns);
    // SAFETY: the clock is a map's value.
    unsafe { store_in_order(&raw mut clock.since_ns, CHANGING) };
    clock.totals[clock.state as usize % 4] += first;
    clock.totals[state::RUNNABLE as usize] += queued;
    if clock.one_in > 1 {
        clock.by_chance[clock.state as usize % 4] += first;
        clock.by_chance[state::RUNNABLE as usize] += queued;
    }
    (clock.state, clock.woken_ns, clock.one_in, clock.stack) = (state, 0, 0, stack::PASSED_OVER);
    clock.flags = flags;
    // SAFETY: as above.
    unsafe { store_in_order(&raw mut clock.since_ns, now_ns) };
}

/// Copies a clock that another CPU may be changing. The copy is whole if [`is_current`] says so later.
/// It is not returned, which would take room for a second one on the stack.
#[inline(always)]
pub fn snapshot(live: &Clock, copy: &mut Clock) {
    let since_ns = since_ns(live);
    read_barrier();
    *copy = *live;
    copy.since_ns = since_ns;
}

/// Whether no interval has begun since the start of the [`snapshot`].
#[inline(always)]
pub fn is_current(snapshot: &Clock, live: &Clock) -> bool {
    read_barrier();
    snapshot.since_ns != CHANGING && since_ns(live) == snapshot.since_ns
}

#[inline(always)]
fn since_ns(live: &Clock) -> u64 {
    // SAFETY: the pointer comes from a reference.
    unsafe { (&raw const live.since_ns).read_volatile() }
}

#[inline(always)]
pub fn close(task: Task) {
    let _ = CLOCKS.remove(task.0.0 as u64);
}

/// The state of a task that is off the CPU, from its `__state` (`linux/sched.h`).
#[inline(always)]
pub fn state_of(task_state: u32) -> u32 {
    const UNINTERRUPTIBLE: u32 = 2;
    /// Idle kernel threads sleep uninterruptibly, with this.
    const NO_LOAD: u32 = 0x400;
    match task_state {
        0 => state::RUNNABLE,
        _ if task_state & (UNINTERRUPTIBLE | NO_LOAD) == UNINTERRUPTIBLE => state::DISK_WAIT,
        _ => state::SLEEPING,
    }
}

/// Fills a record, which the caller commits. With a [`user_stack`], the task must be off the CPU.
#[inline(always)]
pub fn report(ring: Ring, task: Task, clock: &Clock, occasion: u32, stack: u32) -> Option<()> {
    ring.begin(size_of::<(Report, KernelStack)>() as u64)?;
    let report = ring.push::<Report>()?;
    (report.clock, report.comm, report.cgroup) = (*clock, task.comm(), task.cgroup().id());
    (report.occasion, report.cpu, report.user_stack) = (occasion, task.cpu(), stack);
    report.is_throttled = throttling::was_throttled(task, clock).into();
    report.futex =
        if config!(waits.wakers) == 0 { Futex::default() } else { futexes::of(task, clock) };
    if stack == user_stack::LATER {
        let registers = task.user_registers();
        report.place =
            arch::register(registers, arch::SP).wrapping_add(arch::register(registers, arch::PC));
    }
    if stack != user_stack::NONE && config!(kernel_stacks) != 0 {
        let stack = ring.at::<KernelStack>(ring.scratch().cursor)?;
        let (to, room) = (stack.as_mut_ptr().cast(), size_of::<KernelStack>() as u32);
        // SAFETY: the length is the buffer's.
        let len = unsafe { bpf_get_task_stack(task.0.0.cast_mut().cast(), to, room, 0) };
        ring.scratch().cursor += len.max(0) as u64;
    }
    Some(())
}
