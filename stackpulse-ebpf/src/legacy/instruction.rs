//! Claims and barriers with no atomic operation but addition. The others came in Linux 5.12, and to
//! the AArch64 compiler in 5.18.

use aya_ebpf::helpers::bpf_get_smp_processor_id;
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;

use crate::instruction::add;

/// It stays empty: only the locks of its buckets are used.
#[map]
static BARRIER: HashMap<u32, u32> = HashMap::with_max_entries(256, 0);

/// Whether nothing else on this CPU has the claim. Of two that try at once, both may fail.
///
/// # Safety
/// `claim` points into a map's value.
#[inline(always)]
pub unsafe fn try_claim(claim: *mut u64) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        add(claim, 1);
        let is_alone = claim.read_volatile() == 1;
        if !is_alone {
            add(claim, u64::MAX);
        }
        is_alone
    }
}

/// # Safety
/// `claim` points into a map's value.
#[inline(always)]
pub unsafe fn release(claim: *mut u64) {
    // SAFETY: the caller's promise.
    unsafe { add(claim, u64::MAX) };
}

/// On AArch64, an unlock followed by a lock orders all that comes before them with all that comes
/// after: see "Barrier-ordered-before" in <https://developer.arm.com/documentation/ddi0487/>, B2.3.
/// `htab_map_delete_elem` in `kernel/bpf/hashtab.c` takes its bucket's lock before it looks for the key.
#[inline(always)]
pub fn full_barrier() {
    // SAFETY: the helper has no preconditions.
    let cpu = unsafe { bpf_get_smp_processor_id() };
    let _ = (BARRIER.remove(cpu), BARRIER.remove(cpu));
}
