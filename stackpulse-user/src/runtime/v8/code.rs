//! The code that V8 has generated around an address.
//!
//! A closure's own pointer to its code is of no use: a frame may run older code, or code that was
//! made for one loop. So the code is found from the address, by the header before its instructions.

use std::sync::Arc;

use stackpulse_common::runtime::v8::{CODE_LEAD, is_object};

use super::build::Build;
use super::call_sites::{self, CallSites};
use super::function::Function;
use super::heap::Heap;
use super::positions::{Position, PositionTable, Stretches};
use super::safepoints::call_before_exit;
use crate::elf::number;
use crate::model::Tier;

pub const PAGE: u64 = 4096;
/// Of instructions and metadata.
const MAX_LEN: u64 = 1 << 20;
const HEADER_ALIGNMENT: usize = 16;
const KIND_MASK: u32 = 15;
/// In the deoptimization data, from the index of the literals:
/// <https://github.com/v8/v8/blob/main/src/objects/deoptimization-data.h>.
const OWN_FUNCTION: u64 = 4;
const INLINING_POSITIONS: u64 = 5;
const EXITS_START: u64 = 6;
/// Each entry is three small integers, of which the second is the start of its translation.
const ENTRIES: u64 = 9;
/// In the same data, from its start. The inlined functions are the first literals.
const TRANSLATIONS: u64 = 0;
const INLINED_COUNT: u64 = 1;

/// What a header says, before its code is known to be the one that a sample was in.
#[derive(Clone, Copy)]
pub struct Header {
    pub start: u64,
    len: u64,
    kind: u32,
    /// The object that has the fields.
    object: u64,
}

impl Header {
    /// The nearest one before `pc`, if its code holds that address.
    pub fn find(heap: &Heap<'_>, pc: u64) -> Option<Self> {
        let (layout, version) = (heap.layout, &heap.layout.version);
        let is_header =
            |map: u64| is_object(map) && heap.type_by_map(map) == Some(layout.types.code_header);
        let pages = (pc.saturating_sub(MAX_LEN) / PAGE..=pc / PAGE).rev().map(|page| page * PAGE);
        let mut pages =
            pages.map_while(|page| Some((page, heap.memory.bytes(page, PAGE as usize)?)));
        let address = pages.find_map(|(page, bytes)| {
            let mut offsets = (0..(pc - page).min(PAGE) as usize).step_by(HEADER_ALIGNMENT);
            let offset =
                offsets.rfind(|&offset| number(&bytes, offset, 8).is_some_and(is_header))?;
            Some(page + offset as u64)
        })?;
        let object = if version.has_fields_in_header {
            address + 1
        } else {
            heap.checked(heap.word(address + 1, 8)?, layout.types.code)?
        };
        let (start, len) =
            (address + layout.code_header_len, heap.u32(object, version.code_len)?.into());
        let kind = heap.u32(object, version.code_flags)? & KIND_MASK;
        (len <= MAX_LEN && pc.wrapping_sub(start) < len).then_some(Self {
            start,
            len,
            kind,
            object,
        })
    }

    /// `None` for code that is not a function's.
    pub fn tier(&self, heap: &Heap<'_>) -> Option<Tier> {
        let index = self.kind.checked_sub(heap.layout.baseline_kind)?;
        [Tier::Baseline, Tier::Midtier, Tier::Optimized].get(index as usize).copied()
    }

    fn data(&self, heap: &Heap<'_>) -> Option<u64> {
        heap.word(self.object, heap.layout.version.code_deoptimization)
    }

    fn deoptimization_item(&self, heap: &Heap<'_>, index: u64) -> Option<u64> {
        heap.item(self.data(heap)?, heap.layout.version.literals + index)
    }

    fn call_sites(
        &self,
        heap: &Heap<'_>,
        mut read_function: impl FnMut(u64) -> Option<Arc<Function>>,
    ) -> Option<(CallSites, Vec<Arc<Function>>)> {
        let (data, literals) = (self.data(heap)?, self.deoptimization_item(heap, 0)?);
        let entries = heap.items_from(data, heap.layout.version.literals + ENTRIES)?;
        let start = |entry: &[u8; 24]| Some(number(entry, 12, 4)? as u32);
        let sites = CallSites {
            translations: heap.byte_array(heap.item(data, TRANSLATIONS)?)?,
            starts: entries.as_chunks().0.iter().map(start).collect::<Option<_>>()?,
        };
        let inlined = 0..heap.item(data, INLINED_COUNT)? >> 32;
        let inlined = inlined.map(|index| read_function(heap.item(literals, index)?));
        Some((sites, inlined.collect::<Option<_>>()?))
    }

