//! A file's code that its process has replaced by a copy at the same address, as programs do to get
//! huge pages: <https://github.com/llvm/llvm-project/blob/main/bolt/runtime/hugify.cpp>.
//!
//! The copy looks like generated code that has taken the place of an unloaded library. So a page
//! counts as the file's only once it has been compared with the file.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::host::{LastRoot, MappedRegion, Snapshot, System};
use super::module::{Content, Module};
use super::modules::Modules;
use crate::elf::Elf;
use crate::model::{LoadBias, Region, RuntimeAddress};
use crate::process::{Class, Mapping, Mappings};
use crate::runtime::interface::ThreadIds;
use crate::runtime::target::Target;
use crate::sys::worker::{Caller, Lane, Pending, Task};

const PAGE: u64 = 4096;
/// How much is read at once.
const CHUNK: u64 = 16 * PAGE;
/// For how many samples we look again at memory that is still being filled.
const MAX_ATTEMPTS: u16 = 256;
const MAX_CANDIDATES: usize = 256;

type Addresses = Range<RuntimeAddress>;

#[derive(Default)]
pub struct MovedCode {
    /// Where the code of some files was, or would be.
    candidates: Vec<Mapping<Content>>,
    /// The [`Snapshot::neighbours`] that have not been made into candidates yet.
    neighbours: Vec<Region>,
    /// The thread that has told of either, and when.
    told: (u32, u64),
    attempts: u16,
    /// For each candidate.
    comparing: Option<Task<Vec<Comparison>>>,
    proven: Vec<Addresses>,
}

/// What [`MovedCode::prove`] works with.
pub struct Tools<'a> {
    pub modules: &'a mut Modules,
    pub system: &'a Arc<dyn System>,
    pub caller: &'a Caller,
}

impl MovedCode {
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.candidates.is_empty() && self.neighbours.is_empty()
    }

    /// Whether the code at `address` has proved to be a copy of a file's.
    pub fn is_copy(&self, address: RuntimeAddress) -> bool {
        self.proven.iter().any(|copy| copy.contains(&address))
    }

    pub fn fork(&self, pid: u32) -> Self {
        let Self { candidates, neighbours, proven, .. } = self;
        let (candidates, neighbours) = (candidates.clone(), neighbours.clone());
        let told = (pid, self.told.1);
        Self { candidates, neighbours, told, attempts: 0, comparing: None, proven: proven.clone() }
    }

    /// `old` are the mappings before the new one. Returns whether it takes the place of a file that is
    /// not open, which only a scan can lead back to.
    pub fn mapped(
        &mut self,
        new: MappedRegion<'_>,
        content: &Content,
        old: &Mappings<Content>,
    ) -> bool {
        let (&Region { start, end, .. }, mut needs_scan) = (new.region, false);
        self.proven.retain(|copy| copy.end <= start || copy.start >= end);
        if content.is_generated() {
            for replaced in old.within(start..end) {
                if let Content::File { module, bias } = &replaced.content {
                    self.add(module, *bias, replaced.start..replaced.end);
                    self.told = (new.tid, new.time_ns);
                    needs_scan |= module.unopened.is_some();
                }
            }
        }
        needs_scan
    }

    /// `mappings` are those of the snapshot. They keep what was proven of the `old` ones, if those
    /// can be trusted.
    pub fn scanned(
        &mut self,
        now: Snapshot,
        old: Option<&Mappings<Content>>,
        mappings: &mut Mappings<Content>,
    ) {
        match old {
            Some(old) => {
                let copies = self.proven.iter().flat_map(|range| old.within(range.clone()));
                copies.for_each(|copy| replace_generated(mappings, &copy));
            }
            None => self.proven.clear(),
        }
        let has_generated = mappings.contents().any(Content::is_generated);
        let mut neighbours = now.neighbours;
        neighbours.retain(|region| has_generated && Class::of(region) == Class::File);
        neighbours.truncate(MAX_CANDIDATES);
        (self.neighbours, self.told) = (neighbours, (now.living, now.time_ns));
    }

    /// Notes the part of a file's code that lies `within` these addresses.
    fn add(&mut self, module: &Rc<Module>, bias: LoadBias, within: Addresses) {
        let segments = module.loaded.file.elf.iter().flat_map(|elf| elf.loads());
        for segment in segments.filter(|segment| segment.is_executable) {
            let start = bias.to_runtime(segment.address);
            let (start, end) = (start.max(within.start), within.end.min(start + segment.file_size));
            let content = Content::File { module: module.clone(), bias };
            let candidate = Mapping { start, end, since_ns: 0, content };
            if start < end && !self.candidates.contains(&candidate) {
                self.candidates.drain(..self.candidates.len().saturating_sub(MAX_CANDIDATES));
                self.candidates.push(candidate);
                (self.attempts, self.comparing) = (0, None);
            }
        }
    }

    fn load_neighbours(
        &mut self,
        modules: &mut Modules,
        root: &mut LastRoot,
    ) -> Result<(), Pending> {
        while let Some(region) = self.neighbours.last().cloned() {
            let (tid, time_ns) = self.told;
            if let Ok(module) =
                modules.module(MappedRegion { region: &region, tid, time_ns }, root)?
                && let Some(elf) = &module.loaded.file.elf
            {
                for bias in elf.biases(region.start, region.offset, region.size()) {
                    self.add(&module, bias, RuntimeAddress(0)..region.start);
                }
            }
            self.neighbours.pop();
        }
        Ok(())
    }

    /// Gives `mappings` the pages that prove to be a file's, and returns those files. It is called
    /// for a sample, since memory can be executable before it is filled.
    pub fn prove(
        &mut self,
        Tools { modules, system, caller }: Tools<'_>,
        (pid, root): (u32, &mut LastRoot),
        mappings: &mut Rc<Mappings<Content>>,
    ) -> Result<Vec<(ThreadIds, Content)>, Pending> {
        self.load_neighbours(modules, root)?;
        let by = ThreadIds { pid, tid: self.told.0 };
        let result = Caller::collect(&mut self.comparing).transpose().unwrap_or_else(|| {
            let job = self.job(system.clone(), by, mappings);
            caller.call(&mut self.comparing, Lane::Process(pid), job)
        });
        let comparisons = result.or_else(|unready| unready.give_up().map(|()| Vec::new()))?;
        (self.attempts, self.comparing) = (self.attempts + 1, None);

        let mut files = Vec::new();
        for (candidate, found) in std::mem::take(&mut self.candidates).into_iter().zip(comparisons)
        {
            files.extend((!found.equal.is_empty()).then(|| (by, candidate.content.clone())));
            for Range { start, end } in found.equal {
                let copy = Mapping { start, end, ..candidate.clone() };
                replace_generated(Rc::make_mut(mappings), &copy);
                self.proven.push(start..end);
            }
            if found.is_unfilled && self.attempts < MAX_ATTEMPTS {
                self.candidates.push(candidate);
            }
        }
        Ok(files)
    }

    fn job(
        &self,
        system: Arc<dyn System>,
        by: ThreadIds,
        mappings: &Mappings<Content>,
    ) -> impl FnOnce() -> Vec<Comparison> + use<> {
        let describe = |candidate: &Mapping<Content>| {
            let Content::File { module, bias } = &candidate.content else { return None };
            let parts = generated(mappings, candidate).map(|part| part.start..part.end);
            Some((module.loaded.file.elf.clone()?, *bias, parts.collect::<Vec<_>>()))
        };
        let candidates: Vec<_> = self.candidates.iter().map(describe).collect();
        move || {
            let Ok(target) = system.target(by.pid, by.tid) else { return Vec::new() };
            let compare = |candidate: Option<(Arc<Elf>, LoadBias, Vec<Addresses>)>| {
                let mut comparison = Comparison::default();
                if let Some((elf, bias, parts)) = candidate {
                    parts.into_iter().for_each(|part| comparison.add(&*target, (&elf, bias), part));
                }
                comparison
            };
            candidates.into_iter().map(compare).collect()
        }
    }
}

