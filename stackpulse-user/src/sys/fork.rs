//! Runs a function in a copy of this process, where it can crash, be killed or run out of memory
//! at no cost to us.

use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::process::{self, DumpableBehavior, Pid, Resource, Rlimit, Signal, WaitOptions};

use super::{pipe, procfs};

const TICK: Duration = Duration::from_millis(50);

/// Returns how the child ended and what it wrote to stderr, or `None` if it was killed because
/// `should_stop`. `work` returns whether it succeeded. It must take no lock that another thread
/// may hold, but for the allocator's.
pub fn run(
    work: impl FnOnce() -> bool,
    should_stop: impl Fn() -> bool,
) -> io::Result<Option<(ExitStatus, Vec<u8>)>> {
    let (mut reader, writer) = io::pipe()?;
    // SAFETY: the child runs only `work`, and libc keeps its allocator usable across a fork.
    let child = match unsafe { libc::fork() } {
        ..0 => return Err(io::Error::last_os_error()),
        child => Pid::from_raw(child),
    };
    let Some(child) = child else {
        prepare(&writer);
        let has_succeeded = catch_unwind(AssertUnwindSafe(work)).unwrap_or(false);
        // SAFETY: the call has no preconditions. It runs none of the parent's destructors.
        unsafe { libc::_exit((!has_succeeded).into()) }
    };
    drop(writer);
    let (mut text, mut piece) = (Vec::new(), [0; libc::PIPE_BUF]);
    loop {
        if should_stop() {
            process::kill_process(child, Signal::KILL)?;
            return Ok(None);
        }
        if pipe::is_ready(&reader, PollFlags::IN, TICK) {
            match reader.read(&mut piece)? {
                0 => break,
                len => text.extend_from_slice(&piece[..len]),
            }
        }
    }
    let ended = process::waitpid(Some(child), WaitOptions::empty())?;
    Ok(ended.map(|(_, status)| (ExitStatus::from_raw(status.as_raw()), text)))
}

fn prepare(stderr: &io::PipeWriter) {
    // SAFETY: stderr stays open, so whoever uses it still has a valid descriptor.
    unsafe { libc::dup2(stderr.as_raw_fd(), libc::STDERR_FILENO) };
    let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
    // If memory runs out, the kernel takes this process and not its parent or the target.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
}

/// Lets this process allocate only `bytes` more.
pub fn limit_growth(bytes: u64) -> io::Result<()> {
    let used = u64::from(procfs::status(std::process::id(), "VmData")?) << 10;
    let found = process::getrlimit(Resource::Data);
    let current = Some(found.current.unwrap_or(u64::MAX).min(used + bytes));
    Ok(process::setrlimit(Resource::Data, Rlimit { current, ..found })?)
}
