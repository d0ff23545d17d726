//! Follows the frames of a CPython thread. `stackpulse_common::runtime::python` describes the result.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::helpers::bpf_loop;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use stackpulse_common::record::{ChunkHead, chunk};
use stackpulse_common::runtime::python::{
    self, Layout, Link, LinkFlags, MEMO_SLOTS, Text, memo_slot,
};
use stackpulse_common::runtime::{Kinds, Runtime};

use super::collector::Collector;
use crate::instruction::opaque;
use crate::maps::config;
use crate::memory::Memory;
use crate::ring::Ring;

/// Of all interpreters of a process.
const MAX_THREADS: u32 = 8192;
/// `pthread_self()` is the thread pointer on x86-64, and a little below it on AArch64.
const CONTROL_BLOCK: u64 = 4096;
/// No further code is described in a sample once this much has been.
const DESCRIPTIONS: u64 = 24 << 10;
const MAX_STRING: u64 = 4096;
const MAX_LINES: u64 = 32 << 10;
/// The members that we need of a code object lie within this.
const CODE_LEN: u32 = 144;
/// A thread state that holds a `cframe` is shorter than this.
const THREAD_LEN: u64 = 512;

/// The code objects that user space knows, and where each thread's state was last found.
#[map]
static PYTHON_MEMO: Array<u64> = Array::with_max_entries(MEMO_SLOTS, BPF_F_MMAPABLE);

/// The start of an object. Any `u8` is the offset of a word in it.
struct Object([u8; 256 + 8]);

#[expect(clippy::cast_ptr_alignment, reason = "the ring aligns it, and C has aligned its fields")]
impl Object {
    #[inline(always)]
    fn word(&self, offset: u8) -> u64 {
        // SAFETY: see the type.
        unsafe { self.0.as_ptr().add(offset.into()).cast::<u64>().read_volatile() }
    }

    #[inline(always)]
    fn half(&self, offset: u8) -> u32 {
        // SAFETY: see the type.
        unsafe { self.0.as_ptr().add(offset.into()).cast::<u32>().read_volatile() }
    }
}

/// The link that is being made, and after it the memory that it is made from.
#[repr(C, align(8))]
struct Workspace {
    link: Link,
    object: Object,
}

/// The chain takes about as much as the evaluator's native frames would, at most.
#[inline(always)]
fn max_frames() -> u32 {
    (config!(max_stack) / 512).max(256)
}

pub struct Python;

impl Collector for Python {
    const KIND: Kinds = Kinds::PYTHON;

    #[inline(always)]
    fn max_len() -> u64 {
        let fixed = size_of::<(ChunkHead, Workspace, [[Text; 2]; 3])>() as u64;
        let texts = DESCRIPTIONS + 2 * MAX_STRING + MAX_LINES;
        fixed + texts + u64::from(max_frames()) * size_of::<Link>() as u64
    }

    #[inline(always)]
    fn write(ring: Ring, memory: impl Memory, process: &Runtime, pid: u32) -> Option<()> {
        add_chain(ring, memory, &process.python, pid)
    }
}

type Context<'a, M> = (Ring, M, &'a python::Python);

/// Adds the chain of the task's thread, if that runs Python code.
#[inline(always)]
fn add_chain<M: Memory>(ring: Ring, memory: M, python: &python::Python, pid: u32) -> Option<()> {
    extern "C" fn search<M: Memory>(turn: u64, &(ring, memory, python): &Context<'_, M>) -> i64 {
        i64::from(try_thread(ring, memory, python, turn == 0).is_none())
    }
    extern "C" fn follow<M: Memory>(_turn: u64, &(ring, memory, python): &Context<'_, M>) -> i64 {
        i64::from(add_frame(ring, memory, &python.layout).is_none())
    }
    let seed = mix(python.seed, pid.into());
    // The memo also remembers where each thread's state was last found.
    let remembered =
        PYTHON_MEMO.get_ptr_mut(memo_slot(mix(seed, memory.task().thread_pointer())))?;
    let walk = &mut ring.runtime_scratch().python;
    walk.interpreter = memory.word(python.runtime + u64::from(python.layout.runtime_interpreters));
    // SAFETY: it is a map's value.
    (walk.thread, walk.frame, walk.seed) = (unsafe { *remembered }, 0, seed);
    let mut context: Context<'_, M> = (ring, memory, python);
    // SAFETY: `search` has the signature that the helper calls, and `context` outlives the call.
    unsafe { bpf_loop(MAX_THREADS, search::<M> as *mut _, (&raw mut context).cast(), 0) };
    if ring.runtime_scratch().python.frame == 0 {
        return None;
    }
    // SAFETY: it is a map's value.
    unsafe { *remembered = ring.runtime_scratch().python.thread };

    (ring.scratch().budget, ring.runtime_scratch().python.described) = (DESCRIPTIONS, 0);
    ring.open_chunk(chunk::INTERPRETED, 0)?;
    // SAFETY: as for `search`.
    unsafe { bpf_loop(max_frames(), follow::<M> as *mut _, (&raw mut context).cast(), 0) };
    Some(())
}

