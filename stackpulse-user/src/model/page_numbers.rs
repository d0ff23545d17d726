//! Stand-ins for run-time addresses of the kernel, which would tell where it was loaded.

use rustc_hash::FxHashMap;

/// KASLR moves nothing by less.
const PAGE: u64 = 4096;

/// Numbered in the order in which they are met, pages stay apart and give nothing away.
#[derive(Default)]
pub struct PageNumbers(FxHashMap<u64, u64>);

impl PageNumbers {
    /// The same place in the page's stand-in. It is never in page 0.
    pub fn stand_in(&mut self, address: u64) -> u64 {
        let next = self.0.len() as u64 + 1;
        *self.0.entry(address / PAGE).or_insert(next) * PAGE + address % PAGE
    }
}
