//! Follows the pages that `mremap` moves, as it does for a large `realloc`. They take no fault.
//!
//! A tracepoint on the call itself would slow every system call of the host. This one fires only
//! when the kernel has chosen an address.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use stackpulse_common::record::kind;
use stackpulse_common::resident::Moved;

use super::huge_order;
use crate::maps::config;
use crate::ring::{Ring, now_ns};
use crate::task::{Kernel, Task};
use crate::{arch, target};

/// Of `vm_unmapped_area_info::length`.
const LENGTH: u32 = 8;

#[btf_tracepoint(function = "vm_unmapped_area")]
fn on_new_address(context: BtfTracePointContext) {
    let task = Task::current();
    let (pid, found) = (task.pid(), context.arg::<u64>(0));
    if found.cast_signed() <= 0 || !target::includes(task, pid) {
        return;
    }
    let Some([from, len, new_len]) = arch::mremap_arguments(task.user_registers()) else { return };
    // To align it, the kernel asks for a huge page more: `__thp_get_unmapped_area` in `mm/huge_memory.c`.
    let huge = 1_u64 << (huge_order() + config!(resident.page_shift));
    let is_padded = Kernel(context.arg(1)).read::<u64>(LENGTH) >= new_len.wrapping_add(huge);
    let to = if is_padded { (found + huge) & !(huge - 1) } else { found };
    Ring::with(|ring| {
        ring.begin(size_of::<Moved>() as u64)?;
        *ring.push()? = Moved { pid: pid.into(), from, len, to };
        ring.commit(kind::MOVED, now_ns())
    });
}
