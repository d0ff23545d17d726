//! Tells the reader when the kernel's code or the set of CPUs changes.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use stackpulse_common::ring::{Wakeup, cause};

use crate::ring::{now_ns, wake_reader};

/// Runs when a module is in place, before its first instruction.
#[raw_tracepoint(tracepoint = "module_load")]
fn on_module_load(_: RawTracePointContext) {
    wake_reader(Wakeup { cause: cause::MODULE, time_ns: now_ns() });
}

/// Runs after each step that takes a CPU up or down, also around a suspend, which sends no uevent.
#[raw_tracepoint(tracepoint = "cpuhp_exit")]
fn on_cpu_step(_: RawTracePointContext) {
    wake_reader(Wakeup { cause: cause::CPU, time_ns: now_ns() });
}
