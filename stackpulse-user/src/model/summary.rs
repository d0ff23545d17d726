//! What is known about a recording only at its end.

/// Ends a recording. A spool without one is still being written, or its writer was killed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub duration_ns: u64,
    /// The CPU time of the profiler's process.
    pub profiler_cpu_ns: u64,
    /// It was stopped while the work went on, so that its length says nothing of that work's cost.
    pub is_stopped: bool,
}
