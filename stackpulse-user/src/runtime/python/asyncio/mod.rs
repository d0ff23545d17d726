//! The tasks of asyncio that are not running, from CPython 3.11 on. One that is, is in its thread's samples.
//!
//! A task that waits for others has no stack of its own: its chain of awaits is the outer part of
//! each of theirs. So the time of eight tasks adds up to eight, however they were gathered.

mod awaits;
mod classes;
mod parents;
mod tasks;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::build::Build;
use super::objects::Objects;
use crate::model::{LabelSet, State, Truncation};
use crate::runtime::memory::Memory;
use crate::runtime::target::Target;
use crate::runtime::watcher::{Reading, Rota, Stack, Watcher};
use awaits::{Awaits, Chain, Look};
use classes::Classes;
use parents::{MAX_DEPTH, Parents};
pub use tasks::DebugOffsets;
use tasks::{MAX_TASKS, Task, TaskLists};

const THREAD: &str = "asyncio tasks";
/// One reading takes the stacks of this many, however many there are.
const MAX_READ: u64 = 512;
const ATTEMPTS: usize = 4;
/// Enough for the pages of [`MAX_TASKS`].
const BUDGET: usize = 128 << 20;

pub struct Asyncio {
    build: Arc<Build>,
    lists: TaskLists,
    awaits: Awaits,
    rota: Rota,
}

impl Asyncio {
    /// `runtime` is the address of `_PyRuntime`. `offsets` are set once the process has loaded them.
    pub fn new(build: Arc<Build>, runtime: u64, offsets: Arc<OnceLock<DebugOffsets>>) -> Self {
        let (awaits, rota) = Default::default();
        Self { build, lists: TaskLists::new(runtime, offsets), awaits, rota }
    }
}

impl Watcher for Asyncio {
    fn read(&mut self, target: &dyn Target) -> Reading {
        let objects = Objects { memory: Memory::with_budget(target, BUDGET), build: &self.build };
        let classes = Classes::default();
        let found = match self.lists.read(&objects, &classes, target.own_pid()) {
            Ok(found) => found,
            Err(reading) => return reading,
        };
        let parents = Parents::of(&found.tasks, &objects, &classes);
        let leaves: Vec<&Task> =
            found.tasks.iter().filter(|task| !parents.is_parent(task)).collect();
        let (chosen, weight) = self.rota.choose(leaves.len() as u64, MAX_READ);
        let mut reader = StackReader {
            target,
            objects: &objects,
            classes: &classes,
            awaits: &mut self.awaits,
            parents: &parents,
            outer: FxHashMap::default(),
        };
        let (mut stacks, mut changed) = (FxHashMap::<Stack, u64>::default(), 0);
        for index in chosen {
            match reader.stack(leaves[index as usize]) {
                Ok(Some(stack)) => *stacks.entry(stack).or_default() += weight,
                Ok(None) => {}
                Err(Changed) => changed += 1,
            }
        }
        let note = (found.has_foreign).then(|| {
            "asyncio tasks that are written in Python, as with nest_asyncio, are missing".into()
        });
        Reading { stacks: stacks.into_iter().collect(), changed, note, ..Reading::default() }
    }
}

/// It did not hold still while it was read.
struct Changed;

struct StackReader<'a> {
    target: &'a dyn Target,
    objects: &'a Objects<'a>,
    classes: &'a Classes,
    awaits: &'a mut Awaits,
    parents: &'a Parents<'a>,
    /// The chains of parents, by their addresses. `None` if one has gone on.
    outer: FxHashMap<u64, Option<Chain>>,
}

impl StackReader<'_> {
    /// `None` if it runs, or is done.
    fn stack(&mut self, task: &Task) -> Result<Option<Stack>, Changed> {
        let Some(Chain { mut frames, mut truncation, is_ready, .. }) = self.chain(task)? else {
            return Ok(None);
        };
        let parents = self.parents;
        for (depth, parent) in parents.ancestors(task).enumerate() {
            truncation = truncation.or((depth == MAX_DEPTH - 1).then_some(Truncation::StackLimit));
            if truncation.is_some() {
                break;
            }
            if !self.outer.contains_key(&parent.address) {
                let chain =
                    self.chain(parent).ok().flatten().filter(|it| it.waiter == parent.waiter);
                self.outer.insert(parent.address, chain);
            }
            let outer = self.outer[&parent.address].as_ref().ok_or(Changed)?;
            frames.extend_from_slice(&outer.frames);
            truncation = outer.truncation;
        }
        let state = if is_ready { State::Runnable } else { State::Sleeping };
        Ok(Some(Stack {
            frames,
            truncation,
            thread: THREAD.into(),
            state,
            labels: LabelSet::default(),
        }))
    }

    /// The first look says whether it counts, and uses the pages that are at hand.
    fn chain(&mut self, task: &Task) -> Result<Option<Chain>, Changed> {
        for attempt in 0..ATTEMPTS {
            let fresh = Objects { memory: Memory::new(self.target), build: self.objects.build };
            let objects = if attempt == 0 { self.objects } else { &fresh };
            match self.awaits.look(task, objects, self.classes, self.target) {
                Look::Suspended(chain) => return Ok(Some(chain)),
                Look::NotSuspended if attempt == 0 => return Ok(None),
                Look::NotSuspended | Look::Changed => {}
            }
        }
        Err(Changed)
    }
}

fn too_many() -> Reading {
    let note = format!("asyncio tasks are missing while there are more than {MAX_TASKS}");
    Reading { note: Some(note), ..Reading::default() }
}
