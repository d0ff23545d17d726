//! Names frames of all kinds, and keeps what it has read within a budget.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::code_file::CodeFile;
use super::code_image::CodeImage;
use super::debug_files::DebugFiles;
use super::downloads::{Downloads, MAX_QUERIES};
use super::file::FileNames;
use super::kernel::KernelNames;
use super::query::Query;
use super::settings::Settings;
use crate::model::Batch;
use crate::sys::worker::{Lane, Task, Workers};

/// Beyond this, the files that were used longest ago are forgotten, and read again if need be.
const MEMORY_BUDGET: usize = 1 << 30;

#[derive(Default)]
enum Names {
    #[default]
    Unread,
    Read {
        names: Box<FileNames>,
        bytes: usize,
    },
    /// Its parser has failed.
    Corrupt,
    /// A worker has the names and does not come back. These frames were sampled since.
    Stalled(Task<Named>, Vec<Query>),
}

/// What a worker brings back.
struct Named {
    names: Names,
    found: Batch,
    wants_debug_file: bool,
}

struct CachedFile {
    /// Also keeps the key from being used again.
    file: Weak<CodeFile>,
    names: Names,
    last_used: u64,
}

impl CachedFile {
    fn bytes(&self) -> usize {
        if let Names::Read { bytes, .. } = self.names { bytes } else { 0 }
    }
}

pub struct Namer {
    debug_files: Arc<DebugFiles>,
    workers: Workers,
    lines: bool,
    /// By the file's address.
    files: FxHashMap<usize, CachedFile>,
    kernel: KernelNames,
    clock: u64,
    downloads: Option<Downloads>,
}

impl Namer {
    /// One that waits for each file as long as it takes.
    pub fn new(settings: &Settings, debug_files: Arc<DebugFiles>) -> Self {
        Self::on_workers(settings, debug_files, Workers::inline())
    }

    pub fn on_workers(settings: &Settings, debug_files: Arc<DebugFiles>, workers: Workers) -> Self {
        let lines = !settings.no_lines;
        let (kernel, downloads) =
            (KernelNames::new(debug_files.clone(), lines), Downloads::start());
        Self {
            debug_files,
            workers,
            lines,
            files: FxHashMap::default(),
            kernel,
            clock: 0,
            downloads,
        }
    }

    /// Adds namings and notes to `out`.
    pub fn name(&mut self, image: &CodeImage, queries: &[Query], out: &mut Batch) {
        match image {
            CodeImage::File(file) => self.name_in_file(file, queries.into(), out),
            CodeImage::Kernel(image) => {
                // The parsers of other crates run on hostile data.
                let _ = catch_unwind(AssertUnwindSafe(|| self.kernel.name(image, queries, out)));
            }
        }
    }

    fn name_in_file(&mut self, file: &Arc<CodeFile>, queries: Vec<Query>, out: &mut Batch) {
        let new = || CachedFile { file: Arc::downgrade(file), names: Names::Unread, last_used: 0 };
        let cached = self.files.entry(Arc::as_ptr(file) as usize).or_insert_with(new);
        self.clock += 1;
        cached.last_used = self.clock;
        let names = match &mut cached.names {
            Names::Corrupt => return,
            Names::Stalled(_, waiting) => {
                waiting.extend(queries.into_iter().take(MAX_QUERIES - waiting.len()));
                return;
            }
            names => std::mem::take(names),
        };
        let lane = file.elf.as_ref().map_or(Lane::Device(0, 0), |elf| elf.lane());
        let (theirs, debug_files, lines) = (file.clone(), self.debug_files.clone(), self.lines);
        let asked = queries.clone();
        let job = move || name_by_file(&theirs, names, &asked, &debug_files, lines);
        let mut task = Task::start(&self.workers, lane, job);
        let Some(done) = task.wait() else {
            cached.names = Names::Stalled(task, Vec::new());
            let path = file.path.display();
            out.notes.push(format!(
                "{path} does not answer, so its frames lack names; look for a mount that hangs"
            ));
            return;
        };
        cached.names = done.names;
        out.append(done.found);
        if let Some(downloads) = &mut self.downloads {
            if done.wants_debug_file {
                downloads.request(file);
            }
            downloads.remember(file, &queries);
        }
    }

    /// Names the frames of each file that had stalled and has answered since.
    pub fn collect_stalled(&mut self, out: &mut Batch) {
        let mut recovered = Vec::new();
        for cached in self.files.values_mut() {
            if let Names::Stalled(task, waiting) = &mut cached.names
                && let Ok(done) = task.poll(Duration::ZERO)
            {
                recovered.extend(cached.file.upgrade().map(|file| (file, std::mem::take(waiting))));
                cached.names = done.names;
                out.append(done.found);
            }
        }
        for (file, queries) in recovered {
            self.name_in_file(&file, queries, out);
        }
    }

    pub fn is_downloading(&self) -> bool {
        self.downloads.as_ref().is_some_and(Downloads::is_busy)
    }

    /// Names again the frames of each file whose debug file has come. With `wait`, waits for one.
    pub fn collect_downloads(&mut self, mut wait: bool, out: &mut Batch) {
        while let Some((mut download, queries)) =
            self.downloads.as_mut().and_then(|it| it.next(wait))
        {
            out.notes.append(&mut download.notes);
            if download.has_come {
                self.files.remove(&(Arc::as_ptr(&download.file) as usize));
                self.name_in_file(&download.file, queries, out);
            }
            wait = false;
        }
    }

    /// Forgets the files that are gone, and those beyond the budget.
    pub fn trim(&mut self) {
        self.files.retain(|_, cached| cached.file.strong_count() > 0);
        let mut bytes: usize = self.files.values().map(CachedFile::bytes).sum();
        // The newest stays, however large it is.
        while bytes > MEMORY_BUDGET {
            let others =
                self.files.values_mut().filter(|it| it.bytes() > 0 && it.last_used < self.clock);
            let Some(oldest) = others.min_by_key(|cached| cached.last_used) else { return };
            bytes -= oldest.bytes();
            oldest.names = Names::Unread;
        }
    }
}

/// All that reads the file. It runs on a worker.
fn name_by_file(
    file: &CodeFile,
    names: Names,
    queries: &[Query],
    debug_files: &DebugFiles,
    lines: bool,
) -> Named {
    let (mut found, is_first) = (Batch::default(), matches!(names, Names::Unread));
    // The parsers of other crates run on hostile data. A panic costs one file its names.
    let read = catch_unwind(AssertUnwindSafe(|| {
        let mut names = match names {
            Names::Read { names, .. } => names,
            _ => Box::new(FileNames::open(file, debug_files, lines, &mut found.notes)),
        };
        found.namings = names.name(file, debug_files, queries);
        found.notes.extend(names.gap(file));
        (names.wants_debug_file, Names::Read { bytes: names.bytes(), names })
    }));
    let (wants_debug_file, names) = read.unwrap_or_else(|_| {
        let path = file.path.display();
        found.notes.push(format!("{path} has corrupt symbols, so its frames have no names"));
        (false, Names::Corrupt)
    });
    Named { names, found, wants_debug_file: wants_debug_file && is_first }
}
