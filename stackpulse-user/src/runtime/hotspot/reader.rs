//! All that has been read of one JVM. The methods that read it only run on workers.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::Classes;
use super::code_cache::{Header, Heap};
use super::compiled::Compiled;
use super::interpreter::Interpreter;
use super::layout::Layout;
use super::lease::{Lease, Watch};
use super::method::Method;
use super::structs::Exports;
use super::stub::Stub;
use super::threads::Threads;
use super::unloading::Unloading;
use crate::model::{Abi, LoadBias};
use crate::runtime::memory::Memory;
use crate::runtime::target::Target;
use crate::sys::clock;

/// The heaps' counters can be as they were after one blob has replaced another.
const RECHECK_NS: u64 = 1_000_000_000;
const BLOB_BYTES: usize = 500;

/// A `libjvm.so`.
pub struct Library {
    pub abi: Abi,
    pub exports: Exports,
}

/// An address, and whether it is a return address.
pub type Address = (u64, bool);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Wanted {
    Code(Address),
    /// By the address of its `Method`.
    Method(u64),
}

pub enum Body {
    Compiled(Compiled),
    Interpreter(Interpreter),
    /// Such blobs gain code over time, so each address is read when it is first seen.
    Stubs,
}

pub struct Blob {
    pub header: Header,
    pub body: Body,
    pub lease: Arc<Lease>,
}

#[derive(Default)]
pub struct Reader {
    library: Option<(Arc<Library>, LoadBias)>,
    /// `None` once the process has ended. What is cached is then all that can be known.
    pub target: Option<Arc<dyn Target>>,
    pub layout: Option<Arc<Layout>>,
    /// We may not read its tables, or they are not as we know them.
    pub is_unknown: bool,
    heaps: Vec<Heap>,
    heap_objects: Vec<u8>,
    /// When the leases were last renewed, and when the code cache was last found changed.
    pub refreshed_ns: u64,
    pub changed_ns: u64,
    /// By the start of their code.
    blobs: BTreeMap<u64, Arc<Blob>>,
    pub methods: FxHashMap<u64, Arc<Method>>,
    pub stubs: FxHashMap<Address, Stub>,
    blob_watch: Watch,
    method_watch: Watch,
    /// What could not be read since the last refresh.
    pub failures: FxHashSet<Wanted>,
    /// Roughly what the caches take.
    pub bytes: usize,
    unloading: Unloading,
    pub classes: Classes,
    threads: Threads,
    /// The last thread that was asked for, by id and time, and its name.
    pub asked_thread: Option<(u32, u64)>,
    pub thread_name: Option<Arc<str>>,
}

fn is_alive(landmark: Option<u64>, target: &dyn Target) -> bool {
    landmark.is_some_and(|it| !target.read(it, 1).is_empty())
}

impl Reader {
    pub fn new(library: (Arc<Library>, LoadBias)) -> Self {
        Self { library: Some(library), ..Self::default() }
    }

    /// Notes the state of a JVM that has started, from before any sample.
    pub fn look_first(&mut self) {
        let target = self.target.clone().filter(|it| is_alive(self.landmark(), &**it));
        // If we may not read it, a perf map can still name its code.
        self.is_unknown = target.is_none();
        if let Some(target) = target
            && let Some(layout) = self.read_layout(&*target)
        {
            self.find_counter(&layout, &*target);
            self.unloading.advance(&*target, clock::monotonic());
        }
    }

    fn find_counter(&mut self, layout: &Layout, target: &dyn Target) {
        self.unloading.counter =
            layout.counters.as_ref().and_then(|it| it.find(&Memory::new(target)));
    }

    pub fn empty_caches(&mut self) {
        self.unloading.forget_addresses();
        (self.blobs, self.methods, self.stubs) = Default::default();
        (self.blob_watch, self.method_watch, self.bytes) = Default::default();
    }

    #[inline]
    pub fn is_in_code_cache(&self, pc: u64) -> bool {
        self.heaps.iter().any(|heap| heap.range.contains(&pc))
    }

    /// Whether the process ended before we knew where its code is.
    pub fn was_missed(&self) -> bool {
        self.target.is_none() && self.heaps.is_empty() && !self.is_unknown
    }

