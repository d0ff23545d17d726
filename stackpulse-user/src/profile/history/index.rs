//! Gives the summary of a block, and builds what is missing for that.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use rustc_hash::FxHashSet;

use super::encoding::{self, Stored};
use super::folder::{Block, LEVELS, MINUTE_NS, Spool, width_ns};
use super::groups::{Groups, Keys};
use super::part::{Part, Wanted};
use super::store::Store;
use super::summary::Summary;
use crate::profile::input::{Input, left_out};
use crate::profile::progress::Progress;
use crate::spool;

/// A summary with more nodes, rows or cells would take too much memory. Its children stand in for it.
const MAX_SIZE: usize = 1_000_000;
/// A spool that is longer, or says so, is in no summary.
const MAX_LENGTH_NS: u64 = 4 * width_ns(LEVELS - 1);

pub struct Index {
    store: Store,
    salt: u64,
    now_ns: u64,
    /// The first reason why a summary could not be written. No other is tried then.
    pub failure: OnceCell<io::Error>,
}

pub fn id_of(input: &Input) -> u64 {
    (input.header.id.0 >> 64) as u64 ^ input.header.id.0 as u64
}

impl Index {
    pub fn new(root: &Path, spools: &Path) -> Self {
        let mut hasher = DefaultHasher::new();
        (encoding::VERSION, env!("CARGO_PKG_VERSION")).hash(&mut hasher);
        // Which spools we can read depends on our groups.
        let groups = rustix::process::getgroups().unwrap_or_default();
        (rustix::process::getegid(), groups).hash(&mut hasher);
        let now_ns = jiff::Timestamp::now().as_nanosecond() as u64;
        let store = Store::new(root, spools);
        Self { store, salt: hasher.finish(), now_ns, failure: OnceCell::new() }
    }

    /// `None` if the block is not fit for one, or it cannot be written.
    pub fn summary(&self, block: Block<'_>) -> Option<Stored> {
        if !block.is_settled(self.now_ns) {
            return None;
        }
        let name = block.name(self.salt);
        if let Ok(stored) = self.open(&name) {
            return stored;
        }
        // The second attempt is for an index that is deleted during the first.
        for is_last in [false, true] {
            if self.failure.get().is_some() {
                break;
            }
            // Outside of the lock, so that all who wait for this summary see progress.
            for child in block.children() {
                self.summary(child)?;
            }
            match self.store.create(&name, |out| self.build(block, &name, out)) {
                // A spool or the index is gone, as either may be at any time.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => drop(self.failure.set(error)),
                Ok(()) if block.level == 0 && !is_last => Progress::advance(block.spools.len()),
                Ok(()) => {}
            }
            if let Ok(stored) = self.open(&name) {
                return stored;
            }
        }
        None
    }

    /// Only one that is there already.
    pub fn existing(&self, block: Block<'_>) -> Option<Stored> {
        block.is_settled(self.now_ns).then(|| self.open(&block.name(self.salt)).ok()?)?
    }

    /// How many of a block's spools are still to be summed up.
    pub fn missing(&self, block: Block<'_>) -> usize {
        let is_settled = block.is_settled(self.now_ns);
        match block.level {
            _ if is_settled && self.store.open(&block.name(self.salt)).is_ok() => 0,
            0 if is_settled => block.spools.len(),
            _ => block.children().into_iter().map(|child| self.missing(child)).sum(),
        }
    }

    fn open(&self, name: &str) -> io::Result<Option<Stored>> {
        Stored::open(name, self.store.open(name)?).inspect_err(|_| self.store.remove(name))
    }

    /// Reads a summary. One that turns out to be damaged is built again.
    pub fn read(
        &self,
        block: Block<'_>,
        mut read: impl FnMut(Stored) -> io::Result<Option<Part>>,
    ) -> Option<Part> {
        for _ in 0..2 {
            match read(self.summary(block)?) {
                Ok(part) => return part,
                Err(_) => self.store.remove(&block.name(self.salt)),
            }
        }
        None
    }

    fn build(&self, block: Block<'_>, name: &str, out: &mut impl Write) -> io::Result<()> {
        let [start, _] = block.starts();
        let window = start.saturating_sub(MAX_LENGTH_NS)..start.saturating_add(MAX_LENGTH_NS);
        let wanted = Wanted { window, stream: None, step_ns: Some(MINUTE_NS), function: None };
        let (mut summary, mut ids) = (Summary::default(), Vec::new());
        let mut groups = Groups::new(Keys::AllBut(BTreeSet::new()), &[]);
        summary.omit(&BTreeSet::from(["tid".into()]), &mut groups);
        let children = block.children();
        for at in 0..if block.level == 0 { block.spools.len() } else { children.len() } {
            let part = if let Some(&child) = children.get(at) {
                let read = |stored: Stored| {
                    summary.omit(&stored.head.omitted, &mut groups);
                    let own_ids = stored.ids.clone();
                    let part = stored.into_part(&wanted, &mut groups)?;
                    ids.extend(own_ids);
                    Ok(Some(part))
                };
                self.read(child, read).ok_or(io::ErrorKind::NotFound)?
            } else {
                read_spool(&block.spools[at], &wanted, &mut groups, &mut ids)?
            };
            summary.add(part);
            summary.shrink(&mut groups);
            let size = summary.tree.nodes.len().max(summary.row_count()).max(summary.cell_count());
            let extent = summary.head.extent.clone().unwrap_or(start..start);
            if size > MAX_SIZE
                || extent.start < wanted.window.start
                || extent.end > wanted.window.end
            {
                return encoding::write_too_large(name, out);
            }
        }
        encoding::write(name, (summary, &groups, &ids), out)
    }

    /// Builds all that is missing, the newest first, and deletes what is out of date.
    pub fn update(&self, root: Block<'_>, listed: SystemTime) -> io::Result<()> {
        let (mut blocks, mut pending) = (Vec::new(), vec![root]);
        while let Some(block) = pending.pop() {
            pending.extend(block.children());
            blocks.extend(block.is_settled(self.now_ns).then(|| (block.name(self.salt), block)));
        }
        let names: FxHashSet<_> = blocks.iter().map(|(name, _)| name.clone()).collect();
        self.store.keep_only(&names, listed)?;
        for (name, block) in blocks {
            if self.store.open(&name).is_err() {
                self.summary(block);
            }
        }
        Ok(())
    }
}

/// Only what will not mend by itself is kept as a warning.
fn read_spool(
    spool: &Spool,
    wanted: &Wanted<'_>,
    groups: &mut Groups<'_>,
    ids: &mut Vec<u64>,
) -> io::Result<Part> {
    let path = &spool.listed.path;
    let part = Input::new(path, None).and_then(|input| {
        Part::of_spool(&input, wanted, groups).inspect(|_| ids.push(id_of(&input)))
    });
    part.or_else(|error| match error {
        spool::Error::Io(error) if error.kind() != io::ErrorKind::PermissionDenied => Err(error),
        error => Ok(Part::of_warnings(vec![left_out(path, &error)])),
    })
}
