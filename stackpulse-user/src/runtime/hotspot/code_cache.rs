//! Finds the blob of generated code that holds an address:
//! <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/share/memory/heap.cpp>.

use std::ops::Range;

use super::lease::Witness;
use super::structs::{Structs, pointer};
use crate::runtime::memory::Memory;

const MAX_HEAPS: u32 = 16;
/// The largest are a few hundred kilobytes.
const MAX_BLOB: u64 = 8 << 20;
const MAX_NAME: usize = 256;
/// In the segment map, a segment that no block has.
const FREE: u8 = 0xff;

/// How an object tells of an address. Releases have gone from offsets to pointers, and back.
#[derive(Clone, Copy)]
pub enum Place {
    Pointer(u64),
    /// From the object's start.
    Offset(u64),
}

impl Place {
    pub fn of(structs: &Structs, pointers: &[&str], offsets: &[&str]) -> Option<Self> {
        let offset = || structs.any_offset(offsets).map(Self::Offset);
        structs.any_offset(pointers).map(Self::Pointer).or_else(offset)
    }

    pub fn read(self, object: u64, memory: &Memory<'_>) -> Option<u64> {
        match self {
            Self::Pointer(field) => pointer(memory, object + field),
            Self::Offset(field) => object.checked_add_signed(memory.i32(object + field)?.into()),
        }
    }
}

enum Heaps {
    One(u64),
    Array { address: u64, len: u64, data: u64 },
}

pub struct CodeLayout {
    heaps: Heaps,
    heap_size: u64,
    memory: u64,
    segment_map: u64,
    segment_bits: u64,
    /// Of a `VirtualSpace`.
    low: u64,
    high: u64,
    /// Of a `HeapBlock`, which precedes each blob.
    block_size: u64,
    is_used: u64,
    name: u64,
    size: u64,
    frame_size: u64,
    frame_complete: u64,
    code_start: Place,
    code_end: Place,
}

impl CodeLayout {
    pub fn new(structs: &Structs) -> Option<Self> {
        let heaps = match structs.address("CodeCache::_heaps") {
            None => Heaps::One(structs.address("CodeCache::_heap")?),
            Some(address) => Heaps::Array {
                address,
                len: structs
                    .any_offset(&["GrowableArrayBase::_len", "GenericGrowableArray::_len"])?,
                data: structs.offset("GrowableArray<int>::_data")?,
            },
        };
        Some(Self {
            heaps,
            heap_size: structs.size("CodeHeap")?,
            memory: structs.offset("CodeHeap::_memory")?,
            segment_map: structs.offset("CodeHeap::_segmap")?,
            segment_bits: structs.offset("CodeHeap::_log2_segment_size")?,
            low: structs.offset("VirtualSpace::_low_boundary")?,
            high: structs.offset("VirtualSpace::_high_boundary")?,
            block_size: structs.size("HeapBlock")?,
            is_used: structs.offset("HeapBlock::Header::_used")?,
            name: structs.offset("CodeBlob::_name")?,
            size: structs.offset("CodeBlob::_size")?,
            frame_size: structs.offset("CodeBlob::_frame_size")?,
            frame_complete: structs.offset("CodeBlob::_frame_complete_offset")?,
            code_start: Place::of(
                structs,
                &["CodeBlob::_code_begin"],
                &["CodeBlob::_code_offset"],
            )?,
            code_end: Place::of(structs, &["CodeBlob::_code_end"], &["CodeBlob::_data_offset"])?,
        })
    }

    /// `None` until the JVM has started.
    pub fn heaps(&self, memory: &Memory<'_>) -> Option<Vec<Heap>> {
        let (slots, count) = match self.heaps {
            Heaps::One(slot) => (slot, 1),
            Heaps::Array { address, len, data } => {
                let array = pointer(memory, address)?;
                (pointer(memory, array + data)?, memory.u32(array + len)?.min(MAX_HEAPS))
            }
        };
        let heap = |index: u32| {
            let address = pointer(memory, slots + 8 * u64::from(index))?;
            let bound = |offset: u64| pointer(memory, address + self.memory + offset);
            Some(Heap {
                object: address..address + self.heap_size,
                range: bound(self.low)?..bound(self.high)?,
                segment_map: pointer(memory, address + self.segment_map + self.low)?,
                segment_bits: memory.u32(address + self.segment_bits).filter(|&it| it < 16)?,
            })
        };
        (0..count).map(heap).collect()
    }

    /// `None` if the block at `pc` is free.
    pub fn header(&self, heap: &Heap, pc: u64, memory: &Memory<'_>) -> Option<Header> {
        let mut segment = pc.checked_sub(heap.range.start)? >> heap.segment_bits;
        // Each segment tells how far back to look next. Each read spends of the budget.
        while let back @ 1.. = memory.u8(heap.segment_map + segment).filter(|&it| it != FREE)? {
            segment = segment.checked_sub(back.into())?;
        }
        let block = heap.range.start + (segment << heap.segment_bits);
        memory.u8(block + self.is_used).filter(|&is_used| is_used != 0)?;
        let address = block + self.block_size;
        let size = u64::from(memory.u32(address + self.size)?);
        let code = self.code_start.read(address, memory)?..self.code_end.read(address, memory)?;
        let is_sound = size <= MAX_BLOB && address < code.start && code.end <= address + size;
        // Its field was once wider, and is -1 if the frame is never complete.
        let frame_complete = memory.u16(address + self.frame_complete)? as i16;
        let witness = |place: u64| Some((place, memory.u64(place)?));
        Some(Header {
            address,
            name: memory.c_string(pointer(memory, address + self.name)?, MAX_NAME)?,
            frame_size: 8 * u32::try_from(memory.i32(address + self.frame_size)?)
                .map_or(0, |it| it.min(1 << 20)),
            frame_complete: code
                .start
                .saturating_add(u64::try_from(frame_complete).unwrap_or(u64::MAX)),
            witnesses: [witness(block + self.is_used)?, witness(address + self.name)?],
            code: Some(code).filter(|code| is_sound && code.contains(&pc))?,
        })
    }
}

pub struct Heap {
    /// The `CodeHeap` itself. Its counters change whenever a block is taken or freed.
    pub object: Range<u64>,
    /// All that is reserved.
    pub range: Range<u64>,
    segment_map: u64,
    segment_bits: u32,
}

/// What all kinds of `CodeBlob` have.
pub struct Header {
    pub address: u64,
    pub name: String,
    pub code: Range<u64>,
    /// In bytes, with the return address. 0 if it has none that is fixed.
    pub frame_size: u32,
    /// The address at which the prologue ends.
    pub frame_complete: u64,
    /// That its block is in use, and its name. A free block may lose its end and keep its header.
    pub witnesses: [Witness; 2],
}