#[inline(always)]
fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Looks at the next thread state. `None` when that is the task's and has frames, or was the last.
///
/// The interpreter's own lists need no knowledge of the C library or of the architecture, as its
/// thread-local variables would. The first state that is tried `is_remembered`, and may be anything.
#[inline(always)]
fn try_thread(
    ring: Ring,
    memory: impl Memory,
    python: &python::Python,
    is_remembered: bool,
) -> Option<()> {
    let (walk, layout) = (&mut ring.runtime_scratch().python, &python.layout);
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
        if walk.frame != 0 {
            return None;
        }
    }
    walk.thread = if is_remembered { 0 } else { member(layout.thread_next) };
    Some(())
}

/// Adds the next frame. `None` after the last.
#[inline(always)]
fn add_frame(ring: Ring, memory: impl Memory, layout: &Layout) -> Option<()> {
    let Workspace { link, object } = ring.at(ring.scratch().cursor)?;
    let walk = &mut ring.runtime_scratch().python;
    let frame = walk.frame;
    *link = Link { flags: LinkFlags::BROKEN, ..Link::default() };
    ring.grow_chunk(size_of::<Link>() as u64)?;
    // A frame can be the last thing in its page, so no more is read than is needed.
    let len = u32::from(layout.frame_instruction.max(layout.frame_entry) | 7) + 1;
    // SAFETY: the object has room for 256 bytes.
    let is_read = unsafe { memory.copy(object.0.as_mut_ptr(), len, frame) };
    if frame != 0 && !is_read {
        return None;
    }
    let is_entry = object.0[usize::from(layout.frame_entry)] >= layout.least_entry;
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
    link.instruction = match layout.code_bytecode {
        0 => instruction as i32,
        offset => instruction.wrapping_sub(code + u64::from(offset)) as i32 >> 1,
    };
    // SAFETY: as above.
    if !unsafe { memory.copy(object.0.as_mut_ptr(), CODE_LEN, code) } {
        return None;
    }
    link.flags = LinkFlags::FUNCTION | if is_entry { LinkFlags::ENTRY } else { LinkFlags::empty() };
    link.first_line = object.half(layout.code_first_line);
    let (name, file) = (object.word(layout.code_name), object.word(layout.code_file));
    let lines = object.word(layout.code_lines);
    let size = object.word(layout.object_length);
    link.key = mix(mix(mix(mix(mix(walk.seed, code), name), file), lines), size);
    link.key = mix(link.key, link.first_line.into());
    link.key = match layout.code_version {
        // The allocator is quick to give new strings the addresses of freed ones.
        0 => digest(memory, layout, digest(memory, layout, link.key, name), file),
        offset => mix(link.key, object.half(offset).into()),
    };

    let key = link.key;
    if *PYTHON_MEMO.get(memo_slot(key))? == key
        || walk.described == key
        || ring.scratch().budget == 0
    {
        return Some(());
    }
    walk.described = key;
    link.flags |= LinkFlags::DESCRIBED;
    add_text(ring, memory, Span::of_string(memory, layout, name))?;
    add_text(ring, memory, Span::of_string(memory, layout, file))?;
    let len = memory.word(lines.wrapping_add(layout.object_length.into())).min(MAX_LINES);
    let start = lines.wrapping_add(layout.bytes_data.into());
    add_text(ring, memory, Span { start, len, unit: 1, hash: 0 })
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
        let (kind, compact, ascii) = (state >> 2 & 7, state >> 5 & 1, state >> 6 & 1);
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

#[inline(always)]
fn add_text(ring: Ring, memory: impl Memory, span: Span) -> Option<()> {
    #[repr(C)]
    struct Room(Text, [u8; MAX_LINES as usize]);
    let Room(text, bytes) = ring.within(ring.scratch().cursor)?;
    let len = opaque(span.len);
    // SAFETY: the length is checked against the room's.
    let is_read =
        len <= MAX_LINES && unsafe { memory.copy(bytes.as_mut_ptr(), len as u32, span.start) };
    *text = if is_read {
        Text { len: len as u32, unit: span.unit as u32 }
    } else {
        Text { len: 0, unit: 0 }
    };
    let taken = size_of::<Text>() as u64 + u64::from(text.len).next_multiple_of(8);
    ring.scratch().budget = ring.scratch().budget.saturating_sub(taken);
    ring.grow_chunk(taken)
}
