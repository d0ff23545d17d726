//! What the tests and the benchmarks share.
#![expect(clippy::missing_panics_doc, reason = "a panic is how a test fails")]
#![expect(clippy::must_use_candidate, reason = "nothing outside the workspace calls this")]

pub mod addresses;
mod agent;
pub mod annotation;
pub mod applications;
pub mod bpf;
mod call_graph;
mod chance;
pub mod fixture;
mod folded;
pub mod heap;
pub mod java;
pub mod layouts;
pub mod lines;
pub mod manual;
mod memory;
pub mod perf_data;
pub mod php;
pub mod probes;
mod process;
pub mod python;
mod redis;
mod runtime;
mod server;
mod session;
pub mod synthetic;

pub use agent::Agent;
pub use call_graph::{CallGraph, Verdict};
pub use chance::{Attempt, repeat_if_unlucky};
pub use folded::Folded;
pub use memory::{MB, Obedient};
pub use process::{Running, cpu_of, fail, program, reader, succeed, wait_until};
pub use redis::Redis;
pub use runtime::{Runtime, installed};
pub use server::Server;
pub use session::{Session, in_guest};
