//! Which parts of a thread's stacks to copy, and the copy.

use stackpulse_common::record::{ChunkHead, SampleFlags, chunk};
use stackpulse_common::runtime::Kinds;
use stackpulse_common::stack_hint::{ANY_STACK, Hint, Key, PAGE};

use crate::arch::{self, RED_ZONE};
use crate::instruction::opaque;
use crate::maps::{STACK_HINTS, config};
use crate::memory::Memory;
use crate::repeat::Step;
use crate::ring::Ring;
use crate::{probe, sparse_stack};

/// A stack pointer this close below a thread's control block is taken to be on that thread's stack.
/// It is also how much is copied when nothing at all says where a stack ends.
const NEAR: u64 = 64 << 10;
/// How much of the thread's own stack is copied while it is unknown whether another stack leads back to it.
const THREAD_STACK_GUESS: u64 = 128 << 10;

/// The stack that a thread started on.
#[derive(Clone, Copy)]
pub struct ThreadStack {
    /// The kernel set up the main thread's stack. glibc and musl put the thread pointer just above
    /// the stack of every other thread.
    pub top: u64,
    pub is_main: bool,
}

impl ThreadStack {
    /// Whether `address` is on this stack, beyond reasonable doubt.
    #[inline(always)]
    pub fn holds(self, address: u64) -> bool {
        // The kernel keeps 128 MiB clear for the main stack: `MIN_GAP` in `mm/util.c`.
        self.top.wrapping_sub(address) <= if self.is_main { 128 << 20 } else { NEAR }
    }
}

/// The ranges of memory that a sample copies. They are kept in the ring's scratch space.
#[derive(Clone, Copy)]
pub struct Windows(Ring);

impl Windows {
    #[inline(always)]
    pub fn empty(ring: Ring) -> Self {
        ring.scratch().windows = [[0; 2]; 3];
        ring.scratch().budget = config!(max_stack).into();
        Self(ring)
    }

    /// Sets a window, as far as the budget allows. Returns [`SampleFlags::CUT`] if it does not.
    #[inline(always)]
    pub fn set<const INDEX: usize>(self, from: u64, to: u64) -> SampleFlags {
        let scratch = self.0.scratch();
        let from = from & !7;
        let wanted = to.saturating_sub(from).wrapping_add(7) & !7;
        let len = wanted.min(scratch.budget);
        scratch.windows[INDEX] = [from, from.wrapping_add(len)];
        scratch.budget -= len;
        if len < wanted { SampleFlags::CUT } else { SampleFlags::empty() }
    }

    /// Sets the windows of a thread whose stacks no runtime has located.
    #[inline(always)]
    pub fn set_native(
        self,
        memory: impl Memory,
        space: u64,
        sp: u64,
        stack: ThreadStack,
    ) -> SampleFlags {
        let from = sp.wrapping_sub(RED_ZONE);
        let own = hint(Key::new(space, sp));
        let mut link = own.link;
        let mut flags = SampleFlags::WANTS_HINT;
        let top = if stack.is_main && stack.holds(sp) {
            flags = SampleFlags::empty();
            stack.top
        } else if own.tag != 0 && own.bytes <= config!(max_stack) {
            (sp & !(PAGE - 1)) + u64::from(own.bytes)
        } else if stack.holds(sp) {
            stack.top
        } else if let top @ 1.. = early_goroutine_top(memory, sp) {
            top
        } else {
            match memory.mapping_end(self.0, sp) {
                0 if stack.top.wrapping_sub(sp) <= config!(max_stack).into() => stack.top,
                end if sp < stack.top && stack.top <= end => stack.top,
                end => {
                    flags |= SampleFlags::OTHER_STACK;
                    self.0.scratch().needs_hint = (own.tag == 0).into();
                    let shared = hint(Key::new(space, ANY_STACK));
                    if own.tag == 0 && (shared.tag == 0 || shared.link != 0) {
                        link = stack.top.saturating_sub(THREAD_STACK_GUESS);
                    }
                    let most = match (shared.tag, end) {
                        (0, 0) => NEAR,
                        // Leave budget for the thread's own stack.
                        (0, _) => (config!(max_stack) / 2).into(),
                        _ => shared.bytes.into(),
                    };
                    // A lookup fails now and then, and that must not cut a stack that is known to be deep.
                    sp.wrapping_add(most).min(if end == 0 { u64::MAX } else { end })
                }
            }
        };
        flags |= self.set::<0>(from, top);
        // A signal's stack may be an array in a frame, and then what it interrupted lies below it.
        if link == 0
            && !flags.contains(SampleFlags::OTHER_STACK)
            && let Some(bottom) = memory.task().signal_stack_at(sp)
        {
            link = bottom.saturating_sub(THREAD_STACK_GUESS);
        }
        if link != 0 {
            let is_on_thread_stack = stack.top.wrapping_sub(link) <= config!(max_stack).into();
            self.set::<1>(
                link,
                if is_on_thread_stack { stack.top } else { link.wrapping_add(NEAR) },
            );
        }
        flags
    }

