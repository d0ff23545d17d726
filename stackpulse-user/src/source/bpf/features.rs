//! What the kernel's BPF can do. Distributions backport features, so its BTF is asked and never its version.

use std::path::Path;

use stackpulse_common::config::TargetFlags;

use super::error::{CREATE_MAP, Error, LOAD_PROGRAM};
use super::kernel_types::KernelTypes;
use crate::sys::btf::{Btf, Kind};
use crate::sys::limits::LockLimit;

/// Something that the kernel may lack. If it lacks any, the legacy object is loaded.
pub struct Feature {
    pub name: &'static str,
    pub is_present: bool,
    /// What is different without it.
    pub without: &'static str,
}

/// All that is probed. It needs no privileges. `btf_file` is for a kernel that has no BTF.
pub fn features(btf_file: Option<&Path>) -> Result<Vec<Feature>, Error> {
    Ok(list(&KernelTypes::find(btf_file)?).into())
}

fn list(KernelTypes { btf, file }: &KernelTypes) -> [Feature; 9] {
    let feature = |name, is_present, without| Feature { name, is_present, without };
    let helper = |name, without| feature(name, has_helper(btf, name), without);
    [
        feature("built-in BTF", file.is_none(), "--mode off-cpu and wall are refused"),
        feature(
            "BPF in memory cgroups",
            !locks_memory(btf),
            "maps count as locked memory, so a user other than root needs `ulimit -l unlimited`",
        ),
        helper("bpf_snprintf", "all of /proc/kallsyms is read, which takes a tenth of a second"),
        helper("bpf_task_pt_regs", "each read of the kernel's memory is a call, which is slower"),
        helper("bpf_loop", "loops call global functions, which is slower"),
        helper("bpf_find_vma", "the tree of a target's mappings is searched by hand"),
        helper(
            "bpf_copy_from_user_task",
            "the stacks of waits that began before the recording need CAP_SYS_PTRACE",
        ),
        feature(
            "state in sched_switch",
            // The first is the tracepoint's own data.
            btf.parameters("btf_trace_sched_switch") > Some(4),
            "a wait for a disk that ends at once can count as sleeping",
        ),
        feature(
            "BPF allocator",
            btf.id(Kind::Struct, "bpf_mem_alloc").is_some(),
            "tables are allocated whole, and --max-stack is 2M at most",
        ),
    ]
}

/// `BPF_CALL_x` in `linux/filter.h` declares this type for each helper that is built.
fn has_helper(btf: &Btf, name: &str) -> bool {
    btf.id(Kind::Typedef, &format!("btf_{name}")).is_some()
}

/// The structure went away with that way to count: <https://git.kernel.org/linus/80ee81e0403c>.
fn locks_memory(btf: &Btf) -> bool {
    btf.id(Kind::Struct, "bpf_map_memory").is_some()
}

/// What follows for the loader.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "backports make them independent")]
pub struct Abilities {
    pub is_legacy: bool,
    /// Whether programs can be typed by BTF, as iterators must be.
    pub has_own_types: bool,
    pub names_addresses: bool,
    /// Whether maps and programs count against `RLIMIT_MEMLOCK`.
    pub locks_memory: bool,
}

impl Abilities {
    pub fn of(types: &KernelTypes) -> Self {
        Self {
            is_legacy: list(types).iter().any(|feature| !feature.is_present),
            has_own_types: types.file.is_none(),
            names_addresses: has_helper(&types.btf, "bpf_snprintf"),
            locks_memory: locks_memory(&types.btf),
        }
    }

    pub fn target_flags(self) -> TargetFlags {
        if self.is_legacy { TargetFlags::Bytes } else { TargetFlags::Bits }
    }

    /// Runs `work`, which creates maps or loads programs, with as much locked memory as we may have.
    pub fn with_room<T>(self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        if !self.locks_memory {
            return work();
        }
        let _limit = LockLimit::raise();
        work().map_err(|error| match (&error, LockLimit::current()) {
            // Where all of BPF is forbidden, loading our BTF has failed before these.
            (Error::System { action: CREATE_MAP | LOAD_PROGRAM, error }, Some(bytes))
                if error.raw_os_error() == Some(libc::EPERM) =>
            {
                Error::LockedMemory(bytes)
            }
            _ => error,
        })
    }
}
