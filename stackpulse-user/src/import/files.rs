//! Finds the very files that were mapped when perf ran.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::elf::Elf;
use crate::model::{Arch, BuildId, Region};
use crate::source::perf_data::{Facts, WallClock};
use crate::symbolize::debuginfod::{Artifact, Cache, Client};
use crate::symbolize::{CodeFile, DebugFiles, Debuginfod, Settings, kernel, perf_cache};
use crate::sys::root::{Root, generation, open_regular};
use crate::sys::{clock, procfs};

const MAX_VDSO: u64 = 1 << 20;
/// perf reads the wall clock a moment before it lists what is mapped already.
const CLOCK_SLACK_NS: u64 = 100_000_000;

pub struct Files {
    pub sysroot: Option<Arc<Root>>,
    /// Where a file without a build ID is looked for by its name.
    symbol_dirs: Vec<PathBuf>,
    finder: Arc<DebugFiles>,
    downloads: Option<Client>,
    notes: Vec<String>,
    written_unix_ns: Option<u64>,
    wall_clock: Option<WallClock>,
    has_build_ids: bool,
    /// The files that may have been overwritten since, for all that we can tell.
    unverified: BTreeSet<PathBuf>,
    /// Nothing says that it was recorded on another kernel than the running one.
    may_be_this_kernel: bool,
}

impl Files {
    pub fn new(
        facts: &Facts,
        sysroot: Option<Arc<Root>>,
        debug_files: Arc<DebugFiles>,
        symbols: &Settings,
    ) -> Self {
        let is_running = |release: &str| release == kernel::release();
        Self {
            sysroot,
            symbol_dirs: symbols.symbol_dirs.clone(),
            finder: debug_files,
            downloads: (symbols.debuginfod != Debuginfod::Off)
                .then(Client::from_environment)
                .flatten(),
            notes: Vec::new(),
            written_unix_ns: facts.written_unix_ns,
            wall_clock: facts.wall_clock(),
            has_build_ids: facts.has_build_ids(),
            unverified: BTreeSet::new(),
            may_be_this_kernel: facts.release.as_deref().is_none_or(is_running)
                && facts.arch().is_ok_and(|arch| arch == Arch::HOST),
        }
    }

    /// What went wrong with downloads, and which files were taken on trust.
    pub fn notes(&mut self) -> Vec<String> {
        if let Some(first) = self.unverified.first() {
            let files = match self.unverified.len() {
                1 => first.display().to_string(),
                count => format!("{count} files, such as {},", first.display()),
            };
            self.notes.push(format!(
                "{files} could not be verified, for lack of a recorded build ID, so names are wrong \
                 if one was rebuilt since; use `perf record --buildid-mmap`"
            ));
        }
        std::mem::take(&mut self.notes)
    }

