//! Finds the functions of a thread's V8 frames. `stackpulse_common::runtime::v8` describes the result.
//!
//! V8 keeps frame pointers, but native code may use the register for something else. Where the chain
//! ends, the rest of the stack is searched for links. That finds old frames too, which does no harm:
//! user space only asks for the frames that unwinding has reached. An entry frame tells where the next
//! JavaScript is, or that there is none, so the native frames outside of it are not searched.

use stackpulse_common::record::{ChunkHead, SampleFlags, chunk};
use stackpulse_common::runtime::v8::{
    Activation, CODE_LEAD, RECORD_BELOW_RETURN, SharedWords, Walk, is_object, script_identity,
};
use stackpulse_common::runtime::{Kinds, Runtime};

use super::collector::Collector;
use crate::arch;
use crate::maps::config;
use crate::memory::Memory;
use crate::repeat::Step;
use crate::ring::Ring;
use crate::window::{ThreadStack, Windows};

/// V8 refuses to go deeper than about this, unless it is told to.
const MAX_STACK: u64 = 4 << 20;
/// How much is searched of a stack whose top is unknown.
const UNKNOWN_DEPTH: u64 = 16 << 10;
const MAX_TURNS: u32 = 8192;
/// The words that one turn of the search looks at.
const SEARCH_WORDS: usize = 8;
/// No frame of JavaScript, and none that it calls directly, is as large.
const MAX_FRAME: u64 = 16 << 10;
/// The marker of the frame in which native code calls JavaScript: `StackFrame::ENTRY`, shifted.
const ENTRY: u64 = 2;
/// `EntryFrameConstants::kNextExitFrameFPOffset`, below the frame pointer:
/// <https://github.com/v8/v8/blob/main/src/execution/x64/frame-constants-x64.h>.
const NEXT_EXIT: u64 = if cfg!(bpf_target_arch = "aarch64") { 24 } else { 64 };
/// Leaves out a pointer's authentication code.
const ADDRESS_MASK: u64 = (1 << 48) - 1;

/// User space reads the functions of any further frames late.
#[inline(always)]
fn max_frames() -> u64 {
    (u64::from(config!(max_stack)) / 512).max(256)
}

pub struct V8;

impl Collector for V8 {
    const KIND: Kinds = Kinds::V8;

    /// Only notes where the stack ends.
    #[inline(always)]
    fn locate_stacks(
        ring: Ring,
        _memory: impl Memory,
        _process: &Runtime,
        _windows: Windows,
        stack: ThreadStack,
    ) -> Option<SampleFlags> {
        ring.runtime_scratch().v8.top = stack.top;
        None
    }

    #[inline(always)]
    fn max_len() -> u64 {
        // The search reads into the room after the last activation.
        let fixed = size_of::<(ChunkHead, Activation, [u64; SEARCH_WORDS + 1])>() as u64;
        fixed + max_frames() * size_of::<Activation>() as u64
    }

    #[inline(always)]
    fn write(ring: Ring, memory: impl Memory, process: &Runtime, _pid: u32) -> Option<()> {
        let (registers, walk) = (memory.task().user_registers(), &mut ring.runtime_scratch().v8);
        walk.fp = arch::register(registers, arch::FP);
        walk.pc = arch::register(registers, arch::PC);
        walk.floor = arch::register(registers, arch::SP);
        walk.callee = arch::register(registers, arch::V8_CALLEE);
        (walk.script, walk.room, walk.is_searching) = (0, max_frames(), 0);
        ring.open_chunk(chunk::V8, 0)?;
        AddActivation::repeat(MAX_TURNS, ring, memory, process);
        Some(())
    }
}

struct AddActivation;

impl Step for AddActivation {
    const RUNTIME: Kinds = Kinds::V8;

