//! Cuts a range of some folders into summaries and spools, and reads those.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustc_hash::FxHashSet;

use super::encoding::Stored;
use super::folder::{Block, Spool, spools_in, width_ns};
use super::groups::Groups;
use super::index::{Index, id_of};
use super::part::{Part, Wanted};
use crate::model::Stream;
use crate::profile::condition::Condition;
use crate::profile::copies::drop_copies;
use crate::profile::error::Error;
use crate::profile::input::{Input, Source, left_out};
use crate::profile::progress::{Progress, Stage};
use crate::profile::streams::Catalog;

/// Some folders, as they were when it was opened.
pub struct History {
    pub(super) folders: Vec<Folder>,
    listed: SystemTime,
    /// Of folders that could not be listed.
    pub(super) warnings: Vec<String>,
}

pub(super) struct Folder {
    pub path: PathBuf,
    pub spools: Vec<Spool>,
    index: Index,
}

/// Which samples count, at whatever time.
pub struct Selection<'a> {
    pub stream: &'a Stream,
    pub conditions: &'a [Condition],
}

/// What is to be read, and from which summaries it can be.
pub(super) struct Plan<'a> {
    pub wanted: Wanted<'a>,
    /// Only those of the levels below this.
    pub levels: usize,
}

enum Piece<'a> {
    /// With the ids of its spools.
    Summary(Block<'a>, Vec<u64>),
    Spool(Box<Input>),
}

impl Piece<'_> {
    fn ids(&self) -> Vec<u64> {
        match self {
            Self::Summary(_, ids) => ids.clone(),
            Self::Spool(input) => vec![id_of(input)],
        }
    }

    fn spool_count(&self) -> usize {
        if let Self::Summary(block, _) = self { block.spools.len() } else { 1 }
    }
}

impl History {
    /// The summaries are in folders below `index`. One host's lost mount does not hide the others.
    pub fn open(folders: &[PathBuf], index: &Path) -> Self {
        let (listed, mut warnings) = (SystemTime::now(), Vec::new());
        let open = |path: &PathBuf| Folder {
            spools: spools_in(path).unwrap_or_else(|error| {
                warnings.push(left_out(path, &error.into()));
                Vec::new()
            }),
            path: path.clone(),
            index: Index::new(index, path),
        };
        Self { folders: folders.iter().map(open).collect(), listed, warnings }
    }

    /// Whether a folder has any that we can read.
    pub fn has_spools(folder: &Path) -> bool {
        let can_be_read = |spool: &Spool| spool.open(&mut Vec::new()).is_some();
        spools_in(folder).is_ok_and(|spools| spools.iter().any(can_be_read))
    }

    /// Brings the index up to date.
    pub fn update_index(self) -> io::Result<()> {
        let missing = self.folders.iter().map(|it| it.index.missing(Block::root(&it.spools)));
        Progress::begin(Stage::Indexing, missing.sum());
        let outcomes = self.folders.into_iter().map(|Folder { spools, index, .. }| {
            index.update(Block::root(&spools), self.listed)?;
            index.failure.into_inner().map_or(Ok(()), Err)
        });
        // One folder's failure is no reason to leave the others without an index.
        outcomes.reduce(Result::and).unwrap_or(Ok(()))
    }

    /// Each folder's first or last spool that can be read.
    fn ends(&self, is_last: bool) -> impl Iterator<Item = Input> {
        self.folders.iter().filter_map(move |folder| {
            let mut inputs = folder.spools.iter().filter_map(|it| it.open(&mut Vec::new()));
            if is_last { inputs.next_back() } else { inputs.next() }
        })
    }

    /// From the first recording's start to the last one's end, in nanoseconds since 1970.
    pub fn extent(&self) -> Option<Range<u64>> {
        let start = self.ends(false).map(|it| it.header.start_unix_ns).min()?;
        Some(start..self.ends(true).map(|it| it.read_end_unix_ns()).max()?.max(start))
    }

