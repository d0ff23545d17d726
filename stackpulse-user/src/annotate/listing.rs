//! Puts a profile's samples on the instructions of the functions that they fell in.

use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::code_search::{NotFound, Search};
use super::disassembly::Disassembly;
use super::sources::{PathMapping, SourceText, Sources};
use crate::model::{ElfAddress, Image, Language};
use crate::profile::{Function, Kind, Line, Location, Profile, Total};
use crate::symbolize::debuginfod::{Artifact, Client};
use crate::symbolize::{DebugFiles, has_dwarf};

/// How many files stay open, and how many functions decoded.
const MAX_BINARIES: usize = 16;
const MAX_DECODED: usize = 64;

/// Where code and sources come from, and how code is written.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub symbol_dirs: Vec<PathBuf>,
    pub source_dirs: Vec<PathBuf>,
    pub mappings: Vec<PathMapping>,
    pub debuginfod: bool,
    pub is_intel: bool,
}

/// One function of a file. A function of the source has one for each copy, and for each that it is
/// inlined into.
pub struct Listing {
    /// The function that holds the code.
    pub name: Arc<str>,
    /// Indexes the profile's images.
    pub image: u32,
    pub code: Rc<Disassembly>,
    /// For each instruction: the samples at it, and those in what it calls too.
    pub shares: Vec<[Total; 2]>,
    /// The same for all of them.
    pub own: Total,
    pub total: Total,
    /// The index of the instruction at each of the profile's locations in it.
    pub places: Vec<(u32, usize)>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Unlisted {
    #[error(transparent)]
    NotFound(#[from] NotFound),
    #[error("cannot show the code of {0}: {1}")]
    Unreadable(Arc<str>, String),
    #[error("its machine code was made at run time, and a recording does not keep that")]
    Generated,
}

impl Unlisted {
    /// Without the places and the cure.
    pub fn briefly(&self) -> String {
        if let Self::NotFound(it) = self { it.problem.clone() } else { self.to_string() }
    }
}

/// It keeps the files that it has read.
pub struct Annotator {
    debug_files: Arc<DebugFiles>,
    client: Option<Client>,
    is_intel: bool,
    sources: Sources,
    binaries: FxHashMap<Image, Result<Binary, Unlisted>>,
    decoded: FxHashMap<Part, Rc<Disassembly>>,
}

type Part = (Image, Range<ElfAddress>);
/// The profile's locations in each part, with their addresses in its file.
type Parts = FxHashMap<(u32, Range<ElfAddress>), Vec<(u32, ElfAddress)>>;

impl Annotator {
    pub fn new(settings: &Settings) -> Self {
        Self {
            debug_files: Arc::new(DebugFiles::new(&settings.symbol_dirs)),
            client: settings.debuginfod.then(Client::from_environment).flatten(),
            is_intel: settings.is_intel,
            sources: Sources::new(&settings.source_dirs, &settings.mappings),
            binaries: FxHashMap::default(),
            decoded: FxHashMap::default(),
        }
    }

    /// A source file of one of the profile's images. `last` is the highest line that has code.
    pub fn source(
        &mut self,
        profile: &Profile,
        image: Option<u32>,
        path: &Arc<str>,
        last: u32,
    ) -> SourceText {
        let image = image.map(|image| &profile.images[image as usize]);
        self.sources.text(profile, image, (path, last), self.client.as_mut())
    }

    /// The listings that hold the lines which `is_wanted`, with the samples of those alone, the
    /// heaviest first. Only `limit` are decoded. Also returns how many more there are, and why others are missing.
    pub fn listings(
        &mut self,
        profile: &Profile,
        is_wanted: impl Fn(&Line) -> bool,
        limit: usize,
    ) -> (Vec<Listing>, usize, Vec<Unlisted>) {
        let at_locations = rank_locations(profile);
        let wanted = (0..).zip(&profile.locations).filter(|&(index, location)| {
            at_locations[index as usize][1].samples > 0 && location.lines.iter().any(&is_wanted)
        });
        let (parts, mut problems) = self.group(profile, wanted, &at_locations);
        let mut parts: Vec<_> = parts.into_iter().collect();
        let part_at: FxHashMap<u32, usize> = (parts.iter().enumerate())
            .flat_map(|(part, (_, places))| places.iter().map(move |it| (it.0, part)))
            .collect();
        let mut rows = rank_code(profile, |location| part_at.get(&location).copied());
        rows.sort_by_key(|(part, [own, total])| {
            (!own.weight, !total.weight, parts[*part].0.1.start)
        });
        let (mut listings, left_out) = (Vec::new(), rows.len().saturating_sub(limit));
        for (part, [own, total]) in rows.into_iter().take(limit) {
            let ((image, range), places) =
                (parts[part].0.clone(), std::mem::take(&mut parts[part].1));
            let first = &profile.locations[places[0].0 as usize];
            let Function { name, kind, .. } = profile.function(&first.lines[0]).clone();
            match self.disassemble(profile, image, kind, range) {
                Ok(code) => {
                    let indexed = places.iter().filter_map(|it| Some((it.0, code.index_of(it.1)?)));
                    let places: Vec<(u32, usize)> = indexed.collect();
                    let mut shares = vec![[Total::default(); 2]; code.instructions.len()];
                    for &(location, index) in &places {
                        shares[index][0] += at_locations[location as usize][0];
                        shares[index][1] += at_locations[location as usize][1];
                    }
                    listings.push(Listing { name, image, code, shares, own, total, places });
                }
                Err(problem) => problems.push(Unlisted::Unreadable(name, problem)),
            }
        }
        (listings, left_out, problems)
    }

    /// Also returns a reason for each image that has locations outside all parts.
    fn group<'a>(
        &mut self,
        profile: &Profile,
        locations: impl Iterator<Item = (u32, &'a Location)>,
        at_locations: &[[Total; 2]],
    ) -> (Parts, Vec<Unlisted>) {
        let mut locations: Vec<_> = locations.filter_map(|it| Some((it.1.image?, it))).collect();
        locations.sort_by_key(|&(image, (_, location))| (image, location.address));
        let (mut parts, mut problems) = (Parts::default(), Vec::new());
        for of_image in locations.chunk_by(|one, other| one.0 == other.0) {
            let (image, (_, first)) = of_image[0];
            let binary = match self.binary(profile, image, profile.function(&first.lines[0]).kind) {
                Ok(binary) => binary,
                Err(problem) => {
                    problems.push(problem);
                    continue;
                }
            };
            let (mut last, mut unplaced) = (None::<Range<ElfAddress>>, None);
            for &(_, (index, location)) in of_image {
                let name = &profile.function(&location.lines[0]).name;
                let is_leaf = at_locations[index as usize][0].samples > 0;
                let placed = binary.address_of(location, name).and_then(|address| {
                    let same = last.take().filter(|range| range.contains(&address));
                    last = same.or_else(|| binary.function(address, is_leaf));
                    Some((address, last.clone()?))
                });
                match placed {
                    Some((address, range)) => {
                        parts.entry((image, range)).or_default().push((index, address))
                    }
                    None => unplaced = Some(name.clone()),
                }
            }
            let cause = "no symbol or unwind table in its file tells where it starts";
            problems.extend(unplaced.map(|name| Unlisted::Unreadable(name, cause.into())));
        }
        (parts, problems)
    }

    fn binary(
        &mut self,
        profile: &Profile,
        image: u32,
        kind: Kind,
    ) -> Result<&mut Binary, Unlisted> {
        let (image, is_kernel) = (&profile.images[image as usize], kind == Kind::Kernel);
        // A BPF program is the kernel's, and has no file.
        let has_file = image.build_id.is_some() || image.path.starts_with('/');
        if !(has_file && (is_kernel || kind == Kind::Native)) {
            return Err(Unlisted::Generated);
        }
        if self.binaries.len() >= MAX_BINARIES && !self.binaries.contains_key(image) {
            self.binaries.clear();
        }
        let Self { debug_files, client, binaries, .. } = self;
        let binary = binaries.entry(image.clone()).or_insert_with(|| {
            let (looked, files) = (Vec::new(), &**debug_files);
            let search = Search {
                profile,
                image,
                is_kernel,
                debug_files: files,
                client: client.as_mut(),
                looked,
            };
            let file = search.run()?;
            if let Some((client, id)) = client.as_mut().zip(image.build_id.as_ref())
                && !file.elf.as_deref().is_some_and(has_dwarf)
                && files.find(&file).is_none()
            {
                client.fetch(id, Artifact::DebugInfo, image.name(), &mut Vec::new());
            }
            Binary::open(file, is_kernel, debug_files.clone()).ok_or(Unlisted::Generated)
        });
        binary.as_mut().map_err(|problem| problem.clone())
    }

    fn disassemble(
        &mut self,
        profile: &Profile,
        image: u32,
        kind: Kind,
        range: Range<ElfAddress>,
    ) -> Result<Rc<Disassembly>, String> {
        let part = (profile.images[image as usize].clone(), range);
        if let Some(known) = self.decoded.get(&part) {
            return Ok(known.clone());
        }
        let is_intel = self.is_intel;
        let binary = self.binary(profile, image, kind).map_err(|problem| problem.to_string())?;
        let code = Rc::new(Disassembly::read(binary, &part.1, is_intel)?);
        if self.decoded.len() == MAX_DECODED {
            self.decoded.clear();
        }
        self.decoded.insert(part, code.clone());
        Ok(code)
    }
}

/// The self and total of each location.
fn rank_locations(profile: &Profile) -> Vec<[Total; 2]> {
    let mut shares = vec![[Total::default(); 2]; profile.locations.len()];
    rank_code(profile, Some).into_iter().for_each(|(location, it)| shares[location as usize] = it);
    shares
}

/// The self and total of each `key` of a location. What an interpreter runs is its evaluator's time.
fn rank_code<K: Clone + Eq + std::hash::Hash>(
    profile: &Profile,
    key: impl Fn(u32) -> Option<K>,
) -> Vec<(K, [Total; 2])> {
    let rows = profile.rank(|location, line| {
        let language =
            location.image.and_then(|it| Language::of_image(&profile.images[it as usize].path));
        let is_run = profile.function(line).kind == Kind::Interpreted
            && !language.is_some_and(Language::is_on_native_stack);
        // Any other frame needs a key, or the time in callees would count as the caller's own.
        let index = profile.locations.element_offset(location)? as u32;
        (!is_run).then(|| key(index))
    });
    rows.into_iter().filter_map(|row| Some((row.key?, [row.own, row.total]))).collect()
}
