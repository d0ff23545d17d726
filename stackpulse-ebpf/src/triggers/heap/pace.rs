//! How sparsely to sample. The library that we preload does the same, in `preload/sampler.h`.

use aya_ebpf::helpers::bpf_get_prandom_u32;

/// No sample is made to weigh more than this power of two.
const MAX_BITS: u64 = 40;

/// Samples may come at one in `gap_ns`. Their least weight doubles with each `burst` beyond that.
#[derive(Clone, Copy)]
pub struct Pace {
    pub gap_ns: u64,
    pub burst: u64,
}

impl Pace {
    /// `spent_ns` says until when the samples are spent.
    #[inline(always)]
    pub fn doublings(self, spent_ns: u64, now_ns: u64) -> u64 {
        spent_ns.saturating_sub(now_ns).checked_div(self.gap_ns * self.burst).unwrap_or(0)
    }

    #[inline(always)]
    pub fn spend(self, spent_ns: &mut u64, now_ns: u64) {
        *spent_ns = now_ns.max(*spent_ns) + self.gap_ns;
    }
}

/// Keeps a light sample only by chance, and then at a weight of two to the power of `bits`. On
/// average its weight stays the same.
#[inline(always)]
pub fn thin(weight: u64, bits: u64) -> Option<u64> {
    let least = 1 << bits.min(MAX_BITS);
    // SAFETY: the helper has no preconditions.
    let random = || u64::from(unsafe { bpf_get_prandom_u32() });
    (weight >= least || (random() << 32 | random()) & (least - 1) < weight)
        .then_some(weight.max(least))
}
