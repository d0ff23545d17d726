//! The way from a trigger's attached program to its sampler.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::map;
use aya_ebpf::maps::ProgramArray;

/// The loader makes one for each trigger.
#[map]
static SAMPLER: ProgramArray = ProgramArray::with_max_entries(1, 0);

/// Goes on in the trigger's sampler. It returns only if there is none yet.
#[inline(always)]
pub fn tail_call(context: &impl EbpfContext) {
    // SAFETY: the callers hold no ring, nor anything else that they must give back.
    unsafe { SAMPLER.tail_call(context, 0) };
}
