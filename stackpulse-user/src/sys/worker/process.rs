//! Runs a function in a child process that shares our memory and our descriptors.
//!
//! A thread would do, but for FUSE: once the server has read a request, not even `SIGKILL` ends the
//! wait for its answer (`request_wait_answer` in
//! <https://github.com/torvalds/linux/blob/v6.12/fs/fuse/dev.c>), and a process cannot be reaped
//! while one of its threads is left. A child can be left behind.

use std::ffi::c_void;
use std::io;
use std::ptr::null_mut;

use rustix::io::Errno;
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, getppid, kill_process, set_parent_process_death_signal,
    waitpid,
};

/// Demanglers recurse. Only the pages that are used take memory.
const STACK_BYTES: usize = 16 << 20;
/// The largest page of any architecture that we run on.
const GUARD_BYTES: usize = 64 << 10;

/// Returns when `function` has. The child borrows the calling thread's thread-local storage, so that
/// thread must have no other work: it gets no signal from here on.
///
/// `function` must not panic or start a thread.
pub fn run(function: &mut (dyn FnMut() + Send)) -> io::Result<()> {
    let stack = Stack::new()?;
    block_signals();
    let mut start = Start { parent: getpid(), function };
    // With no signal for its exit, the child is hidden from a `wait` for any child.
    let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_FS;
    // SAFETY: the child has its own stack, and `start` outlives it. It shares this thread's
    // thread-local storage, which this thread does not touch until the child is gone: no signal
    // handler runs here, and rustix makes its system calls without libc's `errno`.
    let child = unsafe { libc::clone(enter, stack.top(), flags, (&raw mut start).cast()) };
    let child = Pid::from_raw(child.max(0)).ok_or_else(io::Error::last_os_error)?;
    let status = loop {
        match waitpid(Some(child), WaitOptions::from_bits_retain(libc::__WALL as u32)) {
            Err(Errno::INTR) => {}
            result => break result,
        }
    };
    // A killed child may have held a lock in our memory. It ends us, as a killed thread would.
    if matches!(status, Ok(Some((_, status))) if status.signaled()) {
        kill_process(getpid(), Signal::KILL)?;
    }
    Ok(())
}

struct Start<'a> {
    parent: Pid,
    function: &'a mut (dyn FnMut() + Send),
}

extern "C" fn enter(start: *mut c_void) -> libc::c_int {
    // SAFETY: it is the argument that `run` gave to `clone`, and `run` waits for us.
    let start = unsafe { &mut *start.cast::<Start<'_>>() };
    // The parent may have died before we asked to be told.
    let _ = set_parent_process_death_signal(Some(Signal::KILL));
    if getppid() == Some(start.parent) {
        (start.function)();
    }
    0
}

/// The child inherits the mask. Ctrl-C reaches all of a process group, and is the parent's to handle.
pub fn block_signals() {
    let mut all = std::mem::MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises the set, which outlives both calls.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), null_mut());
    }
}

/// Its lowest address.
struct Stack(*mut c_void);

impl Stack {
    fn new() -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let flags = MapFlags::PRIVATE | MapFlags::STACK | MapFlags::NORESERVE;
        // SAFETY: a new anonymous mapping overlaps nothing.
        let stack = Self(unsafe { mmap_anonymous(null_mut(), STACK_BYTES, access, flags) }?);
        // SAFETY: the range is the start of that mapping, which nothing uses yet.
        unsafe { mprotect(stack.0, GUARD_BYTES, MprotectFlags::empty()) }?;
        Ok(stack)
    }

    fn top(&self) -> *mut c_void {
        self.0.wrapping_byte_add(STACK_BYTES)
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: it is our mapping, and the child that ran on it is gone.
        let _ = unsafe { munmap(self.0, STACK_BYTES) };
    }
}
