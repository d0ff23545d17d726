//! Linux's interfaces, each in a safe wrapper.

pub mod bpf;
pub mod btf;
pub mod capability;
pub mod cgroup;
pub mod clock;
pub mod confined;
pub mod heap;
pub mod ksym;
pub mod limits;
pub mod nowait;
pub mod perf;
pub mod procfs;
pub mod root;
pub mod shared;
pub mod tls;
pub mod worker;
