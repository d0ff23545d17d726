//! What each runtime implements.

use stackpulse_common::record::SampleFlags;
use stackpulse_common::runtime::{Kinds, Runtime};

use crate::memory::Memory;
use crate::ring::Ring;
use crate::window::{ThreadStack, Windows};

/// A runtime's part in a sample. The methods are called in this order.
pub trait Collector {
    const KIND: Kinds;

    /// Sets the windows, if the runtime keeps the thread's stacks where the kernel does not know.
    #[inline(always)]
    fn locate_stacks(
        _ring: Ring,
        _memory: impl Memory,
        _process: &Runtime,
        _windows: Windows,
        _stack: ThreadStack,
    ) -> Option<SampleFlags> {
        None
    }

    /// The most that [`Self::write`] can add to a record.
    fn max_len() -> u64;

    /// Adds its chunks, after the stacks were copied.
    fn write(ring: Ring, memory: impl Memory, process: &Runtime, pid: u32) -> Option<()>;
}
