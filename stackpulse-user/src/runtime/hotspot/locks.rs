//! The monitor or the `java.util.concurrent` lock that a thread waits for, by its class, and its owner.
//! A collector may be moving any object, so a class counts only if it proves itself.
//!
//! A monitor's `_owner` is as in
//! <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/share/runtime/objectMonitor.hpp>:
//!
//! | It holds | If the owner |
//! |---|---|
//! | a `JavaThread`, or from JDK 24 that thread's id | took the monitor itself |
//! | an address in a thread's stack | took the object before it had a monitor |
//! | 1 | did so with lightweight locking, and has the object in its lock stack |

use rustc_hash::FxHashMap;

use super::method::MethodLayout;
use super::structs::{Structs, is_pointer, pointer};
use super::threads::{Objects, ThreadLayout};
use crate::runtime::interface::{AwaitedLock, AwaitedLocks};
use crate::runtime::memory::Memory;
use crate::runtime::target::Target;

const ANONYMOUS_OWNER: u64 = 1;
const LOCK_STACK_SLOTS: usize = 8;
/// `ReentrantLock$NonfairSync` has three superclasses up to the one with the owner.
const MAX_SUPERCLASSES: usize = 8;
/// A compact header has the class in its top 22 bits.
const COMPACT_CLASS_SHIFT: u32 = 42;
const PACKAGES: [&str; 2] = ["java.util.concurrent.locks.", "java.util.concurrent."];

pub struct LockLayout {
    pending_monitor: u64,
    object: u64,
    owner: u64,
    owner_id: Option<u64>,
    /// The offsets of a thread's stack's end and size, and of its lock stack's top and first slot.
    stack: [u64; 2],
    lock_stack: Option<[u64; 2]>,
    superclass: u64,
    /// The variables that tell how pointers to classes are compressed: the base and the shift.
    class_compression: [u64; 2],
}

impl LockLayout {
    pub fn new(structs: &Structs) -> Option<Self> {
        let of_thread = |name: &str| {
            structs.any_offset(&[&format!("JavaThread::{name}"), &format!("Thread::{name}")])
        };
        let of_lock_stack = |name| Some(of_thread("_lock_stack")? + structs.offset(name)?);
        let compression = |name: &str| {
            let owners = [
                "CompressedKlassPointers::",
                "CompressedKlassPointers::_narrow_klass.",
                "Universe::_narrow_klass.",
            ];
            owners.iter().find_map(|owner| structs.address(&format!("{owner}{name}")))
        };
        Some(Self {
            pending_monitor: of_thread("_current_pending_monitor")?,
            object: structs.offset("ObjectMonitor::_object")?,
            owner: structs.offset("ObjectMonitor::_owner")?,
            owner_id: of_thread("_monitor_owner_id"),
            stack: [of_thread("_stack_base")?, of_thread("_stack_size")?],
            lock_stack: of_lock_stack("LockStack::_top")
                .zip(of_lock_stack("LockStack::_base[0]"))
                .map(Into::into),
            superclass: structs.offset("Klass::_super")?,
            class_compression: [compression("_base")?, compression("_shift")?],
        })
    }

    pub fn open<'a>(
        &'a self,
        (thread, methods): (&'a ThreadLayout, &'a MethodLayout),
        target: &'a dyn Target,
    ) -> Option<AwaitedLocks<'a>> {
        let memory = &Memory::new(target);
        let [blocker] = thread.fields.offsets(
            pointer(memory, thread.classes[0])?,
            ["parkBlocker"],
            (methods, memory),
        )?;
        let (objects, threads) =
            (Objects::read(thread, methods, memory)?, thread.list(target, memory)?);
        let jvm = Jvm { layout: self, thread, methods, objects, blocker: blocker?, threads };
        Some(Box::new(move |tid| {
            let (own, memory) = (*jvm.threads.get(&tid)?, &Memory::new(target));
            jvm.monitor(own, memory).or_else(|| jvm.blocker(own, memory))
        }))
    }
}

