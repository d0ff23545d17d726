//! The settings, and the maps that all triggers share. The loader sizes what depends on the host,
//! and creates a map only when it loads a program that uses it.

use aya_ebpf::bindings::{BPF_F_MMAPABLE, BPF_F_NO_PREALLOC};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, RingBuf};
use stackpulse_common::config::{Config, TargetFlags};
use stackpulse_common::ring::RingHead;
use stackpulse_common::runtime::{MAX_PROCESSES, Runtime};
use stackpulse_common::sparse_stack::{self, SparseStack};
use stackpulse_common::stack_hint::{self, Hint};
use stackpulse_common::symbol::Lookup;

/// It has a section, and so a map, to itself, which the loader makes anew for each program.
#[unsafe(no_mangle)]
#[unsafe(link_section = ".rodata.config")]
pub static CONFIG: core::mem::MaybeUninit<Config> = core::mem::MaybeUninit::zeroed();

/// Reads a field of [`Config`].
macro_rules! config {
    ($($field:ident).+) => {
        // SAFETY: the loader writes all of it. The read is volatile so that the zeros are not inlined.
        unsafe { (&raw const (*$crate::maps::CONFIG.as_ptr()).$($field).+).read_volatile() }
    };
}
pub(crate) use config;

/// [`stackpulse_common::ring`] describes them. The loader sets their number and their size.
#[map]
pub static RINGS: Array<RingHead> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// Carries [`Wakeup`](stackpulse_common::ring::Wakeup)s.
#[map]
pub static WAKEUPS: RingBuf = RingBuf::with_byte_size(4096, 0);

pub const TARGET_FLAGS: TargetFlags =
    if cfg!(feature = "legacy") { TargetFlags::Bytes } else { TargetFlags::Bits };

/// Holds [`TARGET_FLAGS`]. It cannot fill up, and needs no care when a process ends. In a cgroup's
/// recording the flags are only for user space, and each task is checked itself.
#[map]
pub static TARGETS: Array<u64> =
    Array::with_max_entries(TARGET_FLAGS.cgroup_word() + 1, BPF_F_MMAPABLE);

#[map]
pub static STACK_HINTS: Array<Hint> = Array::with_max_entries(stack_hint::SLOTS, BPF_F_MMAPABLE);

#[map]
pub static SPARSE_STACKS: Array<SparseStack> =
    Array::with_max_entries(sparse_stack::SLOTS, BPF_F_MMAPABLE);

/// By process id. Before Linux 6.1 a sampler can use only a table that is allocated whole.
#[map]
pub static RUNTIMES: HashMap<u32, Runtime> = HashMap::with_max_entries(
    MAX_PROCESSES,
    if cfg!(feature = "legacy") { 0 } else { BPF_F_NO_PREALLOC },
);

#[map]
pub static LOOKUP: Array<Lookup> = Array::with_max_entries(1, BPF_F_MMAPABLE);
