//! The writing side of a ring.

use aya_ebpf::bindings::BPF_RB_FORCE_WAKEUP;
use aya_ebpf::helpers::{bpf_get_smp_processor_id, bpf_ktime_get_ns};
use stackpulse_common::record::{ChunkHead, RecordHead, kind};
use stackpulse_common::ring::{Bell, DATA, Position, RingHead, SLACK, Scratch};

use crate::instruction::{opaque, publish};
use crate::maps::{BELL, RINGS, config};

/// News wakes the reader at most once in this time.
const NEWS_GAP_NS: u64 = 50_000_000;

/// A ring that nothing else writes just now: programs use their CPU's, with interrupts off.
#[derive(Clone, Copy)]
pub struct Ring(*mut RingHead);

impl Ring {
    #[inline(always)]
    pub fn get(index: u32) -> Option<Self> {
        RINGS.get_ptr_mut(index).map(Self)
    }

    #[inline(always)]
    pub fn of_cpu() -> Option<Self> {
        // SAFETY: the helper has no preconditions.
        Self::get(unsafe { bpf_get_smp_processor_id() })
    }

    #[inline(always)]
    pub fn scratch<'a>(self) -> &'a mut Scratch {
        // SAFETY: only this program touches the scratch, and no caller keeps the reference across
        // a call that takes another.
        unsafe { &mut (*self.0).scratch }
    }

    /// The `T` at `offset`.
    #[inline(always)]
    pub fn at<'a, T>(self, offset: u64) -> Option<&'a mut T> {
        const { assert!(size_of::<T>() <= SLACK as usize) };
        let offset = opaque(offset);
        // SAFETY: with the slack, it lies within the map's value. It is not yet the reader's.
        (offset <= config!(ring_bytes).into()).then(|| unsafe {
            &mut *self.0.byte_add(DATA as usize).byte_add(offset as usize).cast()
        })
    }

    /// The same for a `T` that is larger than the slack, and lies within the record.
    #[inline(always)]
    pub fn within<'a, T>(self, offset: u64) -> Option<&'a mut T> {
        let (offset, last) =
            (opaque(offset), config!(ring_bytes).checked_sub(size_of::<T>() as u32)?);
        // SAFETY: it lies within the map's value. It is not yet the reader's.
        (offset <= last.into()).then(|| unsafe {
            &mut *self.0.byte_add(DATA as usize).byte_add(offset as usize).cast()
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
        unsafe { publish((&raw mut (*self.0).head).cast(), head.0) }
    }

    #[inline(always)]
    pub fn count_loss(self) {
        // SAFETY: the field is in the map's value.
        unsafe { (*self.0).lost += 1 };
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
            self.count_loss();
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

    /// Counts the time since `start_ns` as spent on this ring.
    #[inline(always)]
    pub fn charge(self, start_ns: u64) {
        // SAFETY: the field is in the map's value, and the helper has no preconditions.
        unsafe { (*self.0).busy_ns += bpf_ktime_get_ns() - start_ns };
    }

    /// Hands the record to the reader, and wakes it for news or if the ring is filling.
    #[inline(always)]
    pub fn commit(self, kind: u32, time_ns: u64) -> Option<()> {
        let (tail, head) = self.span();
        let len = self.scratch().cursor - head.offset();
        *self.at(head.offset())? = RecordHead { len: len as u32, kind, time_ns };
        self.publish(Position(head.0 + len));

        let lap = if head.same_lap(tail) { 0 } else { config!(ring_bytes).into() };
        let (before, mark) = (lap + head.offset() - tail.offset(), config!(wake_bytes).into());
        // A wrap makes the count jump, maybe over the mark.
        let is_filling =
            (before < mark && before + len >= mark) || (head.offset() == 0 && lap != 0);
        let scratch = self.scratch();
        if core::mem::take(&mut scratch.is_news) != 0 && time_ns - scratch.news_ns > NEWS_GAP_NS {
            scratch.news_ns = time_ns;
            ring_bell(Bell { module_loaded_ns: 0 });
        } else if is_filling {
            ring_bell(Bell { module_loaded_ns: 0 });
        }
        Some(())
    }
}

#[inline(always)]
pub fn ring_bell(bell: Bell) {
    // If it is full, the reader has been woken already.
    let _ = BELL.output::<Bell>(&bell, BPF_RB_FORCE_WAKEUP.into());
}
