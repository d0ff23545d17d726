//! Tells whether what we have cached of a JVM is still there.
//!
//! Code and classes are freed, and their addresses used again. Each cached object therefore keeps a
//! few words that identify it. Those of all objects in recent use are read again in one system call.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::runtime::target::Target;

/// To check an object with the others costs a small part of a call to a worker for it alone.
const RECENT_NS: u64 = 3_000_000_000;

/// An address, and the word that was there.
pub type Witness = (u64, u64);

/// The fields are atomic only so that it can move between threads. One thread has it at a time.
#[derive(Default)]
pub struct Lease {
    witnesses: Box<[Witness]>,
    /// Samples from before this may be of what was at the address earlier.
    since_ns: AtomicU64,
    checked_ns: AtomicU64,
    used_ns: AtomicU64,
    /// When it was found gone, while in recent use.
    lost_ns: AtomicU64,
    is_watched: AtomicBool,
}

impl Lease {
    pub fn new(witnesses: &[Witness], now_ns: u64) -> Arc<Self> {
        Arc::new(Self { witnesses: witnesses.into(), checked_ns: now_ns.into(), ..Self::default() })
    }

    /// Whether it was found in place at `time_ns` or later. This counts as a use.
    #[inline]
    pub fn was_checked(&self, time_ns: u64, used_ns: u64) -> bool {
        self.used_ns.store(used_ns, Relaxed);
        self.checked_ns.load(Relaxed) >= time_ns
    }

    pub fn is_lost(&self) -> bool {
        self.lost_ns.load(Relaxed) != 0
    }

    /// Whether a sample at `time_ns` may be of its predecessor.
    #[inline]
    pub fn is_doubtful(&self, time_ns: u64) -> bool {
        time_ns < self.since_ns.load(Relaxed)
    }

    /// It has taken the place of `old`.
    pub fn succeed(&self, old: &Self) {
        self.doubt_until(old.lost_ns.load(Relaxed));
    }

    /// It may be younger than the samples from before `time_ns`.
    pub fn doubt_until(&self, time_ns: u64) {
        self.since_ns.fetch_max(time_ns, Relaxed);
    }

    /// Checks it now, unless that was done at `now_ns`.
    pub fn check(&self, target: &dyn Target, now_ns: u64) -> bool {
        self.checked_ns.load(Relaxed) >= now_ns || (!self.is_lost() && self.holds(target, now_ns))
    }

    pub fn holds(&self, target: &dyn Target, now_ns: u64) -> bool {
        self.judge(&target.words(&self.addresses().collect::<Vec<_>>()), now_ns)
    }

    fn addresses(&self) -> impl Iterator<Item = u64> {
        self.witnesses.iter().map(|&(address, _)| address)
    }

    fn judge(&self, words: &[Option<u64>], now_ns: u64) -> bool {
        let holds = self.witnesses.iter().map(|&(_, word)| Some(word)).eq(words.iter().copied());
        if holds {
            self.checked_ns.store(now_ns, Relaxed);
        }
        holds
    }
}

/// The leases in recent use.
#[derive(Default)]
pub struct Watch(Vec<Arc<Lease>>);

impl Watch {
    /// Returns whether it is new here.
    pub fn add(&mut self, lease: &Arc<Lease>, now_ns: u64) -> bool {
        lease.used_ns.store(now_ns, Relaxed);
        let is_new = !lease.is_watched.swap(true, Relaxed);
        self.0.extend(is_new.then(|| lease.clone()));
        is_new
    }

    /// Checks them all. Nothing counts as lost if the process has ended meanwhile.
    pub fn renew(&mut self, target: &dyn Target, now_ns: u64, is_alive: impl FnOnce() -> bool) {
        self.0.retain(|lease| {
            let is_recent = now_ns.saturating_sub(lease.used_ns.load(Relaxed)) < RECENT_NS;
            lease.is_watched.store(is_recent, Relaxed);
            is_recent
        });
        let words = target.words(&self.0.iter().flat_map(|it| it.addresses()).collect::<Vec<_>>());
        if words.contains(&None) && !is_alive() {
            return;
        }
        let mut words = &words[..];
        self.0.retain(|lease| {
            let own = words.split_off(..lease.witnesses.len()).unwrap_or_default();
            let holds = lease.judge(own, now_ns);
            lease.lost_ns.store(if holds { 0 } else { now_ns }, Relaxed);
            holds
        });
    }
}
