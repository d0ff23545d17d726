//! Which tasks are recorded.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use aya_log_ebpf::debug;
use stackpulse_common::config::scope;
use stackpulse_common::ring::{Wakeup, cause};

use crate::instruction::set_flag;
use crate::maps::{RUNTIMES, TARGET_FLAGS, TARGETS, config};
use crate::ring::{now_ns, wake_reader};
use crate::task::{Kernel, Task};

/// How many levels below the target cgroup a task is still found.
const CGROUP_DEPTH: u32 = 32;

/// Whether `task`, of process `pid`, is recorded. Nothing of its memory is read before this.
#[inline(always)]
pub fn includes(task: Task, pid: u32) -> bool {
    pid != 0
        && match config!(scope) {
            scope::ALL => true,
            scope::CGROUP => in_cgroup(task),
            _ => is_listed(pid),
        }
}

/// Whether `task` can be a target now or can have been one. It is meant for the many tasks that
/// are not, and tells those for the price of a bit.
#[inline(always)]
pub fn may_include(task: Task) -> bool {
    // A dying task has no id in a nested namespace, and any task can leave a cgroup.
    config!(pid_level) != 0
        || task.pid() != 0 && (config!(scope) >= scope::CGROUP || is_listed(task.pid()))
}

#[inline(always)]
fn is_listed(pid: u32) -> bool {
    let (index, bit) = TARGET_FLAGS.place(pid);
    TARGETS.get(index).is_some_and(|word| word >> bit & 1 == 1)
}

#[inline(always)]
fn in_cgroup(task: Task) -> bool {
    let (mut cgroup, id) =
        (task.cgroup(), TARGETS.get(TARGET_FLAGS.cgroup_word()).copied().unwrap_or(u64::MAX));
    for _ in 0..CGROUP_DEPTH {
        if cgroup.id() == id {
            return true;
        }
        let Some(parent) = cgroup.parent() else { break };
        cgroup = parent;
    }
    false
}

/// The reader hears of a new target at once, so that it sees its files before they can go away.
#[inline(always)]
fn set_listed(pid: u32, is_target: bool) {
    let (index, bit) = TARGET_FLAGS.place(pid);
    if let Some(word) = TARGETS.get_ptr_mut(index) {
        // SAFETY: `word` is a map's value.
        unsafe { set_flag(word, bit, is_target) };
    }
    if is_target {
        wake_reader(Wakeup { cause: cause::TARGET, time_ns: now_ns() });
    }
}

/// Runs when a task has moved to another cgroup.
#[btf_tracepoint(function = "cgroup_attach_task")]
fn on_cgroup_move(context: BtfTracePointContext) {
    let task = Task(Kernel(context.arg(2)));
    set_listed(task.pid(), in_cgroup(task));
}

/// Runs before a new process does. It also wipes what an earlier owner of the id has left.
#[btf_tracepoint(function = "sched_process_fork")]
fn on_fork(context: BtfTracePointContext) {
    let parent = Task(Kernel(context.arg(0))).pid();
    let task = Task(Kernel(context.arg(1)));
    let child = task.pid();
    if child == parent {
        return;
    }
    let follow = match config!(scope) {
        scope::DESCENDANTS => is_listed(parent),
        scope::CGROUP => in_cgroup(task),
        _ => false,
    };
    set_listed(child, follow);
    if follow {
        debug!(&context, "following process {}, a child of {}", child, parent);
    }
    // SAFETY: the value is copied at once; if it is replaced meanwhile, it is still a `Runtime`.
    let _ = match unsafe { RUNTIMES.get(parent) } {
        Some(runtime) if follow || config!(scope) >= scope::CGROUP => {
            RUNTIMES.insert(child, runtime, 0)
        }
        _ => RUNTIMES.remove(child),
    };
}

/// Is never attached. The profiler runs it to learn how deep its own pid namespace is.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp")]
extern "C" fn pid_level(_: *const u8) -> u32 {
    Task::current().0.follow(config!(offsets.task_thread_pid)).read(config!(offsets.pid_level))
}
