//! The owners that glibc's locks record, on 64-bit machines:
//! <https://sourceware.org/git/?p=glibc.git;a=blob;f=sysdeps/x86/nptl/bits/struct_mutex.h> and
//! `struct_rwlock.h` beside it. Nothing says what a futex is a part of, so the other fields must fit.

use crate::runtime::interface::AwaitedLock;
use crate::runtime::memory::Memory;

/// In a robust mutex, or one that inherits priorities, the word has the owner and this bit.
const WAITERS: u32 = 1 << 31;
/// The bits of a mutex's type and options.
const KINDS: u32 = 0x3ff;
/// In `__readers`: a writer holds the lock.
const WRITE_LOCKED: u32 = 0b11;

fn words<const N: usize>(address: u64, memory: &Memory<'_>) -> Option<[u32; N]> {
    let bytes = memory.bytes(address, 4 * N)?;
    Some(std::array::from_fn(|at| u32::from_le_bytes(bytes.as_chunks().0[at])))
}

pub fn awaited(futex: u64, memory: &Memory<'_>) -> Option<AwaitedLock> {
    let of_mutex = || {
        let [word, _depth, owner, users, kind] = words(futex, memory)?;
        let is_contended = word == 2 || word == WAITERS | owner;
        (futex.is_multiple_of(8) && is_contended && users > 0 && kind <= KINDS).then_some(owner)
    };
    // Its waiters sleep on the third word or the fourth.
    let of_rwlock = || match words((futex & !7).checked_sub(8)?, memory)? {
        [readers, _, 0..4, 0..4, 0, 0, writer] if readers & WRITE_LOCKED == WRITE_LOCKED => {
            Some(writer)
        }
        _ => None,
    };
    Some(AwaitedLock { name: None, owner: Some(of_mutex().or_else(of_rwlock)?) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::target::FakeTarget;

    #[test]
    fn only_what_looks_like_a_held_lock_has_an_owner() {
        for (words, offset, owner) in [
            (&[2, 0, 77, 1, 0][..], 0, Some(77)),
            (&[WAITERS + 77, 1, 77, 1, 32], 0, Some(77)),
            (&[0b1011, 0, 3, 1, 0, 0, 77], 8, Some(77)),
            (&[0b0011, 0, 1, 3, 0, 0, 77], 12, Some(77)),
            // Held by readers; Rust's mutex with its data; a condition variable's word.
            (&[0b1010, 0, 2, 1, 0, 0, 0], 8, None),
            (&[2, 0, 77, 0, 0], 0, None),
            (&[0, 0, 77, 1, 0], 0, None),
        ] {
            let target =
                FakeTarget(vec![(0x1100, bytemuck::cast_slice::<u32, u8>(words).to_vec())]);
            let found = awaited(0x1100 + offset, &Memory::new(&target));
            assert_eq!(found.and_then(|it| it.owner), owner, "{words:?}");
        }
    }
}
