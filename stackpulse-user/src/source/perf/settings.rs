//! What to capture.

/// A record's length has 16 bits. The kernel takes the other fields off this.
pub const MAX_STACK: u32 = (64 << 10) - 8;

pub struct Settings {
    /// Whether the processes that a target starts are targets.
    pub descendants: bool,
    /// The mean CPU time between two samples.
    pub period_ns: u64,
    /// 0 leaves out user stacks, and the time in user mode.
    pub max_stack: u32,
    pub kernel_stacks: bool,
}
