//! The writing side of a ring. [`stackpulse_common::ring`] says which program may write which.

use aya_ebpf::bindings::BPF_RB_FORCE_WAKEUP;
use aya_ebpf::helpers::{bpf_get_smp_processor_id, bpf_ktime_get_ns};
use stackpulse_common::record::{ChunkHead, RecordHead, kind};
use stackpulse_common::ring::{CLAIMED_RINGS, DATA, Position, RingHead, SLACK, Scratch, Wakeup};
use stackpulse_common::runtime;

use crate::instruction::{add, opaque, release, store_in_order, try_claim};
use crate::maps::{RINGS, WAKEUPS, config};

/// Stacks that have no hint wake the reader once in this time, on average.
const HINT_WAKEUP_GAP_NS: u64 = 50_000_000;
/// So many may come in a row, since a new stack's first samples are often shallower than the rest.
const HINT_WAKEUP_BURST: u64 = 4;

/// A ring, with its scratch space, that no other program writes while this one has it.
#[derive(Clone, Copy)]
pub struct Ring(*mut RingHead);

impl Ring {
    /// Lends `write` a ring of this CPU, or counts a lost sample if there is none: all are claimed,
    /// or the CPU was added after the rings were made. `write` must not make a tail call.
    #[inline(always)]
    pub fn with(write: impl FnOnce(Self) -> Option<()>) -> Option<()> {
        let (first, unclaimed) = (Self::first_of_cpu(), u32::from(config!(shared_groups) == 0));
        let ring = if Self::is_claimed() {
            let (first, count) = (first + unclaimed, config!(rings_per_group) - unclaimed);
            // A ring that is under a quarter full has room for the deepest stack.
            let roomy = if unclaimed == 0 { Self::claim(first, count, [8, 8]) } else { None };
            roomy.or_else(|| Self::claim(first, count, [28, u64::MAX]))
        } else {
            Self::get(first)
        };
        let Some(ring) = ring else {
            count_loss();
            return None;
        };
        let result = write(ring);
        if Self::is_claimed() {
            // SAFETY: the field is in the map's value.
            unsafe { release(&raw mut (*ring.0).claim) };
        }
        result
    }

    #[inline(always)]
    fn is_claimed() -> bool {
        config!(shared_groups) | config!(claims_ring) != 0
    }

    #[inline(always)]
    fn first_of_cpu() -> u32 {
        let cpu = cpu();
        let group = cpu.checked_rem(config!(shared_groups)).unwrap_or(cpu);
        config!(first_cpu_ring) + group * config!(rings_per_group)
    }

    /// Whether the reader keeps up with this CPU's ring for programs that claim none.
    #[inline(always)]
    pub fn is_half_empty() -> bool {
        Self::get(Self::first_of_cpu()).is_some_and(|ring| {
            let (tail, head) = ring.span();
            Self::unread_bytes(tail, head) < u64::from(config!(ring_bytes)) / 2
        })
    }

    /// A number that stays the same while a thread keeps its CPU, and neither the timer nor the scheduler
    /// writes a record there.
    #[inline(always)]
    pub fn progress_of_cpu() -> u64 {
        let index = Self::first_of_cpu();
        Self::get(index).map_or(0, |ring| ring.span().1.0) ^ u64::from(index) << 48
    }

    /// How many thirty-seconds of it are unread.
    #[inline(always)]
    pub fn fill(self) -> u64 {
        let (tail, head) = self.span();
        (32 * Self::unread_bytes(tail, head)).checked_div(config!(ring_bytes).into()).unwrap_or(0)
    }

    #[inline(always)]
    pub fn stride(self) -> u64 {
        // SAFETY: the field is in the map's value; the reader changes it at any time.
        unsafe { (&raw const (*self.0).stride).read_volatile() }
    }

    #[inline(always)]
    fn unread_bytes(tail: Position, head: Position) -> u64 {
        let lap = if head.same_lap(tail) { 0 } else { config!(ring_bytes).into() };
        lap + head.offset() - tail.offset()
    }

    /// The first free one of `count` rings from `first` on whose [`Self::fill`] is below a limit. The
    /// last ring has a limit of its own. So a burst that fills one goes on in the next.
    #[inline(always)]
    fn claim(first: u32, count: u32, [limit, last_limit]: [u64; 2]) -> Option<Self> {
        for level in 0..CLAIMED_RINGS {
            if level >= count {
                break;
            }
            let ring = Self::get(first + level)?;
            let has_room = ring.fill() < if level + 1 < count { limit } else { last_limit };
            // SAFETY: the field is in the map's value.
            if has_room && unsafe { try_claim(&raw mut (*ring.0).claim) } {
                return Some(ring);
            }
        }
        None
    }

