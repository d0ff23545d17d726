//! Writes a thread's registers and stacks as one record.

use stackpulse_common::record::{ChunkHead, MAX_KERNEL_FRAMES, SampleFlags, SampleHead, chunk};
use stackpulse_common::sparse_stack;

use crate::maps::config;
use crate::memory::Memory;
use crate::ring::Ring;
use crate::runtime::Runtimes;
use crate::window::{ThreadStack, Windows};
use crate::{arch, probe};

pub type KernelStack = [u64; MAX_KERNEL_FRAMES];

/// The most that a trigger may push after [`write`].
pub const MAX_TRAILER: usize = 64;

/// The most that a record holds besides user memory and the runtimes' chunks.
const FIXED_LEN: usize = size_of::<(SampleHead, ChunkHead, KernelStack)>() + MAX_TRAILER;

/// Fills a record, which the caller commits. `kernel_stack` returns how many bytes it wrote.
///
/// Only a sample of the current task `may_be_sparse`. A sparse stack can come out cut short, so a
/// sample that may weigh much, as a wait does, should not be.
#[inline(always)]
pub fn write(
    ring: Ring,
    memory: impl Memory,
    pid: u32,
    may_be_sparse: bool,
    kernel_stack: impl FnOnce(&mut KernelStack) -> i64,
) -> Option<()> {
    let task = memory.task();
    // Follow the task's pointers before the paths divide: for each pointer on each path, the
    // verifier searches all the kernel's types by name.
    let (cgroup, tid, windows) = (task.cgroup().id(), task.tid(), Windows::empty(ring));
    let start_stack = task.start_stack().filter(|_| config!(max_stack) != 0);
    let space = start_stack.unwrap_or(0) ^ u64::from(pid) << 42;
    let (mut flags, mut runtimes) = (SampleFlags::empty(), Runtimes::default());
    if let Some(start_stack) = start_stack {
        let is_main = tid == pid;
        let top = if is_main { start_stack } else { task.thread_pointer() };
        let (stack, sp) =
            (ThreadStack { top, is_main }, arch::register(task.user_registers(), arch::SP));
        runtimes = Runtimes::of_process(pid);
        flags = runtimes
            .locate_stacks(ring, memory, windows, stack)
            .unwrap_or_else(|| windows.set_native(memory, space, sp, stack));
    }

    ring.begin(FIXED_LEN as u64 + windows.len() + runtimes.max_len())?;
    let head = ring.push::<SampleHead>()?;
    if start_stack.is_some() {
        flags |= arch::read_registers(task.user_registers(), &mut head.registers);
    }
    (head.pid, head.tid, head.space, head.flags) = (pid, tid, space, flags);
    (head.comm, head.cgroup, head.missing_runtimes) = (task.comm(), cgroup, runtimes.missing());
    probe::leave_copy(head, memory);
    if config!(kernel_stacks) != 0 {
        ring.open_chunk(chunk::KERNEL_STACK, 0)?;
        let len = kernel_stack(ring.at(ring.scratch().cursor)?);
        ring.grow_chunk(len.max(0) as u64)?;
    }
    if may_be_sparse {
        head.flags |= windows.shorten(sparse_stack::key(space, tid));
    }
    windows.copy(memory);
    runtimes.write(ring, memory, pid);
    Some(())
}
