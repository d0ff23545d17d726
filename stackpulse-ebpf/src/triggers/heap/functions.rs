//! The probes on an allocator's own functions. There is one program for each place that the size
//! can have among the arguments.

use aya_ebpf::macros::{map, uprobe};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::ProbeContext;
use stackpulse_common::heap::{Allocation, Block, source};
use stackpulse_common::ring::Wakeup;

use super::pace::{Pace, thin};
use super::sampler::{BLOCKS, control, report_free};
use super::thread::{Call, Thread};
use crate::instruction::add;
use crate::memory::{Current, Memory};
use crate::probe::Registers;
use crate::ring::{now_ns, wake_reader};
use crate::target;
use crate::task::Task;
use crate::triggers::sampler;

/// Calls are divided into strata by their caller and their size, and each has its own pace, so that
/// a busy site does not take the samples of a rare one.
const CALLER_BITS: u32 = 6;
const SIZE_CLASSES: u32 = 4;
const STRATUM_PACE: Pace = Pace { gap_ns: 4_000_000, burst: 1024 };
/// Every call has trapped by now, so samples can be dense: one in each KiB.
const LEAST_BITS: u64 = 10;
/// A call that takes longer has done more than its probes.
const MAX_TIMED_NS: u64 = 20_000;

#[map]
static STRATA: Array<u64> = Array::with_max_entries(SIZE_CLASSES << CALLER_BITS, 0);

macro_rules! entry {
    ($name:ident, |$registers:ident| $size:expr, $out:expr) => {
        #[uprobe]
        fn $name(context: ProbeContext) -> u32 {
            let $registers = Registers::of(&context);
            enter($registers, $size, $out);
            0
        }
    };
}

entry!(on_malloc, |it| it.argument::<0>(), 0);
entry!(on_calloc, |it| it.argument::<0>().wrapping_mul(it.argument::<1>()), 0);
entry!(on_realloc, |it| it.argument::<1>(), 0);
entry!(on_reallocarray, |it| it.argument::<1>().wrapping_mul(it.argument::<2>()), 0);
entry!(on_posix_memalign, |it| it.argument::<2>(), it.argument::<0>());

/// A tail call has its caller's stack pointer, and takes that call's place.
#[inline(always)]
fn enter(registers: Registers, size: u64, out: u64) -> Option<()> {
    let (thread, control) = (Thread::current()?, control()?);
    // SAFETY: it is a map's value.
    unsafe { add(&raw mut control.calls, 1) };
    if control.calls >= control.wake_at {
        control.wake_at = u64::MAX;
        wake_reader(Wakeup::default());
    }
    let sp = registers.sp();
    if thread.call.window != control.window || !thread.is_within_call(sp) {
        let (return_address, window, start_ns) =
            (registers.return_address(), control.window, now_ns());
        thread.call = Call { sp, return_address, size, out, window, start_ns, inner_calls: 0 };
    }
    Some(())
}

#[uprobe]
fn on_allocated(context: ProbeContext) -> u32 {
    let it = Registers::of(&context);
    if leave(it.sp(), it.result()).is_some() {
        sampler::tail_call(&context);
    }
    0
}

/// A `calloc` may end in a jump to `memset(block, 0, size)`, which returns the block in its place.
#[uprobe]
fn on_clearing(context: ProbeContext) -> u32 {
    let it = Registers::of(&context);
    if it.argument::<1>() as u32 == 0 && leave(it.sp(), it.argument::<0>()).is_some() {
        sampler::tail_call(&context);
    }
    0
}

/// `Some` if the block is chosen.
#[inline(always)]
fn leave(sp: u64, result: u64) -> Option<()> {
    let (thread, control) = (Thread::current()?, control()?);
    let Call { return_address, size, out, window, start_ns, .. } = thread.call;
    if thread.call.sp != sp {
        return None;
    }
    thread.call.sp = 0;
    let address = match out {
        0 => result,
        _ if result as u32 == 0 => Current.word(out),
        _ => 0,
    };
    thread.last_block = address;
    if address == 0 || window == 0 || window != control.window {
        return None;
    }
    let now_ns = now_ns();
    if now_ns - start_ns < MAX_TIMED_NS {
        // SAFETY: both are in a map's value.
        unsafe {
            add(&raw mut control.timed_calls, 1);
            add(&raw mut control.timed_ns, now_ns - start_ns);
        }
    }

    let size_class =
        u32::from(size >> 8 != 0) + u32::from(size >> 14 != 0) + u32::from(size >> 20 != 0);
    let caller = return_address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CALLER_BITS);
    // SAFETY: it is a map's value. An update that another CPU overwrites does no harm.
    let spent_ns = unsafe { &mut *STRATA.get_ptr_mut(size_class << CALLER_BITS | caller as u32)? };
    let weight = thin(size, LEAST_BITS + STRATUM_PACE.doublings(*spent_ns, now_ns))?;
    STRATUM_PACE.spend(spent_ns, now_ns);
    let (call, source) = (control.calls, source::FUNCTION);
    thread.chosen = Allocation { address, size, weight, call, source, is_untracked: 0 };
    Some(())
}

/// Also for `realloc`. It runs before the block is freed, and so before any other can have its address.
#[uprobe]
fn on_free(context: ProbeContext) -> u32 {
    let (task, address) = (Task::current(), Registers::of(&context).argument::<0>());
    let pid = task.pid();
    if target::includes(task, pid)
        && let Some(control) = control()
    {
        // SAFETY: it is a map's value.
        unsafe { add(&raw mut control.frees, 1) };
        let block = Block { pid: pid.into(), address };
        // Unlike a removal, a look-up takes no lock.
        if BLOCKS.get_ptr(block).is_some() && BLOCKS.remove(block).is_ok() {
            report_free(block);
        }
    }
    0
}
