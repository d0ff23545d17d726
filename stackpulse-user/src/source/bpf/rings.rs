//! The reading side of the rings. `stackpulse_common::ring` describes them.

use std::arch::asm;
use std::mem::offset_of;
use std::sync::atomic::{AtomicU64, Ordering};

use stackpulse_common::FromBytes;
use stackpulse_common::record::{RecordHead, kind};
use stackpulse_common::ring::{CLAIMED_RINGS, DATA, Position, RingHead, SLACK};

use crate::sys::shared::Shared;

/// Which rings there are.
#[derive(Clone, Copy)]
pub struct Layout {
    /// 1 if the thread scan's ring comes first, or else 0.
    pub first_cpu_ring: u32,
    pub cpus: u32,
    /// Over how many groups of rings the CPUs are spread. 0 if each has its own.
    pub shared_groups: u32,
    pub rings_per_group: u32,
    /// The room for records in each.
    pub bytes: u32,
}

impl Layout {
    pub fn count(self) -> u32 {
        let groups = if self.shared_groups == 0 { self.cpus } else { self.shared_groups };
        self.first_cpu_ring + groups * self.rings_per_group
    }

    /// The distance from one ring to the next.
    pub fn stride(self) -> u32 {
        DATA + self.bytes + SLACK
    }

    /// The CPUs from this one on have no ring.
    pub fn end_of_cpus(self) -> u32 {
        if self.shared_groups == 0 { self.cpus } else { u32::MAX }
    }
}

pub struct Rings {
    memory: Shared,
    layout: Layout,
    lost: u64,
}

/// Where an unread record is.
#[derive(Clone, Copy)]
pub struct Entry {
    pub time_ns: u64,
    ring: u32,
    len: u32,
    kind: u8,
    trigger: u8,
    cpu: u16,
    position: Position,
}

/// A record that is being read.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub time_ns: u64,
    /// One of [`kind`].
    pub kind: u8,
    pub trigger: usize,
    /// Where it was written. `None` if by the thread scan.
    pub cpu: Option<u32>,
    /// From its [`RecordHead`] on, aligned to 8.
    pub bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// What follows its head.
    pub fn body(self) -> &'a [u8] {
        self.bytes.get(size_of::<RecordHead>()..).unwrap_or_default()
    }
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
    pub fn new(memory: Shared, layout: Layout) -> Self {
        Self { memory, layout, lost: 0 }
    }

    fn start(&self, ring: u32) -> usize {
        ring as usize * self.layout.stride() as usize
    }

    pub(super) fn field(&self, ring: u32, offset: usize) -> &AtomicU64 {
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

    /// Lists the records up to the time `until`, the oldest first. They are no more than the rings hold.
    pub fn list(&self, until: u64, entries: &mut Vec<Entry>) {
        for ring in 0..self.layout.count() {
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
                            trigger: head.trigger,
                            cpu: head.cpu,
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
    pub fn prefetch(&self, entry: Entry) {
        // SAFETY: `list` found it in the span, and it is not consumed yet.
        let bytes = unsafe { self.bytes(entry.ring, entry.position, entry.len.min(4096) as usize) };
        bytes.iter().step_by(64).for_each(|byte| prefetch(byte));
    }

    /// Shows a record to `read`, then frees it. Entries must come here once, in the listed order.
    pub fn consume(&self, entry: Entry, read: impl FnOnce(Record<'_>)) {
        // SAFETY: `list` found it in the span, and the tail passes it only below.
        let bytes = unsafe { self.bytes(entry.ring, entry.position, entry.len as usize) };
        let Entry { time_ns, kind, ring, cpu, .. } = entry;
        let cpu = (ring >= self.layout.first_cpu_ring).then_some(cpu.into());
        read(Record { time_ns, kind, trigger: entry.trigger.into(), cpu, bytes });
        let end = entry.position.0 + u64::from(entry.len);
        self.field(entry.ring, offset_of!(RingHead, tail)).store(end, Ordering::Release);
    }

    /// Whether any ring holds more than a few samples.
    pub fn is_filling(&self) -> bool {
        let mut spans = (0..self.layout.count()).map(|ring| self.span(ring));
        spans.any(|(start, end)| end.0.saturating_sub(start.0) > 64 << 10)
    }

    /// Whether a trigger fires at the target's pace, and not at ours.
    pub fn may_have_bursts(&self) -> bool {
        self.layout.rings_per_group > CLAIMED_RINGS
    }

    /// The bytes in the fullest ring.
    pub fn most_unread(&self) -> u64 {
        let unread = |(start, end): (Position, Position)| {
            let lap = if start.same_lap(end) { 0 } else { self.layout.bytes.into() };
            if start < end { (lap + end.offset()).saturating_sub(start.offset()) } else { 0 }
        };
        (0..self.layout.count()).map(|ring| unread(self.span(ring))).max().unwrap_or(0)
    }

    /// Over the CPUs' rings. The thread scan runs in our own time, and loses nothing: it waits for room.
    fn sum(&self, offset: usize) -> u64 {
        let rings = self.layout.first_cpu_ring..self.layout.count();
        rings.map(|ring| self.field(ring, offset).load(Ordering::Relaxed)).sum()
    }

    pub fn busy_ns(&self) -> u64 {
        self.sum(offset_of!(RingHead, busy_ns))
    }

    /// On the stacks of waits and counted events: in the triggers' hooks, and in our own thread scans.
    pub fn wait_busy_ns(&self) -> [u64; 2] {
        let offset = offset_of!(RingHead, wait_busy_ns);
        let of_scans = (0..self.layout.first_cpu_ring).map(|ring| self.field(ring, offset));
        [self.sum(offset), of_scans.map(|it| it.load(Ordering::Relaxed)).sum()]
    }

    /// Has BPF take this many times fewer samples of counted events.
    pub fn set_stride(&self, stride: u32) {
        for ring in 0..self.layout.count() {
            self.field(ring, offset_of!(RingHead, stride)).store(stride.into(), Ordering::Relaxed);
        }
    }

    /// The samples lost since the last call.
    pub fn take_lost(&mut self) -> u64 {
        let without_ring = self.field(0, offset_of!(RingHead, lost_without_ring));
        let total = self.sum(offset_of!(RingHead, lost)) + without_ring.load(Ordering::Relaxed);
        total - std::mem::replace(&mut self.lost, total)
    }
}
