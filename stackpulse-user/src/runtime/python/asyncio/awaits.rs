//! A task's chain of awaits. A suspended coroutine has its frame inside it, and what it awaits on
//! that frame's stack of values: see `_PyGen_yf` in
//! <https://github.com/python/cpython/blob/3.14/Objects/genobject.c>.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use stackpulse_common::runtime::interpreter::Link;

use super::classes::{Class, Classes};
use super::parents::callbacks;
use super::tasks::Task;
use crate::model::{Symbol, Truncation};
use crate::runtime::interpreter::{Description, Text};
use crate::runtime::python::code::Code;
use crate::runtime::python::import_roots::ImportRoots;
use crate::runtime::python::objects::Objects;
use crate::runtime::target::Target;
use crate::runtime::watcher::StackFrame;

const MAX_FRAMES: usize = 2048;
/// In characters, and for a table of lines in bytes.
const MAX_STRING: u64 = 1024;
const MAX_LINES: u64 = 32 << 10;
/// Beyond this many we start afresh.
const MAX_SYMBOLS: usize = 1 << 14;

pub enum Look {
    Suspended(Chain),
    /// It runs, or is done.
    NotSuspended,
    Changed,
}

pub struct Chain {
    /// From the leaf on.
    pub frames: Vec<StackFrame>,
    pub truncation: Option<Truncation>,
    /// The future that it waits for, or 0.
    pub waiter: u64,
    /// It only waits for its turn in the loop.
    pub is_ready: bool,
}

/// A code object's address with those of its parts, which a later one there does not share, and
/// an instruction.
type Place = ([u64; 5], i32);

#[derive(Default)]
pub struct Awaits {
    roots: Option<ImportRoots>,
    symbols: FxHashMap<Place, Arc<Symbol>>,
}

/// Reads words, and remembers them, so that they can be checked all at once.
struct Trail<'a> {
    objects: &'a Objects<'a>,
    addresses: Vec<u64>,
    words: Vec<Option<u64>>,
}

impl Trail<'_> {
    fn word(&mut self, address: u64, offset: impl Into<i64>) -> Option<u64> {
        let address = address.wrapping_add_signed(offset.into());
        self.addresses.push(address);
        self.words.push(self.objects.memory.u64(address));
        *self.words.last()?
    }

    fn holds(&self, target: &dyn Target) -> bool {
        target.words(&self.addresses) == self.words
    }
}

impl Awaits {
    pub fn look(
        &mut self,
        task: &Task,
        objects: &Objects<'_>,
        classes: &Classes,
        target: &dyn Target,
    ) -> Look {
        self.roots.get_or_insert_with(|| ImportRoots::read(target).unwrap_or_default());
        if self.symbols.len() >= MAX_SYMBOLS {
            self.symbols.clear();
        }
        let mut trail = Trail { objects, addresses: Vec::new(), words: Vec::new() };
        match self.follow(task, classes, &mut trail) {
            Some(Look::Suspended(_)) if !trail.holds(target) => Look::Changed,
            look => look.unwrap_or(Look::Changed),
        }
    }

