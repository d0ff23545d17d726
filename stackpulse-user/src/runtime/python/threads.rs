//! The names that `threading` has for a process's threads.
//!
//! That module keeps each running `Thread` in its dictionary `_active`, with the attributes `_name`
//! and `_native_id`: <https://github.com/python/cpython/blob/3.14/Lib/threading.py>.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::build::Build;
use super::objects::Objects;
use crate::runtime::interface::ThreadIds;
use crate::runtime::memory::Memory;
use crate::runtime::target::{OpenTarget, Target};
use crate::sys::clock;
use crate::sys::worker::{Caller, Lane, Task, Unready};

const MAX_INTERPRETERS: usize = 256;
/// Beyond this many threads' ids we start afresh.
const MAX_IDS: usize = 1 << 14;
/// A thread that has a name keeps it for this long without another look.
const TRUST_NS: u64 = 1_000_000_000;
/// After a new thread, more are expected for this long.
const URGENT_NS: u64 = 3_000_000_000;

/// What one look at the process has found.
#[derive(Default)]
struct Names {
    /// By each thread's id in its own namespace.
    by_id: FxHashMap<u32, Arc<str>>,
    /// By interpreter. It spares the next look the search through all modules.
    places: FxHashMap<u64, Place>,
    time_ns: u64,
}

#[derive(Clone, Copy)]
enum Place {
    /// The address of `_active`.
    Found(u64),
    /// `threading` was not among this many modules.
    Missing(u64),
}

impl Names {
    fn read(
        target: &dyn Target,
        build: &Build,
        runtime: u64,
        known: &FxHashMap<u64, Place>,
    ) -> Self {
        let mut names = Self { time_ns: clock::monotonic(), ..Self::default() };
        let objects = Objects { memory: Memory::new(target), build };
        let first = objects.pointer(runtime, build.layout.runtime_interpreters);
        let next = |&interpreter: &u64| objects.pointer(interpreter, build.layout.interpreter_next);
        let mut shared = Vec::new();
        for interpreter in std::iter::successors(first, next).take(MAX_INTERPRETERS) {
            let place = find_active(&objects, interpreter, known.get(&interpreter).copied());
            let Some(Place::Found(active)) =
                place.filter(|&it| names.places.insert(interpreter, it).is_none())
            else {
                continue;
            };
            let threads = objects.dictionary(active).and_then(|table| objects.entries(table));
            for (id, name) in
                threads.into_iter().flatten().filter_map(|it| id_and_name(&objects, it.1))
            {
                match names.by_id.entry(id) {
                    Entry::Vacant(entry) => _ = entry.insert(name),
                    Entry::Occupied(_) => shared.push(id),
                }
            }
        }
        // Under gevent, many of them run on one thread of the system.
        shared.iter().for_each(|id| _ = names.by_id.remove(id));
        names
    }
}

fn find_active(objects: &Objects<'_>, interpreter: u64, known: Option<Place>) -> Option<Place> {
    let modules = objects
        .dictionary(objects.pointer(interpreter, objects.build.objects.interpreter_modules)?)?;
    let count = objects.len(modules)?;
    match known {
        Some(Place::Found(_)) => return known,
        Some(Place::Missing(searched)) if searched == count => return known,
        _ => {}
    }
    let Some(module) = objects.get(modules, "threading") else {
        return Some(Place::Missing(count));
    };
    let globals =
        objects.dictionary(objects.pointer(module, objects.build.objects.module_dict)?)?;
    objects.get(globals, "_active").map(Place::Found)
}

/// `None` also for the stand-ins of threads that `threading` has not started, whose names say nothing.
fn id_and_name(objects: &Objects<'_>, thread: u64) -> Option<(u32, Arc<str>)> {
    let attributes = objects.attributes(thread)?;
    let name = objects.string(objects.get(attributes, "_name")?)?;
    let id = objects.small_number(objects.get(attributes, "_native_id")?)?;
    (!name.is_empty() && &*name != "MainThread" && !name.starts_with("Dummy-"))
        .then_some((id, name))
}

/// What a worker brings for a thread.
struct Answer {
    tid: u32,
    own_tid: Option<u32>,
    /// Whether the process has the same ids for its threads as we have.
    shares_ids: bool,
    names: Option<Names>,
}

/// Those of one process.
#[derive(Default)]
pub struct ThreadNames {
    names: Names,
    /// Unless they are the same, each thread's id in its own namespace.
    own_tids: FxHashMap<u32, u32>,
    shares_ids: bool,
    urgent_until_ns: u64,
    task: Option<Task<Option<Answer>>>,
}

impl ThreadNames {
    /// `runtime` is the address of `_PyRuntime`. One look serves all samples that were taken before it.
    pub fn get(
        &mut self,
        ThreadIds { pid, tid }: ThreadIds,
        time_ns: u64,
        (build, runtime): (&Arc<Build>, u64),
        (caller, open): (&Caller, &OpenTarget),
    ) -> Result<Option<Arc<str>>, Unready> {
        if let Some(answer) = Caller::collect(&mut self.task)? {
            let is_ours = answer.as_ref().is_none_or(|it| it.tid == tid);
            self.learn(answer);
            if is_ours {
                return Ok(self.known(tid).cloned());
            }
        }
        let trust_ns = if self.known(tid).is_some() { TRUST_NS } else { 0 };
        let places = (time_ns > self.names.time_ns + trust_ns).then(|| self.names.places.clone());
        if places.is_some() || self.own_tid(tid).is_none() {
            let (build, open) = (build.clone(), open.clone());
            let job = move || {
                // Either thread may have ended.
                let target = open(pid, tid).or_else(|_| open(pid, pid)).ok()?;
                let names = places.map(|known| Names::read(&*target, &build, runtime, &known));
                let shares_ids = target.own_pid() == pid;
                let own_tid = if shares_ids { None } else { target.own_tid(tid) };
                Some(Answer { tid, own_tid, shares_ids, names })
            };
            let answer = caller.call(&mut self.task, Lane::Process(pid), job)?;
            self.learn(answer);
        }
        Ok(self.known(tid).cloned())
    }

