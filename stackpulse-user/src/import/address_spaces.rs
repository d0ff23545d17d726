//! The memory of a perf.data's processes, as far as files hold it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::files::Files;
use crate::model::{Event, Region, RuntimeAddress};
use crate::process::{Class, Mapping, Mappings};
use crate::source::perf_data::{Error, Item, Reader};
use crate::symbolize::Settings;
use crate::sys::root::Root;

/// Reads the bytes that a process of a perf.data file had at an address, from the file that was
/// mapped there.
///
/// perf records the mappings that hold code, and with `--data` the others too. It records no
/// unmapping: a range keeps its file until another mapping, or a new program, takes its place. What
/// a process wrote to its private copy of a page is not seen.
///
/// Files are found and checked as by `stackpulse-user import`, so one that has changed is not read.
///
/// ```no_run
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut spaces = stackpulse_user::perf::AddressSpaces::open("perf.data")?;
/// let mut instruction = [0; 4];
/// // `perf script --ns -F pid,time,ip` shows these three for each sample.
/// spaces.read(1234, 5_678_000_000_000, 0x55d0_c0de_1040, &mut instruction)?;
/// # Ok(())
/// # }
/// ```
pub struct AddressSpaces {
    files: Files,
    /// Every recorded mapping, in time order, with the one that its address space got before it.
    history: Vec<(Region, Option<usize>)>,
    /// For each process, the times from which on each entry of `history` was its latest.
    processes: FxHashMap<u32, Vec<(u64, Option<usize>)>>,
    /// The address space that was read last: its latest entry, and the entry for each address.
    view: (Option<usize>, Mappings<usize>),
    /// The file that was read last, and its entry.
    file: Option<(usize, File)>,
}

/// Why [`AddressSpaces::read`] failed. Each `address` is the first that could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields speak for themselves")]
pub enum ReadError {
    /// The recording has no mapping there, in that process and at that time.
    #[error("nothing was mapped at {address:#x}")]
    Unmapped { address: u64 },
    /// No file is behind the mapping: it is anonymous memory, or the vDSO.
    #[error("{address:#x} is in {}, which is not a file", name.display())]
    NotAFile { address: u64, name: PathBuf },
    /// The mapped file is gone, has changed or cannot be read.
    #[error("cannot read {}", path.display())]
    MissingFile { path: PathBuf, source: io::Error },
    /// The mapping reaches beyond the end of its file.
    #[error("{address:#x} is beyond the end of {}", path.display())]
    ShortFile { address: u64, path: PathBuf },
}

impl AddressSpaces {
    /// Reads the mappings of all processes in a perf.data file or folder.
    ///
    /// # Errors
    /// If the file is no perf.data that `stackpulse-user import` takes.
    pub fn open(perf_data: impl AsRef<Path>) -> Result<Self, Error> {
        let mut reader = Reader::open(perf_data.as_ref(), None)?;
        let mut spaces = Self {
            files: Files::new(&reader.facts, None, Arc::default(), &Settings::default()),
            history: Vec::new(),
            processes: FxHashMap::default(),
            view: (None, Mappings::default()),
            file: None,
        };
        while let Some((time_ns, item)) = reader.next()? {
            let (pid, latest) = match item {
                Item::Event(Event::Map { pid, region, .. }) | Item::Data { pid, region } => {
                    spaces.history.push((region, spaces.latest(pid, time_ns)));
                    (pid, Some(spaces.history.len() - 1))
                }
                Item::Event(Event::Exec { pid, .. }) => (pid, None),
                Item::Event(Event::Fork { parent, pid, tid }) if pid == tid => {
                    (pid, spaces.latest(parent, time_ns))
                }
                _ => continue,
            };
            spaces.processes.entry(pid).or_default().push((time_ns, latest));
        }
        Ok(spaces)
    }

    /// Looks for files below `folder` first, which is a copy of the recorded host's root.
    ///
    /// # Errors
    /// If the folder cannot be opened.
    pub fn with_sysroot(mut self, folder: impl AsRef<Path>) -> io::Result<Self> {
        (self.files.sysroot, self.file) = (Some(Arc::new(Root::at(folder)?)), None);
        Ok(self)
    }

    /// Fills `buffer` with the bytes that process `pid` had at `address`, at `time_ns` on perf's
    /// clock. They may span several mappings.
    ///
    /// # Errors
    /// If any of the bytes is not to be had. Those before it are then in `buffer`.
    pub fn read(
        &mut self,
        pid: u32,
        time_ns: u64,
        mut address: u64,
        mut buffer: &mut [u8],
    ) -> Result<(), ReadError> {
        self.look_at(self.latest(pid, time_ns));
        while !buffer.is_empty() {
            let mapping =
                self.view.1.find(RuntimeAddress(address)).ok_or(ReadError::Unmapped { address })?;
            let len = buffer.len().min((mapping.end.0 - address) as usize);
            let len = self.read_mapped(mapping.content, time_ns, address, &mut buffer[..len])?;
            (address, buffer) = (address + len as u64, &mut buffer[len..]);
        }
        Ok(())
    }

    fn latest(&self, pid: u32, time_ns: u64) -> Option<usize> {
        let changes = self.processes.get(&pid)?;
        changes[..changes.partition_point(|&(since, _)| since <= time_ns)].last()?.1
    }

    /// Moving forward in one process costs only the mappings that have come since.
    fn look_at(&mut self, latest: Option<usize>) {
        let (mut entry, mut newer) = (latest, Vec::new());
        while let Some(index) = entry.filter(|_| entry != self.view.0) {
            newer.push(index);
            entry = self.history[index].1;
        }
        if entry != self.view.0 {
            self.view.1 = Mappings::default();
        }
        for content in newer.into_iter().rev() {
            let Region { start, end, .. } = self.history[content].0;
            self.view.1.insert(Mapping { start, end, since_ns: 0, content });
        }
        self.view.0 = latest;
    }

    /// Reads at least one byte.
    fn read_mapped(
        &mut self,
        entry: usize,
        time_ns: u64,
        address: u64,
        buffer: &mut [u8],
    ) -> Result<usize, ReadError> {
        let region = &self.history[entry].0;
        let path = || region.path.clone();
        if !matches!(Class::of(region), Class::File | Class::JitDump) {
            return Err(ReadError::NotAFile { address, name: path() });
        }
        let missing = |source| ReadError::MissingFile { path: path(), source };
        let file = match self.file.take().filter(|(own, _)| *own == entry) {
            Some((_, file)) => file,
            None => self.files.open(region, time_ns).map_err(missing)?,
        };
        let (_, file) = self.file.insert((entry, file));
        let offset = region.offset.0.saturating_add(RuntimeAddress(address) - region.start);
        match file.read_at(buffer, offset).map_err(missing)? {
            0 => Err(ReadError::ShortFile { address, path: path() }),
            len => Ok(len),
        }
    }
}
