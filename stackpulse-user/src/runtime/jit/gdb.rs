//! GDB's JIT interface: a list of ELF files in the process's memory, at `__jit_debug_descriptor`.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::index::{Action, Change, Code};
use super::per_file::PerFile;
use crate::elf::{Elf, number};
use crate::model::{ElfAddress, LoadBias};
use crate::runtime::target::Target;
use crate::symbolize::CodeFile;
use crate::sys::budget::{self, Use};
use crate::unwind::Table;

const MAX_OBJECTS: usize = 1 << 16;
/// Of all the objects of a process.
const MAX_BYTES: u64 = 256 << 20;
/// How much of the newest object is compared at each look: a freed one's address is often used again.
const COMPARED: u64 = 16 << 10;

/// The ELF address of each file's descriptor, if it has one.
pub type Descriptors = PerFile<Option<ElfAddress>>;

/// The address and the length of an object.
type Place = (u64, u64);

#[derive(Clone)]
struct Object {
    checksum: u32,
    code: Vec<Range<u64>>,
}

/// A descriptor. A process may hold several compilers, each with its own.
#[derive(Clone)]
struct List {
    address: u64,
    word: usize,
    /// The descriptor at the last look, and the checksum of its first object.
    seen: (Vec<u8>, u32),
    objects: FxHashMap<Place, Object>,
}

#[derive(Clone)]
pub struct Gdb {
    descriptors: Descriptors,
    /// Files that were not searched yet, with their biases.
    files: Vec<(Weak<CodeFile>, LoadBias)>,
    lists: Vec<List>,
    /// How many objects could not be used.
    pub skipped: u64,
}

impl Gdb {
    pub fn new(descriptors: Descriptors) -> Self {
        Self { descriptors, files: Vec::new(), lists: Vec::new(), skipped: 0 }
    }

    pub fn mapped(&mut self, file: &Arc<CodeFile>, bias: LoadBias) {
        let file = Arc::downgrade(file);
        self.files.retain(|(other, _)| other.strong_count() > 0 && !other.ptr_eq(&file));
        self.files.push((file, bias));
    }

    /// Searches the new files. Returns whether one had a descriptor.
    pub fn search(&mut self) -> bool {
        let count = self.lists.len();
        for (file, bias) in self.files.drain(..) {
            let list = file.upgrade().and_then(|file| {
                let elf = file.elf.as_ref()?;
                let find = || elf.addresses_of(["__jit_debug_descriptor"])[0];
                let address = bias.to_runtime(self.descriptors.get(&file, find)?).0;
                let word = elf.abi?.word() as usize;
                Some(List { address, word, seen: <_>::default(), objects: <_>::default() })
            });
            let is_new = |new: &List| self.lists.iter().all(|list| list.address != new.address);
            let list = list.filter(is_new);
            self.lists.extend(list);
        }
        self.lists.len() > count
    }

    /// Adds what has changed, which was after `time_ns`.
    pub fn read(&mut self, target: &dyn Target, time_ns: u64, changes: &mut VecDeque<Change>) {
        for list in &mut self.lists {
            let mut change = |range: &Range<u64>, action: Action| {
                changes.push_back(Change {
                    time_ns,
                    is_exact: false,
                    range: range.clone(),
                    action,
                });
            };
            self.skipped += list.read(target, &mut change).unwrap_or(0);
        }
    }
}

impl List {
    /// Returns how many objects were unusable.
    fn read(
        &mut self,
        target: &dyn Target,
        change: &mut dyn FnMut(&Range<u64>, Action),
    ) -> Option<u64> {
        // `{ u32 version; u32 action; *relevant; *first }`
        let descriptor = target.read(self.address, 8 + 2 * self.word);
        let first = number(&descriptor, 8 + self.word, self.word)?;
        let newest = self.entry(target, first).map(|(place, _)| place);
        let seen = (descriptor, newest.map_or(0, |place| checksum(target, place)));
        if std::mem::replace(&mut self.seen, seen) == self.seen {
            return None;
        }

        let entries =
            std::iter::successors(self.entry(target, first), |it| self.entry(target, it.1));
        let places: Vec<Place> = entries.take(MAX_OBJECTS).map(|(place, _)| place).collect();
        let (mut old, mut loads) = (std::mem::take(&mut self.objects), Vec::new());
        let (mut skipped, mut bytes) = (0, 0_u64);
        // New entries go to the front, so once one is unchanged, so are all known ones behind it.
        let mut is_settled = false;
        for place in places {
            if self.objects.contains_key(&place) {
                break;
            }
            bytes = bytes.saturating_add(place.1);
            let known = old.get(&place);
            is_settled =
                is_settled || known.is_some_and(|it| it.checksum == checksum(target, place));
            let object = is_settled.then(|| old.remove(&place)).flatten().unwrap_or_else(|| {
                let has_room =
                    bytes <= MAX_BYTES && budget::grants(Use::JitNames, place.1 as usize);
                let loaded = has_room.then(|| load(target, place)).flatten();
                skipped += u64::from(loaded.is_none());
                let code = loaded.as_ref().map(|(code, _)| code.clone()).unwrap_or_default();
                loads.extend(loaded);
                Object { checksum: checksum(target, place), code }
            });
            self.objects.insert(place, object);
        }
        old.values()
            .flat_map(|object| &object.code)
            .for_each(|range| change(range, Action::Unload));
        for (ranges, code) in loads.iter().rev() {
            for range in ranges {
                change(range, Action::Load { code: code.clone(), start: range.start });
            }
        }
        Some(skipped)
    }

    /// The object of `{ *next; *previous; *object; u64 size }`, and the next entry.
    fn entry(&self, target: &dyn Target, address: u64) -> Option<(Place, u64)> {
        let bytes = target.read(Some(address).filter(|&address| address != 0)?, 4 * self.word);
        let field = |index: usize| number(&bytes, index * self.word, self.word);
        Some(((field(2)?, field(3)?), field(0)?))
    }
}

fn checksum(target: &dyn Target, (address, len): Place) -> u32 {
    crc32fast::hash(&target.read(address, len.min(COMPARED) as usize))
}

/// An object, and the addresses of its code.
fn load(target: &dyn Target, (address, len): Place) -> Option<(Vec<Range<u64>>, Code)> {
    let elf = Arc::new(Elf::from_bytes(target.read(address, len as usize)).ok()?);
    let sections = elf.sections.iter().filter(|section| section.is_code() && section.size > 0);
    let ranges = sections.filter_map(|it| Some(it.address.0..it.address.checked_add(it.size)?.0));
    let file =
        CodeFile { elf: Some(elf.clone()), path: "[jit]".into(), build_id: None, root: None };
    Some((ranges.collect(), Code::Object(Arc::new((Arc::new(file), Table::new(elf.clone())?)))))
}