    /// The file that `region` was mapped from at `time_ns`.
    pub fn open(&mut self, region: &Region, time_ns: u64) -> io::Result<File> {
        let in_sysroot = self.sysroot.as_ref().map(|root| root.open(&region.path));
        let Some(id) = &region.file.build_id else {
            return match in_sysroot {
                // A copy has another inode and time, so there is only the user's word for it.
                Some(copy) if copy.is_ok() || region.file.inode == 0 => copy,
                _ => self.without_build_id(region, time_ns),
            };
        };
        let mut problem = (ErrorKind::NotFound, "it is missing");
        for file in in_sysroot.into_iter().chain([open_regular(&region.path)]) {
            match file {
                Ok(file) if has_code_of(&file, id) => return Ok(file),
                Ok(_) => problem = (ErrorKind::InvalidData, "it has changed since the recording"),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    problem = (error.kind(), "it may not be read");
                }
                Err(_) => {}
            }
        }
        self.copy_of(region, id).ok_or_else(|| {
            let (kind, problem) = problem;
            let cure = "give a copy with --sysroot or --symbol-dir, or run `import --debuginfod`";
            io::Error::new(kind, format!("{problem}; its build ID was {id}: {cure}"))
        })
    }

    fn copy_of(&mut self, region: &Region, id: &BuildId) -> Option<File> {
        let (path, root) = (region.path.clone(), self.sysroot.clone());
        let near = CodeFile { elf: None, path, build_id: None, root };
        let name = region.path.file_name().unwrap_or_default().to_string_lossy();
        let download = || {
            if let Some(client) = &mut self.downloads {
                client.fetch(id, Artifact::Executable, &name, &mut self.notes);
            }
            Cache::find().path(id, Artifact::Executable)
        };
        // Old versions of perf kept the file itself where newer ones have a folder.
        let cached = perf_cache(id).into_iter().flat_map(|entry| [entry.join("elf"), entry]);
        let paths = cached
            .chain(self.finder.with_build_id(&near, id).map(|found| found.path))
            .chain(std::iter::once_with(download));
        paths.filter_map(|path| open_regular(path).ok()).find(|file| has_code_of(file, id))
    }

    /// The file itself, or else a copy with its name in a symbol folder.
    fn without_build_id(&mut self, region: &Region, time_ns: u64) -> io::Result<File> {
        let error =
            match open_regular(&region.path).and_then(|it| self.unchanged(it, region, time_ns)) {
                Ok(file) => return Ok(file),
                Err(error) => error,
            };
        let tails = [region.path.strip_prefix("/").ok(), region.path.file_name().map(Path::new)];
        let paths = tails
            .into_iter()
            .flatten()
            .flat_map(|it| self.symbol_dirs.iter().map(move |dir| dir.join(it)));
        let mut copies = paths.filter_map(|path| Some((open_regular(&path).ok()?, path)));
        if let Some((file, path)) = copies.find(|(file, _)| with_code(file).is_some()) {
            let (path, recorded) = (path.display(), region.path.display());
            let note =
                format!("{path} is taken on trust for {recorded}, which has no recorded build ID");
            self.notes.push(note);
            return Ok(file);
        }
        let problem = match error.kind() {
            ErrorKind::NotFound => "it is missing".into(),
            _ => error.to_string(),
        };
        let cure = "`import` takes a copy below --sysroot, or one of the same name in --symbol-dir";
        Err(io::Error::new(error.kind(), format!("{problem}; {cure}")))
    }

    /// For a file without a recorded build ID. What perf did not record is 0.
    fn unchanged(&mut self, file: File, region: &Region, time_ns: u64) -> io::Result<File> {
        let (metadata, recorded) = (file.metadata()?, &region.file);
        let modified_ns =
            i128::from(metadata.mtime()) * 1_000_000_000 + i128::from(metadata.mtime_nsec());
        // The perf.data's own time is too late if it is a copy.
        let reached =
            self.wall_clock.map(|it| it.reached_unix_ns(time_ns).saturating_add(CLOCK_SLACK_NS));
        let latest = reached.into_iter().chain(self.written_unix_ns).min();
        // overlayfs may put a layer's number in the inode's high bits.
        let is_same = (recorded.inode == 0 || recorded.inode << 16 == metadata.ino() << 16)
            && (recorded.generation == 0
                || generation(&file).is_none_or(|own| own == recorded.generation as u32))
            && latest.is_none_or(|latest| modified_ns <= latest.into());
        let problem = "it has changed since the recording, which has no build ID for it";
        if !is_same {
            return Err(io::Error::new(ErrorKind::InvalidData, problem));
        }
        // Among build IDs, perf leaves out those of files that no sample has hit, which are many. Of
        // these we doubt the ones that are newer than their mapping would be in this boot.
        let is_doubted =
            !self.has_build_ids || modified_ns > clock::unix_at(time_ns).into() && time_ns > 0;
        if is_doubted && reached.is_none() {
            self.unverified.insert(region.path.clone());
        }
        Ok(file)
    }

    /// Our own if it is the recorded one, or else the copy that perf made.
    pub fn vdso(&self, region: &Region) -> io::Result<Vec<u8>> {
        let is_64_bit = !region.is_below_4_gib();
        let Some(id) = region.file.build_id.as_ref().filter(|_| is_64_bit) else {
            let fits = |own: &Vec<u8>| own.len() as u64 == region.size();
            let own =
                procfs::own_vdso().filter(|own| self.may_be_this_kernel && is_64_bit && fits(own));
            return own.ok_or_else(|| io::Error::other("perf kept no copy of it"));
        };
        let cached = || {
            let (file, mut bytes) = (open_regular(perf_cache(id)?.join("vdso")).ok()?, Vec::new());
            file.take(MAX_VDSO).read_to_end(&mut bytes).ok().map(|_| bytes)
        };
        let is_right =
            |bytes: &Vec<u8>| Elf::from_bytes(bytes.clone()).is_ok_and(|it| has_id(&it, id));
        procfs::own_vdso().filter(is_right).or_else(|| cached().filter(is_right)).ok_or_else(|| {
            io::Error::other("it is another kernel's; `perf archive` brings a copy from its host")
        })
    }
}

/// perf keeps the first 20 bytes of an ID.
fn has_id(elf: &Elf, id: &BuildId) -> bool {
    elf.build_id.as_ref().is_some_and(|own| own.0[..own.0.len().min(20)] == *id.0)
}

fn has_code_of(file: &File, id: &BuildId) -> bool {
    with_code(file).is_some_and(|elf| has_id(&elf, id))
}

/// A separate debug file has the program's ID too, but not its code.
fn with_code(file: &File) -> Option<Elf> {
    let elf = file.try_clone().ok().and_then(|file| Elf::open(file).ok());
    let is_hollow = |elf: &Elf| {
        elf.sections.iter().any(|section| section.name == ".text") && elf.section(".text").is_none()
    };
    elf.filter(|elf| !is_hollow(elf))
}
