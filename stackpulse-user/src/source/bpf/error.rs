//! Why nothing can be captured.

use std::io;
use std::path::PathBuf;

use crate::sys::{btf, shortage};

/// The two actions that old kernels count as locking memory.
pub const CREATE_MAP: &str = "create a BPF map";
pub const LOAD_PROGRAM: &str = "load a BPF program";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "BPF needs {0}; run with sudo, or grant the capabilities that `stackpulse-user doctor` lists"
    )]
    Privilege(String),
    #[error("Linux {version} is too old, as it lacks {lack}; BPF needs 5.10 or later")]
    TooOld { version: String, lack: String },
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
    Rate { wanted: u32, allowed: u64 },
    #[error("cannot read the kernel's types from {path}: {0}; {cure}", path = btf::PATH, cure = shortage::cure_or(.0, "name a BTF file of this kernel with --btf, or use one built with CONFIG_DEBUG_INFO_BTF"))]
    NoBtf(io::Error),
    #[error("cannot read the kernel's types from {path}: {1}; --btf takes a BTF file, or a vmlinux with a .BTF section", path = .0.display())]
    BtfFile(PathBuf, io::Error),
    #[error("{path} has the types of another kernel; name those of the build that `uname -r` shows with --btf", path = .0.display())]
    OtherBtf(PathBuf),
    #[error(
        "waits need a kernel that has BTF built in; use --mode cpu, or a kernel built with CONFIG_DEBUG_INFO_BTF"
    )]
    WaitsNeedBtf,
    #[error("this kernel's BPF cannot copy stacks of over 2M; lower --max-stack")]
    StackTooLarge,
    #[error(
        "this kernel counts BPF's maps as locked memory, and {0} bytes of that are too few; run with sudo, or after `ulimit -l unlimited`"
    )]
    LockedMemory(u64),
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
    #[error("{0}")]
    Probe(String),
    #[error(transparent)]
    Event(#[from] crate::source::events::Error),
    #[error("cannot {action}: {error}{}", cure(error))]
    System { action: &'static str, error: io::Error },
}

impl Error {
    /// Whether it is BPF that cannot be had, and not something that any recording would need.
    pub fn is_of_bpf(&self) -> bool {
        match self {
            // Of all but the first two, perf events would hide that the user has asked for something wrong.
            Self::Rate { .. }
            | Self::ForeignProc
            | Self::BtfFile(..)
            | Self::OtherBtf(_)
            | Self::Event(_)
            | Self::Probe(_)
            | Self::StackTooLarge
            | Self::WaitsNeedBtf => false,
            Self::NoBtf(error) | Self::System { error, .. } => shortage::cure(error).is_none(),
            _ => true,
        }
    }
}

fn cure(error: &io::Error) -> String {
    match (error.kind(), shortage::cure(error)) {
        (io::ErrorKind::PermissionDenied, _) => {
            "; a container or a security module may forbid it, and with kernel.perf_event_paranoid above 2 some kernels ask for CAP_SYS_ADMIN".into()
        }
        (io::ErrorKind::OutOfMemory, Some(cure)) => {
            format!("; {cure}, or lower --max-stack or -F for smaller rings")
        }
        (_, cure) => cure.map(|cure| format!("; {cure}")).unwrap_or_default(),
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