    /// The thread scan's ring. The reader runs one scan at a time.
    #[inline(always)]
    pub fn of_thread_scan() -> Option<Self> {
        Self::get(config!(first_cpu_ring).checked_sub(1)?)
    }

    /// The caller must have the right to write it, or only read its head.
    #[inline(always)]
    pub fn get(index: u32) -> Option<Self> {
        let ring = RINGS.get_ptr_mut(index)?;
        if cfg!(feature = "legacy") {
            // SAFETY: the field is in the map's value, and every writer stores the same.
            unsafe { (*ring).index = index.into() };
        }
        Some(Self(ring))
    }

    #[cfg(feature = "legacy")]
    #[inline(always)]
    pub fn index(self) -> u64 {
        // SAFETY: the field is in the map's value.
        unsafe { (*self.0).index }
    }

    #[inline(always)]
    pub fn scratch<'a>(self) -> &'a mut Scratch {
        // SAFETY: the reader never touches it, and no other program has the ring. Either this one
        // has claimed it, or it is the thread scan's, or it is only for programs that run on this
        // CPU with interrupts off and not in an NMI, none of which can start before this one ends.
        // Callers must not hold the reference across a call that uses the same field.
        unsafe { &mut (*self.0).scratch }
    }

    #[inline(always)]
    pub fn runtime_scratch<'a>(self) -> &'a mut runtime::Scratch {
        // SAFETY: as for `scratch`.
        unsafe { &mut (*self.0).runtime_scratch }
    }

    /// The `T` at `offset`.
    #[inline(always)]
    pub fn at<'a, T>(self, offset: u64) -> Option<&'a mut T> {
        const { assert!(size_of::<T>() <= SLACK as usize) };
        let offset = opaque(offset);
        // SAFETY: with the slack, it lies within the map's value. It is not yet the reader's.
        (offset <= config!(ring_bytes).into()).then(|| unsafe {
            &mut *self.0.byte_add(DATA as usize).byte_add(after_check(offset)).cast()
        })
    }

    /// The same for a `T` that is larger than the slack, and lies within the record.
    #[inline(always)]
    pub fn within<'a, T>(self, offset: u64) -> Option<&'a mut T> {
        let (offset, last) =
            (opaque(offset), config!(ring_bytes).checked_sub(size_of::<T>() as u32)?);
        // SAFETY: it lies within the map's value. It is not yet the reader's.
        (offset <= last.into()).then(|| unsafe {
            &mut *self.0.byte_add(DATA as usize).byte_add(after_check(offset)).cast()
        })
    }

    /// Where the unread records start, and where they end.
    #[inline(always)]
    fn span(self) -> (Position, Position) {
        // SAFETY: the fields are in the map's value; the reader changes `tail` at any time.
        unsafe {
            ((&raw const (*self.0).tail).read_volatile().max((*self.0).restart), (*self.0).head)
        }
    }

    #[inline(always)]
    fn publish(self, head: Position) {
        // SAFETY: the field is in the map's value.
        unsafe { store_in_order((&raw mut (*self.0).head).cast(), head.0) }
    }

    /// Starts a record of up to `len` bytes, with the cursor after its head, or counts a loss.
    #[inline(always)]
    pub fn begin(self, len: u64) -> Option<()> {
        let len = len + size_of::<[RecordHead; 2]>() as u64; // Its own, and a later wrap's.
        let (tail, mut head) = self.span();
        if tail == head {
            head = head.next_lap();
            // SAFETY: the field is in the map's value.
            unsafe { (*self.0).restart = head };
        } else if head.same_lap(tail) && head.offset() + len <= config!(ring_bytes).into() {
            // It fits before the end.
        } else if head.same_lap(tail) && len <= tail.offset() {
            self.at::<RecordHead>(head.offset())?.kind = kind::WRAP;
            head = head.next_lap();
        } else if head.same_lap(tail) || head.offset() + len > tail.offset() {
            // SAFETY: the field is in the map's value.
            unsafe { (*self.0).lost += 1 };
            return None;
        }
        self.publish(head);
        self.scratch().cursor = head.offset() + size_of::<RecordHead>() as u64;
        self.scratch().chunk_end = 0;
        Some(())
    }

