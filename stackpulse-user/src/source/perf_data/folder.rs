//! The folder that `perf record --threads` writes.
//!
//! Its file `data` is a perf.data without samples. Each `data.N` has the bare records of one ring, with
//! no rounds. With `--kcore` alone, `data` has everything. See `perf_data__create_dir` in
//! <https://github.com/torvalds/linux/blob/v6.12/tools/perf/util/data.c>.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use linux_perf_data::linux_perf_event_reader::RecordType;

use super::container;
use super::error::Error;
use super::facts::Facts;
use super::stream::Records;
use crate::source::records::Record;
use crate::sys::root::open_regular;

/// The most CPUs that Linux can be built for.
const MAX_RINGS: usize = 8192;

pub fn is_perf_folder(path: &Path) -> bool {
    path.join("data").is_file() && ["data.0", "kcore_dir"].iter().any(|it| path.join(it).exists())
}

/// The records of one or more files. Those of several come nearly in time order.
pub struct Merged {
    files: Vec<Records>,
    /// The time of each file's next record.
    heads: BinaryHeap<Reverse<(u64, usize)>>,
    /// The files whose next record has not been looked at.
    unseen: Vec<usize>,
}

impl Merged {
    pub fn of_file(head: &[u8], input: File) -> Result<(Facts, Self), Error> {
        let (facts, records) = container::open(head, input)?;
        if facts.is_part_of_folder {
            return Err(Error::PartOfFolder);
        }
        Ok((facts, Self::new(vec![records])))
    }

    pub fn of_folder(path: &Path) -> Result<(Facts, Self), Error> {
        let (mut facts, records) = match open_regular(path.join("data")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(Error::Folder),
            file => container::open(&[], file?)?,
        };
        let mut rings = Vec::new();
        for entry in fs::read_dir(path)? {
            let name = entry?.file_name();
            let number = name.to_str().and_then(|it| it.strip_prefix("data.")?.parse().ok());
            rings.extend(number.filter(|&it: &usize| it < MAX_RINGS).map(|it| (it, name)));
        }
        rings.sort();
        rings.dedup_by_key(|(number, _)| *number);
        facts.is_unfinished |= match rings.last() {
            Some((last, _)) => last + 1 != rings.len(),
            None => facts.is_part_of_folder,
        };
        let mut files = vec![records];
        for (_, name) in rings {
            let file = open_regular(path.join(name))?;
            if file.metadata()?.len() > 0 {
                files.push(Records::new(file, None));
            }
        }
        Ok((facts, Self::new(files)))
    }

    fn new(files: Vec<Records>) -> Self {
        Self { unseen: (0..files.len()).collect(), files, heads: BinaryHeap::new() }
    }

    pub fn has_several_files(&self) -> bool {
        self.files.len() > 1
    }

    /// After the end: whether a file ended too early.
    pub fn is_cut(&self) -> bool {
        self.files.iter().any(|file| file.is_cut)
    }

    pub fn next(&mut self, facts: &Facts) -> Result<Option<Record<'_>>, Error> {
        if !self.has_several_files() {
            return self.files[0].next();
        }
        while let Some(index) = self.unseen.pop() {
            if let Some(record) = self.files[index].next()? {
                let is_perfs = RecordType(record.kind).is_user_type();
                let time_ns = if is_perfs { 0 } else { facts.origin(&record).1 };
                self.heads.push(Reverse((time_ns, index)));
                self.files[index].put_back();
            }
        }
        let Some(Reverse((_, index))) = self.heads.pop() else { return Ok(None) };
        self.unseen.push(index);
        self.files[index].next()
    }
}
