//! Names frames of all kinds, and keeps what it has read within a budget.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::code_file::CodeFile;
use super::code_image::CodeImage;
use super::debug_files::DebugFiles;
use super::debuginfod::Client;
use super::file::FileNames;
use super::kernel::KernelNames;
use super::query::Query;
use super::settings::Settings;
use crate::model::Batch;

/// Beyond this, the files that were used longest ago are forgotten, and read again if need be.
const MEMORY_BUDGET: usize = 1 << 30;

struct CachedNames {
    /// Also keeps the key from being used again.
    file: Weak<CodeFile>,
    /// `None` after its parser has failed.
    names: Option<FileNames>,
    last_used: u64,
}

pub struct Namer {
    debug_files: Arc<DebugFiles>,
    lines: bool,
    files: FxHashMap<usize, CachedNames>,
    kernel: KernelNames,
    clock: u64,
    downloads: Option<Downloads>,
}

/// A thread that talks to debuginfod, so that no other file waits for a slow server.
struct Downloads {
    requests: Sender<Arc<CodeFile>>,
    /// Whether the file came, and notes.
    results: Receiver<(Arc<CodeFile>, bool, Vec<String>)>,
    /// The frames to name again when a file has come.
    waiting: FxHashMap<usize, Vec<Query>>,
}

impl Downloads {
    fn start() -> Option<Self> {
        let mut client = Client::from_environment()?;
        let ((requests, wanted), (done, results)) = (channel::<Arc<CodeFile>>(), channel());
        let fetch_each = move || {
            for file in wanted {
                let (name, mut notes) =
                    (file.path.file_name().unwrap_or_default().to_string_lossy(), Vec::new());
                let came =
                    file.build_id.as_ref().is_some_and(|id| client.fetch(id, &name, &mut notes));
                let _ = done.send((file.clone(), came, notes));
            }
        };
        std::thread::Builder::new().name("debuginfod".into()).spawn(fetch_each).ok()?;
        Some(Self { requests, results, waiting: FxHashMap::default() })
    }
}

impl Namer {
    pub fn new(settings: &Settings, debug_files: Arc<DebugFiles>) -> Self {
        let lines = !settings.no_lines;
        let kernel = KernelNames::new(debug_files.clone(), lines);
        Self {
            debug_files,
            lines,
            files: FxHashMap::default(),
            kernel,

            clock: 0,
            downloads: Downloads::start(),
        }
    }

    /// Adds namings and notes to `out`.
    pub fn name(&mut self, image: &CodeImage, queries: &[Query], out: &mut Batch) {
        // The parsers of other crates run on hostile data. A panic costs one file its names.
        let named = catch_unwind(AssertUnwindSafe(|| match image {
            CodeImage::File(file) => self.name_in_file(file, queries, out),
            CodeImage::Kernel(image) => self.kernel.name(image, queries, out),
        }));
        if let (Err(_), CodeImage::File(file)) = (named, image) {
            self.files.insert(
                image.key(),
                CachedNames { file: Arc::downgrade(file), names: None, last_used: u64::MAX },
            );
            out.notes.push(format!(
                "{} has corrupt symbols, so its frames have no names",
                file.path.display()
            ));
        }
    }

    fn name_in_file(&mut self, file: &Arc<CodeFile>, queries: &[Query], out: &mut Batch) {
        let key = Arc::as_ptr(file) as usize;
        let cached = self.files.entry(key).or_insert_with(|| {
            let names = FileNames::open(file, &self.debug_files, self.lines, &mut out.notes);
            if let Some(downloads) = self.downloads.as_mut().filter(|_| names.wants_debug_file)
                && !downloads.waiting.contains_key(&key)
                && downloads.requests.send(file.clone()).is_ok()
            {
                downloads.waiting.insert(key, Vec::new());
            }
            CachedNames { file: Arc::downgrade(file), names: Some(names), last_used: 0 }
        });
        self.clock += 1;
        cached.last_used = self.clock;
        if let Some(names) = &mut cached.names {
            out.namings.append(&mut names.name(file, &self.debug_files, queries));
            out.notes.extend(names.gap(file));
        }
        if let Some(waiting) =
            self.downloads.as_mut().and_then(|downloads| downloads.waiting.get_mut(&key))
        {
            waiting.extend(queries);
        }
    }

    pub fn is_downloading(&self) -> bool {
        self.downloads.as_ref().is_some_and(|downloads| !downloads.waiting.is_empty())
    }

    /// Names again the frames of each file whose debug file has come. With `wait`, waits for one.
    pub fn collect_downloads(&mut self, mut wait: bool, out: &mut Batch) {
        while let Some(downloads) =
            self.downloads.as_mut().filter(|downloads| !downloads.waiting.is_empty())
        {
            let result = if wait {
                downloads.results.recv().ok()
            } else {
                downloads.results.try_recv().ok()
            };
            let Some((file, came, mut notes)) = result else {
                // Waiting fails only if the thread is gone.
                self.downloads.take_if(|_| wait);
                return;
            };
            let image = CodeImage::File(file);
            let queries = downloads.waiting.remove(&image.key()).unwrap_or_default();
            out.notes.append(&mut notes);
            if came {
                self.files.remove(&image.key());
                self.name(&image, &queries, out);
            }
            wait = false;
        }
    }

    /// Forgets the files that are gone, and those beyond the budget.
    pub fn trim(&mut self) {
        self.files.retain(|_, cached| cached.file.strong_count() > 0);
        let bytes = |cached: &CachedNames| cached.names.as_ref().map_or(0, FileNames::bytes);
        while self.files.len() > 1 && self.files.values().map(bytes).sum::<usize>() > MEMORY_BUDGET
        {
            let oldest =
                self.files.iter().min_by_key(|(_, cached)| cached.last_used).map(|(&key, _)| key);
            self.files.retain(|&key, _| Some(key) != oldest);
        }
    }
}
