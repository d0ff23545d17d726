//! The exact account of a thread's time, as the scheduler tells it.

use super::{Detail, Futex, RawSample, State, UserStack};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Times {
    pub pid: u32,
    pub tid: u32,
    /// As in a [`RawSample`].
    pub comm: [u8; 16],
    pub cgroup: u64,
    /// The CPU that it is on, or was on last.
    pub cpu: u32,
    /// When the account was opened. It tells apart the threads that have had one id.
    pub opened_ns: u64,
    pub occasion: Occasion,
    /// By [`State`], without `wait`.
    pub totals: [u64; 4],
    /// The parts of those that samples taken by chance stand for. The rest was reported wait by wait.
    pub by_chance: [u64; 4],
    /// The wait that the thread is in, or that has just ended.
    pub wait: Option<Wait>,
}

impl Times {
    /// A sample of the thread, with no stack and no weight.
    pub fn empty_sample(&self, time_ns: u64) -> RawSample<'static> {
        let Self { pid, tid, comm, cgroup, cpu, .. } = *self;
        RawSample {
            time_ns,
            pid,
            tid,
            cpu,
            comm,
            cgroup,
            state: State::Running,
            trigger: 0,
            weight: 0,
            detail: Detail::NONE,
            kernel: &[],
            user: UserStack::None,
        }
    }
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
    /// It was chosen at a chance of one in this many. With 1 it stands for itself, also if it has no
    /// stack. With 0 it goes on, and that is yet to be seen.
    pub one_in: u32,
    /// Whether its cgroup was out of quota while it waited for a CPU.
    pub is_throttled: bool,
    /// Only if wakers are recorded.
    pub futex: Option<Futex>,
}
