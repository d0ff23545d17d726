//! Opens an event for each CPU on each thread of processes that run already.

use std::io;

use rustc_hash::FxHashSet;

use crate::sys::perf::task::{CpuRing, Subject};
use crate::sys::procfs;

/// A thread may start before its parent has events for it to inherit, so we look again. A target that
/// starts threads all the time has new ones in each round, which by then have inherited theirs.
const ROUNDS: usize = 4;

pub struct Opened<T> {
    pub events: Vec<T>,
    /// The processes that we may not watch.
    pub denied: Vec<u32>,
}

/// A thread that starts meanwhile can end up with an inherited event and a later one of its own.
pub fn open_on_all<T>(
    mut processes: impl FnMut() -> Vec<u32>,
    open: impl Fn(&CpuRing, Subject) -> io::Result<T>,
    rings: &[CpuRing],
) -> io::Result<Opened<T>> {
    let (mut seen, mut events, mut denied) = (FxHashSet::default(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let known = seen.len();
        for pid in processes() {
            for tid in procfs::threads(pid).into_iter().filter(|&tid| seen.insert(tid)) {
                let add = |ring| open(ring, Subject::Thread(tid)).map(|event| events.push(event));
                match rings.iter().try_for_each(add) {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                        denied.extend((!denied.contains(&pid)).then_some(pid));
                    }
                    result => result?,
                }
            }
        }
        if seen.len() == known {
            break;
        }
    }
    Ok(Opened { events, denied })
}
