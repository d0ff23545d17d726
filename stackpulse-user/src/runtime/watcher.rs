//! What a runtime keeps where no thread's sample leads, and is therefore read at intervals.

use std::sync::Arc;

use super::target::Target;
use crate::model::{LabelSet, RuntimeAddress, State, Symbol, Truncation};

/// What a recording wants to have read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// The goroutines or tasks that are on no thread, with up to so many bytes of stack.
    Tasks { max_stack: u32 },
    /// The profile that a runtime keeps of its own heap.
    Heap,
}

/// Reads one subject of one process. It runs on a worker, and the process runs on meanwhile.
pub trait Watcher: Send {
    fn read(&mut self, target: &dyn Target) -> Reading;
}

#[derive(Default)]
pub struct Reading {
    /// Each with how many it stands for.
    pub stacks: Vec<(Stack, u64)>,
    /// Those that have changed since the last reading.
    pub heap: Vec<HeapSite>,
    /// How many were dropped because they changed while they were read.
    pub changed: u64,
    /// What is missing, and why. The user is told.
    pub note: Option<String>,
    /// No later reading would find anything.
    pub is_last: bool,
}

impl Reading {
    pub fn refused(note: &str) -> Self {
        Self { note: Some(note.into()), is_last: true, ..Self::default() }
    }
}

/// A stack that allocates. Amounts are bytes and objects.
pub struct HeapSite {
    /// Tells it from the process's others.
    pub key: u64,
    pub stack: Arc<Stack>,
    /// Since the last reading, or in the first, since the process began.
    pub allocated: [u64; 2],
    /// `None` if it has stayed the same.
    pub live: Option<[u64; 2]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    /// From the leaf on.
    pub frames: Vec<StackFrame>,
    pub truncation: Option<Truncation>,
    /// The name of the thread that it is recorded under, which has no id.
    pub thread: Arc<str>,
    pub state: State,
    pub labels: LabelSet,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum StackFrame {
    Native {
        pc: RuntimeAddress,
        is_return: bool,
    },
    /// `image` is that of its language.
    Interpreted {
        image: &'static str,
        symbol: Arc<Symbol>,
    },
}

/// Chooses which of a long list's items each reading takes.
///
/// The list is cut into equal runs, and a reading takes one item of each, in turn. So no item is
/// passed over for long, and each run starts at a random place, so that no pattern in the list matters.
pub struct Rota {
    seed: u64,
    turn: u64,
}

impl Default for Rota {
    fn default() -> Self {
        Self { seed: fastrand::u64(..), turn: 0 }
    }
}

impl Rota {
    /// Up to `most` indices below `len`, and how many items each stands for.
    pub fn choose(&mut self, len: u64, most: u64) -> (Vec<u64>, u64) {
        let (run, mut starts) = (len.div_ceil(most).max(1), fastrand::Rng::with_seed(self.seed));
        self.turn += 1;
        let of_run = |number: u64| number * run + (starts.u64(..run) + self.turn) % run;
        ((0..len.div_ceil(run)).map(of_run).filter(|&index| index < len).collect(), run)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_item_has_one_turn_in_as_many_readings_as_it_stands_for() {
        for len in [0, 1, 16, 17, 1000] {
            let mut rota = Rota::default();
            let (mut all, run) = rota.choose(len, 16);
            assert!(all.len() <= 16);
            (1..run).for_each(|_| all.extend(rota.choose(len, 16).0));
            all.sort_unstable();
            assert_eq!(all, (0..len).collect::<Vec<_>>());
        }
    }
}
