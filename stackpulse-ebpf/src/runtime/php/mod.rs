//! Follows PHP's frames. `stackpulse_common::runtime::php` describes the result.
//!
//! The structures are those of `Zend/zend_compile.h` and `Zend/zend_generators.h`. The constants
//! hold in all versions, which `layout.c` asserts.

use aya_ebpf::macros::map;
use stackpulse_common::runtime::interpreter::{Link, LinkFlags};
use stackpulse_common::runtime::php::{Layout, MAIN_THREAD, Walk};
use stackpulse_common::runtime::{Kinds, Runtime};

use super::collector::Collector;
use super::interpreter::{self, MAX_STRING, Memo, Object, Workspace, add_text, mix};
use crate::arch;
use crate::instruction::opaque;
use crate::memory::Memory;
use crate::repeat::Step;
use crate::ring::Ring;

const FRAME_OPLINE: u8 = 0;
const FRAME_FUNCTION: u8 = 24;
const FRAME_THIS: u8 = 32;
const FRAME_FLAGS: u8 = 40;
const FRAME_PREVIOUS: u8 = 48;
const FUNCTION_FLAGS: u8 = 4;
const FUNCTION_NAME: u8 = 8;
const FUNCTION_CLASS: u8 = 16;
const CLASS_NAME: u64 = 8;
const STRING_HASH: u64 = 8;
const STRING_LEN: u64 = 16;
const STRING_BYTES: u64 = 24;
const OPLINE_LINE: u64 = 24;
const OPLINE_LEN: u64 = 32;

/// The lowest byte of a frame's flags, if it has an object.
const IS_OBJECT: u8 = 8;
/// The frame was called from C.
const CALL_TOP: u32 = 1 << 17;
const CALL_GENERATOR: u32 = 1 << 24;
/// The function only passes a call on to `__call`.
const ACC_CALL_VIA_TRAMPOLINE: u32 = 1 << 18;
/// The first byte of a function.
const INTERNAL_FUNCTION: u8 = 1;
const USER_FUNCTION: u8 = 2;
const EVAL_CODE: u8 = 4;
/// The length and the start of the name `__destruct`.
const DESTRUCT: (u64, u64) = (10, u64::from_le_bytes(*b"__destru"));

/// The functions that user space knows.
#[map]
static PHP_MEMO: Memo = interpreter::memo();

pub struct Php;

impl Collector for Php {
    const KIND: Kinds = Kinds::PHP;

    #[inline(always)]
    fn max_len() -> u64 {
        interpreter::max_len([MAX_STRING; 3])
    }

    /// Adds the process's one chain, if it runs PHP code. User space tells whether this thread does.
    #[inline(always)]
    fn write(ring: Ring, memory: impl Memory, process: &Runtime, pid: u32) -> Option<()> {
        let (php, walk, task) = (&process.php, &mut ring.runtime_scratch().php, memory.task());
        walk.frame = memory.word(php.globals + u64::from(php.layout.globals_frame));
        if walk.frame == 0 {
            return None;
        }
        walk.opline = arch::register(task.user_registers(), arch::PHP_OPLINE);
        (walk.generator, walk.callee, walk.needs_caller, walk.is_in_resumer) = (0, 0, 0, 0);
        walk.digests = [[0; 2]; 3];
        let state = if task.tid() == pid { MAIN_THREAD } else { 0 };
        interpreter::open(ring, Self::KIND, state, php.seed)?;
        AddFrame::repeat(interpreter::max_frames(), ring, memory, process);
        Some(())
    }
}

struct AddFrame;

impl Step for AddFrame {
    const RUNTIME: Kinds = Kinds::PHP;

    #[inline(always)]
    fn run(turn: u64, ring: Ring, memory: impl Memory, process: &Runtime) -> Option<()> {
        add_frame(ring, memory, &process.php.layout, turn == 0)
    }
}

