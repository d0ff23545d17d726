//! Which page faults are sampled, and what each stands for.
//!
//! An address space is cut into cells of one period, and a hash marks one page in each. The fault
//! that maps a marked page stands for its cell. So a run of pages is counted to within two cells,
//! no rhythm of the program can bias it, and a page that is mapped again replaces its own sample.

use bytemuck::{Pod, Zeroable};

/// A fault in a file maps up to this many pages: `fault_around_pages` in `mm/memory.c`. Only in such
/// a block around a marked page is a fault measured exactly.
pub const BLOCK_PAGES: u64 = 16;

/// Where the kernel counts a process's pages. An offset of 0 is of something that it lacks.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Settings {
    /// The base 2 logarithm of the page size.
    pub page_shift: u32,
    /// Makes the marks of each recording its own.
    pub seed: u32,
    /// The first of the counts in `mm_struct::rss_stat`.
    pub mm_counts: u32,
    /// The distance between two of those.
    pub count_size: u32,
    /// From Linux 6.2 on, the first's pointer to what each CPU has yet to add to it.
    pub mm_pending: u32,
    /// Before that, what a thread has yet to add, in `task_struct`.
    pub task_pending: u32,
    /// `mm_struct::hugetlb_usage`.
    pub mm_hugetlb: u32,
    /// `bpf_array::pptrs`.
    pub array_pointers: u32,
}

/// The marks of one process.
#[derive(Clone, Copy)]
pub struct Marks {
    /// Differs between processes, so that copies of one program are sampled in different places.
    pub seed: u64,
    /// The base 2 logarithm of the pages in a cell, which is a block at least.
    pub order: u64,
}

/// Pages are given by their numbers.
impl Marks {
    /// The marked page in the cell of `page`.
    #[must_use]
    #[inline]
    pub fn near(self, page: u64) -> u64 {
        // The finalizer of SplitMix64: <https://prng.di.unimi.it/splitmix64.c>.
        let cell = page >> self.order;
        let mut hash =
            (cell ^ self.seed << 32 ^ self.seed >> 32).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        hash = (hash ^ hash >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        cell << self.order | hash >> 32 & ((1 << self.order) - 1)
    }

    /// Whether a marked page is among the `pages` that are aligned around `page`.
    #[must_use]
    #[inline]
    pub fn is_within(self, page: u64, pages: u64) -> bool {
        self.near(page) ^ page < pages
    }

    /// The pages that a fault in a marked block stands for, if it has mapped `mapped`, which is
    /// less than a huge page.
    #[must_use]
    #[inline]
    pub fn weigh(self, page: u64, mapped: u64) -> u64 {
        if mapped >= BLOCK_PAGES {
            return (mapped << self.order) / BLOCK_PAGES;
        }
        u64::from(self.near(page).wrapping_sub(page) % BLOCK_PAGES < mapped) << self.order
    }
}

/// Ends the sample of a fault.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Mapped {
    /// The number of the page that was touched.
    pub page: u64,
    /// 1, or the pages of the huge page that was mapped there.
    pub span: u64,
    /// The pages that it stands for.
    pub weight: u64,
    /// About how many pages the process then had.
    pub resident: u64,
    /// [`Marks::seed`].
    pub seed: u64,
    /// [`Marks::order`].
    pub order: u64,
}

/// A record of [`kind::MOVED`](crate::record::kind::MOVED).
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[expect(missing_docs, reason = "they are the arguments and the result of `mremap`")]
pub struct Moved {
    pub pid: u64,
    pub from: u64,
    pub len: u64,
    pub to: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_of_pages_is_weighed_truly_however_many_a_fault_maps() {
        for (seed, mapped) in [(1, 1), (2, 16), (3, 64), (4, 4)] {
            let marks = Marks { seed, order: 7 };
            let faults = (1 << 30..(1 << 30) + (1 << 20)).step_by(mapped as usize);
            let measured = faults.filter(|&page| marks.is_within(page, BLOCK_PAGES));
            let weights = measured.map(|page| marks.weigh(page, mapped));
            let share = weights.sum::<u64>() as f64 / f64::from(1 << 20);
            assert!((share - 1.0).abs() < if mapped == 64 { 0.06 } else { 1e-9 }, "{share}");
        }
    }

    #[test]
    fn pages_at_any_stride_get_their_share_of_the_marks() {
        let marks = Marks { seed: 0x1234_5678_9abc, order: 5 };
        for stride in [2, 3, 32, 512] {
            let marked = (0..1 << 16).map(|it| it * stride).filter(|&it| marks.near(it) == it);
            assert!((1850..2250).contains(&marked.count()), "{stride}");
        }
    }
}
