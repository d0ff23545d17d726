//! Follows the control frames of the fiber that a Ruby thread runs, as `rb_profile_frames` does:
//! <https://github.com/ruby/ruby/blob/v3_4_0/vm_backtrace.c>. The flags are those of `vm_core.h`.

mod class;
mod fiber;
mod object;
mod texts;

use aya_ebpf::macros::map;
use stackpulse_common::record::SampleFlags;
use stackpulse_common::runtime::interpreter::LinkFlags;
use stackpulse_common::runtime::ruby::{Function, Layout, NO_INSTRUCTION};
use stackpulse_common::runtime::{Kinds, Runtime};

use super::collector::Collector;
use super::interpreter::{self, Memo, Workspace, mix};
use crate::memory::Memory;
use crate::repeat::Step;
use crate::ring::Ring;
use crate::window::{ThreadStack, Windows};
use object::{ISEQ, METHOD_ENTRY, SPECIAL_VARIABLES, is_internal};

/// How deep blocks may lie within each other, in the text of one method.
const MAX_BLOCKS: u32 = 256;

/// Of an environment's flags: the kind of its frame.
const KIND: u64 = 0x7fff_0001;
const METHOD: u64 = 0x1111_0001;
const BLOCK: u64 = 0x2222_0001;
const CLASS: u64 = 0x3333_0001;
const TOP: u64 = 0x4444_0001;
const C_METHOD: u64 = 0x5555_0001;
const C_BLOCK: u64 = 0x6666_0001;
const EVAL: u64 = 0x7777_0001;
const RESCUE: u64 = 0x7888_0001;
const DUMMY: u64 = 0x7999_0001;
/// `vm_exec` returns when this frame does.
const FINISH: u64 = 0x20;
/// It is no block's, so no other environment lies around it.
const LOCAL: u64 = 2;

#[map]
static RUBY_MEMO: Memo = interpreter::memo();

pub struct Ruby;

impl Collector for Ruby {
    const KIND: Kinds = Kinds::RUBY;

    #[inline(always)]
    fn locate_stacks(
        ring: Ring,
        memory: impl Memory,
        process: &Runtime,
        windows: Windows,
        stack: ThreadStack,
    ) -> Option<SampleFlags> {
        fiber::locate_stack(ring, memory, process, windows, stack)
    }

    #[inline(always)]
    fn max_len() -> u64 {
        interpreter::max_len(texts::MAX_LENS)
    }

    #[inline(always)]
    fn write(ring: Ring, memory: impl Memory, process: &Runtime, pid: u32) -> Option<()> {
        fiber::open_chain(ring, memory, process, pid)?;
        AddFrame::repeat(interpreter::max_frames(), ring, memory, process);
        Some(())
    }
}

struct AddFrame;

impl Step for AddFrame {
    const RUNTIME: Kinds = Kinds::RUBY;

    #[inline(always)]
    fn run(turn: u64, ring: Ring, memory: impl Memory, process: &Runtime) -> Option<()> {
        let workspace = interpreter::next_link(ring)?;
        let walk = &mut ring.runtime_scratch().ruby;
        let frame_size = u64::from(process.ruby.layout.frame_size);
        // The frame at the very top runs nothing.
        if walk.frame.wrapping_add(frame_size) >= walk.stack[1] {
            workspace.link.flags = LinkFlags::END;
            return None;
        }
        let is_read = identify(ring, memory, process, workspace, turn == 0).is_some();
        walk.frame += frame_size;
        if !is_read {
            // User space can tell whether the innermost frame was only being written.
            return (turn == 0).then_some(());
        }
        let link = &mut workspace.link;
        if link.flags.contains(LinkFlags::FUNCTION)
            && interpreter::wants_texts(ring, &RUBY_MEMO, link)
        {
            texts::add(ring, memory, process, link)?;
        }
        Some(())
    }
}

