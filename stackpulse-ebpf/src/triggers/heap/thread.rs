//! What is kept of a thread from one probe to the next. A program here can be preempted, so no
//! per-CPU memory would do.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use stackpulse_common::heap::Allocation;

use crate::memory::{Current, Memory};
use crate::target;
use crate::task::Task;

/// Threads share a slot if their ids differ by a multiple of this. One loses its call only if
/// both are in the allocator at the same moment.
const SLOTS: u32 = 1 << 13;

#[repr(C)]
pub struct Thread {
    tid: u64,
    /// The outermost call of a function that allocates.
    pub call: Call,
    /// What the last such call returned.
    pub last_block: u64,
    /// For the sampler.
    pub chosen: Allocation,
}

#[repr(C)]
pub struct Call {
    /// The stack pointer at its entry, and so at its return. 0 once it has returned.
    pub sp: u64,
    pub return_address: u64,
    pub size: u64,
    /// Where it stores the block's address, if that is not its result.
    pub out: u64,
    pub window: u64,
    pub start_ns: u64,
    /// How many calls it seems to have made itself.
    pub inner_calls: u64,
}

#[map]
static ALLOCATING: Array<Thread> = Array::with_max_entries(SLOTS, 0);

impl Thread {
    /// That of the running thread, if it is a target's.
    #[inline(always)]
    pub fn current<'a>() -> Option<&'a mut Self> {
        let task = Task::current();
        let tid = target::includes(task, task.pid()).then(|| task.tid())?;
        // SAFETY: it is a map's value, of plain numbers. See `SLOTS` for who else may write it.
        let thread = unsafe { &mut *ALLOCATING.get_ptr_mut(tid % SLOTS)? };
        if thread.tid != u64::from(tid) {
            (thread.tid, thread.call.sp, thread.last_block) = (tid.into(), 0, 0);
            thread.chosen.weight = 0;
        }
        Some(thread)
    }

    /// Whether code with this stack pointer was called by the open call. A call whose return was
    /// not seen, as after an exception, must not hide the later ones. So their depth and number are
    /// bounded, and on x86 its return address must still be on the stack.
    #[inline(always)]
    pub fn is_within_call(&mut self, sp: u64) -> bool {
        const MAX_DEPTH: u64 = 16 << 10;
        const MAX_INNER_CALLS: u64 = 8;
        self.call.inner_calls += 1;
        (1..MAX_DEPTH).contains(&self.call.sp.wrapping_sub(sp))
            && self.call.inner_calls <= MAX_INNER_CALLS
            && (cfg!(bpf_target_arch = "aarch64")
                || Current.word(self.call.sp) == self.call.return_address)
    }
}
