//! The least that any sampling profiler can cost: an event that runs an empty BPF program, which reads
//! nothing. Each lasts until its descriptors are dropped.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use anyhow::{Context, Result};
use perf_event_open_sys::{bindings as abi, ioctls, perf_event_open};

/// Of `enum bpf_prog_type`.
const KPROBE: u64 = 2;
const TRACEPOINT: u64 = 5;
const PERF_EVENT: u64 = 7;

fn owned(fd: i32) -> io::Result<OwnedFd> {
    // SAFETY: the callers pass what a system call has just returned.
    if fd < 0 { Err(io::Error::last_os_error()) } else { Ok(unsafe { OwnedFd::from_raw_fd(fd) }) }
}

pub fn start(hz: u32) -> Result<Vec<OwnedFd>> {
    on_software_event(abi::PERF_COUNT_SW_CPU_CLOCK, 1_000_000_000 / u64::from(hz))
}

pub fn on_software_event(event: u32, period: u64) -> Result<Vec<OwnedFd>> {
    let mut attr = abi::perf_event_attr::default();
    (attr.type_, attr.config, attr.sample_period) = (abi::PERF_TYPE_SOFTWARE, event.into(), period);
    attach(PERF_EVENT, attr, -1, std::thread::available_parallelism()?.get())
}

/// The program of one CPU's event runs on all.
pub fn on_tracepoint(id: u64) -> Result<Vec<OwnedFd>> {
    let mut attr = abi::perf_event_attr::default();
    (attr.type_, attr.config) = (abi::PERF_TYPE_TRACEPOINT, id);
    attr.set_disabled(1);
    attach(TRACEPOINT, attr, -1, 1)
}

/// Plants the probe that tracefs knows by `id` in one process.
pub fn on_uprobe(id: u64, pid: u32) -> Result<Vec<OwnedFd>> {
    let mut attr = abi::perf_event_attr::default();
    (attr.type_, attr.config) = (abi::PERF_TYPE_TRACEPOINT, id);
    attr.set_disabled(1);
    attach(KPROBE, attr, pid as i32, 1)
}

fn attach(
    kind: u64,
    mut event: abi::perf_event_attr,
    pid: i32,
    cpus: usize,
) -> Result<Vec<OwnedFd>> {
    const PROG_LOAD: i32 = 5;
    // `r0 = 0; exit`
    let code: [u64; 2] = [0xb7, 0x95];
    let attr: [u64; 3] = [kind | 2 << 32, code.as_ptr() as u64, c"GPL".as_ptr() as u64];
    // SAFETY: `attr` is the start of a `bpf_attr`, and what it points to outlives the call.
    let program =
        unsafe { libc::syscall(libc::SYS_bpf, PROG_LOAD, attr.as_ptr(), size_of_val(&attr)) };
    let program = owned(program as i32).context("cannot load a BPF program; run as root")?;
    event.size = size_of_val(&event) as u32;
    let open = |cpu: usize| {
        // SAFETY: `event` is initialized and tells its own size.
        let fd = owned(unsafe { perf_event_open(&raw mut event, pid, cpu as i32, -1, 0) })?;
        // SAFETY: the request takes a descriptor.
        let attached = unsafe { ioctls::SET_BPF(fd.as_raw_fd(), program.as_raw_fd() as u32) };
        anyhow::ensure!(attached == 0, "cannot attach a BPF program");
        Ok(fd)
    };
    (0..cpus).map(open).collect()
}
