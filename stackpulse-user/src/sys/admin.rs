//! Gives up `CAP_SYS_ADMIN` as early as the kernel allows.
//!
//! With `perf_event_paranoid` above 2, the kernels of Debian and Ubuntu ask for it in
//! `perf_event_open`, whatever other capabilities the caller has: <https://lwn.net/Articles/696216/>.
//! Capabilities are a thread's own. So one thread keeps it, and only opens events, until [`release`].

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Mutex, MutexGuard};
use std::thread::{Builder, JoinHandle};

use rustix::process::geteuid;
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::procfs;

type Call = Box<dyn FnOnce() + Send>;
type Holder = Option<(Sender<Call>, JoinHandle<()>)>;

static HOLDER: Mutex<Holder> = Mutex::new(None);
static IS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
static IS_MISSED: AtomicBool = AtomicBool::new(false);

const ADMIN: CapabilitySet = CapabilitySet::SYS_ADMIN;
/// It also stands in for these.
const NARROW: CapabilitySet =
    CapabilitySet::BPF.union(CapabilitySet::PERFMON).union(CapabilitySet::CHECKPOINT_RESTORE);

fn holder() -> MutexGuard<'static, Holder> {
    super::sync::lock(&HOLDER)
}

/// Whether the kernel may be one of those.
pub fn may_be_demanded() -> bool {
    procfs::sysctl("kernel/perf_event_paranoid").is_some_and(|level| level > 2)
}

/// Takes it from this thread, which must be the only one, and so from all later ones. Root keeps it,
/// and so does a user who has it in place of the narrow capabilities.
pub fn confine() -> io::Result<()> {
    let mut sets = capabilities(None)?;
    if geteuid().is_root() || !sets.effective.contains(ADMIN | NARROW) {
        return Ok(());
    }
    if may_be_demanded() {
        let (sender, calls) = channel::<Call>();
        let serve = move || calls.into_iter().for_each(|call| call());
        *holder() = Some((sender, Builder::new().name("perf-opener".into()).spawn(serve)?));
    }
    // The kernel also takes it out of the ambient set.
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        set.remove(ADMIN);
    }
    IS_GIVEN_UP.store(true, Relaxed);
    Ok(set_capabilities(None, sets)?)
}

/// Makes a call on the thread that has kept it, if there is one.
pub fn call<T: Send + 'static>(
    call: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let Some(calls) = holder().as_ref().map(|(calls, _)| calls.clone()) else { return call() };
    let (reply, result) = channel();
    let _ = calls.send(Box::new(move || drop(reply.send(call()))));
    result.recv().map_err(io::Error::other)?
}

/// Takes the error of a call that the recording cannot do without.
pub fn note_failure(error: &io::Error) {
    let is_refused = error.kind() == io::ErrorKind::PermissionDenied;
    IS_MISSED.fetch_or(is_refused && IS_GIVEN_UP.load(Relaxed) && holder().is_none(), Relaxed);
}

/// Ends that thread. Nothing can get the capability back.
pub fn release() {
    if let Some((calls, thread)) = holder().take() {
        drop(calls);
        let _ = thread.join();
    }
}

/// Whether such a call was refused after it had been given up.
pub fn is_missed() -> bool {
    IS_MISSED.load(Relaxed)
}
