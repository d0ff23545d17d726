//! Writes the records of allocations and of frees.

use aya_ebpf::bindings::{BPF_F_MMAPABLE, BPF_F_NO_PREALLOC};
use aya_ebpf::macros::{map, uprobe};
use aya_ebpf::maps::{Array, HashMap};
use aya_ebpf::programs::ProbeContext;
use stackpulse_common::heap::{Allocation, Block, Control, MAX_BLOCKS, source};
use stackpulse_common::record::kind;

use super::pace::{Pace, thin};
use super::thread::Thread;
use crate::memory::Current;
use crate::ring::{Ring, now_ns};
use crate::sample;
use crate::task::Task;

/// Of all targets together.
const BURST: u64 = 16_384;
/// The least weight, as a power of two, from which on samples are thinned for their cost.
const FIRST_BITS: u64 = 14;

#[map]
static HEAP: Array<Control> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// Until when all targets have spent their samples.
#[map]
static HEAP_SPENT: Array<u64> = Array::with_max_entries(1, 0);

/// The sampled blocks of probed functions. User space removes those of a process that has ended.
#[map]
pub static BLOCKS: HashMap<Block, u8> = HashMap::with_max_entries(
    MAX_BLOCKS,
    if cfg!(feature = "legacy") { 0 } else { BPF_F_NO_PREALLOC },
);

#[inline(always)]
pub fn control<'a>() -> Option<&'a mut Control> {
    // SAFETY: it is a map's value, of plain numbers, whose counts are only changed by `add`.
    HEAP.get_ptr_mut(0).map(|control| unsafe { &mut *control })
}

#[uprobe]
fn sample_allocation(_context: ProbeContext) -> u32 {
    if let Some(thread) = Thread::current() {
        Ring::with(|ring| {
            let now_ns = now_ns();
            thread.chosen.weight = weigh(ring, &thread.chosen, now_ns)?;
            record(ring, &thread.chosen, now_ns)
        });
    }
    0
}

/// Thins the samples while they cost too much, or a ring or the table is filling. One that is
/// skipped here is made up for by the others' weight, which one that finds no room is not.
#[inline(always)]
fn weigh(ring: Ring, chosen: &Allocation, now_ns: u64) -> Option<u64> {
    let control = control()?;
    let pace = Pace { gap_ns: control.sample_gap_ns, burst: BURST };
    // SAFETY: it is a map's value. An update that another CPU overwrites does no harm.
    let spent_ns = unsafe { &mut *HEAP_SPENT.get_ptr_mut(0)? };
    let for_ring = 3 * ring.fill().saturating_sub(15) / 2;
    let bits = match pace.doublings(*spent_ns, now_ns).max(for_ring) {
        0 => 0,
        doublings => FIRST_BITS + doublings,
    };
    let weight = thin(chosen.weight, bits.max(control.table_bits))?;
    pace.spend(spent_ns, now_ns);
    Some(weight)
}

#[inline(always)]
fn record(ring: Ring, chosen: &Allocation, time_ns: u64) -> Option<()> {
    let pid = Task::current().pid();
    sample::write(ring, Current, pid, false, |_| 0)?;
    let allocation = ring.push::<Allocation>()?;
    *allocation = *chosen;
    if allocation.source == source::FUNCTION {
        let block = Block { pid: pid.into(), address: allocation.address };
        allocation.is_untracked = BLOCKS.insert(block, 0, 0).is_err().into();
    }
    ring.charge(time_ns);
    ring.commit(kind::SAMPLE, time_ns)
}

#[inline(always)]
pub fn report_free(block: Block) {
    Ring::with(|ring| {
        ring.begin(size_of::<Block>() as u64)?;
        *ring.push()? = block;
        ring.commit(kind::FREE, now_ns())
    });
}
