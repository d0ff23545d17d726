//! Tells whether what we read for the first time was there when a sample was taken.
//!
//! If classes were unloaded since, it may have taken the place of one of their methods, or of its
//! code. The JVM counts them for `jstat`:
//! <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/share/runtime/perfMemory.hpp>.

use std::sync::{Arc, Weak};

use rustc_hash::{FxHashMap, FxHashSet};

use super::lease::Lease;
use super::method::Method;
use super::structs::{Structs, pointer};
use crate::runtime::memory::Memory;
use crate::runtime::target::Target;
use crate::sys::clock;

const COUNTER: &str = "java.cls.unloadedClasses";
/// A JVM has about 250.
const MAX_COUNTERS: u32 = 4096;
/// Long enough to see an address change hands, if it does so several times a second.
const PROBATION_NS: u64 = 1_000_000_000;

pub struct CounterLayout {
    prologue: u64,
    first: u64,
    count: u64,
    /// Of a `PerfDataEntry`.
    len: u64,
    name: u64,
    value: u64,
}

impl CounterLayout {
    pub fn new(structs: &Structs) -> Option<Self> {
        Some(Self {
            prologue: structs.address("PerfMemory::_prologue")?,
            first: structs.offset("PerfDataPrologue::entry_offset")?,
            count: structs.offset("PerfDataPrologue::num_entries")?,
            len: structs.offset("PerfDataEntry::entry_length")?,
            name: structs.offset("PerfDataEntry::name_offset")?,
            value: structs.offset("PerfDataEntry::data_offset")?,
        })
    }

    /// The address of the count. `None` under `-XX:-UsePerfData`.
    pub fn find(&self, memory: &Memory<'_>) -> Option<u64> {
        let plus = |base: u64, field: u64| Some(base + u64::from(memory.u32(base + field)?));
        let prologue = pointer(memory, self.prologue)?;
        let count = memory.u32(prologue + self.count)?.min(MAX_COUNTERS);
        let name = |entry: u64| memory.c_string(plus(entry, self.name)?, COUNTER.len());
        let entries = std::iter::successors(plus(prologue, self.first), |&it| plus(it, self.len));
        let entry = entries.take(count as usize).find(|&it| name(it).as_deref() == Some(COUNTER));
        plus(entry?, self.value)
    }
}

#[derive(Default)]
pub struct Unloading {
    pub counter: Option<u64>,
    /// The count from before the samples that are being handled, and that from after them.
    before: u64,
    after: u64,
    /// When the count was last found changed.
    changed_ns: u64,
    /// Between two looks, an address can go to another class and back. These methods are likely to,
    /// each until some time.
    suspects: FxHashMap<u64, (Weak<Lease>, u64)>,
    /// The addresses at which one method has followed another.
    reused: FxHashSet<u64>,
}

impl Unloading {
    /// The JVM's count at this moment.
    pub fn count(&self, target: &dyn Target) -> u64 {
        self.counter.and_then(|it| target.words(&[it])[0]).unwrap_or(self.after)
    }

    /// The samples from the last call up to `now_ns` come next.
    pub fn advance(&mut self, target: &dyn Target, now_ns: u64) {
        (self.before, self.after) = (self.after, self.count(target));
        self.suspects.retain(|_, (lease, until_ns)| now_ns < *until_ns && lease.strong_count() > 0);
        if self.has_changed() {
            self.changed_ns = now_ns;
            let leases = self.suspects.values().filter_map(|(lease, _)| lease.upgrade());
            leases.for_each(|lease| lease.doubt_until(now_ns));
        }
    }

    /// Whether classes were unloaded between the last two looks.
    pub fn has_changed(&self) -> bool {
        self.before != self.after
    }

    /// Whether `count` shows an unloading since the first of those samples.
    pub fn affects_samples(&self, count: u64) -> bool {
        count != self.before
    }

    /// Whether it shows one since the leases were renewed.
    pub fn outdates_leases(&self, count: u64) -> bool {
        count != self.after
    }

    /// Judges a `method` at `address` that we have not been watching. It may follow an `old` one.
    pub fn admit(
        &mut self,
        address: u64,
        method: &Method,
        old: Option<&Method>,
        target: &dyn Target,
    ) {
        let is_doubtful = self.affects_samples(self.count(target));
        let now_ns = clock::monotonic();
        if let Some(old) = old {
            self.reused.insert(address);
            if old.identity != method.identity {
                method.lease.succeed(&old.lease);
            }
        }
        if is_doubtful {
            method.lease.doubt_until(now_ns);
        }
        let is_in_flux = is_doubtful || now_ns < self.changed_ns + PROBATION_NS;
        let until_ns = is_in_flux.then_some(now_ns + PROBATION_NS);
        let until_ns = if self.reused.contains(&address) { Some(u64::MAX) } else { until_ns };
        self.suspects.extend(until_ns.map(|it| (address, (Arc::downgrade(&method.lease), it))));
    }

    pub fn forget_addresses(&mut self) {
        self.reused = FxHashSet::default();
    }
}