/// Adds the next link. `None` after the last.
#[inline(always)]
fn add_frame(ring: Ring, memory: impl Memory, layout: &Layout, is_leaf: bool) -> Option<()> {
    let Workspace { link, object } = interpreter::next_link(ring)?;
    let walk = &mut ring.runtime_scratch().php;
    let generator = walk.generator;
    let flags = if generator != 0 {
        walk.generator = memory.word(generator.wrapping_add(layout.generator_delegate.into()));
        let frame = memory.word(generator.wrapping_add(layout.generator_frame.into()));
        // The running one has had its link. It has a delegate only as it starts a `yield from`.
        if walk.generator == 0 || frame == walk.callee {
            walk.generator = 0;
            return skip(link);
        }
        object.read(memory, frame, FRAME_PREVIOUS)?;
        LinkFlags::FUNCTION | LinkFlags::OUTER_FIRST
    } else if walk.frame == 0 {
        link.flags = match walk.needs_caller {
            0 => LinkFlags::END | LinkFlags::EXTENDS_GROUP,
            _ => LinkFlags::BROKEN | LinkFlags::IN_TRANSITION,
        };
        return None;
    } else {
        object.read(memory, walk.frame, FRAME_PREVIOUS)?;
        if object.word(FRAME_FUNCTION) != 0 {
            walk.callee = walk.frame;
            // A generator is linked after it becomes current, and the optimizer's mock frames never.
            let kind = object.half(FRAME_FLAGS) & (CALL_TOP | CALL_GENERATOR);
            walk.needs_caller = (kind ^ CALL_TOP).into();
        }
        walk.frame = object.word(FRAME_PREVIOUS);
        let is_entry = object.half(FRAME_FLAGS) & CALL_TOP != 0 && walk.is_in_resumer == 0;
        LinkFlags::FUNCTION | if is_entry { LinkFlags::ENTRY } else { LinkFlags::empty() }
    };
    let (function, stored) = (object.word(FRAME_FUNCTION), object.word(FRAME_OPLINE));
    let live = core::mem::take(&mut walk.opline);
    if function == 0 {
        // With an object, it stands for the generators that wait in `yield from`: see
        // `zend_generator_check_placeholder_frame`.
        if object.byte(FRAME_FLAGS) == IS_OBJECT {
            walk.generator = object.word(FRAME_THIS);
        }
        return skip(link);
    }

    // A built-in function is shorter, and can be the last thing in its page.
    if object.read(memory, function, layout.function_first_line).is_none() {
        object.read(memory, function, FUNCTION_CLASS)?;
    }
    let name = object.word(FUNCTION_NAME);
    let (flags, file) = match object.byte(0) {
        // It is the bottom of a fiber, or as a leaf the constructor of a class that has none.
        INTERNAL_FUNCTION if name == 0 => {
            walk.needs_caller = u64::from(!is_leaf);
            walk.is_in_resumer |= walk.needs_caller;
            return skip(link);
        }
        // C calls it directly, and not through the evaluator.
        INTERNAL_FUNCTION => (flags - LinkFlags::ENTRY, 0),
        USER_FUNCTION if object.half(FUNCTION_FLAGS) & ACC_CALL_VIA_TRAMPOLINE != 0 => {
            link.flags = flags & LinkFlags::ENTRY;
            return Some(());
        }
        USER_FUNCTION | EVAL_CODE => {
            link.first_line = object.half(layout.function_first_line);
            link.instruction = line(memory, layout, object, [live, stored]) as i32;
            (flags, object.word(layout.function_file))
        }
        // An included file's code is freed just before its frame is unlinked.
        _ if is_leaf => return skip(link),
        _ => return None,
    };
    link.flags = flags;
    if flags.contains(LinkFlags::ENTRY) && name != 0 {
        let [len, start] = memory.words(name.wrapping_add(STRING_LEN));
        link.flags.set(LinkFlags::DESTRUCTOR, (len, start) == DESTRUCT);
    }
    // Code outside of any function has the class of the method that included it.
    let class = if name == 0 { 0 } else { object.word(FUNCTION_CLASS) };
    // If its page is absent, its name gets an address that cannot be read either.
    let class = if class == 0 { 0 } else { memory.word(class.wrapping_add(CLASS_NAME)).max(1) };

    // The next request has other functions at the same addresses, so the key is made of the texts.
    link.key = mix(interpreter::seed(ring), link.first_line.into());
    link.key = mix(link.key, digest::<0>(ring, memory, name));
    link.key = mix(link.key, digest::<1>(ring, memory, class));
    link.key = mix(link.key, digest::<2>(ring, memory, file));
    if interpreter::wants_texts(ring, &PHP_MEMO, link) {
        add_string(ring, memory, name)?;
        add_string(ring, memory, class)?;
        add_string(ring, memory, file)?;
    }
    Some(())
}

/// Leaves a link that stands for nothing.
#[inline(always)]
#[expect(clippy::unnecessary_wraps, reason = "it is what a step returns to go on")]
fn skip(link: &mut Link) -> Option<()> {
    link.flags = LinkFlags::empty();
    Some(())
}

/// The line of the first of two oplines that is `function`'s, or else the line on which that starts.
///
/// The VM stores its register only before it may leave its own code, and a new frame holds whatever
/// was there before.
#[inline(always)]
fn line(memory: impl Memory, layout: &Layout, function: &Object, [live, stored]: [u64; 2]) -> u32 {
    let start = function.word(layout.function_oplines);
    let len = u64::from(function.half(layout.function_opline_count)) * OPLINE_LEN;
    let is_own = |opline: u64| {
        let offset = opline.wrapping_sub(start);
        offset < len && offset.is_multiple_of(OPLINE_LEN)
    };
    let opline = if is_own(live) { live } else { stored };
    if is_own(opline) {
        memory.word(opline.wrapping_add(OPLINE_LINE)) as u32
    } else {
        function.half(layout.function_first_line)
    }
}

/// A word for the `TEXT`th string of a function: its hash, or if PHP has not needed one, that of its
/// end. Reads are most of a frame's cost, and one of address 0 takes a page fault.
#[inline(always)]
fn digest<const TEXT: usize>(ring: Ring, memory: impl Memory, string: u64) -> u64 {
    let Walk { digests, tail, .. } = &mut ring.runtime_scratch().php;
    let [last, digest] = &mut digests[TEXT];
    if string == 0 {
        return 0;
    }
    if core::mem::replace(last, string) == string {
        return *digest;
    }
    let [hash, len] = memory.words(string.wrapping_add(STRING_HASH));
    *digest = mix(hash, len);
    if hash == 0 {
        let count = opaque(len).min(size_of_val(tail) as u64);
        let start = string.wrapping_add(STRING_BYTES).wrapping_add(len).wrapping_sub(count);
        // The first word stays if the string cannot be read, and tells it from no string.
        *tail = [1, 0, 0, 0, 0, 0, 0, 0];
        // SAFETY: the length is at most that of `tail`.
        unsafe { memory.copy(tail.as_mut_ptr().cast(), count as u32, start) };
        *digest = tail.iter().copied().fold(*digest, mix);
    }
    *digest
}

/// Adds an empty text for no string, and an unread one if its page is absent.
#[inline(always)]
fn add_string(ring: Ring, memory: impl Memory, string: u64) -> Option<()> {
    let len = memory.word(string.wrapping_add(STRING_LEN));
    let unit = u32::from(string == 0 || len != 0);
    add_text(ring, memory, string.wrapping_add(STRING_BYTES), len.min(MAX_STRING), unit)
}
