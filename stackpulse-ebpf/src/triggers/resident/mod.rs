//! Samples page faults by what they map. [`stackpulse_common::resident`] has the method.
//!
//! No event tells how much that is, so one program reads the process's count of pages before a
//! fault, and another after it. Most faults need neither reading.

mod counts;
mod moves;

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::macros::{map, perf_event};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::PerfEventContext;
use stackpulse_common::record::kind;
use stackpulse_common::resident::{BLOCK_PAGES, Mapped, Marks};

use super::{counted, sampler};
use crate::maps::config;
use crate::memory::Current;
use crate::ring::{Ring, now_ns};
use crate::task::{Kernel, Task};
use crate::{arch, sample, target};
use counts::Pending;

/// A thread's last fault.
#[repr(C)]
struct Fault {
    /// The kernel's own id of the thread, while the fault is in progress and is measured. Else 0.
    measured_tid: u32,
    /// Whether it is in a block with a marked page. Any other counts only if it maps a huge page.
    is_marked: u32,
    /// The huge page's worth of addresses in which it was, with the thread's id, unless it was huge.
    small_region: u64,
    counted: i64,
    pending: Pending,
    mapped: Mapped,
}

const SLOTS: u32 = 4096;

/// By thread, since a fault can sleep and go on on another CPU. Of two threads with one slot that
/// fault at once, one is not measured.
#[map]
static FAULTS: Array<Fault> = Array::with_max_entries(SLOTS, 0);

/// [`Marks::order`], which user space raises in a flood.
#[map]
static FAULT_ORDER: Array<u64> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[inline(always)]
fn last_fault<'a>() -> Option<(u32, &'a mut Fault)> {
    let tid = bpf_get_current_pid_tgid() as u32;
    // SAFETY: it is a map's value, and any bytes are one. See `FAULTS` for who else writes it.
    FAULTS.get_ptr_mut(tid % SLOTS).map(|fault| (tid, unsafe { &mut *fault }))
}

/// The base 2 logarithm of the pages in a huge page, which one table of 8-byte entries maps.
#[inline(always)]
fn huge_order() -> u32 {
    config!(resident.page_shift) - 3
}

/// For the event `page-faults`, which fires as a fault begins.
#[perf_event]
fn on_fault(context: PerfEventContext) -> u32 {
    begin(arch::sample_address(Kernel(context.ctx.cast())) >> config!(resident.page_shift));
    0
}

#[inline(always)]
fn begin(page: u64) -> Option<()> {
    let task = Task::current();
    let pid = task.pid();
    if !target::includes(task, pid) {
        return None;
    }
    let seed = u64::from(config!(resident.seed)) << 32 | u64::from(pid);
    let (marks, (tid, fault)) = (Marks { seed, order: *FAULT_ORDER.get(0)? & 31 }, last_fault()?);
    // Where a small page was mapped a moment ago, no huge one fits.
    let region = page >> huge_order() ^ u64::from(tid) << 40;
    let is_marked = marks.is_within(page, BLOCK_PAGES);
    if !is_marked && fault.small_region == region {
        fault.measured_tid = 0;
        return None;
    }
    (fault.mapped.page, fault.mapped.seed, fault.mapped.order) = (page, seed, marks.order);
    fault.mapped.span = u64::from(fault.small_region != region);
    (fault.measured_tid, fault.is_marked, fault.small_region) = (tid, is_marked.into(), region);
    (fault.counted, fault.pending) = (counts::counted(task), counts::pending(task));
    Some(())
}

/// For `minor-faults` and `major-faults`, one of which fires as it ends.
#[perf_event]
fn on_fault_end(context: PerfEventContext) -> u32 {
    if let Some((tid, fault)) = last_fault()
        && fault.measured_tid == tid
    {
        fault.measured_tid = 0;
        fault.mapped.weight = weigh(fault);
        if fault.mapped.weight != 0 {
            sampler::tail_call(&context);
        }
    }
    0
}

/// Until now, `fault.mapped.span` says only whether the page may be huge.
#[inline(always)]
fn weigh(fault: &mut Fault) -> u64 {
    let (task, Mapped { page, span, seed, order, .. }) = (Task::current(), fault.mapped);
    let (marks, counted) =
        (Marks { seed, order: order & 31 }, counts::counted(task) - fault.counted);
    fault.mapped.resident = (fault.counted + counted).max(0) as u64;
    let pending = counts::pending(task);
    let has_moved = pending.place != fault.pending.place;
    let own = if has_moved { 0 } else { pending.pages - fault.pending.pages };
    // The count alone would mislead: the pages that were pending can be more than a huge page's.
    let (huge, gigantic) = (1_i64 << huge_order(), 1_i64 << (2 * huge_order()));
    let is_huge = own + counted >= huge / 4 * 3;
    if is_huge && span != 0 {
        let span = if counted >= gigantic / 4 * 3 { gigantic } else { huge } as u64;
        (fault.mapped.span, fault.small_region) = (span, 0);
        return if marks.is_within(page, span) { span.max(1 << marks.order) } else { 0 };
    }
    fault.mapped.span = 1;
    if fault.is_marked == 0 {
        return 0;
    }
    let mapped = match own {
        _ if has_moved => 1,
        // Only this thread changes those, while any can change the count.
        1.. => own,
        _ if is_huge || own + counted < 0 => 1,
        _ => own + counted,
    };
    marks.weigh(page, mapped.min(huge) as u64)
}

#[perf_event]
fn sample_fault(context: PerfEventContext) -> u32 {
    Ring::with(|ring| {
        let (time_ns, pid) = (now_ns(), Task::current().pid());
        sample::write(ring, Current, pid, true, |stack| counted::kernel_stack(&context, stack))?;
        *ring.push()? = last_fault()?.1.mapped;
        ring.charge_wait(time_ns);
        ring.commit(kind::SAMPLE, time_ns)
    });
    0
}
