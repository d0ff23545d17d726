//! Who a waker is: a target's thread, another thread, or no thread at all.

mod origin;

use rustc_hash::FxHashMap;

use super::interner::Interner;
use super::kernel::KernelFrames;
use crate::model::{RawSample, Thread, ThreadId, WakeCause, until_nul};
pub use origin::Origin;
use origin::Role;

/// Beyond this many we start afresh.
const MAX_CACHED: usize = 1 << 14;
const UNNAMED: &str = "wakers are left out, since only the kernel's symbols tell a thread from an \
                       interrupt; run as root, with kernel.kptr_restrict below 2";

#[derive(Default)]
pub struct Wakers {
    /// By return address. `None` if its function has no name.
    roles: FxHashMap<u64, Option<Role>>,
    stand_ins: FxHashMap<WakeCause, ThreadId>,
    /// By id and name.
    outsiders: FxHashMap<(u32, [u8; 16]), ThreadId>,
    /// Only kept for its allocation.
    stack: Vec<Role>,
}

impl Wakers {
    /// `None` if the kernel's stack does not tell.
    pub fn origin(
        &mut self,
        addresses: &[u64],
        kernel: &KernelFrames,
        interner: &mut Interner,
    ) -> Option<Origin> {
        if self.roles.len() > MAX_CACHED {
            self.roles.clear();
        }
        self.stack.clear();
        let mut has_names = addresses.is_empty();
        for &address in addresses {
            let find = || kernel.caller_name(address).map(|name| Role::of(&name));
            let role = *self.roles.entry(address).or_insert_with(find);
            has_names |= role.is_some();
            self.stack.push(role.unwrap_or(Role::Other));
        }
        if !has_names {
            interner.note_on_recording(UNNAMED.into());
        }
        Origin::of(&self.stack)
    }

    /// The stand-in for a `cause`, or else the sample's thread, of which nothing more is looked up.
    pub fn outsider(
        &mut self,
        sample: &RawSample<'_>,
        cause: Option<WakeCause>,
        interner: &mut Interner,
    ) -> ThreadId {
        if let Some(cause) = cause {
            return *self
                .stand_ins
                .entry(cause)
                .or_insert_with(|| interner.thread(cause.stand_in()));
        }
        if self.outsiders.len() > MAX_CACHED {
            self.outsiders.clear();
        }
        let RawSample { pid, tid, comm, .. } = *sample;
        *self.outsiders.entry((tid, comm)).or_insert_with(|| {
            let name: std::sync::Arc<str> = String::from_utf8_lossy(until_nul(&comm)).into();
            interner.thread(Thread { pid, tid, process: name.clone(), name, ..Thread::default() })
        })
    }
}