fn generated<'a>(
    mappings: &'a Mappings<Content>,
    within: &Mapping<Content>,
) -> impl Iterator<Item = Mapping<Content>> + use<'a> {
    mappings.within(within.start..within.end).filter(|mapping| mapping.content.is_generated())
}

fn replace_generated(mappings: &mut Mappings<Content>, copy: &Mapping<Content>) {
    for part in generated(mappings, copy).collect::<Vec<_>>() {
        mappings.insert(Mapping { content: copy.content.clone(), ..part });
    }
}

#[derive(Default)]
struct Comparison {
    equal: Vec<Addresses>,
    /// It has stopped at a page that holds nothing yet.
    is_unfilled: bool,
}

impl Comparison {
    fn add(&mut self, target: &dyn Target, (elf, bias): (&Elf, LoadBias), part: Addresses) {
        // Each run of equal pages, and whether it has more than padding, which proves nothing.
        let mut runs: Vec<(Addresses, bool)> = Vec::new();
        let mut at = part.start;
        'chunks: while at < part.end {
            let len = (part.end - at).min(CHUNK - at.0 % CHUNK);
            let memory = target.read(at.0, len as usize);
            let file = elf.loaded(bias.to_elf(at), len).unwrap_or_default();
            if memory.len() != file.len() || file.is_empty() {
                break;
            }
            let (mut memory, mut file) = (&memory[..], &file[..]);
            while !file.is_empty() {
                let len = file.len().min((PAGE - at.0 % PAGE) as usize);
                let (page, original, end) = (&memory[..len], &file[..len], at + len as u64);
                let has_code = page[1..] != page[..len - 1];
                match runs.last_mut() {
                    _ if page != original && !has_code && page[0] == 0 => {
                        self.is_unfilled = true;
                        break 'chunks;
                    }
                    _ if page != original => {}
                    Some((run, proves)) if run.end == at => {
                        (run.end, *proves) = (end, *proves || has_code);
                    }
                    _ => runs.push((at..end, has_code)),
                }
                (memory, file, at) = (&memory[len..], &file[len..], end);
            }
        }
        self.equal.extend(runs.into_iter().filter_map(|(run, proves)| proves.then_some(run)));
    }
}
