//! What the tests and the benchmarks share.
#![expect(clippy::missing_panics_doc, reason = "a panic is how a test fails")]
#![expect(clippy::must_use_candidate, reason = "nothing outside the workspace calls this")]

mod agent;
pub mod bpf;
mod chance;
pub mod fixture;
mod folded;
pub mod lines;
pub mod perf_data;
mod process;
pub mod python;
mod redis;
mod session;
pub mod synthetic;

pub use agent::Agent;
pub use chance::{Attempt, repeat_if_unlucky};
pub use folded::Folded;
pub use process::{Running, cpu_of, fail, program, reader, succeed, wait_until};
pub use redis::Redis;
pub use session::{Session, in_guest};
