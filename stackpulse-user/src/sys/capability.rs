//! The privileges that recording needs.

use std::io;

use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

pub struct Capability {
    pub name: &'static str,
    /// What it is needed for.
    pub purpose: &'static str,
    /// Whether BPF cannot be used without it.
    pub essential: bool,
    /// Any one of these will do.
    grants: CapabilitySet,
}

const ADMIN: CapabilitySet = CapabilitySet::SYS_ADMIN;

pub const ALL: [Capability; 6] = [
    need("CAP_BPF", "load the BPF programs", true, CapabilitySet::BPF.union(ADMIN)),
    need("CAP_PERFMON", "sample the CPUs with BPF", true, CapabilitySet::PERFMON.union(ADMIN)),
    need(
        "CAP_SYS_PTRACE",
        "see the mappings of other users' processes",
        false,
        CapabilitySet::SYS_PTRACE,
    ),
    need(
        "CAP_DAC_READ_SEARCH",
        "read other users' files",
        false,
        CapabilitySet::DAC_READ_SEARCH.union(CapabilitySet::DAC_OVERRIDE),
    ),
    need(
        "CAP_CHECKPOINT_RESTORE",
        "read deleted libraries",
        false,
        CapabilitySet::CHECKPOINT_RESTORE.union(ADMIN),
    ),
    need("CAP_SYSLOG", "name kernel functions", false, CapabilitySet::SYSLOG),
];

const fn need(
    name: &'static str,
    purpose: &'static str,
    essential: bool,
    grants: CapabilitySet,
) -> Capability {
    Capability { name, purpose, essential, grants }
}

/// Leaves this thread, and those that it starts, just these.
pub fn limit_thread(set: CapabilitySet) -> io::Result<()> {
    let inheritable = CapabilitySet::empty();
    Ok(set_capabilities(None, CapabilitySets { effective: set, permitted: set, inheritable })?)
}

impl Capability {
    pub fn is_held(&self) -> bool {
        capabilities(None).is_ok_and(|sets| sets.effective.intersects(self.grants))
    }
}
