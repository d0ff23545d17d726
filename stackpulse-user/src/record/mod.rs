//! A live recording: its target, and the loop that joins capture to the pipeline and a sink.

mod capture;
mod daemons;
mod descendants;
mod exits;
mod expected_runtimes;
mod heap;
mod launch;
mod live;
mod memory;
mod method;
mod options;
mod plan;
#[cfg(test)]
mod privileged;
mod probes;
mod recording;
mod setup;
mod targets;

pub use crate::pipeline::{Mark, MemorySink, Progress, Selection, Sink};
pub use crate::sys::user::User;
pub use daemons::FollowDaemons;
pub use launch::{CommandIo, Launched};
pub use method::{CaptureMethod, check};
pub use options::{Companion, Options, Target};
pub use recording::{Recording, Status};

use crate::sys::shortage::cure;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Capture(#[from] crate::source::bpf::Error),
    #[error("{perf}{}", bpf.as_ref().map(|it| format!(". Nor can BPF be used: {it}")).unwrap_or_default())]
    Perf { perf: crate::source::perf::Error, bpf: Option<Box<crate::source::bpf::Error>> },
    #[error(transparent)]
    Event(#[from] crate::source::events::Error),
    #[error("{what} cannot be recorded without BPF. {cure}")]
    NeedsBpf { what: String, cure: String },
    #[error("there is no process {0}; `ps -e` lists those that this pid namespace can see")]
    NoProcess(u32),
    #[error("cannot read the mappings of process {0}; run with sudo, or with CAP_SYS_PTRACE")]
    Hidden(u32),
    #[error("cannot record the cgroup {name}: {problem}")]
    Cgroup { name: String, problem: String },
    #[error("cannot run {program}: {error}{}", cure(error).map(|it| format!("; {it}")).unwrap_or_default())]
    Launch { program: String, error: std::io::Error },
    #[error("cannot write the recording: {0}")]
    Output(std::io::Error),
}

impl From<crate::source::perf::Error> for Error {
    fn from(perf: crate::source::perf::Error) -> Self {
        Self::Perf { perf, bpf: None }
    }
}

impl Error {
    fn system(action: &'static str, error: std::io::Error) -> Self {
        crate::source::bpf::Error::System { action, error }.into()
    }
}
