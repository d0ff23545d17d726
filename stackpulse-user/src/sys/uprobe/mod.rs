//! Probes in user code: <https://docs.kernel.org/trace/uprobetracer.html>.
//!
//! A probe is defined in tracefs, which plants nothing. The kernel puts its breakpoint in a process for
//! as long as one of that process's threads has a perf event of it, and a child inherits those events
//! before it runs. The other ways to attach, the `uprobe` PMU and BPF's links, cannot follow a fork.
//!
//! Each probe is a trace event of its own. One event could hold many, but to remove such an event while
//! it is in use corrupts the kernel's memory: see `unregister_trace_uprobe` in
//! <https://github.com/torvalds/linux/blob/v6.12/kernel/trace/trace_uprobe.c>.

mod cleaner;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};

use super::tracefs::Tracefs;
use super::{bpf, clock};
use crate::model::FileOffset;
use cleaner::Cleaner;

const GROUP: &str = "stackpulse";
/// A definition is in use long before it is this old, in seconds.
const STALE_AFTER: u64 = 600;

/// Our definitions. They are removed when it is dropped, or when this process dies.
pub struct Definitions {
    tracefs: Tracefs,
    list: File,
    cleaner: Cleaner,
}

#[derive(Clone, Copy)]
pub struct Uprobe {
    id: u64,
}

/// Whose code gets a breakpoint.
#[derive(Clone, Copy)]
pub enum Host {
    /// The process of this thread.
    Thread {
        tid: u32,
        with_children: bool,
        /// Not the program that it runs now.
        from_exec: bool,
    },
    Everyone,
}

impl Definitions {
    pub fn open() -> io::Result<Self> {
        let tracefs = Tracefs::open()?;
        // To truncate it would remove everybody's.
        let list = File::options().append(true).open(tracefs.uprobe_list())?;
        for name in stale(&fs::read_to_string(tracefs.uprobe_list())?, unix_seconds()) {
            let _ = remove(&list, name);
        }
        Ok(Self { cleaner: Cleaner::start(&list, remove)?, tracefs, list })
    }

    /// Defines a probe that runs `program`. While it is planted, the kernel adds 1 to the `semaphore`.
    pub fn add(
        &self,
        file: &File,
        offset: FileOffset,
        semaphore: Option<FileOffset>,
        (program, cookie): (BorrowedFd<'_>, u64),
    ) -> io::Result<Uprobe> {
        let name = format!("p{}_{:x}", unix_seconds(), fastrand::u64(..));
        let semaphore = semaphore.map(|offset| format!("({offset:#x})")).unwrap_or_default();
        self.cleaner.remove_later(&name)?;
        let line =
            format!("p:{GROUP}/{name} /proc/self/fd/{}:{offset:#x}{semaphore}\n", file.as_raw_fd());
        (&self.list).write_all(line.as_bytes())?;
        let probe = Uprobe { id: self.tracefs.tracepoint(GROUP, &name)?.id };
        self.cleaner.hold(probe.attach(program, cookie)?.as_fd())?;
        Ok(probe)
    }
}

impl Uprobe {
    /// The program runs for all events of the probe, while the result is open. Its own event is that of
    /// a thread that has ended, so it plants nothing. It also spares the others the kernel's long
    /// waits when the last one is closed.
    fn attach(self, program: BorrowedFd<'_>, cookie: u64) -> io::Result<OwnedFd> {
        let attach = || {
            let event =
                self.plant(Host::Thread { tid: 0, with_children: false, from_exec: true })?;
            if cookie != 0 {
                return bpf::link_perf_event(program, event.as_fd(), cookie);
            }
            // SAFETY: the request takes a descriptor.
            let result = unsafe { ioctls::SET_BPF(event.as_raw_fd(), program.as_raw_fd() as u32) };
            if result < 0 { Err(io::Error::last_os_error()) } else { Ok(event) }
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, attach)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// The breakpoint is there until the result is closed, also in a file that is mapped later.
    pub fn plant(self, host: Host) -> io::Result<OwnedFd> {
        let mut attr = perf_event_attr::default();
        (attr.type_, attr.config) = (abi::PERF_TYPE_TRACEPOINT, self.id);
        attr.size = size_of::<perf_event_attr>() as u32;
        // Only the program is wanted, and that runs all the same.
        attr.set_disabled(1);
        let Host::Thread { tid, with_children, from_exec } = host else { return open(attr, -1, 0) };
        attr.set_inherit(with_children.into());
        attr.set_enable_on_exec(from_exec.into());
        // Relatives swap their inherited events at a context switch, so one that exits can take another's
        // along. From Linux 6.12 these flags prevent that (`nr_no_switch_fast`); before, they are refused.
        let mut unswapped = attr;
        unswapped.sample_type = (abi::PERF_SAMPLE_READ | abi::PERF_SAMPLE_TID).into();
        match open(unswapped, tid as i32, -1) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => open(attr, tid as i32, -1),
            other => other,
        }
    }
}

fn open(mut attr: perf_event_attr, tid: i32, cpu: i32) -> io::Result<OwnedFd> {
    // SAFETY: `attr` is initialized and tells its own size.
    match unsafe { perf_event_open(&raw mut attr, tid, cpu, -1, abi::PERF_FLAG_FD_CLOEXEC.into()) }
    {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new.
        fd => Ok(unsafe { OwnedFd::from_raw_fd(fd) }),
    }
}

/// The kernel refuses while the probe is in use.
fn remove(mut list: &File, name: &str) -> io::Result<()> {
    list.write_all(format!("-:{GROUP}/{name}\n").as_bytes())
}

fn unix_seconds() -> u64 {
    clock::unix_at(clock::monotonic()) / 1_000_000_000
}

/// The names in tracefs's `list` that may be left from a recording whose cleaner was killed with it.
fn stale(list: &str, now: u64) -> impl Iterator<Item = &str> {
    list.lines().filter_map(move |line| {
        let name =
            line.strip_prefix("p:")?.strip_prefix(GROUP)?.strip_prefix('/')?.split(' ').next()?;
        let made: u64 = name.strip_prefix('p')?.split_once('_')?.0.parse().ok()?;
        (now.saturating_sub(made) > STALE_AFTER).then_some(name)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_our_own_old_definitions_are_stale() {
        let list = "p:stackpulse/p1000_a /proc/self/fd/9:0x10\np:stackpulse/p4990_b /proc/self/fd/9:0x10\n\
                    p:stackpulse2/p1000_c /bin/sh:0x10\np:probe_libc/p1000_d /lib/libc.so.6:0x10\n";
        assert_eq!(super::stale(list, 5000).collect::<Vec<_>>(), ["p1000_a"]);
    }
}
