//! The reading side of the rings. `stackpulse_common::ring` describes them.

use std::arch::asm;
use std::mem::offset_of;
use std::sync::atomic::{AtomicU64, Ordering};

use stackpulse_common::FromBytes;
use stackpulse_common::record::{RecordHead, kind};
use stackpulse_common::ring::{DATA, Position, RingHead, SLACK};

use crate::sys::shared::Shared;

pub struct Rings {
    memory: Shared,
    /// One ring for each, and maybe one more for visits.
    cpus: u32,
    count: u32,
    bytes: u32,
    lost: u64,
}

/// An unread record.
#[derive(Clone, Copy)]
pub struct Entry {
    pub time_ns: u64,
    pub ring: u32,
    pub kind: u32,
    len: u32,
    position: Position,
}

fn prefetch(byte: *const u8) {
    // SAFETY: the instruction is a hint, and changes nothing.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("prefetcht0 [{}]", in(reg) byte, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("prfm pldl1keep, [{}]", in(reg) byte, options(nostack, readonly, preserves_flags));
    }
}

impl Rings {
    pub fn new(memory: Shared, cpus: u32, has_visits: bool, bytes: u32) -> Self {
        Self { memory, cpus, count: cpus + u32::from(has_visits), bytes, lost: 0 }
    }

    fn start(&self, ring: u32) -> usize {
        ring as usize * (DATA + self.bytes + SLACK) as usize
    }

    fn field(&self, ring: u32, offset: usize) -> &AtomicU64 {
        self.memory.word(self.start(ring) + offset)
    }

    /// Where the unread records start, and where they end.
    fn span(&self, ring: u32) -> (Position, Position) {
        // The head comes first: the writer moves it last.
        let fields =
            [offset_of!(RingHead, head), offset_of!(RingHead, restart), offset_of!(RingHead, tail)];
        let [head, restart, tail] =
            fields.map(|field| Position(self.field(ring, field).load(Ordering::Acquire)));
        (tail.max(restart), head)
    }

    /// # Safety
    /// The bytes are within the ring's span, and the tail does not pass them while they are in use.
    unsafe fn bytes(&self, ring: u32, position: Position, len: usize) -> &[u8] {
        // SAFETY: the writer leaves the span alone.
        unsafe {
            self.memory.bytes(self.start(ring) + DATA as usize + position.offset() as usize, len)
        }
    }

    /// Lists the records up to the time `until`, the oldest first.
    pub fn list(&self, until: u64, entries: &mut Vec<Entry>) {
        for ring in 0..self.count {
            let (mut position, end) = self.span(ring);
            let mut time_ns = 0;
            while position < end {
                // SAFETY: it is within the span, and is copied at once.
                let mut bytes = unsafe { self.bytes(ring, position, size_of::<RecordHead>()) };
                match RecordHead::take(&mut bytes) {
                    Some(head) if head.kind == kind::WRAP => position = position.next_lap(),
                    Some(head) if head.time_ns <= until => {
                        // The sort must keep a ring's own order, even if the clock steps back a hair.
                        time_ns = head.time_ns.max(time_ns);
                        entries.push(Entry {
                            time_ns,
                            ring,
                            kind: head.kind,
                            len: head.len,
                            position,
                        });
                        position.0 += u64::from(head.len);
                    }
                    _ => break,
                }
            }
        }
        entries.sort_by_key(|entry| entry.time_ns);
    }

    /// Another CPU wrote the record, and unwinding would wait for its cache lines one after another.
    /// This has them fetched while an earlier record is unwound.
    pub fn warm(&self, entry: Entry) {
        // SAFETY: `list` found it in the span, and it is not consumed yet.
        let bytes = unsafe { self.bytes(entry.ring, entry.position, entry.len.min(4096) as usize) };
        bytes.iter().step_by(64).for_each(|byte| prefetch(byte));
    }

    /// Shows a record to `read`, then frees it. Entries must come here once, in the listed order.
    pub fn consume(&self, entry: Entry, read: impl FnOnce(&[u8])) {
        // SAFETY: `list` found it in the span, and the tail passes it only below.
        read(unsafe { self.bytes(entry.ring, entry.position, entry.len as usize) });
        let end = entry.position.0 + u64::from(entry.len);
        self.field(entry.ring, offset_of!(RingHead, tail)).store(end, Ordering::Release);
    }

    pub fn is_of_visits(&self, entry: Entry) -> bool {
        entry.ring == self.cpus
    }

    /// Whether any ring holds more than a few samples.
    pub fn is_filling(&self) -> bool {
        let mut spans = (0..self.count).map(|ring| self.span(ring));
        spans.any(|(start, end)| end.0.saturating_sub(start.0) > 64 << 10)
    }

    /// Over the CPUs' rings. A visit runs in our own time, and loses nothing: it waits for room.
    fn sum(&self, offset: usize) -> u64 {
        (0..self.cpus).map(|ring| self.field(ring, offset).load(Ordering::Relaxed)).sum()
    }

    pub fn busy_ns(&self) -> u64 {
        self.sum(offset_of!(RingHead, busy_ns))
    }

    /// The samples lost since the last call.
    pub fn take_lost(&mut self) -> u64 {
        let total = self.sum(offset_of!(RingHead, lost));
        total - std::mem::replace(&mut self.lost, total)
    }
}
