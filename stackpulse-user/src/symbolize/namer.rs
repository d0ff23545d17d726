//! Names frames of all kinds, and keeps what it has read within a budget.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::code_file::CodeFile;
use super::code_image::CodeImage;
use super::debug_files::DebugFiles;
use super::downloads::{Downloads, MAX_QUERIES};
use super::file::FileNames;
use super::kernel::KernelNames;
use super::query::Query;
use super::settings::{Debuginfod, Settings};
use crate::model::Batch;
use crate::sys::budget;
use crate::sys::worker::{Lane, Task, Workers};

/// Beyond this, the files that were used longest ago are forgotten, and read again if need be.
fn max_bytes() -> usize {
    budget::limit().map_or(1 << 30, |limit| limit / 2)
}

/// A worker that has slept for this long no longer holds up the next file.
const MOVE_ON: Duration = Duration::from_millis(100);
/// After this many rounds, of about a second each, the user is told of a stalled file.
const STALLS_TO_TELL: u32 = 5;
/// How long the end of a recording waits for debuginfod. A short one has only just asked.
const LAST_DOWNLOADS: Duration = Duration::from_secs(1);
/// The key of the kernel and all its modules. A file's is its address.
const KERNEL: usize = 0;

#[derive(Default)]
enum Names {
    #[default]
    Unread,
    File {
        names: Box<FileNames>,
        bytes: usize,
    },
    Kernel(Box<KernelNames>),
    /// Its parser has failed.
    Corrupt,
    Busy(Busy),
}

/// A worker has the names.
struct Busy {
    task: Task<Named>,
    image: CodeImage,
    /// What was asked since.
    waiting: Vec<(CodeImage, Vec<Query>)>,
    /// How often it was found stalled.
    stalls: u32,
}

/// What a worker brings back.
struct Named {
    names: Names,
    queries: Vec<Query>,
    found: Batch,
    wants_debug_file: bool,
}

#[derive(Default)]
struct Cached {
    /// Also keeps the key from being used again.
    file: Weak<CodeFile>,
    names: Names,
    last_used: u64,
    /// A debug file has come since the names were read.
    is_stale: bool,
}

impl Cached {
    fn bytes(&self) -> usize {
        if let Names::File { bytes, .. } = self.names { bytes } else { 0 }
    }
}

pub struct Namer {
    debug_files: Arc<DebugFiles>,
    workers: Workers,
    lines: bool,
    cache: FxHashMap<usize, Cached>,
    clock: u64,
    debuginfod: Debuginfod,
    downloads: Option<Downloads>,
}

fn key_of(image: &CodeImage) -> usize {
    if let CodeImage::File(_) = image { image.key() } else { KERNEL }
}

impl Namer {
    /// One that waits for each file as long as it takes.
    pub fn new(settings: &Settings, debug_files: Arc<DebugFiles>) -> Self {
        Self::on_workers(settings, debug_files, Workers::inline())
    }

    /// After [`Self::name`], this one needs a call of [`Self::collect_slow`].
    pub fn on_workers(settings: &Settings, debug_files: Arc<DebugFiles>, workers: Workers) -> Self {
        let (lines, debuginfod) = (!settings.no_lines, settings.debuginfod);
        let downloads = (debuginfod != Debuginfod::Off).then(Downloads::start).flatten();
        let (cache, clock) = Default::default();
        Self { debug_files, workers, lines, cache, clock, debuginfod, downloads }
    }

    /// Adds namings and notes to `out`.
    pub fn name(&mut self, image: &CodeImage, queries: &[Query], out: &mut Batch) {
        let (cached, mut lane) = (self.cache.entry(key_of(image)).or_default(), Lane::Kernel);
        if let CodeImage::File(file) = image {
            cached.file = Arc::downgrade(file);
            lane = file.elf.as_ref().map_or(Lane::Device(0, 0), |elf| elf.lane());
        }
        self.clock += 1;
        cached.last_used = self.clock;
        let names = match &mut cached.names {
            Names::Corrupt => return,
            Names::Busy(Busy { waiting, .. }) => {
                if waiting.iter().map(|(_, queries)| queries.len()).sum::<usize>() < MAX_QUERIES {
                    waiting.push((image.clone(), queries.into()));
                }
                return;
            }
            names => std::mem::take(names),
        };
        let names = if std::mem::take(&mut cached.is_stale) { Names::Unread } else { names };
        let (theirs, queries) = (image.clone(), queries.to_vec());
        let (debug_files, lines) = (self.debug_files.clone(), self.lines);
        let job = move || read_names(&theirs, names, queries, debug_files, lines);
        let mut task = Task::start(&self.workers, lane, job);
        if let Some(done) = task.wait_until_asleep(MOVE_ON) {
            self.accept(image, done, out);
        } else {
            cached.names =
                Names::Busy(Busy { task, image: image.clone(), waiting: Vec::new(), stalls: 0 });
        }
    }

