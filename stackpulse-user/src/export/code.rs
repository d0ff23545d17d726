//! The images, functions and locations of several streams in one set of tables, as pprof and OTLP
//! want them.

use crate::model::Image;
use crate::profile::{Interner, Kind, Line, Profile};

pub struct Code<'a> {
    /// Each with an address beyond all of its frames.
    pub images: Vec<(&'a Image, u64)>,
    pub functions: Vec<Function<'a>>,
    pub locations: Vec<Location>,
    profiles: &'a [Profile],
    /// For each profile, the index here of each of its locations.
    renumbered: Vec<Vec<u32>>,
    /// The most frames of a stack, and the location that stands for the outer ones of a deeper one.
    cut: Option<(usize, u32)>,
}

/// Unknown texts are empty, and an unknown line is 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Function<'a> {
    pub name: &'a str,
    pub linkage_name: &'a str,
    pub file: &'a str,
    pub start_line: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Location {
    pub image: Option<u32>,
    pub address: u64,
    pub kind: Kind,
    /// Functions and line numbers, the innermost first.
    pub lines: Vec<(u32, u32)>,
}

impl<'a> Code<'a> {
    pub fn new(profiles: &'a [Profile], max_depth: Option<usize>) -> Self {
        let (mut images, mut limits) = (Interner::default(), Vec::new());
        let (mut functions, mut locations) = (Interner::default(), Interner::default());
        let renumbered = profiles.iter().map(|profile| {
            let numbers: Vec<u32> = profile.images.iter().map(|it| images.intern(it)).collect();
            limits.resize(images.len(), 0);
            for (&image, limit) in numbers.iter().zip(profile.image_limits()) {
                limits[image as usize] = limit.max(limits[image as usize]);
            }
            let own = profile.locations.iter().map(|location| {
                let lines = (location.lines.iter().rev())
                    .map(|line| (functions.intern(Function::at(profile, line)), line.number));
                locations.intern(Location {
                    image: location.image.map(|image| numbers[image as usize]),
                    address: location.address,
                    kind: profile.function(&location.lines[0]).kind,
                    lines: lines.collect(),
                })
            });
            own.collect()
        });
        let renumbered = renumbered.collect();
        let cut = max_depth.map(|depth| {
            let marker =
                Function { name: "[truncated]", linkage_name: "", file: "", start_line: 0 };
            let lines = vec![(functions.intern(marker), 0)];
            (
                depth,
                locations.intern(Location { image: None, address: 0, kind: Kind::Marker, lines }),
            )
        });
        Self {
            renumbered,
            cut,
            images: images.into_vec().into_iter().zip(limits).collect(),
            functions: functions.into_vec(),
            locations: locations.into_vec(),
            profiles,
        }
    }

    /// The locations of a stack of the profile with the index `stream`, from the leaf.
    pub fn path(&self, stream: usize, stack: u32) -> impl Iterator<Item = u32> {
        let renumbered = &self.renumbered[stream];
        let path = || self.profiles[stream].stacks.path(stack);
        let cut = self.cut.filter(|&(depth, _)| path().nth(depth).is_some());
        let kept = path().take(cut.map_or(usize::MAX, |(depth, _)| depth - 1));
        kept.map(|location| renumbered[location as usize]).chain(cut.map(|(_, marker)| marker))
    }
}

impl<'a> Function<'a> {
    /// In these formats a line has no file of its own, so a function is repeated for each file that
    /// it has lines in. Its first line holds only in the file that declares it.
    fn at(profile: &'a Profile, line: &'a Line) -> Self {
        let function = profile.function(line);
        Self {
            name: &function.name,
            linkage_name: function.linkage_name.as_deref().unwrap_or_default(),
            file: line.file.as_deref().unwrap_or_default(),
            start_line: if function.file == line.file { function.start_line } else { 0 },
        }
    }
}
