//! Which task waits for which.
//!
//! A task waits for one future. That is another task, or one that asyncio completes from the
//! callbacks of others: <https://github.com/python/cpython/blob/3.14/Lib/asyncio/tasks.py>.

use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::{Class, Classes};
use super::tasks::Task;
use crate::runtime::python::objects::Objects;

/// Of tasks under each other.
pub const MAX_DEPTH: usize = 256;
/// Of calls such as `gather` inside each other.
const MAX_NESTING: u32 = 8;
const MAX_CALLBACKS: u64 = 8;
const MAX_CELLS: u64 = 16;
/// The callbacks whose closure has the one future that they complete.
const CLOSURES: [&str; 3] = [
    "gather.<locals>._done_callback",
    "shield.<locals>._inner_done_callback",
    "_wait.<locals>._on_completion",
];

pub struct Parents<'a> {
    /// By the child's address.
    parents: FxHashMap<u64, &'a Task>,
    with_children: FxHashSet<u64>,
}

impl<'a> Parents<'a> {
    pub fn of(tasks: &'a [Task], objects: &Objects<'_>, classes: &Classes) -> Self {
        let waiting = tasks.iter().filter(|task| task.waiter != 0).map(|task| (task.waiter, task));
        let mut search = Search {
            objects,
            classes,
            waiting: waiting.collect(),
            by_callback: FxHashMap::default(),
        };
        let mut all = Self { parents: FxHashMap::default(), with_children: FxHashSet::default() };
        for task in tasks {
            // Tasks that wait for each other in a ring must still have a last one.
            if let Some(parent) = search.waiter(task.address, MAX_NESTING)
                && all.ancestors(parent).chain([parent]).all(|it| it.address != task.address)
            {
                all.parents.insert(task.address, parent);
                all.with_children.insert(parent.address);
            }
        }
        all
    }

    pub fn is_parent(&self, task: &Task) -> bool {
        self.with_children.contains(&task.address)
    }

    /// The nearest first.
    pub fn ancestors(&self, task: &Task) -> impl Iterator<Item = &'a Task> + use<'_, 'a> {
        let parent = |task: &Task| self.parents.get(&task.address).copied();
        std::iter::successors(parent(task), move |task| parent(task)).take(MAX_DEPTH)
    }
}

/// Those of a `FutureObj`, which has none once it is done. It starts with its loop, its first
/// callback, that one's context, and a list with a pair of both for each further one.
pub fn callbacks(objects: &Objects<'_>, future: u64) -> Vec<u64> {
    let (layout, size) = (&objects.build.tasks, objects.build.tasks.object_size);
    let further = objects.pointer(future, size + 24).and_then(|list| {
        let (items, len) = (
            objects.pointer(list, layout.list_items)?,
            objects.word(list, objects.build.layout.object_length)?,
        );
        let first_of = move |index: u64| {
            objects.pointer(objects.pointer(items, 8 * index as u32)?, layout.tuple_items)
        };
        Some((0..len.min(MAX_CALLBACKS)).filter_map(first_of))
    });
    objects.pointer(future, size + 8).into_iter().chain(further.into_iter().flatten()).collect()
}

struct Search<'a, 'b> {
    objects: &'b Objects<'b>,
    classes: &'b Classes,
    /// By the future that each waits for.
    waiting: FxHashMap<u64, &'a Task>,
    /// All tasks of a `gather` have the same one.
    by_callback: FxHashMap<u64, Option<&'a Task>>,
}

impl<'a> Search<'a, '_> {
    fn waiter(&mut self, future: u64, nesting: u32) -> Option<&'a Task> {
        callbacks(self.objects, future).into_iter().find_map(|callback| {
            if let Some(&known) = self.waiting.get(&future) {
                return Some(known);
            }
            if let Some(&known) = self.by_callback.get(&callback) {
                return known;
            }
            let found = self
                .completed_by(callback)
                .and_then(|outer| self.waiter(outer, nesting.checked_sub(1)?));
            self.by_callback.insert(callback, found);
            found
        })
    }

    /// The future that one of asyncio's own callbacks completes.
    fn completed_by(&self, callback: u64) -> Option<u64> {
        let Self { objects, classes, .. } = *self;
        let (layout, size) = (&objects.build.tasks, objects.build.tasks.object_size);
        let is_named = |function: u64, names: &[&str]| {
            let name =
                objects.pointer(function, layout.function_name).and_then(|it| objects.string(it));
            name.is_some_and(|name| names.contains(&&*name))
        };
        // A method and a `partial` both start with their function, and then what it is bound to.
        let bound = |name| {
            objects
                .pointer(callback, size + 8)
                .filter(|_| objects.pointer(callback, size).is_some_and(|it| is_named(it, &[name])))
        };
        match classes.of(objects, callback)? {
            Class::Function if is_named(callback, &CLOSURES) => {
                let cells = objects.pointer(callback, layout.function_closure)?;
                let count = objects.word(cells, objects.build.layout.object_length)?.min(MAX_CELLS);
                let value = |index: u64| {
                    objects.pointer(
                        objects.pointer(cells.wrapping_add(8 * index), layout.tuple_items)?,
                        size,
                    )
                };
                (0..count)
                    .filter_map(value)
                    .find(|&it| classes.of(objects, it) == Some(Class::Future))
            }
            Class::Method => {
                let future = objects.get(
                    objects.attributes(bound("TaskGroup._on_task_done")?)?,
                    "_on_completed_fut",
                );
                future.filter(|&it| classes.of(objects, it) == Some(Class::Future))
            }
            // That of `wait_for` in 3.11.
            Class::Partial => objects.pointer(bound("_release_waiter")?, layout.tuple_items),
            _ => None,
        }
    }
}
