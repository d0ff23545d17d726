//! Tells the reader when the kernel's code changes.

use aya_ebpf::helpers::bpf_ktime_get_ns;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use stackpulse_common::ring::Bell;

use crate::ring::ring_bell;

/// Runs when a module is in place, before its first instruction.
#[raw_tracepoint(tracepoint = "module_load")]
fn on_module_load(_: RawTracePointContext) {
    // SAFETY: the helper has no preconditions.
    ring_bell(Bell { module_loaded_ns: unsafe { bpf_ktime_get_ns() } });
}
