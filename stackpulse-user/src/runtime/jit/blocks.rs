//! Which parts of a perf map or a jitdump may tell of an address.
//!
//! Such a file can have millions of records, of which samples hit a few thousand. So its text stays on
//! disk, and we keep a summary of each block of records: the span of their addresses and, where that
//! tells little, a Bloom filter. That takes a quarter of a byte for a record, or two with the filter.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

const BLOCK_RECORDS: usize = 256;
const BLOCK_BYTES: u64 = 32 << 10;
/// Beyond this many, the oldest are forgotten.
const MAX_BLOCKS: usize = 1 << 17;
/// Memory is asked for in steps of this many blocks.
const GRANT: usize = 64;

const FILTER_WORDS: usize = 64;
const FILTER_PROBES: u32 = 4;

#[derive(Clone, Default)]
pub struct Block {
    /// In the file. It starts and ends between two records.
    pub bytes: Range<u64>,
    /// A time before which its last record was not there.
    pub written_ns: u64,
    span: Range<u64>,
    filter: Option<Arc<Filter>>,
}

/// Holds the one or two cells that each range touches, in a grid whose cells are at least as long as
/// that range.
struct Filter {
    /// Bit `n` is set if there is a grid with cells of `1 << n` bytes.
    grids: u64,
    bits: [u64; FILTER_WORDS],
}

impl Filter {
    fn of(ranges: &[Range<u64>]) -> Self {
        let mut filter = Self { grids: 0, bits: [0; FILTER_WORDS] };
        for range in ranges {
            let len_bits = u64::BITS - (range.end - range.start - 1).leading_zeros();
            // Each grid costs a look-up another chance of a false hit, so there are few.
            let grid = len_bits.max(8).next_multiple_of(4).min(63);
            filter.grids |= 1 << grid;
            for address in [range.start, range.end - 1] {
                probes(address, grid).for_each(|bit| filter.bits[bit / 64] |= 1 << (bit % 64));
            }
        }
        filter
    }

    fn may_hold(&self, address: u64) -> bool {
        let is_set = |bit: usize| self.bits[bit / 64] >> (bit % 64) & 1 == 1;
        let mut grids = (8..64).step_by(4).chain([63]).filter(|grid| self.grids >> grid & 1 == 1);
        grids.any(|grid| probes(address, grid).all(is_set))
    }
}

fn probes(address: u64, grid: u32) -> impl Iterator<Item = usize> {
    // Two rounds of Fibonacci hashing, so that neighbouring cells have no bits in common.
    let mix = |value: u64| (value ^ value >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let hash = mix(mix(address >> grid << 6 | u64::from(grid)));
    (1..=FILTER_PROBES).map(move |turn| (hash >> (64 - 12 * turn)) as usize % (64 * FILTER_WORDS))
}

#[derive(Clone, Default)]
pub struct Blocks {
    /// The oldest first. A child shares them with its parent until either adds one.
    closed: Arc<VecDeque<Block>>,
    open: Block,
    /// Of the open block's records.
    ranges: Vec<Range<u64>>,
    /// How many more blocks the memory that was granted holds.
    granted: usize,
    /// How many blocks were forgotten for lack of room.
    pub forgotten: u64,
}

impl Blocks {
    /// Adds the addresses of a record that ends at `offset`.
    pub fn add(&mut self, range: Range<u64>, offset: u64, written_ns: u64) {
        let Block { bytes, span, .. } = &self.open;
        let known = if self.ranges.is_empty() { &range } else { span };
        let span = known.start.min(range.start)..known.end.max(range.end);
        self.open = Block { bytes: bytes.start..offset, written_ns, span, filter: None };
        self.ranges.push(range);
    }

    /// `offset` lies between two records, so a block can start there. `has_room` is asked for bytes.
    pub fn reach(&mut self, offset: u64, has_room: impl FnOnce(usize) -> bool) {
        let count = self.ranges.len();
        if count > 0 && count < BLOCK_RECORDS && offset - self.open.bytes.start < BLOCK_BYTES {
            return;
        }
        let next = Block { bytes: offset..offset, ..Block::default() };
        let mut block = std::mem::replace(&mut self.open, next);
        if count == 0 {
            return;
        }
        // While a JIT fills fresh memory, the spans are apart, and tell all.
        let overlaps =
            |last: &Block| last.span.start < block.span.end && block.span.start < last.span.end;
        if self.closed.back().is_some_and(overlaps) {
            block.filter = Some(Arc::new(Filter::of(&self.ranges)));
        }
        self.ranges.clear();
        if self.granted == 0
            && self.closed.len() < MAX_BLOCKS
            && has_room(GRANT * (size_of::<Block>() + size_of::<Filter>()))
        {
            self.granted = GRANT;
        }
        let closed = Arc::make_mut(&mut self.closed);
        closed.push_back(block);
        // A later record overrides an earlier one, so to forget the oldest leaves no wrong name.
        if self.granted == 0 {
            closed.pop_front();
            self.forgotten += 1;
        }
        self.granted = self.granted.saturating_sub(1);
    }

    /// Those that may have a record of `address`, the newest first.
    pub fn candidates(&self, address: u64) -> impl Iterator<Item = &Block> {
        std::iter::once(&self.open).chain(self.closed.iter().rev()).filter(move |block| {
            block.span.contains(&address)
                && block.filter.as_ref().is_none_or(|filter| filter.may_hold(address))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each record takes one byte of the file.
    fn blocks_of(ranges: &[Range<u64>], mut grants: usize) -> Blocks {
        let mut blocks = Blocks::default();
        for (end, range) in (1..).zip(ranges) {
            blocks.add(range.clone(), end, 0);
            blocks.reach(end, |_| grants.checked_sub(1).inspect(|&left| grants = left).is_some());
        }
        blocks
    }

    fn scattered(count: usize) -> Vec<Range<u64>> {
        let mut rng = fastrand::Rng::with_seed(1);
        let range = |_| {
            let (start, bits) = (rng.u64(..1 << 40), rng.u32(1..14));
            start..start + rng.u64(1..1 << bits)
        };
        (0..count).map(range).collect()
    }

    #[test]
    fn a_record_is_found_among_few_blocks_in_any_order() {
        let ascending: Vec<_> = (0..50_000).map(|it| it * 64..it * 64 + 40).collect();
        // Besides the right block, there are the first and the last, which have no filter. That of
        // each of the other 193 errs twice in a hundred at most.
        for (mut ranges, mean) in [(ascending, 1), (scattered(50_000), 7)] {
            ranges.push(1 << 41..u64::MAX);
            let blocks = blocks_of(&ranges, usize::MAX);
            let mut counts = Vec::new();
            for (offset, range) in (0..).zip(&ranges).step_by(125) {
                for address in [range.start, range.start.midpoint(range.end), range.end - 1] {
                    let found: Vec<_> = blocks.candidates(address).collect();
                    assert!(found.iter().any(|block| block.bytes.contains(&offset)), "{range:?}");
                    counts.push(found.len());
                }
            }
            assert!(counts.iter().sum::<usize>() <= mean * counts.len(), "{counts:?}");
        }
    }

    #[test]
    fn without_room_the_oldest_are_forgotten() {
        let blocks = blocks_of(&scattered(100 * BLOCK_RECORDS), 1);
        assert_eq!((blocks.closed.len(), blocks.forgotten), (GRANT, 100 - GRANT as u64));
        assert_eq!(blocks.closed[0].bytes.start, blocks.forgotten * BLOCK_RECORDS as u64);
    }
}
