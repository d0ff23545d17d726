//! The source text and the instructions that a page holds on request. `page/code.js` shows them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::annotate::{Annotator, Extent, Listing, Row, RowKind, Unlisted};
use crate::model::{Image, printable};
use crate::profile::{Kind, Line, Location, Profile};

/// The functions that get their instructions, the hottest first.
const MAX_LISTINGS: usize = 500;

#[derive(Default, Serialize)]
pub struct PageCode {
    /// By path. `None` unless they were asked for.
    sources: Option<BTreeMap<String, SourceFile>>,
    listings: Option<Vec<PageListing>>,
    /// For an address in an image, the indexes of a listing and of a row in it.
    #[serde(skip)]
    rows: FxHashMap<(Image, u64), [u32; 2]>,
}

#[derive(Serialize)]
struct SourceFile {
    /// Those near a sample.
    lines: BTreeMap<u32, String>,
    caveat: Option<String>,
}

#[derive(Serialize)]
struct PageListing {
    name: String,
    /// An address, or nothing if it is no instruction; arrows; text.
    rows: Vec<[String; 3]>,
}

impl PageCode {
    /// Also returns why some code is missing.
    pub fn new(
        profile: &Profile,
        annotator: &mut Annotator,
        [with_source, with_code]: [bool; 2],
    ) -> (Self, Vec<Unlisted>) {
        let sources = with_source.then(|| sources(profile, annotator));
        let mut page = Self { sources, ..Self::default() };
        if !with_code {
            return (page, Vec::new());
        }
        let has_file =
            |line: &Line| matches!(profile.function(line).kind, Kind::Native | Kind::Kernel);
        let (listings, _, problems) = annotator.listings(profile, has_file, MAX_LISTINGS);
        let listings = (0..).zip(listings).map(|(index, listing)| {
            let sources =
                if with_source { listing.sources(profile, annotator) } else { BTreeMap::new() };
            let rows = listing.rows(&Extent::Sampled(listing.whole()), &sources);
            page.add_listing(profile, index, &listing, &rows)
        });
        let listings = Some(listings.collect());
        (Self { listings, ..page }, problems)
    }

    pub(super) fn row(&self, profile: &Profile, location: &Location) -> Option<[u32; 2]> {
        self.rows.get(&place(profile, location)?).copied()
    }

    fn add_listing(
        &mut self,
        profile: &Profile,
        index: u32,
        listing: &Listing,
        rows: &[Row],
    ) -> PageListing {
        let mut row_of = FxHashMap::default();
        let rows = (0..).zip(rows).map(|(number, row)| {
            let mut address = String::new();
            if let RowKind::Instruction(at) = row.kind {
                row_of.insert(at, number);
                address = format!("{:x}", listing.code.instructions[at].address.0);
            }
            [address, row.arrows.clone(), printable(&row.text).into()]
        });
        let rows = rows.collect();
        let places = listing.places.iter();
        self.rows.extend(places.filter_map(|(location, at)| {
            Some((
                place(profile, &profile.locations[*location as usize])?,
                [index, *row_of.get(at)?],
            ))
        }));
        PageListing { name: printable(&listing.name).into(), rows }
    }
}

/// It also holds in a profile that was made from this one.
fn place(profile: &Profile, location: &Location) -> Option<(Image, u64)> {
    Some((profile.images[location.image? as usize].clone(), location.address))
}

fn sources(profile: &Profile, annotator: &mut Annotator) -> BTreeMap<String, SourceFile> {
    let totals = profile.stack_totals();
    let nodes = profile.stacks.nodes().zip(totals.iter());
    let used: FxHashSet<u32> =
        nodes.filter(|(_, total)| total.samples > 0).map(|it| it.0.key).collect();
    let mut sampled = BTreeMap::<&Arc<str>, (Option<u32>, BTreeSet<u32>)>::new();
    for (_, location) in (0..).zip(&profile.locations).filter(|(index, _)| used.contains(index)) {
        for line in location.lines.iter().filter(|line| line.number != 0) {
            if let Some(file) = &line.file {
                sampled
                    .entry(file)
                    .or_insert((location.image, BTreeSet::new()))
                    .1
                    .insert(line.number);
            }
        }
    }
    let files = sampled.into_iter().map(|(path, (image, numbers))| {
        let text = annotator.source(profile, image, path, numbers.last().copied().unwrap_or(0));
        let lines = text.around(numbers).map(|(number, line)| (number, printable(line).into()));
        let (lines, caveat) = (lines.collect(), text.caveat.as_ref().map(ToString::to_string));
        (printable(path).into(), SourceFile { lines, caveat })
    });
    files.collect()
}
