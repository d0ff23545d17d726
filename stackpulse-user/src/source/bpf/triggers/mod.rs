//! What fires a sample.

/// Samples running threads at a fixed rate. Each sample weighs the period, in nanoseconds.
pub struct Timer {
    /// Samples a second, on each CPU.
    pub frequency: u32,
}

/// Samples threads as they wait, and times all threads exactly: see `Event::Times`.
pub struct Scheduler {
    /// Sets how many stacks of waits are copied, and how long a long wait is.
    pub frequency: u32,
}

pub trait Trigger {
    fn frequency(&self) -> u32;
    fn times_waits(&self) -> bool;
}

impl Trigger for Timer {
    fn frequency(&self) -> u32 {
        self.frequency
    }

    fn times_waits(&self) -> bool {
        false
    }
}

impl Trigger for Scheduler {
    fn frequency(&self) -> u32 {
        self.frequency
    }

    fn times_waits(&self) -> bool {
        true
    }
}
