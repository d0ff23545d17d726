//! Corrects the samples of a thread that has just hit a breakpoint.
//!
//! On x86 its instruction pointer is then one byte into the probed instruction, until the kernel gets to
//! the probe. The thread is often preempted just there, and no unwind rule fits that address.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::model::FileOffset;

const PAGE: u64 = 4096;
const RETURN: u8 = 0xc3;
/// DWARF's numbers for the registers of the one-byte `push`es, from 0x50 on.
const PUSHED: [usize; 8] = [0, 2, 1, 3, 7, 6, 4, 5];

/// The first byte of each probed instruction, by its offset in its page. BPF has seen that there is a
/// breakpoint, so that offset is enough to tell which.
#[derive(Clone)]
pub struct Traps(Arc<[AtomicU8]>);

impl Default for Traps {
    fn default() -> Self {
        Self((0..PAGE).map(|_| AtomicU8::new(0)).collect())
    }
}

impl Traps {
    pub(super) fn add(&self, offset: FileOffset, first_byte: u8) {
        self.0[(offset.0 % PAGE) as usize].store(first_byte, Relaxed);
    }

    /// Whether the instruction at `address` is still to run, in a thread that is one byte further.
    /// `top` is the word at its stack pointer.
    pub fn is_pending(
        &self,
        address: u64,
        registers: &[u64],
        top: Option<u64>,
        is_in_kernel: bool,
    ) -> bool {
        match self.0[(address % PAGE) as usize].load(Relaxed) {
            // Padding between functions.
            0 => false,
            // It is a whole instruction, so a thread also comes there by running it.
            push @ 0x50..=0x57 => top != Some(registers[PUSHED[usize::from(push & 7)]]),
            // Or by a jump.
            RETURN => is_in_kernel,
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_push_is_pending_until_its_register_is_on_the_stack() {
        let (traps, registers) = (Traps::default(), [0, 0, 0, 77]);
        traps.add(FileOffset(0x1230), 0x53);
        assert!(traps.is_pending(0x7000_0230, &registers, Some(0x7000_0500), true));
        assert!(!traps.is_pending(0x7000_0230, &registers, Some(77), true));
        assert!(!traps.is_pending(0x7000_0231, &registers, None, true));
    }
}