    #[inline(always)]
    fn run(turn: u64, ring: Ring, memory: impl Memory, process: &Runtime) -> Option<()> {
        let walk = &mut ring.runtime_scratch().v8;
        let out: &mut Activation = ring.at(ring.scratch().cursor)?;
        (out.fp, out.pc) = (0, walk.pc);
        let closure = match turn {
            0 => {
                if walk.top.wrapping_sub(walk.floor) > MAX_STACK {
                    walk.top = walk.floor.wrapping_add(UNKNOWN_DEPTH);
                }
                walk.callee
            }
            // Just after its frame is gone, a function's closure is still below the stack pointer.
            1 => memory.word(walk.floor.wrapping_sub(RECORD_BELOW_RETURN + 16)),
            _ if walk.is_searching == 0 => follow(memory, walk, out)?,
            _ => search(ring, memory, walk, out)?,
        };
        out.shared = 0;
        if is_object(closure) {
            out.shared = memory.word(closure + u64::from(process.v8.function_shared) - 1);
        }
        if is_object(out.shared) {
            out.identity = identity(memory, process, walk, out.shared);
        } else if turn == 0 {
            (out.shared, out.identity) = (0, 0);
        } else {
            return Some(());
        }
        out.code = memory.word(out.pc.wrapping_sub(CODE_LEAD));
        walk.room = walk.room.checked_sub(1)?;
        ring.grow_chunk(size_of::<Activation>() as u64)
    }
}

/// Goes up the chain by one frame, and returns that one's closure, or 0. `None` after the last.
#[inline(always)]
fn follow(memory: impl Memory, walk: &mut Walk, out: &mut Activation) -> Option<u64> {
    let (fp, floor) = (walk.fp, walk.floor);
    if !is_link(fp, floor, walk.top) {
        walk.is_searching = 1;
        return Some(0);
    }
    let [closure, context, link, pc] = memory.words(fp - 16);
    (out.fp, walk.fp, walk.pc, walk.floor) = (fp, link, pc & ADDRESS_MASK, fp + 16);
    if context == ENTRY && fp - floor >= NEXT_EXIT {
        return leave_entry(memory, walk, fp).map(|()| 0);
    }
    // In a frame that is still being built, the slots hold what an earlier one has left.
    Some(if is_object(context) && fp - floor >= 16 { closure } else { 0 })
}

/// Goes on with the frame in which JavaScript called the native code that made this entry. `None`
/// if there is none. If this only looked like an entry, user space reads the skipped frames late.
#[inline(always)]
fn leave_entry(memory: impl Memory, walk: &mut Walk, fp: u64) -> Option<()> {
    let exit = memory.word(fp - NEXT_EXIT);
    if is_link(exit, fp + 16, walk.top) {
        (walk.fp, walk.floor, walk.is_searching) = (exit, fp + 16, 0);
    }
    (exit != 0).then_some(())
}

/// Looks for the next word that leads to a frame, and returns that one's closure, or 0. `None` at
/// the end of the stack.
#[inline(always)]
fn search(ring: Ring, memory: impl Memory, walk: &mut Walk, out: &mut Activation) -> Option<u64> {
    let room = ring.scratch().cursor + size_of::<Activation>() as u64;
    let (words, start) = (ring.at::<[u64; SEARCH_WORDS + 1]>(room)?, walk.floor);
    let len = size_of_val(words) as u32;
    // SAFETY: the length is that of `words`.
    if start >= walk.top || !unsafe { memory.copy(words.as_mut_ptr().cast(), len, start) } {
        return None;
    }
    for index in 0..SEARCH_WORDS {
        walk.floor += 8;
        if is_link(words[index], walk.floor, walk.floor + MAX_FRAME) {
            (out.fp, out.pc) = (words[index], words[index + 1] & ADDRESS_MASK);
            break;
        }
    }
    if out.fp == 0 {
        return Some(0);
    }
    let [closure, context] = memory.words(out.fp - 16);
    if context == ENTRY {
        leave_entry(memory, walk, out.fp)?;
    }
    Some(if is_object(context) { closure } else { 0 })
}

#[inline(always)]
fn is_link(word: u64, floor: u64, top: u64) -> bool {
    word.wrapping_sub(floor) < top.wrapping_sub(floor) && word.is_multiple_of(8)
}

#[inline(always)]
fn identity(memory: impl Memory, process: &Runtime, walk: &mut Walk, shared: u64) -> u64 {
    let words = SharedWords(memory.words(shared + u64::from(process.v8.shared_script) - 1));
    let Some(script) = words.script() else { return words.identity(shared) };
    if script != walk.script {
        walk.script = script;
        walk.script_identity = script_identity(script, |address| memory.word(address));
    }
    words.identity(walk.script_identity)
}
