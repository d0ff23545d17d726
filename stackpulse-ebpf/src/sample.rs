//! Writes a thread's registers and stacks as one record.

use stackpulse_common::record::{ChunkHead, MAX_KERNEL_FRAMES, SampleHead, chunk};
use stackpulse_common::runtime::{GoContext, Kinds};
use stackpulse_common::skeleton;

use crate::maps::{RUNTIMES, config};
use crate::memory::Memory;
use crate::ring::Ring;
use crate::window::{Home, Plan};
use crate::{arch, go, python};

pub type KernelStack = [u64; MAX_KERNEL_FRAMES];

/// The most that a record holds besides user memory.
const FIXED_LEN: usize = size_of::<(SampleHead, [ChunkHead; 2], KernelStack, GoContext)>();

/// Fills a record, which the caller commits. `kernel_stack` returns how many bytes it wrote.
/// Only the current task `is_running`. A wait weighs too much to risk a skeleton on it.
#[inline(always)]
pub fn write(
    ring: Ring,
    memory: impl Memory,
    pid: u32,
    is_running: bool,
    kernel_stack: impl FnOnce(&mut KernelStack) -> i64,
) -> Option<()> {
    let task = memory.task();
    // Follow the task's pointers before the paths divide: for each pointer on each path, the
    // verifier searches all the kernel's types by name.
    let (cgroup, tid, plan) = (task.cgroup().id(), task.tid(), Plan::empty(ring));
    let start_stack = task.start_stack().filter(|_| config!(max_stack) != 0);
    let space = start_stack.unwrap_or(0) ^ u64::from(pid) << 42;
    // SAFETY: if the value is replaced while we read it, it is still a `Runtime`.
    let runtime = start_stack.and_then(|_| unsafe { RUNTIMES.get(pid) });
    let of_kind = |kind: Kinds| runtime.filter(|runtime| runtime.kinds.contains(kind));
    let (mut flags, mut go) = (0, GoContext::default());
    if let Some(start_stack) = start_stack {
        let registers = task.user_registers();
        let [sp, g] = [arch::SP, arch::GO_G].map(|number| arch::register(registers, number));
        let is_main = tid == pid;
        let home = Home { top: if is_main { start_stack } else { task.thread_pointer() }, is_main };
        flags = of_kind(Kinds::GO)
            .and_then(|runtime| go::plan(plan, memory, runtime, [sp, g], home, &mut go))
            .unwrap_or_else(|| plan.native(memory, space, sp, home));
    }

    let python = of_kind(Kinds::PYTHON);
    ring.begin(FIXED_LEN as u64 + plan.len() + python.map_or(0, |_| python::len()))?;
    let head = ring.push::<SampleHead>()?;
    if start_stack.is_some() {
        flags |= arch::read_registers(task.user_registers(), &mut head.registers);
    }
    (head.pid, head.tid, head.space, head.flags) = (pid, tid, space, flags);
    (head.comm, head.cgroup) = (task.comm(), cgroup);
    if config!(kernel_stacks) != 0 {
        ring.open_chunk(chunk::KERNEL_STACK, 0)?;
        let len = kernel_stack(ring.at(ring.scratch().cursor)?);
        ring.grow_chunk(len.max(0) as u64)?;
    }
    if go.system_sp != 0 {
        ring.open_chunk(chunk::GO, 0)?;
        *ring.at(ring.scratch().cursor)? = go;
        ring.grow_chunk(size_of::<GoContext>() as u64)?;
    }
    if is_running {
        head.flags |= plan.shorten(skeleton::key(space, tid));
    }
    plan.copy(memory);
    if let Some(runtime) = python {
        python::write(ring, memory, &runtime.python, pid);
    }
    Some(())
}
