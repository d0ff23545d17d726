//! Tells the reader when the kernel's code changes.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use stackpulse_common::ring::Wakeup;

use crate::ring::{now_ns, wake_reader};

/// Runs when a module is in place, before its first instruction.
#[raw_tracepoint(tracepoint = "module_load")]
fn on_module_load(_: RawTracePointContext) {
    wake_reader(Wakeup { module_loaded_ns: now_ns() });
}
