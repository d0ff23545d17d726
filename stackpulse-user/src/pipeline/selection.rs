//! What is kept of the targets' samples.

use std::time::Duration;

/// The default keeps every sample, and no command line.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Only these threads, if there are any.
    pub tids: Vec<u32>,
    /// Only these CPUs, if there are any.
    pub cpus: Vec<u32>,
    pub command_lines: bool,
    /// Whether waits are linked to those who ended them.
    pub wakers: bool,
    /// Only the waits of at least this length.
    pub min_wait: Option<Duration>,
}

impl Selection {
    /// Whether it keeps all threads and CPUs.
    pub fn is_everything(&self) -> bool {
        self.tids.is_empty() && self.cpus.is_empty()
    }

    #[inline]
    pub(super) fn has_thread(&self, tid: u32) -> bool {
        self.tids.is_empty() || self.tids.contains(&tid)
    }

    #[inline]
    pub(super) fn has_cpu(&self, cpu: u32) -> bool {
        self.cpus.is_empty() || self.cpus.contains(&cpu)
    }
}
