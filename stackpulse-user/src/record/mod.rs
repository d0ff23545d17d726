//! A live recording: its target, and the loop that joins capture to the pipeline and a sink.

mod expected_runtimes;
mod launch;
mod live;
mod options;
mod recording;

pub use crate::pipeline::{Mark, MemorySink, Progress, Sink};
pub use launch::{Launched, User};
pub use options::{Options, Target};
pub use recording::{Recording, Status};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Capture(#[from] crate::source::bpf::Error),
    #[error("there is no process {0}; `ps -e` lists those that this pid namespace can see")]
    NoProcess(u32),
    #[error("cannot read the mappings of process {0}; run with sudo, or with CAP_SYS_PTRACE")]
    Hidden(u32),
    #[error("cannot record the cgroup {name}: {problem}")]
    Cgroup { name: String, problem: String },
    #[error("cannot run {program}: {error}")]
    Launch { program: String, error: std::io::Error },
    #[error("cannot write the recording: {0}")]
    Output(std::io::Error),
}
