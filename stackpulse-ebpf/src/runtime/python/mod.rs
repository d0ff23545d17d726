//! Follows the frames of a CPython thread. `stackpulse_common::runtime::python` describes the result.

mod gil;

use aya_ebpf::macros::map;
use stackpulse_common::runtime::interpreter::{LinkFlags, memo_slot};
use stackpulse_common::runtime::python::Layout;
use stackpulse_common::runtime::{Kinds, Runtime};

use super::collector::Collector;
use super::interpreter::{self, MAX_STRING, MAX_TEXT, Memo, Workspace, add_text, mix};
use crate::memory::Memory;
use crate::repeat::Step;
use crate::ring::Ring;
use gil::FindGil;

/// Of all interpreters of a process.
const MAX_THREADS: u32 = 8192;
/// `pthread_self()` is the thread pointer on x86-64, and a little below it on AArch64.
const CONTROL_BLOCK: u64 = 4096;
/// A thread state that holds a `cframe` is shorter than this.
const THREAD_LEN: u64 = 512;

/// The code objects that user space knows, and where each thread's state was last found.
#[map]
static PYTHON_MEMO: Memo = interpreter::memo();

pub struct Python;

impl Collector for Python {
    const KIND: Kinds = Kinds::PYTHON;

    #[inline(always)]
    fn max_len() -> u64 {
        interpreter::max_len([MAX_STRING, MAX_STRING, MAX_TEXT])
    }

    /// Adds the chain of the task's thread, if the interpreter knows that thread.
    #[inline(always)]
    fn write(ring: Ring, memory: impl Memory, process: &Runtime, pid: u32) -> Option<()> {
        let python = &process.python;
        let seed = mix(python.seed, pid.into());
        let remembered =
            PYTHON_MEMO.get_ptr_mut(memo_slot(mix(seed, memory.task().thread_pointer())))?;
        let walk = &mut ring.runtime_scratch().python;
        walk.interpreter =
            memory.word(python.runtime + u64::from(python.layout.runtime_interpreters));
        // SAFETY: it is a map's value.
        (walk.thread, walk.idle_thread, walk.frame) = (unsafe { *remembered }, 0, 0);
        TryThread::repeat(MAX_THREADS, ring, memory, process);
        let walk = &mut ring.runtime_scratch().python;
        if walk.frame == 0 {
            // Its chain is empty, but it can still wait for the lock.
            (walk.thread, walk.cframe) = (walk.idle_thread, walk.idle_thread);
        }
        if walk.thread == 0 {
            return None;
        }
        // SAFETY: it is a map's value.
        unsafe { *remembered = walk.thread };

        FindGil::repeat(FindGil::TURNS, ring, memory, process);
        interpreter::open(ring, Self::KIND, ring.runtime_scratch().python.gil, seed)?;
        AddFrame::repeat(interpreter::max_frames(), ring, memory, process);
        Some(())
    }
}

struct TryThread;

impl Step for TryThread {
    const RUNTIME: Kinds = Kinds::PYTHON;

    #[inline(always)]
    fn run(turn: u64, ring: Ring, memory: impl Memory, process: &Runtime) -> Option<()> {
        try_thread(ring, memory, &process.python.layout, turn == 0)
    }
}

struct AddFrame;

impl Step for AddFrame {
    const RUNTIME: Kinds = Kinds::PYTHON;

    #[inline(always)]
    fn run(_turn: u64, ring: Ring, memory: impl Memory, process: &Runtime) -> Option<()> {
        add_frame(ring, memory, &process.python.layout)
    }
}

/// Looks at the next thread state. `None` when that is the task's and has frames, or was the last.
///
/// The interpreter's own lists need no knowledge of the C library or of the architecture, as its
/// thread-local variables would. The first state that is tried `is_remembered`, and may be anything.
#[inline(always)]
fn try_thread(ring: Ring, memory: impl Memory, layout: &Layout, is_remembered: bool) -> Option<()> {
    let walk = &mut ring.runtime_scratch().python;
    let (thread, interpreter) = (walk.thread, walk.interpreter);
    if thread == 0 {
        walk.thread = memory.word(interpreter + u64::from(layout.interpreter_threads));
        walk.interpreter = memory.word(interpreter + u64::from(layout.interpreter_next));
        return (interpreter != 0).then_some(());
    }
    let member = |offset: u8| memory.word(thread.wrapping_add(offset.into()));
    if memory.task().thread_pointer().wrapping_sub(member(layout.thread_id)) < CONTROL_BLOCK
        && (!is_remembered || member(layout.thread_interpreter) == interpreter)
    {
        walk.cframe = if layout.thread_cframe == 0 { 0 } else { member(layout.thread_cframe) };
        walk.frame = match layout.thread_frame {
            0 => memory.word(walk.cframe + u64::from(layout.cframe_frame)),
            offset => member(offset),
        };
        walk.base_frame =
            if layout.thread_base_frame == 0 { 0 } else { member(layout.thread_base_frame) };
        if walk.frame != 0 && walk.frame != walk.base_frame {
            return None;
        }
        walk.frame = 0;
        // What is remembered may have been freed.
        if !is_remembered {
            walk.idle_thread = thread;
        }
    }
    walk.thread = if is_remembered { 0 } else { member(layout.thread_next) };
    Some(())
}

