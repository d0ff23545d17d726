//! Finding and opening recordings. No other reader code opens one.

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::Error;
use crate::model::Header;
use crate::spool::{self, Reader};

/// How far a rotated spool's samples may reach into the time of the next.
const OVERLAP_NS: u64 = 1_000_000_000;

/// A spool or a folder of them.
pub struct Source {
    pub path: PathBuf,
    /// What to read in place of `path`.
    pub file: Option<File>,
}

/// A recording of which only the header was read.
pub struct Input {
    pub path: PathBuf,
    pub header: Header,
    /// Kept for a file that was named, which may be a pipe. A folder's thousands are opened again.
    reader: Option<Reader<File>>,
    /// Known when a later spool of the folder continues this one.
    end_unix_ns: Option<u64>,
}

impl Input {
    /// The recordings in these files and folders, the earliest first.
    pub fn find(sources: Vec<Source>, warnings: &mut Vec<String>) -> Result<Vec<Self>, Error> {
        let mut inputs = Vec::new();
        for Source { path, file } in sources {
            if path.is_dir() {
                inputs.append(&mut Self::in_folder(&path, warnings)?);
            } else {
                inputs.push(Self::new(&path, file).map_err(unreadable(&path))?);
            }
        }
        inputs.sort_by_key(|input| input.header.start_unix_ns);
        Ok(inputs)
    }

    fn new(path: &Path, file: Option<File>) -> Result<Self, spool::Error> {
        let reader = file.map_or_else(|| open(path), Reader::new)?;
        let header = reader.header().clone();
        Ok(Self { path: path.into(), header, reader: Some(reader), end_unix_ns: None })
    }

    fn in_folder(folder: &Path, warnings: &mut Vec<String>) -> Result<Vec<Self>, Error> {
        let mut inputs = Vec::new();
        for entry in fs::read_dir(folder).map_err(unreadable(folder))? {
            let path = entry.map_err(unreadable(folder))?.path();
            if path.extension().is_some_and(|it| it == "spool") && path.is_file() {
                match Self::new(&path, None) {
                    Ok(input) => inputs.push(Self { reader: None, ..input }),
                    Err(error) => warnings.push(left_out(&path, &error)),
                }
            }
        }
        inputs.sort_by(|a, b| {
            (a.header.start_unix_ns, &a.path).cmp(&(b.header.start_unix_ns, &b.path))
        });
        for next in 1..inputs.len() {
            let (earlier, later) = (&inputs[next - 1].header, &inputs[next].header);
            if earlier.labels == later.labels {
                inputs[next - 1].end_unix_ns = Some(later.start_unix_ns.saturating_add(OVERLAP_NS));
            }
        }
        if inputs.is_empty() { Err(Error::NoSpools(folder.into())) } else { Ok(inputs) }
    }

    pub fn may_overlap(&self, range: &Range<u64>) -> bool {
        self.header.start_unix_ns < range.end
            && self.end_unix_ns.is_none_or(|end| end > range.start)
    }

    /// `None`, with a warning, if the spool has left its folder since it was found.
    pub fn take_reader(&mut self, warnings: &mut Vec<String>) -> Option<Reader<File>> {
        let reader = self.reader.take().map_or_else(|| open(&self.path), Ok);
        reader.map_err(|error| warnings.push(left_out(&self.path, &error))).ok()
    }
}

fn open(path: &Path) -> Result<Reader<File>, spool::Error> {
    Reader::new(File::open(path)?)
}

fn left_out(path: &Path, error: &spool::Error) -> String {
    format!("{} is left out: {error}", path.display())
}

pub fn unreadable<E: Into<spool::Error>>(path: &Path) -> impl Fn(E) -> Error {
    move |error| Error::Unreadable { path: path.into(), source: error.into() }
}
