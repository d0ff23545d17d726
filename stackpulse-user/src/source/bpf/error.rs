//! Why nothing can be captured.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "recording needs {0}; run with sudo, or grant the capabilities that `stackpulse-user doctor` lists"
    )]
    Privilege(String),
    #[error("Linux {0} is too old; stackpulse needs 6.1.36 or later")]
    TooOld(String),
    #[error(
        "on Linux {0}, a BPF program that reads user memory can freeze the host; upgrade to 6.1.36, 6.3.10, 6.4 or later"
    )]
    Freezes(String),
    #[error(
        "the kernel is in confidentiality lockdown, which forbids reading its memory; boot with lockdown=integrity"
    )]
    Lockdown,
    #[error(
        "the kernel allows {allowed} samples a second, not {wanted}; lower -F, or raise kernel.perf_event_max_sample_rate"
    )]
    Rate { wanted: u32, allowed: i64 },
    #[error("cannot read the kernel's types from {path}: {0}; use a kernel built with CONFIG_DEBUG_INFO_BTF", path = crate::sys::btf::PATH)]
    NoBtf(io::Error),
    #[error(
        "this kernel's BTF has no {0}, which stackpulse needs; please report that, with `uname -a`"
    )]
    UnknownKernel(String),
    #[error(
        "/proc belongs to another pid namespace; mount a fresh one, as `unshare --mount-proc` does"
    )]
    ForeignProc,
    #[error(
        "the kernel's verifier refused the BPF program {program} ({reason}); please report that, with `uname -a` and the output of --verbose"
    )]
    Refused { program: String, reason: String },
    #[error(
        "the embedded BPF object is unusable ({0}); run `cargo xtask build-ebpf` and build again"
    )]
    Object(String),
    #[error("cannot {action}: {error}{}", cure(error))]
    System { action: &'static str, error: io::Error },
}

fn cure(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "; a container or a security module may forbid it, and with kernel.perf_event_paranoid above 2 some kernels ask for CAP_SYS_ADMIN"
        }
        io::ErrorKind::OutOfMemory => "; lower --max-stack or -F for smaller rings",
        _ => "",
    }
}

pub trait During<T> {
    /// Says what a failed system call was for.
    fn during(self, action: &'static str) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, action: &'static str) -> Result<T, Error> {
        self.map_err(|error| Error::System { action, error: error.into() })
    }
}