struct Jvm<'a> {
    layout: &'a LockLayout,
    thread: &'a ThreadLayout,
    methods: &'a MethodLayout,
    objects: Objects,
    /// The offset of `Thread.parkBlocker`.
    blocker: u64,
    /// Each `JavaThread`, by its id.
    threads: FxHashMap<u32, u64>,
}

impl Jvm<'_> {
    fn monitor(&self, thread: u64, memory: &Memory<'_>) -> Option<AwaitedLock> {
        let LockLayout { owner_id, stack: [stack_end, stack_size], .. } = *self.layout;
        let monitor = pointer(memory, thread + self.layout.pending_monitor)?;
        let object = self.objects.behind(monitor + self.layout.object, self.thread, memory)?;
        let owner = memory.u64(monitor + self.layout.owner)?;
        let is_in_stack = |thread: u64| {
            let depth = memory.u64(thread + stack_end)?.checked_sub(owner)?;
            Some(depth < memory.u64(thread + stack_size)?)
        };
        let owner = self.find_thread(|thread| match (owner, owner_id) {
            (0, _) => None,
            (ANONYMOUS_OWNER, _) => self.has_locked(thread, object, memory),
            (_, Some(id)) => Some(memory.u64(thread + id)? == owner),
            _ => Some(thread == owner || is_in_stack(thread)?),
        });
        Some(AwaitedLock { name: self.class_of(object, memory).map(|it| it.1), owner })
    }

    /// The top is the offset in the thread of the first free slot.
    fn has_locked(&self, thread: u64, object: u64, memory: &Memory<'_>) -> Option<bool> {
        let [top, first] = self.layout.lock_stack?;
        let mut slots = (first..memory.u32(thread + top)?.into()).step_by(8).take(LOCK_STACK_SLOTS);
        // As in all of a thread's roots, not even ZGC adds its colours.
        Some(slots.any(|it| memory.u64(thread + it) == Some(object)))
    }

    fn blocker(&self, thread: u64, memory: &Memory<'_>) -> Option<AwaitedLock> {
        let Objects { references, native, .. } = self.objects;
        let own = self.objects.of_thread(thread, self.thread, memory)?;
        let blocker = references.in_field(own + self.blocker, memory)?;
        let (class, name) = self.class_of(blocker, memory)?;
        let classes =
            std::iter::successors(Some(class), |it| pointer(memory, it + self.layout.superclass));
        let field = classes.take(MAX_SUPERCLASSES).find_map(|class| {
            self.thread.fields.offsets(class, ["exclusiveOwnerThread"], (self.methods, memory))?[0]
        });
        let owner =
            field.and_then(|it| memory.u64(references.in_field(blocker + it, memory)? + native));
        let public = PACKAGES.iter().find_map(|it| name.strip_prefix(it)?.split('$').next());
        let name = Some(public.unwrap_or(&name).to_owned());
        Some(AwaitedLock {
            name,
            owner: owner.and_then(|owner| self.find_thread(|it| Some(it == owner))),
        })
    }

    fn find_thread(&self, is_it: impl Fn(u64) -> Option<bool>) -> Option<u32> {
        self.threads.iter().find(|&(_, &thread)| is_it(thread) == Some(true)).map(|it| *it.0)
    }

    /// With its name.
    fn class_of(&self, object: u64, memory: &Memory<'_>) -> Option<(u64, String)> {
        let [base, shift] = self.layout.class_compression;
        let widen = |narrow: u64| {
            Some(memory.u64(base)?.wrapping_add(narrow.checked_shl(memory.u32(shift)?)?))
        };
        // An array's length follows the header, and so tells its size.
        let class = match self.objects.array_len {
            8 => widen(memory.u64(object)? >> COMPACT_CLASS_SHIFT)?,
            12 => widen(memory.u32(object + 8)?.into())?,
            _ => memory.u64(object + 8)?,
        };
        let class = Some(class).filter(|&it| is_pointer(it))?;
        Some((class, self.methods.class_name(class, memory)?))
    }
}
