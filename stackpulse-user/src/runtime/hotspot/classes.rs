//! The names of the classes of allocated objects.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::method::MethodLayout;
use super::names;
use crate::runtime::memory::Memory;

/// Beyond this many we start afresh.
const MAX_CLASSES: usize = 1 << 14;
/// A name is read again after this, since an unloaded class leaves its address to another.
const RECHECK_NS: u64 = 1_000_000_000;

/// By the address of the `Klass`, with the time of the sample for which it was read.
#[derive(Default)]
pub struct Classes(FxHashMap<u64, (u64, Option<Arc<str>>)>);

impl Classes {
    pub fn is_current(&self, class: u64, time_ns: u64) -> bool {
        self.0.get(&class).is_some_and(|&(read_ns, _)| time_ns < read_ns + RECHECK_NS)
    }

    pub fn name(&self, class: u64) -> Option<Arc<str>> {
        self.0.get(&class)?.1.clone()
    }

    /// Once the process has ended, the last name stays.
    pub fn read(&mut self, class: u64, time_ns: u64, from: Option<(&MethodLayout, &Memory<'_>)>) {
        if self.0.len() >= MAX_CLASSES {
            self.0.clear();
        }
        let name = from.and_then(|(layout, memory)| layout.internal_name(class, memory));
        let name = name.map(|name| names::class(&name).into()).or_else(|| self.name(class));
        self.0.insert(class, (time_ns, name));
    }
}
