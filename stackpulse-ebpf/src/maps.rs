//! The maps and the settings. The loader fills in what depends on the host.

use aya_ebpf::bindings::{BPF_F_MMAPABLE, BPF_F_NO_PREALLOC};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, PerCpuArray, RingBuf};
use stackpulse_common::config::{Config, PID_LIMIT};
use stackpulse_common::hint::{self, Hint};
use stackpulse_common::ring::RingHead;
use stackpulse_common::runtime::Runtime;
use stackpulse_common::runtime::python::MEMO_SLOTS;
use stackpulse_common::skeleton::{self, Skeleton};
use stackpulse_common::symbol::Lookup;
use stackpulse_common::wait::{self, Clock, Visit};

#[unsafe(no_mangle)]
#[unsafe(link_section = ".rodata")]
pub static CONFIG: core::mem::MaybeUninit<Config> = core::mem::MaybeUninit::zeroed();

/// Reads a field of [`Config`].
macro_rules! config {
    ($($field:ident).+) => {
        // SAFETY: the loader writes all of it. The read is volatile so that the zeros are not inlined.
        unsafe { (&raw const (*$crate::maps::CONFIG.as_ptr()).$($field).+).read_volatile() }
    };
}
pub(crate) use config;

/// A ring for each CPU. The loader sets their number and their size.
#[map]
pub static RINGS: Array<RingHead> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// Carries [`Bell`](stackpulse_common::ring::Bell)s.
#[map]
pub static BELL: RingBuf = RingBuf::with_byte_size(4096, 0);

/// A bit for each process id. It cannot fill up, and needs no care when a process ends.
#[map]
pub static TARGETS: Array<u64> = Array::with_max_entries(PID_LIMIT / 64, BPF_F_MMAPABLE);

#[map]
pub static HINTS: Array<Hint> = Array::with_max_entries(hint::SLOTS, BPF_F_MMAPABLE);

#[map]
pub static SKELETONS: Array<Skeleton> = Array::with_max_entries(skeleton::SLOTS, BPF_F_MMAPABLE);

/// The Python code that user space knows.
#[map]
pub static MEMO: Array<u64> = Array::with_max_entries(MEMO_SLOTS, BPF_F_MMAPABLE);

/// By process id.
#[map]
pub static RUNTIMES: HashMap<u32, Runtime> = HashMap::with_max_entries(8192, BPF_F_NO_PREALLOC);

/// By the task's address. The hooks cannot allocate, so the loader shrinks it when they are not used.
#[map]
pub static CLOCKS: HashMap<u64, Clock> = HashMap::with_max_entries(wait::MAX_THREADS, 0);

pub const SITES: u32 = 1 << 12;

/// How long waits have been, by the hash of their place.
#[map]
pub static EXPECTED: Array<u64> = Array::with_max_entries(SITES, 0);

/// Until when a CPU has spent its budget for the stacks of waits.
#[map]
pub static BACKLOG: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);

#[map]
pub static VISIT: Array<Visit> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[map]
pub static LOOKUP: Array<Lookup> = Array::with_max_entries(1, BPF_F_MMAPABLE);