    /// A thread's name goes with it, so while threads come and go, samples should not wait long.
    pub fn is_urgent(&self) -> bool {
        self.urgent_until_ns != 0 && clock::monotonic() < self.urgent_until_ns
    }

    fn own_tid(&self, tid: u32) -> Option<u32> {
        if self.shares_ids { Some(tid) } else { self.own_tids.get(&tid).copied() }
    }

    fn known(&self, tid: u32) -> Option<&Arc<str>> {
        self.names.by_id.get(&self.own_tid(tid)?)
    }

    fn learn(&mut self, answer: Option<Answer>) {
        let Some(Answer { tid, own_tid, shares_ids, names }) = answer else { return };
        if self.own_tids.len() >= MAX_IDS {
            self.own_tids.clear();
        }
        self.own_tids.extend(own_tid.map(|own| (tid, own)));
        self.shares_ids = shares_ids;
        let Some(names) = names else { return };
        if names.by_id.keys().any(|id| !self.names.by_id.contains_key(id)) {
            self.urgent_until_ns = names.time_ns + URGENT_NS;
        }
        self.names = names;
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::os::unix::fs::FileExt;
    use std::path::{Path, PathBuf};
    use std::process::{Command, Stdio};
    use std::sync::Mutex;
    use std::{fs, io};

    use super::*;
    use crate::elf::Elf;
    use crate::runtime::target::FakeTarget;

    /// Prints the address of `_PyRuntime`, and the ids and names of three threads that keep their
    /// attributes in different ways.
    const SCRIPT: &str = r#"
import ctypes, sys, threading
class Worker(threading.Thread):
    def __init__(self, **arguments):
        self.first = 1
        super().__init__(**arguments)
threads = [kind(target=threading.Event().wait, name=name, daemon=True)
    for kind, name in [(threading.Thread, "plain"), (Worker, "größe-\U0001f40d"), (threading.Thread, "计算")]]
vars(threads[2])
for thread in threads: thread.start()
runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
print(runtime, *(f"{it.native_id}={it.name}" for it in threads), flush=True)
sys.stdin.read()
"#;

    /// A child's memory, and the pages that were read of it.
    struct Watched(fs::File, Mutex<Vec<(u64, Vec<u8>)>>);

    impl Target for Watched {
        fn own_pid(&self) -> u32 {
            1
        }

        fn open(&self, _path: &Path) -> io::Result<fs::File> {
            Err(io::ErrorKind::NotFound.into())
        }

        fn read(&self, address: u64, len: usize) -> Vec<u8> {
            let mut bytes = vec![0; len];
            let len = self.0.read_at(&mut bytes, address).unwrap_or(0);
            bytes.truncate(len);
            self.1.lock().unwrap().push((address, bytes.clone()));
            bytes
        }

        fn options(&self, _variable: &str) -> Option<String> {
            None
        }

        fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
            Ok(path.into())
        }
    }

    #[test]
    fn each_version_gives_its_names_and_damaged_memory_no_panic() {
        for version in ["3.10", "debian", "3.12", "3.13", "3.14t", "3.15"] {
            let program = match version {
                "debian" => "/usr/bin/python3".into(),
                _ => std::env::home_dir()
                    .unwrap()
                    .join(format!(".cache/stackpulse/python-{version}/bin/python3")),
            };
            let elf = Elf::open(fs::File::open(&program).unwrap()).unwrap();
            let build = Build::read(&elf, &elf).unwrap().unwrap();
            let mut python = Command::new(program);
            python
                .args(["-IS", "-Xutf8", "-c", SCRIPT])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped());
            let mut python = python.spawn().unwrap();
            let line =
                BufReader::new(python.stdout.take().unwrap()).lines().next().unwrap().unwrap();
            let (runtime, expected) = line.split_once(' ').unwrap();
            let read = |target: &dyn Target| {
                Names::read(target, &build, runtime.parse().unwrap(), &FxHashMap::default()).by_id
            };
            let memory = fs::File::open(format!("/proc/{}/mem", python.id())).unwrap();
            let watched = Watched(memory, Mutex::default());
            let mut names: Vec<_> =
                read(&watched).iter().map(|(id, it)| format!("{id}={it}")).collect();
            let mut expected: Vec<_> = expected.split(' ').collect();
            python.wait().unwrap();
            names.sort();
            expected.sort_unstable();
            assert_eq!(names, expected, "{version}");

            let pages = watched.1.into_inner().unwrap();
            for seed in 0..60 {
                let (mut rng, mut pages) = (fastrand::Rng::with_seed(seed), pages.clone());
                for word in pages.iter_mut().flat_map(|(_, page)| page.as_chunks_mut().0) {
                    if rng.u8(..) < 4 {
                        let hostile = [
                            0,
                            1,
                            63,
                            u64::MAX,
                            1 << 63,
                            rng.u64(..),
                            u64::from_le_bytes(*word) ^ 8,
                        ];
                        *word = rng.choice(hostile).unwrap().to_le_bytes();
                    }
                }
                assert!(read(&FakeTarget(pages)).values().all(|name| name.chars().count() <= 256));
            }
        }
    }
}
