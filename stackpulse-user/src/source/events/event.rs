//! Events as they are asked for, and as they are found.

use stackpulse_common::choice::Field;

use crate::model::{Stream, printable};
use crate::sys::perf::event::Attributes;

/// All that was asked for. `one_in` and `weight` are for the events that have none of their own, and
/// the second only for those that have such a field.
#[derive(Clone, Debug, Default)]
pub struct Requests {
    pub events: Vec<Request>,
    pub one_in: Option<u64>,
    pub weight: Option<String>,
    /// How long a timed call takes to be slow.
    pub slow_call_us: Option<u32>,
}

/// One `-e`.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// With commas between them.
    pub names: String,
    pub one_in: Option<u64>,
    /// `FIELD` or `FIELD:UNIT`.
    pub weight: Option<String>,
}

impl From<String> for Request {
    fn from(names: String) -> Self {
        Self { names, one_in: None, weight: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub stream: Stream,
    /// `None` leaves the rate to flood control, or that of a counter to the frequency.
    pub one_in: Option<u64>,
    pub origin: Origin,
}

/// What fires an event. A `field` or `argument` is the number that is added up in place of 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// `cpu-clock` or `task-clock`, which are the mode `cpu`.
    Clock,
    /// The kernel tells of each one.
    Software(Attributes),
    /// One for each kind of core that has it.
    Counter(Vec<Counter>),
    Tracepoint {
        id: u64,
        field: Option<Field>,
        is_syscall: bool,
    },
    /// `pmu` is the type of kprobes.
    KernelFunction {
        pmu: u32,
        function: String,
        field: Option<Field>,
    },
    Function {
        path: Option<String>,
        function: String,
        argument: Option<usize>,
    },
    /// Each is timed.
    Calls {
        path: Option<String>,
        function: String,
    },
    Usdt {
        path: Option<String>,
        provider: String,
        name: String,
        argument: Option<usize>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter {
    pub attributes: Attributes,
    /// `None` for all.
    pub cpus: Option<Vec<u32>>,
}

/// Why an event cannot be had, with the cure.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot record the event '{}': {}", printable(.name), printable(.problem))]
pub struct Error {
    pub name: String,
    pub problem: String,
}
