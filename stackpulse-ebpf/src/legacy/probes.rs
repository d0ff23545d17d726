//! Programs that are never attached. The profiler runs them in its own thread, to learn what no
//! helper tells, and to check offsets that the verifier cannot.

use crate::arch;
use crate::maps::config;
use crate::task::Task;

/// Whether the registers that we take for the thread's are those of the call that runs this.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp/finds_registers")]
extern "C" fn finds_registers(_: *const u8) -> u32 {
    const BPF_PROG_TEST_RUN: u64 = 10;
    (arch::bpf_command(Task::current().user_registers()) == Some(BPF_PROG_TEST_RUN)).into()
}

/// A few facts that the thread knows of itself, mixed as `fingerprint` does.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp/own_fingerprint")]
extern "C" fn own_fingerprint(_: *const u8) -> u32 {
    let task = Task::current();
    let start_stack = task.0.follow(config!(offsets.task_mm)).read(config!(offsets.mm_start_stack));
    stackpulse_common::legacy::fingerprint(task.pid(), task.tid(), task.comm(), start_stack)
}
