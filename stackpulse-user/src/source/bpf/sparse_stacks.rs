//! Learns which words of a large stack matter. `stackpulse_common::sparse_stack` describes the table.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use stackpulse_common::record::{SampleFlags, SampleHead};
use stackpulse_common::sparse_stack::{self, LEAST_OUTER, MAX_WORDS, SLOTS, SparseStack};

use super::parse::stack_pointer;
use crate::model::StackUse;
use crate::sys::shared::Shared;

/// How many samples in a row must agree on the outer frames.
const AGREEMENT: u32 = 8;
/// To copy a word alone costs as much as to copy this many bytes in bulk.
const WORD_COST: u64 = 512;

/// The lowest words are checked though they are copied anyway, so many within so many bytes. A new
/// frame may well leave one old word untouched, and so get its stack cut, but hardly several.
const GUARDS: (usize, u64) = (8, 8 << 10);

pub struct SparseStacks {
    table: Shared,
    candidates: Vec<Candidate>,
}

/// What a thread's latest samples have in common.
#[derive(Clone, Default)]
struct Candidate {
    key: u64,
    /// The highest address first.
    words: Vec<[u64; 2]>,
    samples: u32,
    /// A sparse stack in this slot has cut a stack short, so it gets no other.
    is_banned: bool,
}

impl SparseStacks {
    pub fn new(table: Shared) -> Self {
        Self { table, candidates: vec![Candidate::default(); SLOTS as usize] }
    }

    /// Whether [`Self::learn`] can use the reads of a sample that holds `bytes` of stack.
    pub fn wants_reads(head: &SampleHead, bytes: usize) -> bool {
        bytes as u64 >= LEAST_OUTER
            && !head.flags.intersects(SampleFlags::COMPAT | SampleFlags::SPARSE)
    }

    /// `reads` are those of unwinding, and empty if they were not wanted.
    pub fn learn(&mut self, head: &SampleHead, used: StackUse, reads: &mut [[u64; 2]]) {
        let key = sparse_stack::key(head.space, head.tid);
        let candidate = &mut self.candidates[sparse_stack::slot(key) as usize];
        if head.flags.contains(SampleFlags::SPARSE) {
            if used.missed.is_some() {
                candidate.is_banned = true;
                publish(&self.table, key, &[]);
            }
        } else if !reads.is_empty() && !candidate.is_banned {
            let is_plain = used.reached_root && used.elsewhere.is_none();
            if candidate.agree(key, stack_pointer(head), if is_plain { reads } else { &mut [] }) {
                publish(&self.table, key, &candidate.floor_first(stack_pointer(head)));
            }
        }
    }
}

impl Candidate {
    /// Keeps what it shares with another sample. Returns whether it has just proved itself, or has shrunk since.
    fn agree(&mut self, key: u64, sp: u64, reads: &mut [[u64; 2]]) -> bool {
        // The outer frames are read last. Twice the limit allows for registers that are read late.
        let surplus = reads.len().saturating_sub(2 * MAX_WORDS);
        let outer = &mut reads[surplus..];
        outer.sort_unstable();
        let outer = || outer.iter().rev().take(MAX_WORDS);
        let shared = self.words.iter().zip(outer()).take_while(|(old, new)| old == new).count();
        let has_shrunk = shared < self.words.len();
        self.words.truncate(shared);
        let pays =
            self.words.first().zip(self.words.last()).is_some_and(|([top, _], [floor, _])| {
                sparse_stack::suits(sp, *floor, *top) && top - floor >= shared as u64 * WORD_COST
            });
        if self.key == key && pays {
            self.samples = self.samples.saturating_add(1);
        } else {
            (self.key, self.samples) = (key, 1);
            self.words.clear();
            self.words.extend(outer());
        }
        self.samples == AGREEMENT || (self.samples > AGREEMENT && has_shrunk)
    }

    /// Its words, with a floor above the [`GUARDS`] that suits a stack at `sp`.
    fn floor_first(&self, sp: u64) -> Vec<[u64; 2]> {
        let mut words: Vec<_> = self.words.iter().rev().copied().collect();
        if let [[lowest, _], .., [top, _]] = words[..] {
            let may_be_floor = |[address, _]: &&[u64; 2]| {
                address - lowest <= GUARDS.1 && sparse_stack::suits(sp, *address, top)
            };
            let guards = words[1..].iter().take(GUARDS.0).take_while(may_be_floor).count();
            words.rotate_left(guards);
        }
        words
    }
}

fn publish(table: &Shared, key: u64, floor_first: &[[u64; 2]]) {
    let start = sparse_stack::slot(key) as usize * size_of::<SparseStack>();
    let state = table.word(start + offset_of!(SparseStack, state));
    let empty = (state.load(Relaxed) | 0xff).wrapping_add(1);
    state.swap(empty, SeqCst);
    table.word(start + offset_of!(SparseStack, key)).store(key, Relaxed);
    for (index, &word) in floor_first.iter().flatten().enumerate() {
        table.word(start + offset_of!(SparseStack, words) + 8 * index).store(word, Relaxed);
    }
    state.store(empty | floor_first.len() as u64, SeqCst);
}

#[cfg(test)]
mod tests {
    use super::*;

    const SP: u64 = 0x10_0000;

    /// The reads of 50 frames, in which only the innermost return address varies.
    fn reads(frame_bytes: u64, innermost: u64) -> Vec<[u64; 2]> {
        (1..=50).map(|n| [SP + n * frame_bytes, if n == 1 { innermost } else { 7 }]).collect()
    }

    #[test]
    fn the_shared_outer_words_are_kept_once_enough_samples_agree() {
        let mut candidate = Candidate::default();
        let first = (1..100).find(|&n| candidate.agree(1, SP, &mut reads(10_000, n)));
        assert_eq!(first, Some(AGREEMENT.into()));
        assert_eq!((candidate.words.len(), candidate.words[48]), (49, [SP + 20_000, 7]));
    }

    /// As in a compiler, whose passes come and go below a few huge frames.
    #[test]
    fn it_settles_on_the_frames_that_last() {
        let stack = |pass: u64| {
            let inner = (1..=60).map(|n| [SP + n * 1000, if n <= 10 * pass { pass } else { 0 }]);
            inner.chain([[SP + 600_000, 7]]).collect::<Vec<_>>()
        };
        let mut candidate = Candidate::default();
        let passes = (0..50).filter(|n| candidate.agree(1, SP, &mut stack(n / 10)));
        assert_eq!(passes.collect::<Vec<_>>(), [7, 10, 20, 30, 40]);
        let words = candidate.floor_first(SP);
        assert_eq!((words.len(), words[0][0], words[20][0]), (21, SP + 49_000, SP + 48_000));
    }

    #[test]
    fn small_frames_changing_frames_and_other_threads_make_no_sparse_stack() {
        let mut candidate = Candidate::default();
        assert!(!(0..100).any(|_| candidate.agree(1, SP, &mut reads(400, 7))));
        assert!(!(0..100).any(|n| candidate.agree(1, SP, &mut reads(10_000 + n / 5 * 8, 7))));
        assert!(!(0..100).any(|n| candidate.agree(n / 5, SP, &mut reads(10_000, 7))));
    }
}
