//! Keeps a recording within [the budget](crate::sys::budget), and tells the user what that has cost.

use crate::pipeline::Pipeline;
use crate::pipeline::host::Host;
use crate::sys::budget::{self, Use};
use crate::sys::heap;

/// The namer and the workers free their part within this many reviews.
const REVIEWS_TO_FREE: u8 = 6;

#[derive(Default)]
pub struct MemoryWatch {
    /// The least that was in use since the caches were last emptied.
    floor: usize,
    trims_left: u8,
    /// The shortages that the user knows of.
    told: [u64; Use::ALL.len()],
}

impl MemoryWatch {
    /// It is called about once a second.
    pub fn review<H: Host>(&mut self, pipeline: &mut Pipeline<H>) {
        let Some(limit) = budget::limit() else { return };
        if let Some(left) = self.trims_left.checked_sub(1) {
            self.trims_left = left;
            heap::trim();
        }
        if self.must_empty_caches(budget::used(), limit) {
            Use::Caches.count_shortage();
            pipeline.empty_caches();
            self.trims_left = REVIEWS_TO_FREE;
        }
        for (what, told) in Use::ALL.into_iter().zip(&mut self.told) {
            if std::mem::replace(told, what.shortages()) != *told {
                let (mebibytes, effect) = (limit >> 20, effect(what));
                pipeline
                    .note(format!("to stay within {mebibytes} MiB, {effect}; raise --max-memory"));
            }
        }
    }

    /// If that has not helped, it is not tried again before the caches have grown.
    fn must_empty_caches(&mut self, used: usize, limit: usize) -> bool {
        let must = used > Use::Caches.ceiling(limit) && used > self.floor + limit / 32;
        self.floor = if must { used } else { self.floor.min(used) };
        must
    }
}

fn effect(given_up: Use) -> &'static str {
    match given_up {
        Use::Lines => "some files go without lines and inlined frames",
        Use::JitNames => "some generated code goes without names",
        Use::Caches => "the caches were emptied, which costs CPU time",
        Use::Tables => "large tables of some files were not read, which costs names or callers",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn caches_are_emptied_near_the_limit_but_not_in_vain() {
        let mut watch = MemoryWatch::default();
        for (used, must) in
            [(890, false), (910, true), (920, false), (950, true), (300, false), (910, true)]
        {
            assert_eq!(watch.must_empty_caches(used, 1000), must, "{used}");
        }
    }
}
