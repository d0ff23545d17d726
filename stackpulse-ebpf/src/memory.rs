//! A task's user memory.

use aya_ebpf::helpers::bpf_find_vma;
use aya_ebpf::helpers::generated::{bpf_copy_from_user_task, bpf_probe_read_user};

use crate::maps::config;
use crate::task::{Kernel, Task};

pub trait Memory: Copy {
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
    /// interrupt: see `bpf_find_vma` in `kernel/bpf/task_iter.c`.
    #[inline(always)]
    fn mapping_end(self, address: u64) -> u64 {
        extern "C" fn found(_task: *const u8, vma: *const u8, end: &mut u64) -> i64 {
            *end = Kernel(vma).read(config!(offsets.vma_end));
            0
        }
        let (task, mut end) = (self.task().0.0.cast_mut().cast(), 0_u64);
        // SAFETY: `found` has the signature that the helper calls, and `end` outlives the call.
        unsafe { bpf_find_vma(task, address, found as *mut _, (&raw mut end).cast(), 0) };
        end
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
        unsafe { bpf_probe_read_user(to.cast(), len, from as *const _) == 0 }
    }
}

/// The memory of any task, for a program that may sleep. Absent pages are faulted in.
#[derive(Clone, Copy)]
pub struct Other(pub Task);

impl Memory for Other {
    #[inline(always)]
    fn task(self) -> Task {
        self.0
    }

    #[inline(always)]
    unsafe fn copy(self, to: *mut u8, len: u32, from: u64) -> bool {
        let task = self.0.0.0.cast_mut().cast();
        // SAFETY: the caller's promise for `to`; the helper checks `from`.
        unsafe { bpf_copy_from_user_task(to.cast(), len, from as *const _, task, 0) == 0 }
    }
}
