//! Finds the tasks of the loops that are running. Others never go on, such as those that a forked
//! child has inherited.
//!
//! Up to 3.13 they are in a `WeakSet`, and later in lists through the tasks themselves:
//! <https://github.com/python/cpython/blob/3.14/Modules/_asynciomodule.c>.

use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::{Class, Classes};
use super::too_many;
use crate::elf::{Elf, number};
use crate::runtime::python::objects::Objects;
use crate::runtime::watcher::Reading;

pub const MAX_TASKS: usize = 100_000;
const MAX_INTERPRETERS: usize = 256;
const MAX_THREADS: usize = 8192;
/// A set keeps most of its slots free.
const MAX_SLOTS: u64 = 1 << 20;

/// What the module `_asyncio` publishes from 3.14 on, as `Py_AsyncioModuleDebugOffsets`.
#[derive(Clone, Copy)]
pub struct DebugOffsets {
    task_coroutine: u32,
    task_node: u32,
    interpreter_tasks: u32,
    thread_loop: u32,
    thread_tasks: u32,
}

impl DebugOffsets {
    pub fn read(elf: &Elf) -> Option<Self> {
        let table = elf.loaded(elf.section(".AsyncioDebug")?.address, 13 * 8).ok()?;
        let [task_coroutine, task_node, interpreter_tasks, thread_loop, thread_tasks] =
            [5, 6, 8, 10, 12].map(|index| number(&table, 8 * index, 8)?.try_into().ok());
        Some(Self {
            task_coroutine: task_coroutine?,
            task_node: task_node?,
            interpreter_tasks: interpreter_tasks?,
            thread_loop: thread_loop?,
            thread_tasks: thread_tasks?,
        })
    }
}

/// A `TaskObj`.
pub struct Task {
    pub address: u64,
    /// Where it has the future that it waits for, and then its coroutine.
    pub members: u64,
    /// That future, or 0.
    pub waiter: u64,
}

#[derive(Default)]
pub struct Found {
    pub tasks: Vec<Task>,
    /// Some are not of the class in C.
    pub has_foreign: bool,
}

pub struct TaskLists {
    runtime: u64,
    offsets: Arc<OnceLock<DebugOffsets>>,
    /// The set inside each interpreter's `WeakSet`.
    sets: FxHashMap<u64, u64>,
}

impl TaskLists {
    pub fn new(runtime: u64, offsets: Arc<OnceLock<DebugOffsets>>) -> Self {
        Self { runtime, offsets, sets: FxHashMap::default() }
    }

    /// `pid` is the process's id in its own namespace. The error is the whole reading.
    pub fn read(
        &mut self,
        objects: &Objects<'_>,
        classes: &Classes,
        pid: u32,
    ) -> Result<Found, Reading> {
        let (layout, mut found) = (&objects.build.layout, Found::default());
        let list = |first: Option<u64>, next: u16| {
            std::iter::successors(first, move |&it| objects.pointer(it, next))
        };
        let first = objects.pointer(self.runtime, layout.runtime_interpreters);
        for interpreter in list(first, layout.interpreter_next).take(MAX_INTERPRETERS) {
            let first = objects.pointer(interpreter, layout.interpreter_threads);
            let threads: Vec<u64> =
                list(first, layout.thread_next.into()).take(MAX_THREADS).collect();
            let loops: Vec<u64> =
                threads.iter().filter_map(|&it| self.running_loop(objects, it, pid)).collect();
            if loops.is_empty() {
                continue;
            }
            if objects.build.minor == 10 {
                return Err(Reading::refused(
                    "asyncio tasks are missing, since they need CPython 3.11 or later",
                ));
            }
            let addresses = match self.offsets.get() {
                Some(offsets) => in_lists(objects, offsets, interpreter, &threads),
                None => self.in_set(objects, interpreter).unwrap_or_default(),
            };
            if found.tasks.len() + addresses.len() > MAX_TASKS {
                return Err(too_many());
            }
            for address in addresses {
                match classes.of(objects, address) {
                    Some(Class::Task(size)) => {
                        let own_loop = objects.pointer(address, objects.build.tasks.object_size);
                        let members = address.wrapping_add(self.waiter_offset(objects, size));
                        let waiter = objects
                            .word(members, 0)
                            .filter(|_| own_loop.is_some_and(|it| loops.contains(&it)));
                        found.tasks.extend(waiter.map(|waiter| Task { address, members, waiter }));
                    }
                    // What a task that has just ended leaves behind can be anything else.
                    _ => found.has_foreign |= is_task_in_python(objects, address),
                }
            }
        }
        Ok(found)
    }

