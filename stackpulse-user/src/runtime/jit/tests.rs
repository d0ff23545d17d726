//! Names that are looked up in a file are those that a reader of all its records would give.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::index::Index;
use super::reader::Reader;
use crate::model::{FrameId, FrameKind, Symbol};
use crate::runtime::interface::{FrameSink, ThreadIds};
use crate::runtime::target::{OpenTarget, Target};
use crate::symbolize::{CodeFile, Query};

const SPACE: u64 = 4096;

/// A process whose files are in a folder.
struct Folder(PathBuf);

impl Target for Folder {
    fn own_pid(&self) -> u32 {
        1
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        File::open(self.0.join(path.file_name().unwrap()))
    }

    fn read(&self, _address: u64, _len: usize) -> Vec<u8> {
        Vec::new()
    }

    fn options(&self, _variable: &str) -> Option<String> {
        None
    }

    fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.into())
    }
}

/// A function, and an offset in it.
type Name = Option<(String, u64)>;

impl FrameSink for Name {
    fn add(&mut self, _: FrameKind, _: &str, _: u64, _: bool) -> FrameId {
        FrameId(0)
    }

    fn set_name(&mut self, _: FrameId, symbol: Symbol, offset: Option<u32>) {
        *self = Some((symbol.function.to_string(), offset.unwrap().into()));
    }

    fn look_up(&mut self, _: &Arc<CodeFile>, _: Query) {}

    fn tell(&mut self, _: String) {}
}

struct Process {
    reader: Reader,
    index: Index,
}

impl Process {
    fn new(folder: &Path) -> Self {
        let (mut reader, target) =
            (Reader::new(false, <_>::default()), Arc::new(Folder(folder.into())));
        let open: OpenTarget = Arc::new(move |_, _| Ok(target.clone()));
        reader.open(&open, ThreadIds { pid: 1, tid: 1 }, 0);
        reader.jitdump_mapped(Path::new("jit-1.dump"));
        Self { reader, index: Index::default() }
    }

    fn name(&mut self, address: u64, time_ns: u64) -> Name {
        let (place, mut name) = ((address, false), None);
        self.advance(time_ns);
        self.reader.watch(place, time_ns);
        self.advance(time_ns);
        self.index.at(place)?.name(FrameId(0), place, &mut name);
        name
    }

    fn advance(&mut self, time_ns: u64) {
        while let Some(change) = self.reader.changes.pop_front_if(|it| it.time_ns <= time_ns) {
            self.index.apply(&change);
        }
    }
}

fn load(truth: &mut [Name], (start, size): (u64, u64), name: &str) {
    (0..size).for_each(|offset| truth[(start + offset) as usize] = Some((name.into(), offset)));
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

#[test]
fn a_growing_perf_map_gives_each_address_its_last_line() {
    for seed in 0..3 {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let mut map = File::create(folder.path().join("perf-1.map")).unwrap();
        let (mut process, mut truth) =
            (Process::new(folder.path()), vec![None; 2 * SPACE as usize]);
        for turn in 0..2000 {
            let (start, size) = (rng.u64(..SPACE), rng.u64(1..12));
            map.write_all(format!("{start:x} {size:x} f{turn}\n").as_bytes()).unwrap();
            load(&mut truth, (start, size), &format!("f{turn}"));
            if rng.u8(..10) == 0 {
                process.reader.read(u64::MAX);
                // Neighbours share their records.
                let address = rng.u64(..SPACE / 16);
                assert_eq!(process.name(address, u64::MAX), truth[address as usize], "{seed}");
            }
        }
    }
}

#[test]
fn a_jitdump_gives_each_address_the_code_of_its_time() {
    for seed in 0..3 {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let (mut dump, mut truth) =
            (words(&[0x1_4a69_5444, 40, 0, 0, 0]), vec![None; 2 * SPACE as usize]);
        let (mut samples, mut loaded) = (Vec::new(), Vec::new());
        for time_ns in 1..1500 {
            let start = rng.u64(..SPACE);
            let (from, size) = rng.choice(&loaded).copied().unwrap_or_default();
            if size > 0 && rng.bool() {
                dump.extend(words(&[64 << 32 | 1, time_ns, 0, 0, from, start, size, 0]));
                let moved = truth[from as usize].take().filter(|(_, offset)| *offset == 0);
                truth[from as usize..][..size as usize].fill(None);
                truth[start as usize..][..size as usize].fill(None);
                moved.inspect(|(name, _)| load(&mut truth, (start, size), name));
                loaded.push((start, size));
            } else {
                let (size, name) = (rng.u64(1..12), format!("f{time_ns:06}"));
                dump.extend(words(&[64 << 32, time_ns, 0, 0, start, size, 0]));
                dump.extend(name.bytes().chain([0]));
                load(&mut truth, (start, size), &name);
                loaded.push((start, size));
            }
            let address = rng.u64(..SPACE / 32);
            samples.push((address, time_ns, truth[address as usize].clone()));
        }
        // The first samples come while the file grows, and the others when it is whole.
        let path = folder.path().join("jit-1.dump");
        fs::write(&path, &dump).unwrap();
        let mut process = Process::new(folder.path());
        for (address, time_ns, name) in samples {
            process.reader.read(if time_ns < 300 { 100 } else { u64::MAX });
            assert_eq!(process.name(address, time_ns), name, "{seed} {time_ns}");
        }
    }
}

#[test]
fn a_map_that_is_written_anew_is_not_read_at_its_old_offsets() {
    let folder = tempfile::tempdir().unwrap();
    let write = |text: &str| fs::write(folder.path().join("perf-1.map"), text).unwrap();
    write("\n100 10 old\n");
    let mut process = Process::new(folder.path());
    process.reader.read(u64::MAX);
    write("7100 10 far\n100 10 new\n");
    assert_eq!(process.name(0x104, u64::MAX), None);
    process.reader.read(u64::MAX);
    assert_eq!(process.name(0x104, u64::MAX), Some(("new".into(), 4)));
}
