//! Finds the file whose code ran.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::elf::{self, Elf};
use crate::model::{BuildId, Image};
use crate::profile::Profile;
use crate::symbolize::debuginfod::{Artifact, Cache, Client};
use crate::symbolize::{CodeFile, DebugFiles, kernel, perf_cache};
use crate::sys::procfs;
use crate::sys::root::{Root, open_regular};

/// Of a file's processes, so many are asked for it.
const MAX_PROCESSES: usize = 8;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{problem}; looked at {}; {cure}", .looked.join(", "))]
pub struct NotFound {
    pub problem: String,
    /// Each place, and what is wrong with a file that is there.
    looked: Vec<String>,
    cure: &'static str,
}

pub struct Search<'a> {
    pub profile: &'a Profile,
    pub image: &'a Image,
    pub is_kernel: bool,
    pub debug_files: &'a DebugFiles,
    pub client: Option<&'a mut Client>,
    pub looked: Vec<String>,
}

impl Search<'_> {
    pub fn run(mut self) -> Result<CodeFile, NotFound> {
        let Image { path, build_id } = self.image;
        let mut file =
            CodeFile { elf: None, path: (**path).into(), build_id: build_id.clone(), root: None };
        file.elf = match build_id {
            Some(id) => self.with_build_id(&mut file, id),
            None => self.unchanged(&file.path),
        };
        let (which, cure) = match build_id {
            _ if file.elf.is_some() => return Ok(file),
            Some(id) if self.is_kernel => (
                format!("build ID {id}"),
                "install the kernel's debug package, or give --symbol-dir or --debuginfod",
            ),
            Some(id) => (
                format!("build ID {id}"),
                "copy that build into a --symbol-dir, or give --debuginfod",
            ),
            None => (
                "no build ID".into(),
                "only a file that is unchanged on the recorded host can stand for it",
            ),
        };
        let problem = format!("the code of {path} ({which}) is not here");
        Err(NotFound { problem, looked: self.looked, cure })
    }

    fn with_build_id(&mut self, file: &mut CodeFile, id: &BuildId) -> Option<Arc<Elf>> {
        let name = self.image.path.trim_matches(['[', ']']);
        let mut paths = match name {
            "vdso" => {
                let own = procfs::own_vdso().ok_or(elf::Error::Corrupt("vDSO"));
                let found = self.check("this kernel's vDSO", own.and_then(Elf::from_bytes), id);
                if found.is_some() {
                    return found;
                }
                Vec::new()
            }
            "kernel" if self.is_kernel => kernel::vmlinux_paths(&self.release()),
            module if self.is_kernel => kernel::module_paths(&self.release(), module),
            _ => vec![file.path.clone()],
        };
        let kept = perf_cache(id).map(|it| it.join(if name == "vdso" { name } else { "elf" }));
        paths.extend(kept.into_iter().chain([Cache::find().path(id, Artifact::Executable)]));
        let mut at =
            |path: PathBuf| self.check(&path.to_string_lossy(), kernel::read_file(&path), id);
        (paths.into_iter().find_map(&mut at))
            .or_else(|| self.in_processes(file, id))
            .or_else(|| self.among_debug_files(file, id))
            .or_else(|| self.download(id))
    }

    fn release(&self) -> String {
        // It comes from a spool, and goes into paths.
        let recorded = self.profile.facts.label("kernel").filter(|it| !it.contains('/'));
        recorded.map_or_else(kernel::release, String::from)
    }

    /// A process that still runs has the file, also in a container or after an upgrade.
    fn in_processes(&mut self, file: &mut CodeFile, id: &BuildId) -> Option<Arc<Elf>> {
        if !self.is_recorded_host() || !file.path.is_absolute() {
            return None;
        }
        let profile = self.profile;
        let runs_it = |stack: u32| {
            let mut images =
                profile.stacks.path(stack).filter_map(|it| profile.locations[it as usize].image);
            images.any(|it| profile.images[it as usize] == *self.image)
        };
        let pids = profile.sum_by(|it| runs_it(it.context.stack).then(|| profile.thread(it).pid));
        let found = pids.iter().take(MAX_PROCESSES).find_map(|&(pid, _)| {
            let root = Arc::new(Root::of_thread(pid).ok()?);
            let files = [root.open(&file.path), open_regular(format!("/proc/{pid}/exe"))];
            let mut elves = files.into_iter().flatten().flat_map(Elf::open);
            Some((elves.find(|elf| has_code_of(elf, id))?, root))
        });
        self.note("the recorded processes that still run", "");
        let (elf, root) = found?;
        file.root = Some(root);
        Some(Arc::new(elf))
    }

    fn among_debug_files(&mut self, file: &CodeFile, id: &BuildId) -> Option<Arc<Elf>> {
        self.note("/usr/lib/debug/.build-id, each --symbol-dir", "");
        let mut copies = self.debug_files.with_build_id(file, id).map(|found| found.elf);
        copies.find(|elf| has_code_of(elf, id))
    }

    fn download(&mut self, id: &BuildId) -> Option<Arc<Elf>> {
        let (client, mut notes) = (self.client.as_mut()?, Vec::new());
        // A kernel's debug file has the code, and may be all that a server offers.
        let found = [Artifact::Executable, Artifact::DebugInfo].into_iter().find_map(|artifact| {
            client
                .fetch(id, artifact, self.image.name(), &mut notes)
                .filter(|it| has_code_of(it, id))
        });
        self.note("debuginfod", notes.first().map_or("", String::as_str));
        found.map(Arc::new)
    }

    /// Without a build ID, a file is the one that ran if its inode is older than the recording.
    fn unchanged(&mut self, path: &Path) -> Option<Arc<Elf>> {
        let facts = &self.profile.facts;
        let start_ns = facts.narrowed_from_unix_ns.unwrap_or(facts.start_unix_ns);
        let is_contained = self.profile.threads.iter().any(|it| !it.container.is_empty());
        let opened = open_regular(path).and_then(|file| Ok((file.metadata()?, file)));
        let problem = match opened {
            Err(error) => error.to_string(),
            Ok(_) if !self.is_recorded_host() => "this is not the recorded host".into(),
            Ok(_) if is_contained => "it may have run in a container".into(),
            Ok((status, _))
                if i128::from(status.ctime()) * 1_000_000_000 + i128::from(status.ctime_nsec())
                    > start_ns.into() =>
            {
                "changed since the recording began".into()
            }
            Ok((_, file)) => match Elf::open(file) {
                Ok(elf) if elf.build_id.is_none() => return Some(Arc::new(elf)),
                Ok(_) => "another build".into(),
                Err(error) => error.to_string(),
            },
        };
        self.note(&path.to_string_lossy(), &problem);
        None
    }

    fn is_recorded_host(&self) -> bool {
        let system = rustix::system::uname();
        self.profile.facts.label("host") == system.nodename().to_str().ok()
    }

    fn check(&mut self, place: &str, elf: elf::Result<Elf>, id: &BuildId) -> Option<Arc<Elf>> {
        let problem = match elf {
            Ok(elf) if has_code_of(&elf, id) => return Some(Arc::new(elf)),
            Ok(elf) => match &elf.build_id {
                Some(other) if other != id => format!("its build ID is {other}"),
                Some(_) => "it has no code".into(),
                None => "it has no build ID".into(),
            },
            Err(elf::Error::Io(error)) if error.kind() == ErrorKind::NotFound => String::new(),
            Err(error) => error.to_string(),
        };
        self.note(place, &problem);
        None
    }

    fn note(&mut self, place: &str, outcome: &str) {
        self.looked.push(if outcome.is_empty() {
            place.into()
        } else {
            format!("{place} ({outcome})")
        });
    }
}

/// A debug file has the build ID too, and a `.text` without contents.
fn has_code_of(elf: &Elf, id: &BuildId) -> bool {
    let is_hollow = elf.sections.iter().any(|it| it.name == ".text" && it.size > 0)
        && elf.section(".text").is_none();
    // perf keeps the first 20 bytes of an ID.
    elf.build_id.as_ref().is_some_and(|own| own == id || own.0.get(..20) == Some(&id.0))
        && !is_hollow
}