    /// The most that [`Self::copy`] can add to a record: at worst, each page starts a chunk.
    #[inline(always)]
    pub fn len(self) -> u64 {
        let bytes = u64::from(config!(max_stack)) - self.0.scratch().budget;
        bytes + (bytes / PAGE + 8) * size_of::<ChunkHead>() as u64
    }

    /// Copies the current thread's sparse stack in place of its outer frames, if it has one.
    #[inline(always)]
    pub fn shorten(self, key: u64) -> SampleFlags {
        let [first, [_, second], [_, third]] = self.0.scratch().windows;
        let floor = if second | third == 0 { sparse_stack::copy(self.0, key, first) } else { None };
        floor.map_or(SampleFlags::empty(), |floor| {
            self.0.scratch().windows[0][1] = floor;
            SampleFlags::SPARSE
        })
    }

    /// Copies page by page, because one absent page fails a whole read.
    #[inline(always)]
    pub fn copy(self, memory: impl Memory) {
        self.0.scratch().address = 0;
        self.0.scratch().end = 0;
        CopyPage::repeat(config!(max_stack) / PAGE as u32 + 8, self.0, memory, &());
    }
}

/// Until the reader has seen that a program is Go's, a goroutine's stack would be copied with much of the
/// heap around it. A few events would then fill a ring; the timer is too slow for that.
#[inline(always)]
fn early_goroutine_top(memory: impl Memory, sp: u64) -> u64 {
    if config!(claims_ring) == 0 {
        return 0;
    }
    probe::goroutine_top(memory, arch::register(memory.task().user_registers(), arch::GO_G), sp)
}

/// All zeros if there is none. The compiler may compute with the unset fields of a `None`, and
/// the verifier refuses that.
#[inline(always)]
fn hint(key: Key) -> Hint {
    match STACK_HINTS.get(key.slot()) {
        Some(&hint) if hint.tag == key.tag() => hint,
        _ => Hint::default(),
    }
}

/// Copies the next page of the windows.
struct CopyPage;

impl Step<()> for CopyPage {
    const RUNTIME: Kinds = Kinds::empty();

    #[inline(always)]
    fn run(_turn: u64, ring: Ring, memory: impl Memory, (): &()) -> Option<()> {
        let scratch = ring.scratch();
        if scratch.address >= scratch.end {
            let [[from, to], second, third] = scratch.windows;
            (scratch.address, scratch.end, scratch.windows) = (from, to, [second, third, [0; 2]]);
            if from >= to {
                return (second[1] | third[1] != 0).then_some(());
            }
        }
        let address = scratch.address;
        let len = (PAGE - address % PAGE).min(scratch.end - address);
        scratch.address += len;
        let head = if address == scratch.chunk_end { 0 } else { size_of::<ChunkHead>() as u64 };
        let page = ring.at::<[u8; PAGE as usize]>(scratch.cursor + head)?;
        let len = opaque(len);
        // SAFETY: the length is checked against the page's.
        if len <= PAGE && unsafe { memory.copy(page.as_mut_ptr(), len as u32, address) } {
            if head != 0 {
                ring.open_chunk(chunk::MEMORY, address)?;
            }
            ring.grow_chunk(len)?;
            ring.scratch().chunk_end = address + len;
        }
        Some(())
    }
}