    fn follow(&mut self, task: &Task, classes: &Classes, trail: &mut Trail<'_>) -> Option<Look> {
        let (objects, layout) = (trail.objects, &trail.objects.build.tasks);
        let (waiter, mut awaited) = (trail.word(task.members, 0)?, trail.word(task.members, 8)?);
        let (mut frames, mut truncation) = (Vec::new(), Some(Truncation::StackLimit));
        for _ in 0..MAX_FRAMES {
            // A task that is done may have let go of its coroutine.
            let class = if awaited == 0 { Class::Other } else { classes.of(objects, awaited)? };
            awaited = match class {
                Class::Wrapper => trail.word(awaited, layout.object_size)?,
                Class::Coroutine | Class::Generator => {
                    let state = trail.word(awaited, layout.generator_state)? as i8;
                    if !(layout.state_created..layout.state_running).contains(&state) {
                        return Some(if frames.is_empty() {
                            Look::NotSuspended
                        } else {
                            Look::Changed
                        });
                    }
                    let frame = awaited.wrapping_add(layout.generator_frame.into());
                    let (symbol, instruction) = self.symbol(frame, trail)?;
                    frames.push(StackFrame::Interpreted { image: Code::IMAGE, symbol });
                    let awaits = match objects.build.minor {
                        _ if state == layout.state_created => false,
                        // The argument of the `RESUME` that follows tells the kind of the `yield`.
                        ..=12 => {
                            class == Class::Coroutine
                                || objects.memory.u8(instruction.wrapping_add(3))? >= 2
                        }
                        _ => state > layout.state_created + 1,
                    };
                    if awaits { top_of_stack(frame, trail)? } else { 0 }
                }
                // Its coroutine is compiled, as by Cython, and has no frame.
                _ if frames.is_empty() && waiter != 0 => {
                    truncation = Some(Truncation::NotRecorded);
                    break;
                }
                _ if frames.is_empty() => return Some(Look::NotSuspended),
                _ => {
                    truncation = None;
                    break;
                }
            };
        }
        // The frames that the limit has cut off are the inner ones.
        frames.reverse();
        frames.retain(|_| truncation.is_none());
        let is_future = matches!(classes.of(objects, waiter), Some(Class::Future | Class::Task(_)));
        let is_ready = waiter == 0 || (is_future && callbacks(objects, waiter).is_empty());
        Some(Look::Suspended(Chain { frames, truncation, waiter, is_ready }))
    }

    /// With the address of the frame's instruction.
    fn symbol(&mut self, frame: u64, trail: &mut Trail<'_>) -> Option<(Arc<Symbol>, u64)> {
        let (objects, layout) = (trail.objects, &trail.objects.build.layout);
        let code = trail.word(frame, layout.frame_code)? & !7;
        let instruction = trail.word(frame, layout.frame_instruction)?;
        let copy =
            if layout.frame_copy == 0 { 0 } else { trail.word(frame, layout.frame_copy)? as u32 };
        let bytecode = match copy {
            0 => code.wrapping_add(layout.code_bytecode.into()),
            _ => {
                objects.word(objects.pointer(code, layout.code_copies)?, 8 + 8 * i64::from(copy))?
            }
        };
        let [name, file, lines] = [layout.code_name, layout.code_file, layout.code_lines]
            .map(|it| objects.pointer(code, it));
        let first_line = objects.word(code, layout.code_first_line)? as u32;
        let place @ ([_, name, file, lines, _], index) = (
            [code, name?, file?, lines?, first_line.into()],
            instruction.wrapping_sub(bytecode) as i32 >> 1,
        );
        if let Some(known) = self.symbols.get(&place) {
            return Some((known.clone(), instruction));
        }
        let [name, file] = [name, file].map(|string| objects.characters(string, MAX_STRING));
        let len = objects.word(lines, layout.object_length)?.min(MAX_LINES);
        let lines =
            objects.memory.bytes(lines.wrapping_add(layout.bytes_data.into()), len as usize)?;
        let texts = [name?, file?, (1, lines)];
        let texts = texts.each_ref().map(|(unit, bytes)| Text { unit: *unit, bytes });
        let link = Link { first_line, ..Link::default() };
        let symbol = Arc::new(
            Code::new(&link, texts, objects.build.minor, self.roots.as_ref()?)?.symbol(index),
        );
        self.symbols.insert(place, symbol.clone());
        Some((symbol, instruction))
    }
}

fn top_of_stack(frame: u64, trail: &mut Trail<'_>) -> Option<u64> {
    let (minor, layout) = (trail.objects.build.minor, &trail.objects.build.tasks);
    let top = trail.word(frame, layout.frame_top)?;
    // Before 3.14 it is a count of slots. Since, the low bits of a value say who owns it.
    let end = if minor >= 14 {
        top
    } else {
        frame.wrapping_add(u64::from(layout.frame_slots) + 8 * u64::from(top as u32))
    };
    Some(trail.word(end, -8 * i64::from(layout.awaited_depth))? & !7)
}