    /// Whether it is that of `code`, which was read earlier.
    pub fn is_still(&self, heap: &Heap<'_>, code: &Code, function: Option<&Function>) -> bool {
        code.function().map(|it| it.key) == function.map(|it| it.key)
            && heap.memory.bytes(self.start, self.len as usize).as_ref() == Some(&code.instructions)
    }

    /// The function of the code. Baseline code does not point to it, so it is one of `candidates`.
    pub fn shared(
        &self,
        heap: &Heap<'_>,
        mut candidates: impl Iterator<Item = u64>,
    ) -> Option<u64> {
        if self.tier(heap)? == Tier::Baseline {
            let bytecode = heap.bytecode_in(self.data(heap)?)?;
            return candidates.find(|&shared| heap.bytecode_of(shared) == Some(bytecode));
        }
        // From Node 24 on, it is in a wrapper.
        let (own, shared) =
            (self.deoptimization_item(heap, OWN_FUNCTION)?, heap.layout.types.shared);
        heap.checked(own, shared).or_else(|| heap.checked(heap.word(own, 8)?, shared))
    }
}

pub enum Kind {
    Baseline(Arc<Function>, Stretches),
    Optimized(Arc<Function>, Optimized),
    RegExp,
    Stub,
    /// A page that is not in V8's heap. WebAssembly's are such.
    Headerless,
}

pub struct Optimized {
    tier: Tier,
    positions: PositionTable,
    /// Each inlined call: its callee, and its own position.
    calls: Vec<(Arc<Function>, Position)>,
    /// In place of `positions`, with the functions that they refer to.
    call_sites: Option<(CallSites, Vec<Arc<Function>>)>,
    exits_start: u64,
    /// It starts with the table of safepoints.
    metadata: Vec<u8>,
}

pub struct Code {
    pub start: u64,
    pub instructions: Vec<u8>,
    pub kind: Kind,
}

/// The functions that run at one instruction, the innermost first.
pub type Inlined<'a> = Vec<(&'a Function, Position)>;

impl Code {
    pub fn headerless(heap: &Heap<'_>, pc: u64) -> Option<Self> {
        let start = pc - pc % PAGE;
        let mut instructions = heap.memory.bytes(start, PAGE as usize)?;
        // Enough to follow the last instructions to a prologue's or an epilogue's end.
        instructions.extend(heap.memory.bytes(start.checked_add(PAGE)?, 128).unwrap_or_default());
        Some(Self { start, instructions, kind: Kind::Headerless })
    }

    /// `function` is that of the header, if it has a tier, and `read_function` reads any other.
    pub fn read(
        heap: &Heap<'_>,
        header: Header,
        function: Option<Arc<Function>>,
        mut read_function: impl FnMut(u64) -> Option<Arc<Function>>,
    ) -> Option<Self> {
        let (layout, Header { start, len, object, .. }) = (heap.layout, header);
        let table = || heap.byte_array(heap.word(object, layout.version.code_positions)?);
        let kind = match function.zip(header.tier(heap)) {
            None if header.kind == layout.version.regexp_kind => Kind::RegExp,
            None => Kind::Stub,
            Some((function, Tier::Baseline)) => {
                let bytecode = heap.bytecode_in(header.data(heap)?)?;
                let bytecode = heap.bytes_from(bytecode, layout.bytecode_start)?;
                Kind::Baseline(function, Stretches { lengths: table()?, bytecode })
            }
            Some((function, tier)) => {
                let item = |index| header.deoptimization_item(heap, index);
                let (literals, entries) = (item(0)?, heap.byte_array(item(INLINING_POSITIONS)?)?);
                let call = |entry: &[u8; 16]| {
                    let callee = match u32::try_from(number(entry, 8, 4)? as i32) {
                        Ok(index) => read_function(heap.item(literals, index.into())?)?,
                        Err(_) => function.clone(),
                    };
                    Some((callee, Position(number(entry, 0, 8)?)))
                };
                let metadata_len = u64::from(heap.u32(object, layout.version.code_len + 4)?);
                let calls = entries.as_chunks().0.iter().map(call).collect::<Option<_>>()?;
                let has_call_sites =
                    tier == Tier::Midtier && layout.version.number == call_sites::VERSION;
                let optimized = Optimized {
                    tier,
                    positions: PositionTable {
                        bytes: table()?,
                        has_flags: layout.version.has_position_flags,
                    },
                    calls,
                    call_sites: has_call_sites
                        .then(|| header.call_sites(heap, read_function))
                        .flatten(),
                    exits_start: item(EXITS_START)? >> 32,
                    metadata: heap.memory.bytes(start + len, metadata_len.min(MAX_LEN) as usize)?,
                };
                Kind::Optimized(function, optimized)
            }
        };
        Some(Self { start, instructions: heap.memory.bytes(start, len as usize)?, kind })
    }

