//! Tests of the programs in the running kernel. Each records only the test's own process or child.

mod fixture;
mod probe;
mod rings;
mod runtimes;
mod waits;

use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_PERF_EVENT;
use stackpulse_common::config::Config;

use super::kernel;
use crate::sys::btf::Btf;
pub(super) use fixture::load;

#[test]
fn a_refusal_gives_the_verifiers_reason() {
    let mut offsets = kernel::offsets(&Btf::of_kernel().unwrap()).unwrap();
    offsets.task_tgid = 1 << 20;
    let config = Config { offsets, ..Config::default() };
    let message = load("sample_event", BPF_PROG_TYPE_PERF_EVENT, &config).unwrap_err().to_string();
    let expected = "refused the BPF program sample_event (access beyond struct task_struct";
    assert!(message.contains(expected), "{message}");
}