    /// Those of the newest spools, and then of the oldest.
    pub fn streams(&self) -> Vec<Stream> {
        let mut names = FxHashSet::default();
        let all = self.ends(true).chain(self.ends(false)).flat_map(|it| it.header.streams);
        all.filter(|stream| names.insert(stream.name.clone())).collect()
    }

    /// The one that `export` takes from these folders, as far as their first and last spools tell.
    /// Where it would ask for a choice, this is the first of the newest spools.
    pub fn default_stream(&self, needs_wakers: bool) -> Option<Stream> {
        let mut ends: Vec<_> = self.ends(false).chain(self.ends(true)).collect();
        ends.sort_by_key(|input| input.header.start_unix_ns);
        let newest = ends.last()?.header.streams.first()?;
        let catalog = Catalog::new(ends.iter().map(|input| (&*input.path, &input.header)));
        let chosen =
            if needs_wakers { catalog.choose_lasting(None, true) } else { catalog.choose(None) };
        Some(chosen.map_or_else(|_| newest.clone(), |measure| measure.0))
    }

    /// The spools that tell what was held at the end of `window`. Each restates what came before.
    pub fn last_spools(&self, window: &Range<u64>) -> Vec<Source> {
        let last_ones = self.folders.iter().flat_map(|folder| {
            let mut spools =
                folder.spools.iter().rev().filter(|it| it.may_overlap(window)).peekable();
            // Those of several agents may have been copied into one folder.
            let since =
                spools.peek().map_or(0, |it| it.listed.span.start).saturating_sub(width_ns(0));
            spools.take_while(move |it| it.listed.span.start >= since)
        });
        let inputs = last_ones.filter_map(|spool| spool.open(&mut Vec::new()));
        inputs.map(|input| Source { path: input.path, file: None }).collect()
    }

    /// Gives `take` each part, with the index of its folder and whether it is of a summary.
    pub(super) fn read(
        &self,
        plan: &Plan<'_>,
        groups: &mut Groups<'_>,
        mut take: impl FnMut(usize, Part, bool),
    ) -> Result<(), Error> {
        let (mut pieces, mut warnings) = (Vec::new(), self.warnings.clone());
        let roots = || self.folders.iter().map(|it| (&it.index, Block::root(&it.spools)));
        Progress::begin(Stage::Indexing, roots().map(|(it, root)| plan.missing(it, root)).sum());
        for (folder, (index, root)) in roots().enumerate() {
            let mut add = |piece| pieces.push((folder, piece));
            plan.cut(index, root, groups, &mut add, &mut warnings);
        }
        let pieces = plan.without_copies(pieces, &mut warnings)?;

        Progress::begin(Stage::Reading, pieces.iter().map(|(_, it)| it.spool_count()).sum());
        for (folder, piece) in pieces {
            let count = piece.spool_count();
            let inputs = match piece {
                Piece::Spool(input) => vec![*input],
                Piece::Summary(block, _) => {
                    let read = |stored: Stored| {
                        let fits = plan.fits(block, &stored, groups);
                        fits.then(|| stored.into_part(&plan.wanted, groups)).transpose()
                    };
                    match self.folders[folder].index.read(block, read) {
                        Some(part) => {
                            take(folder, part, true);
                            Vec::new()
                        }
                        None => plan.inputs(block, &mut warnings),
                    }
                }
            };
            for input in inputs {
                match Part::of_spool(&input, &plan.wanted, groups) {
                    Ok(part) => take(folder, part, false),
                    Err(error) => warnings.push(left_out(&input.path, &error)),
                }
            }
            Progress::advance(count);
        }
        take(0, Part::of_warnings(warnings), false);
        Ok(())
    }
}

