//! The runtime's list of all goroutines, which never shrinks and also holds the dead ones.
//!
//! `allgadd` appends to the slice `allgs`, and then publishes its start in `allgptr` and its length
//! in `allglen` for readers that take no lock:
//! <https://github.com/golang/go/blob/go1.24.0/src/runtime/proc.go>.

use crate::runtime::memory::Memory;
use crate::runtime::target::Target;
use crate::runtime::watcher::Rota;

/// A program starts with `main` and these helpers of the runtime. Smaller numbers could be flags.
const MIN_LEN: u64 = 3;
const MAX_LEN: u64 = 1 << 30;

/// The addresses of the two variables.
#[derive(Clone, Copy)]
pub struct AllGs {
    start: u64,
    len: u64,
}

impl AllGs {
    /// Among the variables that `allgadd` uses, the two that repeat a slice's first two words. `None`
    /// before the runtime has started, and while it adds a goroutine.
    pub fn find(target: &dyn Target, used: &[u64]) -> Option<Self> {
        let memory = Memory::new(target);
        used.iter().find_map(|&slice| {
            let [start, len, room] = [0, 8, 16].map(|at| memory.u64(slice.wrapping_add(at)));
            let (start, len) = (start?, len.filter(|&len| len >= MIN_LEN && Some(len) <= room)?);
            let only_copy = |value: u64| {
                let others = used.iter().filter(|it| it.wrapping_sub(slice) >= 24);
                let mut copies = others.filter(|&&it| memory.u64(it) == Some(value));
                copies.next().copied().filter(|_| copies.next().is_none())
            };
            memory.u64(start).filter(|_| len <= MAX_LEN)?;
            Some(Self { start: only_copy(start)?, len: only_copy(len)? })
        })
    }

    /// The addresses of `most` of them at most, and how many each stands for.
    pub fn choose(self, target: &dyn Target, rota: &mut Rota, most: u64) -> (Vec<u64>, u64) {
        // In this order, the length is never more than that of the array.
        let [Some(len @ ..=MAX_LEN), Some(start)] = target.words(&[self.len, self.start])[..]
        else {
            return (Vec::new(), 1);
        };
        let (indices, weight) = rota.choose(len, most);
        let slots: Vec<u64> = indices.iter().map(|index| start.wrapping_add(8 * index)).collect();
        (target.words(&slots).into_iter().flatten().collect(), weight)
    }
}