/// Fills in the link for the next control frame, and the walk's function.
#[inline(always)]
fn identify(
    ring: Ring,
    memory: impl Memory,
    process: &Runtime,
    workspace: &mut Workspace,
    is_innermost: bool,
) -> Option<()> {
    let (layout, walk) = (&process.ruby.layout, &mut ring.runtime_scratch().ruby);
    let object = &mut workspace.object;
    object.read(memory, walk.frame, layout.frame_jit_return)?;
    let (pc, iseq) = (object.word(layout.frame_pc), object.word(layout.frame_iseq));
    // Compiled code stores its place only before a call, so only its callers' places are known.
    let has_place = !is_innermost || object.word(layout.frame_jit_return) == 0;
    walk.environment = object.word(layout.frame_environment);
    let flags = memory.word(walk.environment);
    match flags & KIND {
        // `require` makes one for an extension's `Init_` function.
        TOP if pc == 0 => return skip(workspace),
        C_BLOCK | DUMMY => return skip(workspace),
        METHOD | BLOCK | CLASS | TOP | C_METHOD | EVAL | RESCUE => {}
        _ => return None,
    }
    if flags & LOCAL == 0 {
        LeaveBlock::repeat(MAX_BLOCKS, ring, memory, process);
    }
    read_method(ring, memory, layout, workspace)?;
    let Workspace { link, object } = workspace;
    if flags & KIND == C_METHOD {
        return (walk.function.name != 0).then(|| {
            (link.anchor, link.instruction) = (walk.function.code, NO_INSTRUCTION);
            link.flags = LinkFlags::FUNCTION | LinkFlags::BUILTIN;
        });
    }
    if is_innermost && flags & KIND == METHOD && walk.function.code != iseq {
        return None;
    }

    object.read(memory, iseq, layout.iseq_body)?;
    walk.function.body = object.word(layout.iseq_body);
    if !is_internal(object.word(0), ISEQ) {
        return None;
    }
    object.read(memory, walk.function.body, layout.body_line_index)?;
    let (bytecode, size) = (object.word(layout.body_bytecode), object.half(layout.body_size));
    // It points past the instruction that is being run.
    let next = pc.wrapping_sub(bytecode) >> 3;
    let has_place = has_place && next <= size.into();
    link.instruction = if has_place { next.saturating_sub(1) as i32 } else { NO_INSTRUCTION };
    link.first_line = object.half(layout.body_first_line) >> layout.first_line_shift;
    link.key = mix(mix(mix(link.key, walk.function.body), bytecode), size.into());
    link.key = mix(mix(link.key, object.word(layout.body_label)), link.first_line.into());
    link.key = mix(link.key, object.word(layout.body_path));
    if flags & KIND != METHOD {
        // No serial number tells it from earlier code of `eval` that was at the same addresses.
        let (start, len) = texts::path(memory, layout, object.word(layout.body_path));
        let [first, second] = memory.words(start.wrapping_add(len).wrapping_sub(16));
        link.key = mix(mix(link.key, first), second);
    }
    link.flags = LinkFlags::FUNCTION;
    link.flags.set(LinkFlags::ENTRY, flags & FINISH != 0);
    Some(())
}

/// For a frame that Ruby's own backtraces leave out too.
#[inline(always)]
#[expect(clippy::unnecessary_wraps, reason = "it is the result of `identify`")]
fn skip(workspace: &mut Workspace) -> Option<()> {
    workspace.link.flags = LinkFlags::empty();
    Some(())
}

/// Goes from a block's environment to the one around it.
struct LeaveBlock;

impl Step for LeaveBlock {
    const RUNTIME: Kinds = Kinds::RUBY;
    const IS_INNER: bool = true;

    #[inline(always)]
    fn run(_turn: u64, ring: Ring, memory: impl Memory, _process: &Runtime) -> Option<()> {
        let walk = &mut ring.runtime_scratch().ruby;
        let [outer, flags] = memory.words(walk.environment.wrapping_sub(8));
        // The low bits make the collector take it for a number.
        (flags & LOCAL == 0 && outer != 0).then(|| walk.environment = outer & !3)
    }
}

/// Starts the link's key and the walk's function with the method of the environment, if it has one.
#[inline(always)]
fn read_method(
    ring: Ring,
    memory: impl Memory,
    layout: &Layout,
    Workspace { link, object }: &mut Workspace,
) -> Option<()> {
    let walk = &mut ring.runtime_scratch().ruby;
    (walk.function, link.key) = (Function::default(), interpreter::seed(ring));
    let [entry, _, flags] = memory.words(walk.environment.wrapping_sub(16));
    if flags & LOCAL == 0 {
        return None;
    }
    // It is `false` outside of methods, and then reads as zeros.
    object.read(memory, entry, layout.method_definition);
    if is_internal(object.word(0), SPECIAL_VARIABLES) {
        // A frame that has set `$~` or `$_` keeps its entry with those.
        object.read(memory, object.word(8), layout.method_definition);
    }
    if !is_internal(object.word(0), METHOD_ENTRY) {
        return Some(());
    }
    walk.function.class = object.word(layout.method_class);
    object.read(memory, object.word(layout.method_definition), layout.definition_serial)?;
    walk.function.name = object.word(layout.definition_name);
    walk.function.code = object.word(layout.definition_code);
    link.key = mix(mix(link.key, walk.function.class), object.word(layout.definition_serial));
    link.key = mix(link.key, walk.function.name);
    Some(())
}
