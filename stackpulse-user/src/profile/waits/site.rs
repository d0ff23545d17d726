//! The line at which a program takes or releases a lock. It is the stack's site, unless the lock's
//! code is a part of the program, as in PostgreSQL: then it is the line that calls that code.

use super::kind::Primitive;
use crate::profile::code::Line;
use crate::profile::origin::Origin;
use crate::profile::tables::Profile;

/// A line in a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OwnLine {
    pub node: u32,
    /// Indexes the lines of the node's location.
    pub depth: usize,
}

pub struct OwnLines {
    /// For each node of a profile's stacks.
    sites: Vec<Option<OwnLine>>,
    /// For each line of each location.
    origins: Vec<Vec<Origin>>,
}

#[derive(Clone, Copy, Default)]
struct Search {
    best: Option<(Origin, OwnLine)>,
    /// The program's innermost line with a name.
    named: Option<OwnLine>,
    /// The line that called the lock's code, while the stack is in that.
    caller: Option<OwnLine>,
}

impl Search {
    fn step(&mut self, line: OwnLine, origin: Origin, is_named: bool, primitive: Primitive) {
        if primitive.kind.is_some() {
            // A program that exports its lock functions has stripped the local ones that call them.
            let named = self.named.filter(|_| origin == Origin::Program);
            self.caller = self.caller.or(named).or(self.best.map(|it| it.1));
        } else if origin > Origin::Kernel && self.best.is_none_or(|(outer, _)| outer <= origin) {
            self.best = Some((origin, line));
            if is_named && primitive.has_own_code() {
                (self.named, self.caller) = (Some(line), None);
            }
        }
    }
}

impl OwnLines {
    pub fn new(profile: &Profile) -> Self {
        let facts = profile.locations.iter().map(|location| {
            let image = location.image.map_or("", |it| &profile.images[it as usize].path);
            let of_line = |line: &Line| {
                let (function, file) = (profile.function(line), line.file.as_deref());
                let origin = Origin::of(function.kind, &function.name, file.unwrap_or(""), image);
                (origin, location.named, Primitive::of(&function.name, origin == Origin::Program))
            };
            location.lines.iter().map(of_line).collect()
        });
        let facts: Vec<Vec<_>> = facts.collect();
        let mut searches: Vec<Search> = Vec::with_capacity(profile.stacks.len());
        for (node, it) in (0..).zip(profile.stacks.nodes()) {
            let mut search = it.parent.map(|it| searches[it as usize]).unwrap_or_default();
            for (depth, &(origin, is_named, primitive)) in facts[it.key as usize].iter().enumerate()
            {
                search.step(OwnLine { node, depth }, origin, is_named, primitive);
            }
            searches.push(search);
        }
        Self {
            sites: searches.iter().map(|it| it.caller.or(it.best.map(|best| best.1))).collect(),
            origins: facts.iter().map(|lines| lines.iter().map(|it| it.0).collect()).collect(),
        }
    }

    /// `None` for a stack without user frames.
    pub fn of(&self, stack: u32) -> Option<OwnLine> {
        self.sites[stack as usize]
    }

    /// The named lines that led to a site, the nearest first. The runtime's are left out, unless the
    /// site is one.
    pub fn callers<'a>(
        &'a self,
        profile: &'a Profile,
        site: OwnLine,
    ) -> impl Iterator<Item = &'a Line> {
        let origin = self.origins[profile.stacks.key(site.node) as usize][site.depth];
        let lines = profile.stacks.path(site.node).enumerate().flat_map(move |(height, index)| {
            let (location, origins) =
                (&profile.locations[index as usize], &self.origins[index as usize]);
            let count = if height == 0 { site.depth } else { location.lines.len() };
            location.lines[..count].iter().zip(origins).rev().filter(|_| location.named)
        });
        lines.filter(move |it| *it.1 >= origin.min(Origin::Dependency)).map(|it| it.0)
    }
}

impl Profile {
    pub fn line(&self, OwnLine { node, depth }: OwnLine) -> &Line {
        &self.locations[self.stacks.key(node) as usize].lines[depth]
    }
}
