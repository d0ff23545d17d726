//! The names of Java threads. Each is a `String` in the Java heap, which a collector may be moving,
//! so a name that does not prove itself is left out until we ask again.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::fields::Fields;
use super::method::MethodLayout;
use super::stream::Encoding;
use super::structs::{Structs, is_pointer, pointer};
use crate::model::Abi;
use crate::runtime::memory::Memory;
use crate::runtime::target::Target;

const MAX_THREADS: usize = 1 << 16;
/// In characters. The rest of a longer name is cut.
const MAX_NAME: usize = 256;

enum List {
    Linked { head: u64, next: u64 },
    Array { list: u64, len: u64, threads: u64 },
}

pub struct ThreadLayout {
    abi: Abi,
    release: u32,
    list: List,
    os_thread: u64,
    tid: u64,
    object: u64,
    /// From JDK 16, `object` leads to a slot outside the heap that has the reference.
    is_handle: bool,
    /// The variables with the classes `Thread` and `String`.
    pub classes: [u64; 2],
    pub fields: Fields,
    /// The variables that tell how references are compressed.
    base: u64,
    shift: u64,
    /// The values of [`OPTIONS`].
    options: [Option<u64>; 5],
}

const OPTIONS: [&str; 5] = [
    "UseCompressedOops",
    "UseCompressedClassPointers",
    "UseCompactObjectHeaders",
    "UseZGC",
    "ZGenerational",
];

impl ThreadLayout {
    pub fn new(structs: &Structs, (abi, release): (Abi, u32), memory: &Memory<'_>) -> Option<Self> {
        let list = match structs.address("Threads::_thread_list") {
            Some(head) => List::Linked { head, next: structs.offset("JavaThread::_next")? },
            None => List::Array {
                list: structs.address("ThreadsSMRSupport::_java_thread_list")?,
                len: structs.offset("ThreadsList::_length")?,
                threads: structs.offset("ThreadsList::_threads")?,
            },
        };
        let class = |name: &str| {
            structs.any_address(&[
                &format!("vmClasses::_klasses[static_cast<int>(vmClassID::{name}_klass_knum)]"),
                &format!(
                    "SystemDictionary::_well_known_klasses[SystemDictionary::{name}_klass_knum]"
                ),
            ])
        };
        let compression = |name: &str| {
            let owners =
                ["CompressedOops::", "CompressedOops::_narrow_oop.", "Universe::_narrow_oop."];
            owners.iter().find_map(|owner| structs.address(&format!("{owner}{name}")))
        };
        Some(Self {
            abi,
            release,
            list,
            os_thread: structs.any_offset(&["JavaThread::_osthread", "Thread::_osthread"])?,
            tid: structs.offset("OSThread::_thread_id")?,
            object: structs.offset("JavaThread::_threadObj")?,
            is_handle: release >= 16,
            classes: [class("Thread")?, class("String")?],
            fields: Fields::new(structs, Encoding::of(release))?,
            base: compression("_base")?,
            shift: compression("_shift")?,
            options: structs.options(OPTIONS, memory)?,
        })
    }

    /// Each `JavaThread`, by its id in the process's own namespace.
    pub fn list(&self, target: &dyn Target, memory: &Memory<'_>) -> Option<FxHashMap<u32, u64>> {
        let threads: Vec<u64> = match self.list {
            List::Linked { head, next } => {
                let next =
                    |&thread: &u64| target.words(&[thread + next])[0].filter(|&it| is_pointer(it));
                std::iter::successors(pointer(memory, head), next).take(MAX_THREADS).collect()
            }
            List::Array { list, len, threads } => {
                let list = pointer(memory, list)?;
                let (slots, len) = (pointer(memory, list + threads)?, memory.u32(list + len)?);
                let slots = (slots..).step_by(8).take(MAX_THREADS.min(len as usize));
                slots.filter_map(|slot| pointer(memory, slot)).collect()
            }
        };
        let fields = |objects: &mut dyn Iterator<Item = u64>, offset: u64| {
            target.words(&objects.map(|it| it.wrapping_add(offset)).collect::<Vec<_>>())
        };
        let os_threads = fields(&mut threads.iter().copied(), self.os_thread);
        let tids = fields(&mut os_threads.iter().map(|it| it.unwrap_or(0)), self.tid);
        Some(tids.iter().zip(threads).filter_map(|(&tid, it)| Some((tid? as u32, it))).collect())
    }
}

/// How to get from a `Thread` object to the characters of its name.
#[derive(Clone, Copy)]
pub struct Objects {
    pub references: References,
    name: u64,
    /// The field that leads back to the `JavaThread`.
    pub native: u64,
    characters: u64,
    /// It tells Latin-1 from UTF-16. JDK 8 has only the second, in an array of `char`.
    coder: Option<u64>,
    pub array_len: u64,
    array_start: u64,
}

#[derive(Clone, Copy)]
pub enum References {
    Plain,
    Compressed {
        base: u64,
        shift: u32,
    },
    /// Generational ZGC has state in the low bits:
    /// <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/share/gc/z/zAddress.hpp>.
    Coloured(Abi),
}

