//! The least that any sampling profiler can cost: a clock that runs an empty BPF program.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use anyhow::{Context, Result};
use perf_event_open_sys::{bindings as abi, ioctls, perf_event_open};

fn owned(fd: i32) -> io::Result<OwnedFd> {
    // SAFETY: the callers pass what a system call has just returned.
    if fd < 0 { Err(io::Error::last_os_error()) } else { Ok(unsafe { OwnedFd::from_raw_fd(fd) }) }
}

/// The clocks tick until the result is dropped. The program reads nothing.
pub fn start(hz: u32) -> Result<Vec<OwnedFd>> {
    const PROG_LOAD: i32 = 5;
    const PERF_EVENT: u64 = 7;
    // `r0 = 0; exit`
    let code: [u64; 2] = [0xb7, 0x95];
    let attr: [u64; 3] = [PERF_EVENT | 2 << 32, code.as_ptr() as u64, c"GPL".as_ptr() as u64];
    // SAFETY: `attr` is the start of a `bpf_attr`, and what it points to outlives the call.
    let program =
        unsafe { libc::syscall(libc::SYS_bpf, PROG_LOAD, attr.as_ptr(), size_of_val(&attr)) };
    let program = owned(program as i32).context("cannot load a BPF program; run as root")?;
    let clock = |cpu: usize| {
        let mut attr = abi::perf_event_attr::default();
        (attr.type_, attr.config) = (abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_CPU_CLOCK.into());
        (attr.size, attr.sample_period) =
            (size_of_val(&attr) as u32, 1_000_000_000 / u64::from(hz));
        // SAFETY: `attr` is initialized and tells its own size.
        let clock = owned(unsafe { perf_event_open(&raw mut attr, -1, cpu as i32, -1, 0) })?;
        // SAFETY: the request takes a descriptor.
        let attached = unsafe { ioctls::SET_BPF(clock.as_raw_fd(), program.as_raw_fd() as u32) };
        anyhow::ensure!(attached == 0, "cannot attach a BPF program");
        Ok(clock)
    };
    (0..std::thread::available_parallelism()?.get()).map(clock).collect()
}
