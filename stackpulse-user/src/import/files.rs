//! Finds the very files that were mapped when perf ran.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use crate::elf::Elf;
use crate::model::{Arch, BuildId, Region};
use crate::source::perf_data::Facts;
use crate::symbolize::{CodeFile, DebugFiles, debuginfod, kernel, perf_cache};
use crate::sys::procfs;
use crate::sys::root::{Root, generation, open_regular};

const MAX_VDSO: u64 = 1 << 20;

pub struct Files {
    pub sysroot: Option<Arc<Root>>,
    finder: Arc<DebugFiles>,
    downloads: Option<debuginfod::Client>,
    notes: Vec<String>,
    written_unix_ns: Option<u64>,
    /// Nothing says that it was recorded on another kernel than the running one.
    may_be_this_kernel: bool,
}

impl Files {
    pub fn new(facts: &Facts, sysroot: Option<Arc<Root>>, debug_files: Arc<DebugFiles>) -> Self {
        let is_running = |release: &str| release == kernel::release();
        Self {
            sysroot,
            finder: debug_files,
            downloads: debuginfod::Client::from_environment(),
            notes: Vec::new(),
            written_unix_ns: facts.written_unix_ns,
            may_be_this_kernel: facts.release.as_deref().is_none_or(is_running)
                && facts.arch().is_ok_and(|arch| arch == Arch::HOST),
        }
    }

    /// What went wrong with downloads.
    pub fn notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notes)
    }

    pub fn open(&mut self, region: &Region) -> io::Result<File> {
        let in_sysroot = self.sysroot.as_ref().map(|root| root.open(&region.path));
        let Some(id) = &region.file.build_id else {
            return match in_sysroot {
                // A copy has another inode and time, so there is only the user's word for it.
                Some(copy) if copy.is_ok() || region.file.inode == 0 => copy,
                _ => self.unchanged(open_regular(&region.path)?, region),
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
            let cure = "give a copy with --sysroot or --symbol-dir";
            io::Error::new(kind, format!("{problem}; its build ID was {id}: {cure}"))
        })
    }

    fn copy_of(&mut self, region: &Region, id: &BuildId) -> Option<File> {
        let (path, root) = (region.path.clone(), self.sysroot.clone());
        let near = CodeFile { elf: None, path, build_id: None, root };
        let name = region.path.file_name().unwrap_or_default().to_string_lossy();
        let download = || self.downloads.as_mut()?.fetch_program(id, &name, &mut self.notes);
        // Old versions of perf kept the file itself where newer ones have a folder.
        let cached = perf_cache(id).into_iter().flat_map(|entry| [entry.join("elf"), entry]);
        let paths = cached
            .chain(self.finder.with_build_id(&near, id).map(|found| found.path))
            .chain(std::iter::once_with(download).flatten());
        paths.filter_map(|path| open_regular(path).ok()).find(|file| has_code_of(file, id))
    }

    /// For a file without a recorded build ID. What perf did not record is 0.
    fn unchanged(&self, file: File, region: &Region) -> io::Result<File> {
        let (metadata, recorded) = (file.metadata()?, &region.file);
        let modified_ns =
            i128::from(metadata.mtime()) * 1_000_000_000 + i128::from(metadata.mtime_nsec());
        // overlayfs may put a layer's number in the inode's high bits.
        let is_same = (recorded.inode == 0 || recorded.inode << 16 == metadata.ino() << 16)
            && (recorded.generation == 0
                || generation(&file).is_none_or(|own| own == recorded.generation as u32))
            && self.written_unix_ns.is_none_or(|written| modified_ns <= written.into());
        let problem = "it has changed since the recording, which has no build ID for it; \
                       give a copy with --sysroot";
        if is_same { Ok(file) } else { Err(io::Error::new(ErrorKind::InvalidData, problem)) }
    }

    /// Our own if it is the recorded one, or else the copy that perf made.
    pub fn vdso(&self, region: &Region) -> io::Result<Vec<u8>> {
        let is_64_bit = !region.is_below_4_gib();
        let Some(id) = region.file.build_id.as_ref().filter(|_| is_64_bit) else {
            let fits = |own: &Vec<u8>| own.len() as u64 == region.size();
            let own = own_vdso().filter(|own| self.may_be_this_kernel && is_64_bit && fits(own));
            return own.ok_or_else(|| io::Error::other("perf kept no copy of it"));
        };
        let cached = || {
            let (file, mut bytes) = (open_regular(perf_cache(id)?.join("vdso")).ok()?, Vec::new());
            file.take(MAX_VDSO).read_to_end(&mut bytes).ok().map(|_| bytes)
        };
        let is_right =
            |bytes: &Vec<u8>| Elf::from_bytes(bytes.clone()).is_ok_and(|it| has_id(&it, id));
        own_vdso().filter(is_right).or_else(|| cached().filter(is_right)).ok_or_else(|| {
            io::Error::other("it is another kernel's; `perf archive` brings a copy from its host")
        })
    }
}

/// perf keeps the first 20 bytes of an ID.
fn has_id(elf: &Elf, id: &BuildId) -> bool {
    elf.build_id.as_ref().is_some_and(|own| own.0[..own.0.len().min(20)] == *id.0)
}

/// A separate debug file has the program's ID too, but not its code.
fn has_code_of(file: &File, id: &BuildId) -> bool {
    let elf = file.try_clone().ok().and_then(|file| Elf::open(file).ok());
    let is_hollow = |elf: &Elf| {
        elf.sections.iter().any(|section| section.name == ".text") && elf.section(".text").is_none()
    };
    elf.is_some_and(|elf| has_id(&elf, id) && !is_hollow(&elf))
}

fn own_vdso() -> Option<Vec<u8>> {
    let regions = procfs::regions(std::process::id()).ok()??;
    let region = regions.iter().find(|region| region.path.as_os_str() == "[vdso]")?;
    let mut bytes = vec![0; region.size() as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, region.start.0).ok()?;
    Some(bytes)
}