    /// In 3.13, a count of cancellations comes between the members of a future and those pointers.
    fn waiter_offset(&self, objects: &Objects<'_>, future_size: u64) -> u64 {
        match self.offsets.get() {
            Some(offsets) => u64::from(offsets.task_coroutine).wrapping_sub(8),
            None => future_size.wrapping_add(if objects.build.minor == 13 { 8 } else { 0 }),
        }
    }

    fn running_loop(&self, objects: &Objects<'_>, thread: u64, pid: u32) -> Option<u64> {
        let layout = &objects.build.tasks;
        let in_dictionary = || {
            let own = objects.dictionary(objects.pointer(thread, layout.thread_dict)?)?;
            objects.get(own, "__asyncio_running_event_loop__")
        };
        match objects.build.minor {
            // A `PyRunningLoopHolder`, with the loop and the id of the process that runs it.
            ..=11 => {
                let holder = in_dictionary()?.wrapping_add(layout.object_size.into());
                objects
                    .pointer(holder, 0)
                    .filter(|_| objects.memory.u32(holder.wrapping_add(8)) == Some(pid))
            }
            12 => in_dictionary(),
            13 => objects.pointer(thread, layout.thread_size),
            _ => objects.pointer(thread, self.offsets.get()?.thread_loop),
        }
    }

    fn in_set(&mut self, objects: &Objects<'_>, interpreter: u64) -> Option<Vec<u64>> {
        if self.sets.len() >= MAX_INTERPRETERS {
            self.sets.clear();
        }
        let set =
            self.sets.get(&interpreter).copied().or_else(|| find_set(objects, interpreter))?;
        self.sets.insert(interpreter, set);
        let layout = &objects.build.tasks;
        let slots = objects.word(set, layout.set_mask)?.saturating_add(1).min(MAX_SLOTS);
        let table =
            objects.memory.bytes(objects.pointer(set, layout.set_table)?, 16 * slots as usize)?;
        // A slot has a key and its hash, which is -1 once the key is removed.
        let slots =
            table.as_chunks::<16>().0.iter().filter(|slot| number(*slot, 8, 8) != Some(u64::MAX));
        let references = slots.filter_map(|slot| number(slot, 0, 8).filter(|&key| key != 0));
        let tasks =
            references.filter_map(|reference| objects.pointer(reference, layout.object_size));
        Some(tasks.take(MAX_TASKS + 1).collect())
    }
}

fn find_set(objects: &Objects<'_>, interpreter: u64) -> Option<u64> {
    let layout = &objects.build.objects;
    let modules = objects.dictionary(objects.pointer(interpreter, layout.interpreter_modules)?)?;
    let globals = objects
        .dictionary(objects.pointer(objects.get(modules, "asyncio.tasks")?, layout.module_dict)?)?;
    let name = if objects.build.minor == 11 { "_all_tasks" } else { "_scheduled_tasks" };
    objects.get(objects.attributes(objects.get(globals, name)?)?, "data")
}

/// Each list is a ring through its head. One that changes meanwhile may lead anywhere.
fn in_lists(
    objects: &Objects<'_>,
    offsets: &DebugOffsets,
    interpreter: u64,
    threads: &[u64],
) -> Vec<u64> {
    let heads = threads.iter().map(|thread| thread.wrapping_add(offsets.thread_tasks.into()));
    let (mut seen, mut tasks) = (FxHashSet::default(), Vec::new());
    for head in heads.chain([interpreter.wrapping_add(offsets.interpreter_tasks.into())]) {
        let nodes =
            std::iter::successors(objects.pointer(head, 0), |&node| objects.pointer(node, 0));
        let nodes =
            nodes.take_while(|&node| node != head && seen.len() <= MAX_TASKS && seen.insert(node));
        tasks.extend(nodes.map(|node| node.wrapping_sub(offsets.task_node.into())));
    }
    tasks
}

fn is_task_in_python(objects: &Objects<'_>, object: u64) -> bool {
    objects.attributes(object).and_then(|table| objects.get(table, "_coro")).is_some()
}