impl Plan<'_> {
    /// Minutes can be taken from a summary that lies partly outside the window. Stacks cannot.
    fn takes_partly(&self, block: Block<'_>) -> bool {
        block.level == 0 && self.wanted.step_ns.is_some() && self.wanted.function.is_none()
    }

    fn overlaps(&self, block: Block<'_>) -> bool {
        block.spools.iter().any(|spool| spool.may_overlap(&self.wanted.window))
    }

    /// As far as the names of its spools tell.
    fn may_fit(&self, block: Block<'_>) -> bool {
        let ([first, last], window) = (block.starts(), &self.wanted.window);
        let is_within = first.saturating_add(1_000_000_000) > window.start && last < window.end;
        block.level < self.levels && (is_within || self.takes_partly(block))
    }

    fn fits(&self, block: Block<'_>, Stored { head, .. }: &Stored, groups: &Groups<'_>) -> bool {
        let window = &self.wanted.window;
        let is_within = |it: &Range<u64>| window.start <= it.start && it.end <= window.end;
        groups.can_do_without(&head.omitted)
            && (self.takes_partly(block) || head.extent.as_ref().is_none_or(is_within))
    }

    fn missing(&self, index: &Index, block: Block<'_>) -> usize {
        match block {
            _ if !self.overlaps(block) => 0,
            _ if self.may_fit(block) => index.missing(block),
            _ => block.children().into_iter().map(|child| self.missing(index, child)).sum(),
        }
    }

    /// It goes from the newest to the oldest, as the building of the index does.
    fn cut<'b>(
        &self,
        index: &Index,
        block: Block<'b>,
        groups: &Groups<'_>,
        add: &mut impl FnMut(Piece<'b>),
        warnings: &mut Vec<String>,
    ) {
        if !self.overlaps(block) {
            return;
        }
        // The name of the last spool before a restart does not tell when it ended.
        let start = self.wanted.window.start;
        let is_earlier = block.level == 0 && block.starts()[1] < start;
        let extent = is_earlier.then(|| index.existing(block)?.head.extent).flatten();
        if extent.is_some_and(|it| it.end <= start) {
            return;
        }
        let stored = self.may_fit(block).then(|| index.summary(block)).flatten();
        match stored.filter(|it| self.fits(block, it, groups)) {
            Some(stored) => add(Piece::Summary(block, stored.ids)),
            None if block.level == 0 => {
                self.inputs(block, warnings)
                    .into_iter()
                    .for_each(|it| add(Piece::Spool(it.into())));
            }
            None => (block.children().into_iter().rev())
                .for_each(|child| self.cut(index, child, groups, add, warnings)),
        }
    }

    fn inputs(&self, block: Block<'_>, warnings: &mut Vec<String>) -> Vec<Input> {
        let window = &self.wanted.window;
        let spools = block.spools.iter().filter(|spool| spool.may_overlap(window));
        spools.filter_map(|it| it.open(warnings)).filter(|it| it.may_overlap(window)).collect()
    }

    /// A summary that has a spool whose id is also another's gives way to its spools.
    fn without_copies<'b>(
        &self,
        pieces: Vec<(usize, Piece<'b>)>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<(usize, Piece<'b>)>, Error> {
        let mut seen = FxHashSet::default();
        let ids = pieces.iter().flat_map(|(_, piece)| piece.ids());
        let shared: FxHashSet<u64> = ids.filter(|&id| !seen.insert(id)).collect();
        let (mut kept, mut doubtful, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for (folder, piece) in pieces {
            let inputs = match piece {
                _ if !piece.ids().iter().any(|id| shared.contains(id)) => {
                    kept.push((folder, piece));
                    continue;
                }
                Piece::Summary(block, _) => self.inputs(block, warnings),
                Piece::Spool(input) => vec![*input],
            };
            places.extend(inputs.iter().map(|input| (input.path.clone(), folder)));
            doubtful.extend(inputs);
        }
        drop_copies(&mut doubtful)?;
        let mut places = places.into_iter();
        kept.extend(doubtful.into_iter().filter_map(|input| {
            let (_, folder) = places.find(|(path, _)| *path == input.path)?;
            Some((folder, Piece::Spool(input.into())))
        }));
        Ok(kept)
    }
}
