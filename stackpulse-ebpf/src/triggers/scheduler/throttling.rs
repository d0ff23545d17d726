//! Whether a thread that waits for a CPU does so because its cgroup is out of quota.
//!
//! No tracepoint says so, but its run queue does: `tg_throttle_down` and `tg_unthrottle_up` in
//! `kernel/sched/fair.c` keep a count and a total time, also for the cgroups below the limited one.

use stackpulse_common::wait::{Clock, flag};

use crate::maps::config;
use crate::task::{Kernel, Task};

/// Whether the task's queue is throttled, and for how long it has been in earlier periods.
#[inline(always)]
fn queue_of(task: Task) -> (bool, u32) {
    let queue: Kernel = task.0.follow(config!(offsets.task_cfs_rq));
    (
        queue.read::<u32>(config!(offsets.cfs_rq_throttle_count)) != 0,
        queue.read(config!(offsets.cfs_rq_throttled_time)),
    )
}

/// The task begins to wait for a CPU.
#[inline(always)]
pub fn join_queue(task: Task, clock: &mut Clock) {
    if config!(offsets.task_cfs_rq) != 0 {
        let (is_throttled, time) = queue_of(task);
        (clock.throttled_time, clock.queue_cpu) = (time, task.cpu() as u16);
        clock.flags |= flag::QUEUED | if is_throttled { flag::THROTTLED } else { 0 };
    }
}

/// At any time since [`join_queue`].
#[inline(always)]
pub fn was_throttled(task: Task, clock: &Clock) -> bool {
    if config!(offsets.task_cfs_rq) == 0 {
        return false;
    }
    let (is_throttled, time) = queue_of(task);
    // Another CPU's queue has another total.
    let is_same_queue = clock.flags & flag::QUEUED != 0 && clock.queue_cpu == task.cpu() as u16;
    is_throttled
        || clock.flags & flag::THROTTLED != 0
        || is_same_queue && time != clock.throttled_time
}