    fn accept(&mut self, image: &CodeImage, mut done: Named, out: &mut Batch) {
        self.cache.entry(key_of(image)).or_default().names = done.names;
        if let Some(downloads) = &mut self.downloads {
            if done.wants_debug_file {
                downloads.request(image, &mut done.found.notes);
            }
            downloads.remember(image, &done.queries);
        }
        out.append(done.found);
    }

    /// Waits for the files that were slow, unless they have stalled. The user is told of one that
    /// stays so, or that still is at the last call.
    pub fn collect_slow(&mut self, is_last: bool, out: &mut Batch) {
        while let Some((done, image, waiting)) = self.cache.values_mut().find_map(|cached| {
            let Names::Busy(busy) = &mut cached.names else { return None };
            Some((busy.task.wait()?, busy.image.clone(), std::mem::take(&mut busy.waiting)))
        }) {
            self.accept(&image, done, out);
            waiting.iter().for_each(|(image, queries)| self.name(image, queries, out));
        }
        for cached in self.cache.values_mut() {
            if let Names::Busy(Busy { image, stalls, .. }) = &mut cached.names {
                *stalls += 1;
                if *stalls == STALLS_TO_TELL || (is_last && *stalls < STALLS_TO_TELL) {
                    let what = describe(image);
                    out.notes.push(format!("{what} does not answer, so its frames lack names; look for a mount that hangs"));
                }
            }
        }
    }

    pub fn is_downloading(&self) -> bool {
        self.downloads.as_ref().is_some_and(Downloads::is_busy)
    }

    /// Names again the frames of each image whose debug file has come. It waits for one, `timeout` at
    /// most.
    pub fn collect_downloads(&mut self, mut timeout: Duration, out: &mut Batch) {
        while let Some(mut download) = self.downloads.as_mut().and_then(|it| it.next(timeout)) {
            out.notes.append(&mut download.notes);
            if download.has_come {
                self.cache.entry(key_of(&download.image)).or_default().is_stale = true;
                self.name(&download.image, &download.queries, out);
            }
            timeout = Duration::ZERO;
        }
    }

    /// Nothing more will be asked. Waits for the downloads as long as the settings allow.
    pub fn finish_downloads(&mut self, out: &mut Batch) {
        let (start, is_awaited) = (Instant::now(), self.debuginfod == Debuginfod::Awaited);
        let patience = if is_awaited { Duration::MAX } else { LAST_DOWNLOADS };
        while self.is_downloading()
            && let Some(left) = patience.checked_sub(start.elapsed())
        {
            self.collect_downloads(left, out);
        }
        out.notes.extend(self.downloads.take().into_iter().flat_map(Downloads::abandon));
    }

    /// Forgets the files that are gone, and those beyond the budget.
    pub fn trim(&mut self) {
        self.cache.retain(|&key, cached| key == KERNEL || cached.file.strong_count() > 0);
        let mut bytes: usize = self.cache.values().map(Cached::bytes).sum();
        let newest = self.cache.values().filter(|it| it.bytes() > 0).map(|it| it.last_used).max();
        // The newest stays, however large it is.
        while bytes > max_bytes() {
            let others =
                self.cache.values_mut().filter(|it| it.bytes() > 0 && Some(it.last_used) < newest);
            let Some(oldest) = others.min_by_key(|cached| cached.last_used) else { return };
            bytes -= oldest.bytes();
            oldest.names = Names::Unread;
        }
    }
}

fn describe(image: &CodeImage) -> String {
    match image {
        CodeImage::File(file) => file.path.display().to_string(),
        CodeImage::Kernel(_) => "a file of the kernel".into(),
    }
}

/// All that reads a file. It runs on a worker.
fn read_names(
    image: &CodeImage,
    names: Names,
    queries: Vec<Query>,
    debug_files: Arc<DebugFiles>,
    lines: bool,
) -> Named {
    let (mut found, mut wants_debug_file) = (Batch::default(), false);
    let read = AssertUnwindSafe(|| match image {
        CodeImage::File(file) => {
            let mut names = if let Names::File { names, .. } = names {
                names
            } else {
                let names = FileNames::open(file, &debug_files, lines, &mut found.notes);
                wants_debug_file = names.wants_debug_file;
                Box::new(names)
            };
            found.namings = names.name(file, &debug_files, &queries);
            found.notes.extend(names.gap(file));
            Names::File { bytes: names.bytes(), names }
        }
        CodeImage::Kernel(image) => {
            let mut names = match names {
                Names::Kernel(names) => names,
                _ => Box::new(KernelNames::new(debug_files, lines)),
            };
            // One bad module must not cost the core its names.
            let _ = catch_unwind(AssertUnwindSafe(|| names.name(image, &queries, &mut found)));
            wants_debug_file = std::mem::take(&mut names.wants_debug_file);
            Names::Kernel(names)
        }
    });
    // The parsers of other crates run on hostile data. A panic costs one file its names.
    let names = catch_unwind(read).unwrap_or_else(|_| {
        let what = describe(image);
        found.notes.push(format!("{what} has corrupt symbols, so its frames have no names"));
        Names::Corrupt
    });
    Named { names, queries, found, wants_debug_file }
}
