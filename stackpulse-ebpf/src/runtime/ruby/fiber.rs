//! The fiber that a thread runs. It has a C stack, and a VM stack with its control frames at the top.

use stackpulse_common::record::SampleFlags;
use stackpulse_common::runtime::ruby::state;
use stackpulse_common::runtime::{Kinds, Runtime};

use crate::arch::{self, RED_ZONE};
use crate::maps::config;
use crate::memory::Memory;
use crate::repeat::Step;
use crate::ring::Ring;
use crate::runtime::interpreter::{self, mix, thread_local};
use crate::window::{ThreadStack, Windows};

/// Sets the windows if the C stack ends where the VM stack starts, as a fiber's does.
///
/// Up to 3.2, a thread also makes its VM stack of a megabyte on its own C stack, in
/// `thread_start_func_2`. Then the outermost frames are above it.
#[inline(always)]
pub fn locate_stack(
    ring: Ring,
    memory: impl Memory,
    process: &Runtime,
    windows: Windows,
    thread: ThreadStack,
) -> Option<SampleFlags> {
    Find::repeat(1, ring, memory, process);
    let sp = arch::register(memory.task().user_registers(), arch::SP);
    let [bottom, top] = ring.runtime_scratch().ruby.stack;
    let below = bottom.wrapping_sub(sp);
    // A VM stack from `malloc` may happen to lie above the thread's own.
    if below > config!(max_stack).into() || thread.top.wrapping_sub(sp) < below {
        return None;
    }
    let flags = windows.set::<0>(sp.wrapping_sub(RED_ZONE), bottom);
    let is_on_thread = !thread.is_main && thread.holds(top);
    Some(flags | windows.set::<1>(top, if is_on_thread { thread.top } else { 0 }))
}

/// Starts the chain and the walk. `None` if the thread runs no Ruby code.
#[inline(always)]
pub fn open_chain(ring: Ring, memory: impl Memory, process: &Runtime, pid: u32) -> Option<()> {
    Find::repeat(1, ring, memory, process);
    let walk = &ring.runtime_scratch().ruby;
    if walk.stack[0] == 0 {
        return None;
    }
    interpreter::open(ring, Kinds::RUBY, walk.state, mix(process.ruby.seed, pid.into()))
}

/// Reads the thread's execution context into the walk.
struct Find;

impl Step for Find {
    const RUNTIME: Kinds = Kinds::RUBY;

    #[inline(always)]
    fn run(_turn: u64, ring: Ring, memory: impl Memory, process: &Runtime) -> Option<()> {
        let (layout, walk) = (&process.ruby.layout, &mut ring.runtime_scratch().ruby);
        walk.stack = [0; 2];
        let context = memory.word(thread_local::address(memory, &process.ruby.context)?);
        let member = |offset: u8| memory.word(context.wrapping_add(offset.into()));
        let (bottom, frame) = (member(layout.context_stack), member(layout.context_frame));
        let top = bottom.wrapping_add(member(layout.context_stack_words) << 3);
        if !(bottom..top).contains(&frame) {
            return None;
        }
        (walk.stack, walk.frame) = ([bottom, top], frame);

        let registers = memory.task().user_registers();
        let tag = member(layout.context_tag);
        let distance =
            if tag == 0 { 0 } else { tag.wrapping_sub(arch::register(registers, arch::SP)) };
        walk.state = distance.min(state::TAG_DISTANCE.into()) as u32;
        if arch::register(registers, arch::YJIT_FRAME) == frame {
            // A frame's operands lie above its environment, unless that has moved to the heap.
            let environment = memory.word(frame + u64::from(layout.frame_environment));
            if !(arch::register(registers, arch::YJIT_OPERANDS)..frame).contains(&environment) {
                walk.state |= state::IN_REGISTERS;
            }
        }
        Some(())
    }
}