    pub fn end(&self) -> u64 {
        let len = self.instructions.len() as u64;
        self.start + if matches!(self.kind, Kind::Headerless) { PAGE } else { len }
    }

    /// Roughly. Its tables are smaller than its instructions.
    pub fn bytes(&self) -> usize {
        let calls = if let Kind::Optimized(_, it) = &self.kind {
            let sites = it.call_sites.as_ref().map_or(0, |(sites, _)| sites.bytes());
            size_of_val(&it.calls[..]) + sites
        } else {
            0
        };
        size_of::<Self>() + calls + 3 * self.instructions.len() / 2
    }

    pub fn function(&self) -> Option<&Arc<Function>> {
        match &self.kind {
            Kind::Baseline(function, _) | Kind::Optimized(function, _) => Some(function),
            Kind::RegExp | Kind::Stub | Kind::Headerless => None,
        }
    }

    /// The tier of a function's code, and what runs at `offset`. Nothing, if that cannot be told.
    pub fn at(&self, offset: u64, is_return: bool, build: &Build) -> Option<(Tier, Inlined<'_>)> {
        match &self.kind {
            Kind::Baseline(function, stretches) => {
                let offset = offset.saturating_sub(is_return.into());
                let offset = stretches.bytecode_offset(offset, &build.bytecode_sizes);
                let position = offset.map(|offset| function.positions.at(offset));
                Some((Tier::Baseline, vec![(&**function, position.unwrap_or_default())]))
            }
            Kind::Optimized(function, code) => {
                Some((code.tier, code.at(function, offset, is_return).unwrap_or_default()))
            }
            Kind::RegExp | Kind::Stub | Kind::Headerless => None,
        }
    }
}

/// Whether `instructions` have, around `offset`, the bytes of an `Activation::code`.
pub fn has_bytes(instructions: &[u8], offset: u64, bytes: u64) -> bool {
    let own = |index: u64| instructions.get((offset + index).checked_sub(CODE_LEAD)? as usize);
    (0..).zip(bytes.to_le_bytes()).all(|(index, byte)| own(index).is_none_or(|&own| own == byte))
}

impl Optimized {
    fn at<'a>(&'a self, own: &'a Function, offset: u64, is_return: bool) -> Option<Inlined<'a>> {
        if is_return && self.positions.bytes.is_empty() {
            let alone = || self.calls.is_empty().then(|| vec![(own, Position::default())]);
            return self.at_call_site(own, offset).or_else(alone);
        }
        let is_exit = self.exits_start > 0 && offset >= self.exits_start;
        let mut position = match (is_exit, is_return) {
            (true, true) => {
                self.positions.at(call_before_exit(&self.metadata, self.exits_start, offset)? - 1)
            }
            (true, false) => Position::default(),
            (false, _) => self.positions.at(offset.saturating_sub(is_return.into())),
        };
        let mut inlined = Vec::new();
        while let Some(index) = position.inlining() {
            let (callee, call) =
                self.calls.get(index).filter(|_| inlined.len() < self.calls.len())?;
            inlined.push((&**callee, position));
            position = *call;
        }
        inlined.push((own, position));
        Some(inlined)
    }

    fn at_call_site<'a>(&'a self, own: &'a Function, offset: u64) -> Option<Inlined<'a>> {
        let (sites, inlined) = self.call_sites.as_ref()?;
        let frames = sites.frames(&self.metadata, offset)?;
        let frames = frames.iter().enumerate().rev().map(|(depth, frame)| {
            let function = if depth == 0 { own } else { inlined.get(frame.literal)? };
            let position = frame.bytecode_offset.map(|offset| function.positions.at(offset));
            Some((function, position.unwrap_or_default()))
        });
        frames.collect()
    }
}
