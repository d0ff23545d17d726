//! What the drain knows of one JVM's code and methods.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::frames::Frames;
use super::interpreter::METHOD;
use super::lease::Lease;
use super::method::Method;
use super::reader::{Address, Body, Reader, Wanted};
use super::site::{Kind, Site};
use super::structs::is_pointer;
use crate::model::{Abi, FrameId, Tier, Truncation};
use crate::runtime::interface::FrameSink;
use crate::sys::budget;
use crate::sys::worker::{Offloaded, Unready};
use crate::unwind::Machine;

/// With the room that a map keeps free.
const ENTRY_BYTES: usize = 100;
/// How much of a stack is searched for more to read, and how much of that one job takes.
const LOOK_AHEAD: u64 = 32 << 10;
const MAX_LIKELY: usize = 64;

/// Why a frame cannot be named or left.
#[derive(Clone, Copy)]
pub enum Failure {
    Unready(Unready),
    /// A worker must read this first.
    Missing(Wanted),
    Truncated(Truncation),
}

impl From<Unready> for Failure {
    fn from(unready: Unready) -> Self {
        Self::Unready(unready)
    }
}

impl From<Truncation> for Failure {
    fn from(reason: Truncation) -> Self {
        Self::Truncated(reason)
    }
}

pub struct Cache {
    pub reader: Offloaded<Reader>,
    pub frames: Rc<RefCell<Frames>>,
    sites: FxHashMap<Address, Site>,
    /// By the method's identity and line.
    interpreted: FxHashMap<(u64, u16), FrameId>,
}

/// `Ok(false)` if a worker must check `lease`, or find what has replaced it.
#[inline]
fn holds(lease: &Lease, reader: &Reader, checked_ns: u64, time_ns: u64) -> Result<bool, Failure> {
    let holds =
        lease.was_checked(checked_ns, time_ns) || (reader.target.is_none() && !lease.is_lost());
    if holds && lease.is_doubtful(time_ns) {
        Err(Truncation::CodeChanged.into())
    } else {
        Ok(holds)
    }
}

#[cold]
fn missing(reader: &Reader, wanted: Wanted) -> Failure {
    match reader.target {
        None => Truncation::ProcessGone.into(),
        Some(_) if reader.failures.contains(&wanted) => Truncation::CodeChanged.into(),
        Some(_) => Failure::Missing(wanted),
    }
}

impl Cache {
    pub fn new(reader: Offloaded<Reader>, frames: Rc<RefCell<Frames>>) -> Self {
        Self { reader, frames, sites: FxHashMap::default(), interpreted: FxHashMap::default() }
    }

    pub fn is_full(&mut self) -> bool {
        let entries = ENTRY_BYTES * (self.sites.len() + self.interpreted.len());
        self.reader.get().is_ok_and(|it| it.bytes + entries > budget::share(8).min(32 << 20))
    }

    pub fn clear(&mut self) {
        if let Ok(reader) = self.reader.get() {
            reader.empty_caches();
            (self.sites, self.interpreted) = Default::default();
        }
    }

    /// What was at `address` at `time_ns`, which the reader must have been refreshed for.
    #[inline]
    pub fn site(
        &mut self,
        (abi, address): (Abi, Address),
        time_ns: u64,
        sink: &mut dyn FrameSink,
    ) -> Result<&Kind, Failure> {
        let reader = self.reader.get()?;
        let cached = self.sites.get(&address);
        if !cached.map_or(Ok(false), |it| holds(&it.lease, reader, reader.changed_ns, time_ns))? {
            self.add_site((abi, address), time_ns, sink)?;
        }
        Ok(&self.sites[&address].kind)
    }

    #[cold]
    fn add_site(
        &mut self,
        (abi, address): (Abi, Address),
        time_ns: u64,
        sink: &mut dyn FrameSink,
    ) -> Result<(), Failure> {
        let reader = self.reader.get()?;
        let blob = match reader.blob(address.0.wrapping_sub(address.1.into())) {
            Some(blob) if holds(&blob.lease, reader, reader.changed_ns, time_ns)? => blob.clone(),
            _ => return Err(missing(reader, Wanted::Code(address))),
        };
        let stub = reader.stubs.remove(&address);
        if self.sites.get(&address).is_none_or(|it| !Arc::ptr_eq(&it.lease, &blob.lease)) {
            let site =
                Site::new((abi, address), (&blob, stub), &mut self.frames.borrow_mut(), sink);
            self.sites.insert(address, site.ok_or_else(|| missing(reader, Wanted::Code(address)))?);
        }
        Ok(())
    }

    /// The `Method` that was at `address` at `time_ns`.
    pub fn method(&mut self, address: u64, time_ns: u64) -> Result<Arc<Method>, Failure> {
        if !is_pointer(address) || !address.is_multiple_of(8) {
            return Err(Truncation::BadRule.into());
        }
        let reader = self.reader.get()?;
        match reader.methods.get(&address) {
            Some(it) if holds(&it.lease, reader, reader.refreshed_ns, time_ns)? => Ok(it.clone()),
            _ => Err(missing(reader, Wanted::Method(address))),
        }
    }

    pub fn interpreted(&mut self, method: &Method, line: u16, sink: &mut dyn FrameSink) -> FrameId {
        let tier = Some(Tier::Interpreter).filter(|_| !method.bytecodes.is_empty());
        let new = || self.frames.borrow_mut().java(&[(method, line)], tier, sink);
        *self.interpreted.entry((method.identity, line)).or_insert_with(new)
    }

    /// Has a worker read `wanted`. To call one costs more than most reads, so it also reads what the
    /// callers in `machine` seem to need. No frame is taken from that search.
    #[cold]
    pub fn load(
        &mut self,
        wanted: Wanted,
        machine: &Machine<'_>,
        time_ns: u64,
    ) -> Result<(), Unready> {
        let (reader, sp) = (&*self.reader.get()?, machine.sp());
        let words = || machine.words(sp..sp.saturating_add(LOOK_AHEAD));
        let records = words().zip(words().skip(1)).filter(|&(_, pc)| reader.is_in_code_cache(pc));
        let likely = records.filter_map(|(fp, pc)| match reader.blob(pc - 1) {
            Some(blob) if matches!(blob.body, Body::Interpreter(_)) => {
                let slot = fp.wrapping_add_signed(METHOD);
                let address = machine
                    .words(slot..slot.saturating_add(8))
                    .next()
                    .filter(|&it| is_pointer(it))?;
                let known = reader.methods.get(&address);
                let is_current =
                    known.is_some_and(|it| it.lease.was_checked(reader.refreshed_ns, time_ns));
                (!is_current).then_some(Wanted::Method(address))
            }
            Some(blob) if blob.lease.was_checked(reader.changed_ns, time_ns) => None,
            _ => Some(Wanted::Code((pc, true))),
        });
        let likely: Vec<Wanted> = likely.take(MAX_LIKELY).collect();
        self.reader.run(move |reader| reader.load(wanted, &likely)).map(drop)
    }
}
