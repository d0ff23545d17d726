//! The labels of `runtime/pprof`, as [`stackpulse_common::runtime::go`] describes them. BPF reads
//! those of a goroutine on a thread, and this those of a parked one.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use stackpulse_common::FromBytes;
use stackpulse_common::runtime::go::{MAX_LABELS, MAX_TEXT, Text, map};

use crate::elf::Elf;
use crate::model::{LabelSet, LoadBias, RuntimeAddress};
use crate::runtime::interface::Label;
use crate::runtime::memory::Memory;
use crate::sys::worker::{Caller, Calls, Unready};

/// Stands for a text that is neither in memory nor in the program's file.
const UNREADABLE: &str = "[unreadable]";
/// Beyond this many we start afresh.
const MAX_CONSTANTS: usize = 1 << 12;

/// Makes labels of what BPF has copied.
pub struct Copied {
    /// The texts that it could not, from the program's file, by their addresses and lengths.
    constants: FxHashMap<(u64, u32), Arc<str>>,
    reads: Calls<(u64, u32), Option<Vec<u8>>>,
}

impl Copied {
    pub fn new(caller: Caller) -> Self {
        Self { constants: FxHashMap::default(), reads: Calls::new(caller) }
    }

    pub fn add(
        &mut self,
        mut bytes: &[u8],
        program: (&Arc<Elf>, LoadBias),
        out: &mut Vec<Label>,
    ) -> Result<(), Unready> {
        if self.constants.len() >= MAX_CONSTANTS {
            self.constants.clear();
        }
        while let Some([key, value]) = <[Text; 2]>::take(&mut bytes) {
            out.push((self.text(&key, program)?, self.text(&value, program)?));
        }
        Ok(())
    }

    fn text(
        &mut self,
        text: &Text,
        (elf, bias): (&Arc<Elf>, LoadBias),
    ) -> Result<Arc<str>, Unready> {
        let (key, len) = ((text.address, text.len), u64::from(text.len).min(MAX_TEXT));
        if text.is_read != 0 || len == 0 {
            return Ok(String::from_utf8_lossy(&text.bytes[..len as usize]).into());
        }
        if let Some(known) = self.constants.get(&key) {
            return Ok(known.clone());
        }
        let (file, address) = (elf.clone(), bias.to_elf(RuntimeAddress(text.address)));
        let is_constant = elf.loads().any(|it| it.holds(address) && !it.is_writable);
        let read = move || file.loaded(address, len).ok();
        let bytes = if is_constant { self.reads.get(key, elf.lane(), read)? } else { None };
        let text = bytes.as_deref().map_or(UNREADABLE.into(), String::from_utf8_lossy);
        Ok(self.constants.entry(key).or_insert(text.into()).clone())
    }
}

/// Those of a parked goroutine. `set` is the value of `g.labels`.
pub fn read(memory: &Memory<'_>, set: u64) -> Option<LabelSet> {
    let text = |address: u64| {
        let len = memory.u64(address.wrapping_add(8))?.min(MAX_TEXT);
        let bytes = memory.bytes(memory.u64(address)?, len as usize)?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    };
    let first = memory.u64(set)?;
    let pairs = match memory.u64(first) {
        None | Some(0) => Vec::new(),
        Some(..map::MAX_COUNT) => of_map(memory, first)?,
        Some(_) => {
            let indices = 0..memory.u64(set.wrapping_add(8))?.min(MAX_LABELS);
            indices.map(|index| [0, 16].map(|at| first.wrapping_add(32 * index + at))).collect()
        }
    };
    let pairs = pairs.into_iter().take(MAX_LABELS as usize);
    pairs.map(|[key, value]| text(key).zip(text(value))).collect()
}

/// The address of each key and of its value.
fn of_map(memory: &Memory<'_>, header: u64) -> Option<Vec<[u64; 2]>> {
    let first = memory.u64(header.wrapping_add(map::BUCKETS))?;
    let count = 1 << (memory.u8(header.wrapping_add(map::LOG_BUCKETS))? & 7);
    let overflow = |it: &u64| memory.u64(it.wrapping_add(map::OVERFLOW)).filter(|&next| next != 0);
    let chain =
        |index| std::iter::successors(Some(first.wrapping_add(index * map::BUCKET)), overflow);
    let mut pairs = Vec::new();
    for bucket in (0..count).flat_map(chain).take(map::MAX_BUCKETS as usize) {
        let used =
            (0..).zip(memory.u64(bucket)?.to_le_bytes()).filter(|it| it.1 >= map::LEAST_USED);
        let places =
            |slot: u64| [map::KEYS, map::VALUES].map(|at| bucket.wrapping_add(at + 16 * slot));
        pairs.extend(used.map(|(slot, _)| places(slot)));
    }
    Some(pairs)
}
