//! The kernel's count of a process's resident pages.
//!
//! Small changes wait, for each CPU or before Linux 6.2 for each thread, until they are worth adding
//! to the shared count: see `add_mm_counter` in `include/linux/mm.h`, and `lib/percpu_counter.c`.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;

use crate::maps::config;
use crate::task::{Kernel, Task};

/// `MM_FILEPAGES`, `MM_ANONPAGES` and `MM_SHMEMPAGES`.
const KINDS: [u32; 3] = [0, 1, 3];

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pending {
    pub pages: i64,
    /// Two readings compare only if they agree in this.
    pub place: u64,
}

#[inline(always)]
pub fn counted(task: Task) -> i64 {
    let mm = task.0.follow(config!(offsets.task_mm));
    // The verifier of Linux 6.1 allows no plain load from an `atomic_long_t`.
    let read = |offset: u32| mm.probe::<i64>(offset).unwrap_or(0);
    let mut pages = match config!(resident.mm_hugetlb) {
        0 => 0,
        offset => read(offset),
    };
    for kind in KINDS {
        pages += read(config!(resident.mm_counts) + kind * config!(resident.count_size));
    }
    pages
}

#[inline(always)]
pub fn pending(task: Task) -> Pending {
    let mut pending = Pending { pages: 0, place: 0 };
    if config!(resident.mm_pending) != 0 {
        let mm = task.0.follow(config!(offsets.task_mm));
        pending.place = cpu_offset().unwrap_or(0);
        for kind in KINDS {
            let offset = config!(resident.mm_pending) + kind * config!(resident.count_size);
            let own = mm.probe::<u64>(offset).unwrap_or(0).wrapping_add(pending.place);
            pending.pages += i64::from(Kernel(own as *const u8).probe::<i32>(0).unwrap_or(0));
        }
    } else if config!(resident.task_pending) != 0 {
        for kind in KINDS {
            let own = task.0.probe::<i32>(config!(resident.task_pending) + 4 * kind);
            pending.pages += i64::from(own.unwrap_or(0));
        }
    }
    pending
}

/// What [`cpu_offset`] returns, once that is known, and a word to work in.
#[map]
static CPU_OFFSET: PerCpuArray<[u64; 2]> = PerCpuArray::with_max_entries(1, 0);

/// What this CPU adds to a per-CPU pointer. No helper takes one that BTF does not tag, so we compare
/// a value of our own with its map's pointer: see `percpu_array_map_lookup_elem` in `kernel/bpf/arraymap.c`.
#[inline(always)]
fn cpu_offset() -> Option<u64> {
    let known = CPU_OFFSET.get_ptr_mut(0)?.cast::<u64>();
    let pointers = config!(resident.array_pointers);
    // SAFETY: both words are in a map's value, and no other program runs on this CPU meanwhile.
    unsafe {
        // The verifier allows no arithmetic on these pointers, but they come back from a map as numbers.
        let number = |pointer: u64| {
            known.add(1).write_volatile(pointer);
            known.add(1).read_volatile()
        };
        if *known == 0 {
            let array = Kernel(number(&raw const CPU_OFFSET as u64) as *const u8);
            let shared: u64 = array.probe(pointers)?;
            *known = number(known as u64).wrapping_sub(shared);
        }
        Some(*known)
    }
}