/// Adds the next frame. `None` after the last.
#[inline(always)]
fn add_frame(ring: Ring, memory: impl Memory, layout: &Layout) -> Option<()> {
    let Workspace { link, object } = interpreter::next_link(ring)?;
    let walk = &mut ring.runtime_scratch().python;
    let frame = if walk.frame == walk.base_frame { 0 } else { walk.frame };
    let last = layout.frame_instruction.max(layout.frame_entry);
    if object.read(memory, frame, last).is_none() && frame != 0 {
        return None;
    }
    let is_entry = object.byte(layout.frame_entry) >= layout.least_entry;
    walk.frame = object.word(layout.frame_previous);
    if layout.entry_is_shim == 0 && (is_entry || frame == 0) {
        // The last `cframe` is a part of the thread state, and in 3.10 its link is not even set.
        if walk.cframe.wrapping_sub(walk.thread) >= THREAD_LEN {
            link.anchor = walk.cframe;
            walk.cframe = memory.word(walk.cframe + u64::from(layout.cframe_previous));
        }
    }
    if frame == 0 {
        link.flags = LinkFlags::END;
        return None;
    }
    if is_entry && layout.entry_is_shim != 0 {
        (link.anchor, link.flags) = (frame, LinkFlags::ENTRY);
        return Some(());
    }

    // From 3.14 on, the low bits say who owns the reference.
    let code = object.word(layout.frame_code) & !7;
    let instruction = object.word(layout.frame_instruction);
    let copy = if layout.frame_copy == 0 { 0 } else { u64::from(object.half(layout.frame_copy)) };
    object.read(memory, code, layout.code_lines.max(layout.code_copies))?;
    let bytecode = match copy {
        0 => code.wrapping_add(layout.code_bytecode.into()),
        _ => memory.word(object.word(layout.code_copies).wrapping_add(8 + 8 * copy)),
    };
    link.instruction = match layout.code_bytecode {
        0 => instruction as i32,
        _ => instruction.wrapping_sub(bytecode) as i32 >> 1,
    };
    link.flags = LinkFlags::FUNCTION | if is_entry { LinkFlags::ENTRY } else { LinkFlags::empty() };
    link.first_line = object.half(layout.code_first_line);
    let (name, file) = (object.word(layout.code_name), object.word(layout.code_file));
    let lines = object.word(layout.code_lines);
    let size = object.word(layout.object_length);
    link.key = mix(mix(mix(mix(mix(interpreter::seed(ring), code), name), file), lines), size);
    link.key = mix(link.key, link.first_line.into());
    link.key = match layout.code_version {
        // The allocator is quick to give new strings the addresses of freed ones.
        0 => digest(memory, layout, digest(memory, layout, link.key, name), file),
        offset => mix(link.key, object.half(offset).into()),
    };

    if !interpreter::wants_texts(ring, &PYTHON_MEMO, link) {
        return Some(());
    }
    for string in [name, file] {
        let Span { start, len, unit, .. } = Span::of_string(memory, layout, string);
        add_text(ring, memory, start, len, unit as u32)?;
    }
    let len = memory.word(lines.wrapping_add(layout.object_length.into())).min(MAX_TEXT);
    add_text(ring, memory, lines.wrapping_add(layout.bytes_data.into()), len, 1)
}

/// The characters of a string.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    len: u64,
    /// 0 unless they follow the object's head, as they do in all but subclasses of `str`.
    unit: u64,
    /// All ones until the interpreter has needed it.
    hash: u64,
}

impl Span {
    #[inline(always)]
    fn of_string(memory: impl Memory, layout: &Layout, string: u64) -> Self {
        let [length, hash, state] = memory.words(string.wrapping_add(layout.object_length.into()));
        let state = state >> (layout.string_kind_bit & 31);
        let (kind, compact, ascii) = (state & 7, state >> 3 & 1, state >> 4 & 1);
        let data = if ascii == 1 { layout.ascii_data } else { layout.unicode_data };
        let (start, unit) = (string.wrapping_add(data.into()), kind * compact);
        Self { start, len: length.wrapping_mul(unit).min(MAX_STRING), unit, hash }
    }
}

/// Mixes in a string's hash, or else its end, where paths and qualified names differ.
#[inline(always)]
fn digest(memory: impl Memory, layout: &Layout, key: u64, string: u64) -> u64 {
    let span = Span::of_string(memory, layout, string);
    if span.hash != u64::MAX {
        return mix(key, span.hash);
    }
    memory.words::<4>(span.start.wrapping_add(span.len).wrapping_sub(32)).into_iter().fold(key, mix)
}
