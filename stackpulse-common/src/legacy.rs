//! What only the legacy objects need, which are for kernels that lack some of today's BPF.

use bytemuck::{Pod, Zeroable};

use crate::stack_hint::PAGE;

/// The loader gives global linkage to the functions whose names start with this.
pub const GLOBAL: &str = "global_";

/// More byte offsets, which other objects leave to helpers.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Offsets {
    /// Of a thread's user registers, from the bottom of its kernel stack.
    pub stack_registers: u32,
    /// Of the root of the tree of mappings, in `mm_struct`.
    pub mm_root: u32,
    /// Of a node of that tree in `vm_area_struct`, or 0 if the kernel has no such tree.
    pub vma_node: u32,
    /// Of the mapping's first address there.
    pub vma_start: u32,
}

/// Stands for what a thread can learn of itself both from `/proc` and from BPF.
#[must_use]
#[inline]
pub fn fingerprint(pid: u32, tid: u32, comm: [u64; 2], start_stack: u64) -> u32 {
    let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    // Beyond its end, a name may have bytes of an earlier one.
    let initial = comm[0] & 0xff;
    (mix(mix(mix(mix(0, pid.into()), tid.into()), initial), start_stack) >> 32) as u32
}

/// The length of [`ScanPages::copies`].
pub const PAGE_SLOTS: usize = 4096;
/// How many slots can hold the copy of a page.
pub const PROBES: usize = 4;

/// One of those slots.
#[must_use]
#[inline]
pub fn page_slot(page: u64, probe: usize) -> usize {
    (((page / PAGE).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize + probe) % PAGE_SLOTS
}

/// The pages of a waiting thread, which the reader fetches for a thread scan that cannot read them.
///
/// When a sample needs a page that is not here, the scan names it and stops. The reader copies it
/// into its own memory, and has the scan try that thread again. The thread's clock tells in the end
/// whether it has slept all the while.
#[repr(C)]
pub struct ScanPages {
    /// Counts the threads that were visited. Copies from earlier visits are void.
    pub visit: u64,
    /// The thread of this visit. The reader clears it before each scan.
    pub tid: u64,
    /// The address of its `task_struct`.
    pub task: u64,
    /// When its wait began.
    pub since_ns: u64,
    /// The page that is missing.
    pub wanted_page: u64,
    /// How many bytes are needed from its start on, or 0. The reader clears it.
    pub wanted_len: u64,
    /// A visit for which the reader fetches no more, so that other pages count as unreadable.
    pub refused_visit: u64,
    /// By [`page_slot`].
    pub copies: [PageCopy; PAGE_SLOTS],
}

/// One or more pages in the reader's memory.
#[repr(C)]
pub struct PageCopy {
    /// The [`ScanPages::visit`] that it is for.
    pub visit: u64,
    /// Its address in the target.
    pub page: u64,
    /// How many bytes the reader has tried to read.
    pub wanted_len: u64,
    /// How many it has got.
    pub len: u64,
    /// Its address in the reader.
    pub local: u64,
}
