//! Runs a function in a child process, where it can be stopped if its input makes it run for ever.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::panic::catch_unwind;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

/// The CPU time for one call.
const BUDGET_US: libc::suseconds_t = 50_000;
/// The child holds on to our memory as it was, so it ends when it has been idle for this long.
const PATIENCE: Duration = Duration::from_secs(10);

/// A function from one text to another. Neither may hold a NUL.
pub struct Confined {
    function: fn(&str) -> String,
    child: Option<Child>,
}

struct Child {
    pid: Pid,
    socket: BufReader<UnixStream>,
}

impl Confined {
    pub const fn new(function: fn(&str) -> String) -> Self {
        Self { function, child: None }
    }

    /// `None` if the function crashed or took too long.
    pub fn call(&mut self, input: &str) -> Option<String> {
        let send = |mut child: Child| send(&mut child.socket, input).ok().map(|()| child);
        let mut child = self.child.take().and_then(send).or_else(|| send(fork(self.function)?))?;
        let output = receive(&mut child.socket)?;
        self.child = Some(child);
        Some(output)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = kill_process(self.pid, Signal::KILL);
        let _ = waitpid(Some(self.pid), WaitOptions::empty());
    }
}

fn send(socket: &mut BufReader<UnixStream>, text: &str) -> io::Result<()> {
    socket.get_mut().write_all(&[text.as_bytes(), b"\0"].concat())
}

fn receive(socket: &mut BufReader<UnixStream>) -> Option<String> {
    let mut bytes = Vec::new();
    socket.read_until(0, &mut bytes).ok()?;
    bytes.pop_if(|last| *last == 0)?;
    String::from_utf8(bytes).ok()
}

fn fork(function: fn(&str) -> String) -> Option<Child> {
    let (ours, theirs) = UnixStream::pair().ok()?;
    ours.set_read_timeout(Some(PATIENCE)).and(theirs.set_read_timeout(Some(PATIENCE))).ok()?;
    // SAFETY: the child takes no lock but the allocator's, which libc keeps usable across a fork.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        let _ = catch_unwind(|| serve(function, theirs));
        // SAFETY: the call has no preconditions.
        unsafe { libc::_exit(0) };
    }
    Some(Child { pid: Pid::from_raw(pid.max(0))?, socket: BufReader::new(ours) })
}

fn serve(function: fn(&str) -> String, socket: UnixStream) -> Option<()> {
    let fd = socket.as_raw_fd();
    // SAFETY: nothing that owns the other descriptors runs in this process again.
    unsafe {
        libc::syscall(libc::SYS_close_range, 0, fd - 1, 0);
        libc::syscall(libc::SYS_close_range, fd + 1, u32::MAX, 0);
        libc::signal(libc::SIGPROF, libc::SIG_DFL);
    }
    // A worker blocks all signals, and its child inherits that.
    let mut timer = std::mem::MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set, which outlives the calls.
    unsafe {
        libc::sigemptyset(timer.as_mut_ptr());
        libc::sigaddset(timer.as_mut_ptr(), libc::SIGPROF);
        libc::sigprocmask(libc::SIG_UNBLOCK, timer.as_ptr(), std::ptr::null_mut());
    }
    let mut socket = BufReader::new(socket);
    loop {
        let input = receive(&mut socket)?;
        let it_value = libc::timeval { tv_sec: 0, tv_usec: BUDGET_US };
        let timer = libc::itimerval { it_value, it_interval: it_value };
        // SAFETY: the timer is valid for the call. Its signal ends the process.
        unsafe { libc::setitimer(libc::ITIMER_PROF, &raw const timer, std::ptr::null_mut()) };
        send(&mut socket, &function(&input)).ok()?;
    }
}
