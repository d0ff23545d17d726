//! Why perf events cannot be had.

use std::io;

use crate::sys::perf::task;
use crate::sys::{procfs, shortage};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("perf events are forbidden here: {0}")]
    Forbidden(String),
    #[error(
        "may not sample process {0}, which is another user's or has made itself private; run with sudo, or as its user"
    )]
    Denied(u32),
    #[error(
        "--no-user leaves only time in the kernel, which perf events hide from this user; run with sudo, or `sudo sysctl kernel.perf_event_paranoid=1`"
    )]
    KernelHidden,
    #[error(
        "cannot lock memory for a ring on each of {0} CPUs; end your other recordings, or raise `ulimit -l` or kernel.perf_event_mlock_kb"
    )]
    LockedMemory(usize),
    #[error("cannot {action}: {error}{}", shortage::cure(error).map(|it| format!("; {it}")).unwrap_or_default())]
    System { action: &'static str, error: io::Error },
}

/// For `map_err`: says what a failed system call was for.
pub fn during(action: &'static str) -> impl Fn(io::Error) -> Error {
    move |error| Error::System { action, error }
}

/// Fails if we may not even sample ourselves.
pub fn check() -> Result<(), Error> {
    task::probe().map_err(|error| {
        if shortage::cure(&error).is_some() {
            return during("open a perf event")(error);
        }
        let paranoia = procfs::sysctl("kernel/perf_event_paranoid");
        let is_filtered = procfs::status(std::process::id(), "Seccomp").is_ok_and(|it| it != 0);
        Error::Forbidden(cause_and_cure(&error, paranoia, is_filtered))
    })
}

/// The kernel's own checks give `EACCES`, and a seccomp filter, which comes before them, mostly
/// `EPERM` or `ENOSYS`.
fn cause_and_cure(error: &io::Error, paranoia: Option<i64>, is_filtered: bool) -> String {
    let sysctl = paranoia.filter(|&level| level > 2).map(|level| {
        format!(
            "kernel.perf_event_paranoid is {level}; run with sudo, or `sudo sysctl kernel.perf_event_paranoid=2` on the host"
        )
    });
    let filter = "a seccomp filter refuses perf_event_open; start the container with `--cap-add PERFMON` \
                  or `--security-opt seccomp=unconfined`, or allow the call in the unit's SystemCallFilter";
    match (error.raw_os_error(), sysctl) {
        (Some(libc::EACCES), Some(sysctl)) => sysctl,
        (_, Some(sysctl)) if is_filtered => format!("{filter}. Also, {sysctl}"),
        (_, None) if is_filtered => filter.into(),
        (Some(libc::EPERM), Some(sysctl)) => sysctl,
        (Some(libc::EACCES | libc::EPERM), None) => {
            "a security module refuses perf_event_open; see the audit log, or run with sudo".into()
        }
        _ => {
            format!("{error}; use a kernel with CONFIG_PERF_EVENTS, and no sandbox such as gVisor")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_obstacle_that_stands_is_named_and_no_other() {
        let cures = ["perf_event_paranoid=2", "--cap-add", "security module", "CONFIG_PERF_EVENTS"];
        for (code, paranoia, is_filtered, expected) in [
            (libc::EACCES, Some(4), true, [true, false, false, false]),
            (libc::EPERM, Some(2), true, [false, true, false, false]),
            (libc::ENOSYS, Some(3), true, [true, true, false, false]),
            (libc::EACCES, Some(2), false, [false, false, true, false]),
            (libc::ENOSYS, None, false, [false, false, false, true]),
        ] {
            let text = cause_and_cure(&io::Error::from_raw_os_error(code), paranoia, is_filtered);
            assert_eq!(cures.map(|cure| text.contains(cure)), expected, "{text}");
        }
    }
}
