//! The exact account of a thread's time, as the scheduler tells it.

use super::State;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Times {
    pub tid: u32,
    /// When the account was opened. It tells apart the threads that have had one id.
    pub opened_ns: u64,
    pub occasion: Occasion,
    /// By [`State`], without `wait`.
    pub totals: [u64; 4],
    /// The wait that the thread is in, or that has just ended.
    pub wait: Option<Wait>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// A wait has ended, or has become long.
    Wait,
    /// All threads report, as they do every second.
    Poll,
    /// The thread's last report.
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    pub since_ns: u64,
    pub state: State,
    /// So far: in `state`, and then after its wake-up, for a CPU.
    pub spent: [u64; 2],
    /// It was chosen at a chance of one in this many.
    pub one_in: u32,
}
