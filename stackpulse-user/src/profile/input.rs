//! Finding and opening recordings. No other reader code opens one.

use std::fs::File;
use std::io::Seek;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::error::Error;
use super::folder::{Listed, list};
use crate::model::{Header, LabelSet};
use crate::spool::{self, Reader, Rotated};

/// A spool or a folder of them.
pub struct Source {
    pub path: PathBuf,
    /// What to read in place of `path`.
    pub file: Option<File>,
}

impl Source {
    /// The same, to be read from its start. Only one of the two may be read at a time.
    pub fn again(&self) -> std::io::Result<Self> {
        let mut file = self.file.as_ref().map(File::try_clone).transpose()?;
        file.iter_mut().try_for_each(std::io::Seek::rewind)?;
        Ok(Self { path: self.path.clone(), file })
    }

    #[cfg(test)]
    pub fn of_paths(paths: &[PathBuf]) -> Vec<Self> {
        paths.iter().map(|path| Self { path: path.clone(), file: None }).collect()
    }
}

/// A recording of which only the header was read.
pub struct Input {
    pub path: PathBuf,
    pub header: Header,
    /// Kept if it has no path. The others, which may be thousands, are opened again.
    pub file: Option<File>,
    /// It has ended by then.
    end_unix_ns: u64,
}

impl Input {
    /// The recordings in these files and folders, the earliest first, and the range that `range_of`
    /// makes of some, the first and the last among them. Of rotated spools outside that, few are opened.
    pub fn find(
        sources: Vec<Source>,
        range_of: impl FnOnce(&[Self]) -> Range<u64>,
        warnings: &mut Vec<String>,
    ) -> Result<(Vec<Self>, Range<u64>), Error> {
        let (mut inputs, mut unopened) = (Vec::new(), Vec::new());
        for Source { path, file } in sources {
            if file.is_some() || !path.is_dir() {
                inputs.push(Self::new(&path, file).map_err(unreadable(&path))?);
                continue;
            }
            let (mut rotated, others) = list(&path).map_err(unreadable(&path))?;
            let (known, mut open) = (inputs.len(), |listed| Self::of_listed(listed, warnings));
            inputs.extend(others.into_iter().filter_map(&mut open));
            inputs.extend(std::iter::from_fn(|| rotated.pop_front()).find_map(&mut open));
            inputs.extend(std::iter::from_fn(|| rotated.pop_back()).find_map(&mut open));
            if inputs.len() == known {
                return Err(Error::NoSpools(path));
            }
            unopened.extend(rotated);
        }
        if inputs.is_empty() {
            return Err(Error::NoSpools(PathBuf::new()));
        }
        let range = range_of(&inputs);
        unopened.retain(|it| it.span.start < range.end && it.span.end > range.start);
        inputs.extend(unopened.into_iter().filter_map(|listed| Self::of_listed(listed, warnings)));
        inputs.sort_by_key(|input| input.header.start_unix_ns);
        Ok((inputs, range))
    }

    pub fn new(path: &Path, file: Option<File>) -> Result<Self, spool::Error> {
        let header = open(path, file.as_ref())?.header().clone();
        Ok(Self { path: path.into(), header, file, end_unix_ns: u64::MAX })
    }

    pub fn of_listed(Listed { path, span }: Listed, warnings: &mut Vec<String>) -> Option<Self> {
        let input =
            Self::new(&path, None).map_err(|error| warnings.push(left_out(&path, &error))).ok()?;
        Some(Self { end_unix_ns: span.end, ..input })
    }

    pub fn may_overlap(&self, range: &Range<u64>) -> bool {
        self.header.start_unix_ns < range.end && self.end_unix_ns > range.start
    }

    /// Reads all of it. An error is left for the reading that follows to tell.
    pub fn read_end_unix_ns(&self) -> u64 {
        let (mut reader, mut length) = (self.reader().ok(), 0);
        while let Some(batch) = reader.as_mut().and_then(|it| it.next_batch().ok()?) {
            let ends = batch.samples.iter().map(|it| it.time_ns.saturating_add(it.duration_ns));
            length = ends.chain(batch.summary.map(|it| it.duration_ns)).fold(length, u64::max);
        }
        self.header.start_unix_ns.saturating_add(length)
    }

    pub fn is_of_history(&self) -> bool {
        Rotated::of(&self.path).is_some()
    }

    /// What it has in common with the other spools of its agent, also across an upgrade.
    pub fn series(&self) -> Option<LabelSet> {
        let labels = self.header.labels.iter().map(|(key, value)| (&**key, &**value));
        let lasting = labels.filter(|(key, _)| !["kernel", "version", "capture"].contains(key));
        self.is_of_history().then(|| lasting.collect())
    }

    /// Whether an agent wrote it, or its target was no launched command but ran already.
    pub fn is_of_service(&self) -> bool {
        let is_attached = |(key, target): &(String, String)| {
            key == Header::ATTACHED
                || key == "target"
                    && ["pid ", "cgroup ", "all "].iter().any(|it| target.starts_with(it))
        };
        self.is_of_history() || self.header.labels.iter().any(is_attached)
    }

    /// Starts from the beginning each time.
    pub fn reader(&self) -> Result<Reader<File>, spool::Error> {
        open(&self.path, self.file.as_ref())
    }

    /// `None`, with a warning, if the spool has left its folder since it was found.
    pub fn reader_or_warn(&self, warnings: &mut Vec<String>) -> Option<Reader<File>> {
        self.reader().map_err(|error| warnings.push(left_out(&self.path, &error))).ok()
    }
}

fn open(path: &Path, file: Option<&File>) -> Result<Reader<File>, spool::Error> {
    let Some(mut file) = file else { return Reader::new(File::open(path)?) };
    file.rewind()?;
    Reader::new(file.try_clone()?)
}

pub fn left_out(path: &Path, error: &spool::Error) -> String {
    format!("{} is left out: {error}", path.display())
}

pub fn unreadable<E: Into<spool::Error>>(path: &Path) -> impl Fn(E) -> Error {
    move |error| Error::Unreadable { path: path.into(), source: error.into() }
}
