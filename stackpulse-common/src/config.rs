//! Settings that are fixed when the programs load. The loader drops the code that they turn off, and
//! the verifier sees them as constants.

use bytemuck::{Pod, Zeroable};

use crate::runtime::Kinds;
use crate::{choice, legacy, probe, wait};

/// One more than the highest process id that Linux gives out.
pub const PID_LIMIT: u32 = 1 << 22;

/// The array of targets: a flag for each process id, and then the id for [`scope::CGROUP`], which can change.
#[derive(Clone, Copy)]
pub enum TargetFlags {
    /// A bit each.
    Bits = 1,
    /// A byte each, where BPF cannot set a bit in one step.
    Bytes = 8,
}

impl TargetFlags {
    /// The index of the word that has the flag of `pid`, and the bit in it.
    #[must_use]
    #[inline]
    pub const fn place(self, pid: u32) -> (u32, u32) {
        let per_word = 64 / self as u32;
        (pid / per_word, pid % per_word * self as u32)
    }

    /// The index of the last word, which has the cgroup.
    #[must_use]
    #[inline]
    pub const fn cgroup_word(self) -> u32 {
        self.place(PID_LIMIT).0
    }
}

/// The values of [`Config::scope`].
pub mod scope {
    /// The processes in the target bitmap.
    pub const PROCESSES: u32 = 0;
    /// Those, and the ones that they start.
    pub const DESCENDANTS: u32 = 1;
    /// One cgroup and those below it.
    pub const CGROUP: u32 = 2;
    /// Everything.
    pub const ALL: u32 = 3;
}

/// What to record, and how. Each program is loaded with its own copy.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Config {
    /// One of [`scope`].
    pub scope: u32,
    /// The depth of the profiler's pid namespace, whose ids all records use.
    pub pid_level: u32,
    /// That namespace's inode number.
    pub pid_namespace: u32,
    /// The room for records in each ring.
    pub ring_bytes: u32,
    /// The reader is woken when a ring holds this much.
    pub wake_bytes: u32,
    /// The most user stack to copy for a sample; 0 for no user context at all.
    pub max_stack: u32,
    /// Whether to record kernel stacks.
    pub kernel_stacks: u32,
    /// The index of CPU 0's first ring. The thread scan's ring, if there is one, comes before it.
    pub first_cpu_ring: u32,
    /// Up to [`CLAIMED_RINGS`](crate::ring::CLAIMED_RINGS) that are claimed, and one more unless CPUs share them.
    pub rings_per_group: u32,
    /// Over how many groups of rings the CPUs are spread. 0 if each has its own.
    pub shared_groups: u32,
    /// The runtimes whose code the program keeps.
    pub runtimes: Kinds,
    /// For a trigger whose events are counted.
    pub counting: choice::Settings,
    /// For timed calls: how long a slow one takes, or 0.
    pub slow_call_us: u32,
    /// Zeros, unless the sampler can catch a thread on its way through a probe.
    pub stepping: probe::Offsets,
    /// The index of the program's trigger, which its records carry.
    pub trigger: u32,
    /// Not 0 unless that trigger fires only with interrupts off, and never in an NMI.
    pub claims_ring: u32,
    /// For the scheduler.
    pub waits: wait::Settings,
    /// Where the running kernel keeps things.
    pub offsets: Offsets,
    /// For page faults.
    pub resident: crate::resident::Settings,
    /// Only the legacy objects read these.
    pub legacy: legacy::Offsets,
}

/// Byte offsets of members of kernel structures, from BTF. Each is named `structure_member`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[expect(missing_docs, reason = "the names are the kernel's")]
pub struct Offsets {
    pub task_flags: u32,
    pub task_state: u32,
    pub task_stack: u32,
    pub task_on_cpu: u32,
    pub task_cpu: u32,
    pub task_pid: u32,
    pub task_tgid: u32,
    pub task_comm: u32,
    pub task_mm: u32,
    pub task_group_leader: u32,
    pub task_thread_pid: u32,
    pub task_cgroups: u32,
    pub task_sas_ss_sp: u32,
    pub task_sas_ss_size: u32,
    /// The user-space thread pointer, within `task_struct::thread`.
    pub task_thread_pointer: u32,
    pub mm_start_stack: u32,
    pub mm_end_code: u32,
    pub vma_end: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub pid_namespace_inum: u32,
    pub css_set_dfl_cgrp: u32,
    pub cgroup_kn: u32,
    pub cgroup_parent: u32,
    pub css_cgroup: u32,
    pub kernfs_node_id: u32,
    /// These three are 0 if the kernel cannot throttle a cgroup.
    pub task_cfs_rq: u32,
    pub cfs_rq_throttle_count: u32,
    pub cfs_rq_throttled_time: u32,
}
