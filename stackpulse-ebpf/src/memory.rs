//! A task's user memory.

use aya_ebpf::helpers::generated as helpers;

#[cfg(feature = "legacy")]
pub use crate::legacy::{other_memory::Other, repeat::Handle};
use crate::ring::Ring;
use crate::task::Task;

/// Only the legacy objects ask more of a memory.
#[cfg(not(feature = "legacy"))]
pub trait Handle {}
#[cfg(not(feature = "legacy"))]
impl<T> Handle for T {}

pub trait Memory: Copy + Handle {
    fn task(self) -> Task;

    /// Copies all of the bytes or none.
    ///
    /// # Safety
    /// `to` has room for `len` bytes.
    unsafe fn copy(self, to: *mut u8, len: u32, from: u64) -> bool;

    /// `N` words, or zeros if they cannot be read.
    #[inline(always)]
    fn words<const N: usize>(self, from: u64) -> [u64; N] {
        let mut words = core::mem::MaybeUninit::<[u64; N]>::uninit();
        // SAFETY: the length is that of `words`, all of which the helper writes even if it fails.
        unsafe {
            self.copy(words.as_mut_ptr().cast(), 8 * N as u32, from);
            words.assume_init()
        }
    }

    #[inline(always)]
    fn word(self, from: u64) -> u64 {
        self.words::<1>(from)[0]
    }

    /// The end of the mapping that holds `address`, or 0 while another thread changes the mappings.
    /// With interrupts off, the kernel unlocks the mappings through `irq_work`, which costs a second
    /// interrupt. Until that has come, this gives 0 too: see `bpf_find_vma` in `kernel/bpf/task_iter.c`.
    #[cfg(not(feature = "legacy"))]
    #[inline(always)]
    fn mapping_end(self, _ring: Ring, address: u64) -> u64 {
        use crate::{maps::config, task::Kernel};
        extern "C" fn found(_task: *const u8, vma: *const u8, end: &mut u64) -> i64 {
            *end = Kernel(vma).read(config!(offsets.vma_end));
            0
        }
        let (task, mut end) = (self.task().0.0.cast_mut().cast(), 0_u64);
        // SAFETY: `found` has the signature that the helper calls, and `end` outlives the call.
        unsafe { helpers::bpf_find_vma(task, address, found as *mut _, (&raw mut end).cast(), 0) };
        end
    }

    #[cfg(feature = "legacy")]
    #[inline(always)]
    fn mapping_end(self, ring: Ring, address: u64) -> u64 {
        crate::legacy::mappings::end(ring, self, address)
    }
}

/// The memory of the task that is on this CPU. Absent pages are never faulted in.
#[derive(Clone, Copy)]
pub struct Current;

impl Memory for Current {
    #[inline(always)]
    fn task(self) -> Task {
        Task::current()
    }

    #[inline(always)]
    unsafe fn copy(self, to: *mut u8, len: u32, from: u64) -> bool {
        // SAFETY: the caller's promise for `to`; the helper checks `from`.
        unsafe { helpers::bpf_probe_read_user(to.cast(), len, from as *const _) == 0 }
    }
}

/// The memory of any task, for a program that may sleep. Absent pages are faulted in.
#[cfg(not(feature = "legacy"))]
#[derive(Clone, Copy)]
pub struct Other(Task);

/// The legacy objects' `Other` can fail in both.
#[cfg(not(feature = "legacy"))]
#[expect(clippy::unnecessary_wraps, clippy::unused_self, reason = "both have one interface")]
impl Other {
    #[inline(always)]
    pub fn of(task: Task, _since_ns: u64) -> Option<Self> {
        Some(Self(task))
    }

    #[inline(always)]
    pub fn was_at_hand(self) -> bool {
        true
    }
}

#[cfg(not(feature = "legacy"))]
impl Memory for Other {
    #[inline(always)]
    fn task(self) -> Task {
        self.0
    }

    #[inline(always)]
    unsafe fn copy(self, to: *mut u8, len: u32, from: u64) -> bool {
        let task = self.0.0.0.cast_mut().cast();
        // SAFETY: the caller's promise for `to`; the helper checks `from`.
        unsafe { helpers::bpf_copy_from_user_task(to.cast(), len, from as *const _, task, 0) == 0 }
    }
}