impl References {
    pub fn in_field(self, address: u64, memory: &Memory<'_>) -> Option<u64> {
        let Self::Compressed { base, shift } = self else { return self.in_slot(address, memory) };
        let narrow = memory.u32(address).filter(|&it| it != 0)?;
        Some(base.wrapping_add(u64::from(narrow) << shift)).filter(|&it| is_pointer(it))
    }

    /// Outside the heap none is compressed.
    pub fn in_slot(self, address: u64, memory: &Memory<'_>) -> Option<u64> {
        let word = memory.u64(address)?;
        let object = match self {
            Self::Coloured(Abi::Aarch64) => word >> 16,
            // The address follows the one of the bits 12 to 15 that is set.
            Self::Coloured(_) => word >> (13 + (word >> 12 | 8).trailing_zeros()),
            _ => word,
        };
        Some(object).filter(|&it| is_pointer(it))
    }
}

impl Objects {
    /// `None` until the JVM has loaded its first classes.
    pub fn read(
        layout: &ThreadLayout,
        methods: &MethodLayout,
        memory: &Memory<'_>,
    ) -> Option<Self> {
        let [thread, string] = layout.classes.map(|it| pointer(memory, it));
        let [name, native] =
            layout.fields.offsets(thread?, ["name", "eetop"], (methods, memory))?;
        let [characters, coder] =
            layout.fields.offsets(string?, ["value", "coder"], (methods, memory))?;
        let [compressed, short_class, compact, zgc, generational] =
            layout.options.map(|it| memory.u8(it?).map(|it| it != 0));
        let references = if compressed? {
            let shift = memory.u32(layout.shift).filter(|&it| it < 32)?;
            References::Compressed { base: memory.u64(layout.base)?, shift }
        } else if zgc == Some(true) && generational.unwrap_or(layout.release > 23) {
            References::Coloured(layout.abi)
        } else {
            References::Plain
        };
        let (array_len, array_start) = match (compact, short_class) {
            (Some(true), _) => (8, 12),
            (_, Some(false)) => (16, if layout.release < 23 { 24 } else { 20 }),
            _ => (12, 16),
        };
        let (name, native, characters) = (name?, native?, characters?);
        Some(Self { references, name, native, characters, coder, array_len, array_start })
    }

    /// The object that a field of one of the JVM's own structures leads to.
    pub fn behind(&self, field: u64, layout: &ThreadLayout, memory: &Memory<'_>) -> Option<u64> {
        let slot = if layout.is_handle { pointer(memory, field)? } else { field };
        self.references.in_slot(slot, memory)
    }

    /// The `Thread` of a `JavaThread`.
    pub fn of_thread(
        &self,
        thread: u64,
        layout: &ThreadLayout,
        memory: &Memory<'_>,
    ) -> Option<u64> {
        let object = self.behind(thread + layout.object, layout, memory)?;
        (memory.u64(object + self.native)? == thread).then_some(object)
    }

    fn name(&self, thread: u64, layout: &ThreadLayout, memory: &Memory<'_>) -> Option<String> {
        let object = self.of_thread(thread, layout, memory)?;
        let string = self.references.in_field(object + self.name, memory)?;
        let array = self.references.in_field(string + self.characters, memory)?;
        let len = memory.u32(array + self.array_len)? as usize;
        let (len, width) = match self.coder.map(|it| memory.u8(string + it)) {
            None => (len, 2),
            Some(Some(0)) => (len, 1),
            Some(Some(1)) => (len / 2, 2),
            Some(_) => return None,
        };
        let bytes = memory.bytes(array + self.array_start, len.min(MAX_NAME) * width)?;
        let unit = |bytes: &[u8]| u16::from_le_bytes([bytes[0], *bytes.get(1).unwrap_or(&0)]);
        let units: Vec<u16> = bytes.chunks(width).map(unit).collect();
        (!units.is_empty() && !units.contains(&0)).then(|| String::from_utf16_lossy(&units))
    }
}

#[derive(Default)]
pub struct Threads {
    objects: Option<Objects>,
    by_tid: FxHashMap<u32, u64>,
    listed_ns: u64,
}

impl Threads {
    /// Of a thread that was sampled at `time_ns`.
    pub fn name(
        &mut self,
        tid: u32,
        (time_ns, now_ns): (u64, u64),
        (layout, methods): (&ThreadLayout, &MethodLayout),
        target: &dyn Target,
    ) -> Option<Arc<str>> {
        let memory = &Memory::new(target);
        self.objects = self.objects.or_else(|| Objects::read(layout, methods, memory));
        let (objects, tid) = (self.objects?, target.own_tid(tid)?);
        let find = |threads: &FxHashMap<u32, u64>| {
            let thread = *threads.get(&tid)?;
            let own = memory.u32(pointer(memory, thread + layout.os_thread)? + layout.tid)?;
            (own == tid).then_some(thread)
        };
        if find(&self.by_tid).is_none() && self.listed_ns <= time_ns {
            (self.by_tid, self.listed_ns) = (layout.list(target, memory)?, now_ns);
        }
        objects.name(find(&self.by_tid)?, layout, memory).map(Into::into)
    }
}