    /// Adds a `T` to the record.
    #[inline(always)]
    pub fn push<'a, T>(self) -> Option<&'a mut T> {
        let item = self.at(self.scratch().cursor)?;
        self.scratch().cursor += size_of::<T>() as u64;
        Some(item)
    }

    /// Starts a chunk, which [`Self::grow_chunk`] fills.
    #[inline(always)]
    pub fn open_chunk(self, kind: u32, address: u64) -> Option<()> {
        self.scratch().chunk = self.scratch().cursor;
        *self.push()? = ChunkHead { len: 0, kind, address };
        Some(())
    }

    /// Adds to the last chunk the `len` bytes that were written at the cursor.
    #[inline(always)]
    pub fn grow_chunk(self, len: u64) -> Option<()> {
        self.at::<ChunkHead>(self.scratch().chunk)?.len += len as u32;
        self.scratch().cursor += len;
        Some(())
    }

    /// Takes the record into [`Scratch::mean_len`].
    #[inline(always)]
    pub fn note_len(self) {
        let (head, scratch) = (self.span().1, self.scratch());
        scratch.mean_len = (15 * scratch.mean_len + scratch.cursor - head.offset()) / 16;
    }

    /// Counts the time since `start_ns` as spent on this ring.
    #[inline(always)]
    pub fn charge(self, start_ns: u64) {
        // SAFETY: the field is in the map's value.
        unsafe { (*self.0).busy_ns += now_ns() - start_ns };
    }

    /// The same for the stack of a wait or a counted event, whose rates follow the stride.
    #[inline(always)]
    pub fn charge_wait(self, start_ns: u64) {
        // SAFETY: the field is in the map's value.
        unsafe { (*self.0).wait_busy_ns += now_ns() - start_ns };
    }

    /// Hands the record to the reader, and wakes it if the stack needs a hint or the ring is filling.
    #[inline(always)]
    pub fn commit(self, kind: u8, time_ns: u64) -> Option<()> {
        let (tail, head) = self.span();
        let len = self.scratch().cursor - head.offset();
        let (trigger, cpu) = (config!(trigger) as u8, cpu() as u16);
        *self.at(head.offset())? = RecordHead { len: len as u32, kind, trigger, cpu, time_ns };
        self.publish(Position(head.0 + len));

        let (before, mark) = (Self::unread_bytes(tail, head), config!(wake_bytes).into());
        // A wrap makes the count jump, maybe over the mark.
        let is_filling =
            (before < mark && before + len >= mark) || (head.offset() == 0 && !head.same_lap(tail));
        let scratch = self.scratch();
        if core::mem::take(&mut scratch.needs_hint) != 0 && time_ns >= scratch.next_hint_wakeup_ns {
            let earliest = time_ns.saturating_sub((HINT_WAKEUP_BURST - 1) * HINT_WAKEUP_GAP_NS);
            scratch.next_hint_wakeup_ns =
                scratch.next_hint_wakeup_ns.max(earliest) + HINT_WAKEUP_GAP_NS;
            wake_reader(Wakeup::default());
        } else if is_filling {
            wake_reader(Wakeup::default());
        }
        Some(())
    }
}

/// Keeps the compiler from adding `offset` to a pointer before it is checked, which the verifier
/// refuses. Only in the legacy objects has it been seen to.
#[inline(always)]
fn after_check(offset: u64) -> usize {
    (if cfg!(feature = "legacy") { opaque(offset) } else { offset }) as usize
}

#[inline(always)]
fn cpu() -> u32 {
    // SAFETY: the helper has no preconditions.
    unsafe { bpf_get_smp_processor_id() }
}

/// The time of records: `CLOCK_MONOTONIC`, in a form that is safe in an NMI.
#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { bpf_ktime_get_ns() }
}

/// Counts a sample that was lost before it had a ring. It is safe in any context.
#[inline(always)]
pub fn count_loss() {
    if let Some(first) = RINGS.get_ptr_mut(0) {
        // SAFETY: the field is in the map's value.
        unsafe { add(&raw mut (*first).lost_without_ring, 1) };
    }
}

#[inline(always)]
pub fn wake_reader(wakeup: Wakeup) {
    // It fails if the buffer is full, or if an NMI finds it locked (`kernel/bpf/ringbuf.c`). Either
    // way another wake-up is under way.
    let _ = WAKEUPS.output::<Wakeup>(&wakeup, BPF_RB_FORCE_WAKEUP.into());
}