    /// The blob that was at `instruction` when we last looked.
    pub fn blob(&self, instruction: u64) -> Option<&Arc<Blob>> {
        let (_, blob) = self.blobs.range(..=instruction).next_back()?;
        blob.header.code.contains(&instruction).then_some(blob)
    }

    /// A byte that is mapped for as long as the JVM lives.
    fn landmark(&self) -> Option<u64> {
        let (library, bias) = self.library.as_ref()?;
        Some(bias.to_runtime(library.exports.elf.loads().next()?.address).0)
    }

    fn read_layout(&mut self, target: &dyn Target) -> Option<Arc<Layout>> {
        if self.layout.is_none() {
            let (library, bias) = self.library.as_ref()?;
            let layout = Layout::read(library.abi, &library.exports, *bias, &Memory::new(target));
            self.layout = layout.map(Arc::new);
        }
        self.layout.clone()
    }

    /// Finds out what is still true of the caches, for the samples up to `now_ns`.
    pub fn refresh(&mut self, now_ns: u64) {
        self.refreshed_ns = now_ns;
        self.failures.clear();
        self.stubs.clear();
        let Some(target) = self.target.clone() else { return };
        let (layout, landmark) = (self.read_layout(&*target), self.landmark());
        if let Some(layout) = layout.as_ref().filter(|_| self.heaps.is_empty()) {
            self.heaps = layout.code.heaps(&Memory::new(&*target)).unwrap_or_default();
        }
        // The counters are made after the first code has run.
        if let Some(layout) =
            layout.as_ref().filter(|_| self.unloading.counter.is_none() && self.methods.is_empty())
        {
            self.find_counter(layout, &*target);
        }
        self.unloading.advance(&*target, now_ns);
        let object =
            |it: &Heap| target.read(it.object.start, (it.object.end - it.object.start) as usize);
        let objects: Vec<u8> = self.heaps.iter().flat_map(object).collect();
        let is_alive = || is_alive(landmark, &*target);
        let is_due =
            self.unloading.has_changed() || now_ns.saturating_sub(self.changed_ns) >= RECHECK_NS;
        if is_due || objects != self.heap_objects {
            (self.heap_objects, self.changed_ns) = (objects, now_ns);
            self.blob_watch.renew(&*target, now_ns, is_alive);
        }
        self.method_watch.renew(&*target, now_ns, is_alive);
        if is_alive() {
            self.is_unknown = layout.is_none();
        } else {
            self.target = None;
        }
    }

    /// Afterwards `wanted` is cached and checked, or among the failures. So may the `likely` be.
    pub fn load(&mut self, wanted: Wanted, likely: &[Wanted]) {
        let Some((layout, target)) = self.layout.clone().zip(self.target.clone()) else { return };
        let memory = &Memory::new(&*target);
        if self.try_load(wanted, &layout, &*target, memory).is_none() {
            self.failures.insert(wanted);
            self.target = is_alive(self.landmark(), &*target).then_some(target.clone());
        }
        for &other in likely.iter().filter(|&&other| other != wanted) {
            self.try_load(other, &layout, &*target, memory);
        }
    }

    fn try_load(
        &mut self,
        wanted: Wanted,
        layout: &Layout,
        target: &dyn Target,
        memory: &Memory<'_>,
    ) -> Option<()> {
        let now_ns = self.refreshed_ns;
        match wanted {
            Wanted::Method(address) => {
                let method = self.method((address, now_ns), layout, target, memory)?;
                if self.method_watch.add(&method.lease, now_ns) {
                    self.unloading.admit(address, &method, None, target);
                }
            }
            Wanted::Code(address) => {
                let instruction = address.0.checked_sub(address.1.into())?;
                let blob = match self.blob(instruction).filter(|it| it.lease.check(target, now_ns))
                {
                    Some(blob) => blob.clone(),
                    None => self.read_blob(instruction, layout, target, memory)?,
                };
                self.blob_watch.add(&blob.lease, now_ns);
                if matches!(blob.body, Body::Stubs) {
                    let (library, bias) = self.library.as_ref()?;
                    let list = || Some(bias.to_runtime(library.exports.stub_list()?).0);
                    let layouts = (&layout.stub, layout.interpreter.convention);
                    self.stubs
                        .insert(address, Stub::read(&blob.header, address, layouts, &list, memory));
                }
            }
        }
        Some(())
    }

