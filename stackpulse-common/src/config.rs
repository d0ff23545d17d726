//! Settings that are fixed when the programs load. The verifier sees them as constants, and drops
//! the code that they turn off.

use bytemuck::{Pod, Zeroable};

use crate::runtime::Kinds;

/// One more than the highest process id that Linux gives out.
pub const PID_LIMIT: u32 = 1 << 22;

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
    /// The cgroup's id, for [`scope::CGROUP`].
    pub cgroup: u64,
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
    /// 1, or with a trigger that claims rings, 1 + [`CLAIMED_RINGS`](crate::ring::CLAIMED_RINGS).
    pub rings_per_cpu: u32,
    /// The runtimes whose code the program keeps.
    pub runtimes: Kinds,
    /// The index of the program's trigger, which its records carry.
    pub trigger: u32,
    /// Not 0 unless that trigger fires only with interrupts off, and never in an NMI.
    pub claims_ring: u32,
    /// For the scheduler: a CPU copies the stack of one wait in this time, on average at most.
    pub wait_gap_ns: u32,
    /// Where the running kernel keeps things.
    pub offsets: Offsets,
}

/// Byte offsets of members of kernel structures, from BTF. Each is named `structure_member`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[expect(missing_docs, reason = "the names are the kernel's")]
pub struct Offsets {
    pub task_flags: u32,
    pub task_state: u32,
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
}
