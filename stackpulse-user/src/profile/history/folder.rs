//! A folder's spools, as a tree of ever shorter blocks of time.

use std::cell::OnceCell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::profile::folder::{Listed, list};
use crate::profile::input::Input;

pub const MINUTE_NS: u64 = 60_000_000_000;
/// From a quarter of an hour to ten days. Each level has four blocks of the one below.
pub const LEVELS: usize = 6;
/// A spool is listed by then, and its late names have come.
const SETTLED_NS: u64 = 2 * MINUTE_NS;

pub const fn width_ns(level: usize) -> u64 {
    (15 * MINUTE_NS) << (2 * level)
}

pub struct Spool {
    pub listed: Listed,
    stamp: OnceCell<u64>,
}

impl Spool {
    pub fn may_overlap(&self, window: &Range<u64>) -> bool {
        self.listed.span.start < window.end && self.listed.span.end > window.start
    }

    pub fn open(&self, warnings: &mut Vec<String>) -> Option<Input> {
        Input::of_listed(self.listed.clone(), warnings)
    }

    /// Changes with the file's contents, and by its `ctime` also with its mode and its owner.
    fn stamp(&self) -> u64 {
        *self.stamp.get_or_init(|| {
            let state = self.listed.path.metadata().ok().map(|it| {
                (it.ino(), it.len(), it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec())
            });
            let mut hasher = DefaultHasher::new();
            (self.listed.path.as_os_str(), state).hash(&mut hasher);
            hasher.finish()
        })
    }
}

/// The earliest first.
pub fn spools_in(folder: &Path) -> io::Result<Vec<Spool>> {
    let (rotated, others) = list(folder)?;
    let others = others.into_iter().map(|listed| {
        let input = Input::of_listed(listed.clone(), &mut Vec::new());
        Listed { span: input.map_or(0, |it| it.header.start_unix_ns)..u64::MAX, ..listed }
    });
    let all = rotated.into_iter().chain(others);
    let mut spools: Vec<_> = all.map(|listed| Spool { listed, stamp: OnceCell::new() }).collect();
    spools.sort_by_key(|spool| spool.listed.span.start);
    Ok(spools)
}

/// The spools that start in one block of time. Only the root can have none.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub level: usize,
    pub spools: &'a [Spool],
    has_oldest: bool,
    has_newest: bool,
}

impl<'a> Block<'a> {
    pub fn root(spools: &'a [Spool]) -> Self {
        Self { level: LEVELS, spools, has_oldest: true, has_newest: true }
    }

    /// None at level 0. A block with one child is left out for that child.
    pub fn children(self) -> Vec<Self> {
        let Some(level) = self.level.checked_sub(1) else { return Vec::new() };
        let number = |spool: &Spool, level| spool.listed.span.start / width_ns(level);
        let (mut rest, mut children) = (self.spools, Vec::new());
        while let Some(first) = rest.first() {
            let count = rest.partition_point(|it| number(it, level) == number(first, level));
            let (spools, later) = rest.split_at(count);
            let holds_all = |&it: &usize| number(first, it) == number(&spools[count - 1], it);
            children.push(Self {
                level: (0..level).find(holds_all).unwrap_or(level),
                spools,
                has_oldest: self.has_oldest && children.is_empty(),
                has_newest: self.has_newest && later.is_empty(),
            });
            rest = later;
        }
        children
    }

    /// When its first and its last spool start, rounded down to seconds.
    pub fn starts(self) -> [u64; 2] {
        [self.spools.first(), self.spools.last()].map(|it| it.map_or(0, |it| it.listed.span.start))
    }

    /// Whether a summary would last. An agent changes both ends of its history all the time.
    pub fn is_settled(self, now_ns: u64) -> bool {
        let width = width_ns(self.level);
        let end = (self.starts()[0] / width + 1).saturating_mul(width);
        end.saturating_add(SETTLED_NS) < now_ns
            && !self.has_newest
            && (self.level == 0 || !self.has_oldest)
    }

    /// Its summary's name, which is another one as soon as any of its spools has changed.
    pub fn name(self, salt: u64) -> String {
        let mut hasher = DefaultHasher::new();
        salt.hash(&mut hasher);
        self.spools.iter().for_each(|spool| spool.stamp().hash(&mut hasher));
        format!("{}-{}-{:016x}", self.starts()[0] / 1_000_000_000, self.level, hasher.finish())
    }
}