    /// A cached one counts if it was checked at `checked_ns`.
    fn method(
        &mut self,
        (address, checked_ns): (u64, u64),
        layout: &Layout,
        target: &dyn Target,
        memory: &Memory<'_>,
    ) -> Option<Arc<Method>> {
        let old = self.methods.get(&address);
        if let Some(old) = old.filter(|old| old.lease.check(target, checked_ns)) {
            return Some(old.clone());
        }
        let method = Arc::new(Method::read(address, &layout.method, memory, checked_ns)?);
        if let Some(old) = old {
            self.unloading.admit(address, &method, Some(old), target);
        }
        self.bytes += method.bytes();
        self.methods.insert(address, method.clone());
        Some(method)
    }

    fn read_blob(
        &mut self,
        instruction: u64,
        layout: &Layout,
        target: &dyn Target,
        memory: &Memory<'_>,
    ) -> Option<Arc<Blob>> {
        let heap = self.heaps.iter().find(|heap| heap.range.contains(&instruction))?;
        let mut header = layout.code.header(heap, instruction, memory)?;
        let (unloaded, now_ns) = (self.unloading.count(target), clock::monotonic());
        let (body, witness, bytes) = match header.name.as_str() {
            "nmethod" | "native nmethod" => {
                let witness = layout.compiled.witness(header.address, memory)?;
                let is_outdated = self.unloading.outdates_leases(unloaded);
                let checked_ns = if is_outdated { now_ns } else { self.refreshed_ns };
                let mut method_at = |it| self.method((it, checked_ns), layout, target, memory);
                let compiled = Compiled::read(&header, &layout.compiled, memory, &mut method_at)?;
                let bytes = compiled.bytes();
                (Body::Compiled(compiled), witness, bytes)
            }
            "Interpreter" => {
                let interpreter = Interpreter::read(&header, &layout.interpreter, memory)?;
                // JDK 11 gives the blob's unused tail to other blobs, and leaves its size as it was.
                header.code.end = Some(interpreter.end()).filter(|&end| instruction < end)?;
                let bytes = interpreter.bytes();
                (Body::Interpreter(interpreter), header.witnesses[1], bytes)
            }
            _ => (Body::Stubs, header.witnesses[1], 0),
        };
        // It may have been replaced while we read it.
        let lease = Lease::new(&[header.witnesses[0], witness], self.refreshed_ns);
        lease.holds(target, self.refreshed_ns).then_some(())?;
        if matches!(body, Body::Compiled(_)) && self.unloading.affects_samples(unloaded) {
            lease.doubt_until(now_ns);
        }
        let first =
            self.blob(header.code.start).map_or(header.code.start, |it| it.header.code.start);
        for (_, old) in self.blobs.extract_if(first..header.code.end, |_, _| true) {
            lease.succeed(&old.lease);
        }
        self.bytes += BLOB_BYTES + bytes;
        let blob = Arc::new(Blob { header, body, lease });
        self.blobs.insert(blob.header.code.start, blob.clone());
        Some(blob)
    }

    /// Leaves the name in [`Self::classes`].
    pub fn load_class(&mut self, class: u64, time_ns: u64) {
        let target = self.target.clone();
        let layout = target.as_ref().and_then(|target| self.read_layout(&**target));
        let memory = target.as_deref().map(Memory::new);
        self.classes.read(
            class,
            time_ns,
            layout.as_ref().map(|it| &it.method).zip(memory.as_ref()),
        );
    }

    /// Leaves the name in [`Self::thread_name`].
    pub fn load_thread_name(&mut self, tid: u32, time_ns: u64, now_ns: u64) {
        let name = self.target.clone().and_then(|target| {
            let layout = self.read_layout(&*target)?;
            let layouts = (layout.thread.as_ref()?, &layout.method);
            self.threads.name(tid, (time_ns, now_ns), layouts, &*target)
        });
        (self.asked_thread, self.thread_name) = (Some((tid, time_ns)), name);
    }
}
