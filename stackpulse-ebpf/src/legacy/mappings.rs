//! Finds a mapping without `bpf_find_vma`, which came in Linux 5.17.
//!
//! Before 6.1 the mappings are a red-black tree: see `find_vma` in `mm/mmap.c`. We search it with no
//! lock, so while another thread changes it we may miss, as the helper does.

use stackpulse_common::runtime::Kinds;

use crate::maps::config;
use crate::memory::Memory;
use crate::repeat::Step;
use crate::ring::Ring;
use crate::task::Kernel;

/// Enough for a tree of 2³² mappings.
const MAX_DEPTH: u32 = 64;
/// In `struct rb_node`.
const RIGHT: u32 = 8;
const LEFT: u32 = 16;

/// The end of the mapping that holds `address`, or 0.
#[inline(always)]
pub fn end(ring: Ring, memory: impl Memory, address: u64) -> u64 {
    if config!(legacy.vma_node) == 0 {
        return 0;
    }
    let root = memory.task().0.follow(config!(offsets.task_mm)).read(config!(legacy.mm_root));
    let scratch = ring.scratch();
    (scratch.node, scratch.address, scratch.end) = (root, address, 0);
    Descend::repeat(MAX_DEPTH, ring, memory, &());
    ring.scratch().end
}

struct Descend;

impl Step<()> for Descend {
    const RUNTIME: Kinds = Kinds::empty();

    #[inline(always)]
    fn run(_turn: u64, ring: Ring, _memory: impl Memory, (): &()) -> Option<()> {
        let scratch = ring.scratch();
        let node = Kernel(scratch.node as *const u8);
        let vma = Kernel(scratch.node.checked_sub(config!(legacy.vma_node).into())? as *const u8);
        let end = vma.read(config!(offsets.vma_end));
        if scratch.address >= end {
            scratch.node = node.read(RIGHT);
        } else if scratch.address < vma.read(config!(legacy.vma_start)) {
            scratch.node = node.read(LEFT);
        } else {
            scratch.end = end;
            return None;
        }
        Some(())
    }
}
