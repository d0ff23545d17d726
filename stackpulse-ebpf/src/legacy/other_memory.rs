//! Another task's memory without `bpf_copy_from_user_task`, which came in Linux 5.18.
//! [`ScanPages`] says how the reader fetches it for us.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use stackpulse_common::legacy::{PROBES, ScanPages, page_slot};
use stackpulse_common::stack_hint::PAGE;

use crate::instruction::opaque;
use crate::memory::{Current, Memory};
use crate::task::{Kernel, Task};

#[map]
static SCAN_PAGES: Array<ScanPages> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[inline(always)]
fn pages<'a>() -> Option<&'a mut ScanPages> {
    // SAFETY: it is a map's value, which the reader changes only between two runs of the scan.
    SCAN_PAGES.get_ptr_mut(0).map(|pages| unsafe { &mut *pages })
}

/// The memory of the task that is being scanned.
#[derive(Clone, Copy)]
pub struct Other(pub Task);

impl Other {
    /// For a task that has waited since `since_ns`. `None` if it has run since its first page was fetched.
    #[inline(always)]
    pub fn of(task: Task, since_ns: u64) -> Option<Self> {
        let (pages, tid) = (pages()?, task.tid().into());
        if pages.tid != tid {
            (pages.tid, pages.since_ns, pages.visit) = (tid, since_ns, pages.visit + 1);
        }
        // Through the map, a pointer becomes an integer, which a global function can take.
        // SAFETY: the pointers come from a reference.
        let task = unsafe {
            (&raw mut pages.task).write_volatile(task.0.0 as u64);
            (&raw const pages.task).read_volatile()
        };
        (pages.since_ns == since_ns).then_some(Self(Task(Kernel(task as *const u8))))
    }

    /// Whether no read has had to ask the reader for a page.
    #[inline(always)]
    #[expect(clippy::unused_self, reason = "only a memory that was opened can tell")]
    pub fn was_at_hand(self) -> bool {
        pages().is_some_and(|pages| pages.wanted_len == 0)
    }
}

impl Memory for Other {
    #[inline(always)]
    fn task(self) -> Task {
        self.0
    }

    #[inline(always)]
    unsafe fn copy(self, to: *mut u8, len: u32, from: u64) -> bool {
        // SAFETY: the caller's promise. A scan runs in the reader's own address space.
        unsafe { Current.copy(to, len, global_locate(opaque(from), opaque(len.into()))) }
    }
}

/// Where the reader has its copy of these bytes, or 0. It is global, as `repeat.rs` explains.
#[inline(never)]
extern "C" fn global_locate(from: u64, len: u64) -> u64 {
    opaque(locate(from, len).unwrap_or(0))
}

#[inline(always)]
fn locate(from: u64, len: u64) -> Option<u64> {
    let (pages, page, offset) = (pages()?, from & !(PAGE - 1), from % PAGE);
    for probe in 0..PROBES {
        let copy = pages.copies.get(opaque(page_slot(page, probe) as u64) as usize)?;
        if copy.visit == pages.visit && copy.page == page && offset + len <= copy.wanted_len {
            return (offset + len <= copy.len).then_some(copy.local + offset);
        }
    }
    // What is read after a miss may rest on its zeros, so only the first counts.
    if pages.wanted_len == 0 && page != 0 && pages.refused_visit != pages.visit {
        (pages.wanted_page, pages.wanted_len) = (page, offset + len);
    }
    None
}
