//! The Firefox Profiler's processed format, in its version 55, with a track for each thread in each stream:
//! <https://github.com/firefox-devtools/profiler/blob/main/docs-developer/CHANGELOG-formats.md>.
//!
//! One track at a time is in memory, and its samples are written as they are read.

mod streamed;

use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde_json::{Value, json};

use super::title::{title, track_name};
use crate::model::{Gil, SpanIds, Thread, printable, task};
use crate::profile::{Entry, Event, Interner, Kind, Profile, Tree};
use streamed::{MILLISECOND, milliseconds, samples, stack_table};

/// The Profiler takes the grey one for frames without a category.
const CATEGORIES: [(&str, &str); 6] = [
    ("Other", "grey"),
    ("User", "yellow"),
    ("Kernel", "orange"),
    ("JIT", "green"),
    ("Interpreted", "blue"),
    ("Not code", "gray"),
];

pub fn write(streams: &[Profile], out: &mut impl Write) -> io::Result<()> {
    let (mut libraries, mut with_main) = (Interner::default(), FxHashSet::default());
    write!(out, r#"{{"meta":{},"threads":["#, meta(streams))?;
    let mut separator = "";
    for profile in streams {
        let shared_names = shared_names(profile);
        for (thread, threads) in tracks(profile) {
            // A process can have only one main thread.
            let is_main = thread.pid == thread.tid && with_main.insert(thread.pid);
            let mut track = Track::new(profile, &shared_names);
            let events = profile.timeline.samples(&threads);
            let stacks = track.add_stacks(events.clone());
            let mut head = track.tables(&mut libraries);
            head.as_object_mut()
                .into_iter()
                .for_each(|it| it.extend(identity(streams, profile, thread, is_main)));
            out.write_all(std::mem::replace(&mut separator, ",").as_bytes())?;
            let length = threads.iter().map(|&it| profile.timeline.sample_count(it)).sum();
            let (stack_table, samples) =
                (stack_table(&track.stacks), samples(profile, (length, events), &stacks));
            serde_json::to_writer(&mut *out, &Whole { head, stack_table, samples })?;
        }
    }
    let libraries = libraries.iter().map(|name: &String| {
        let id = "0".repeat(33);
        json!({
            "name": name, "path": name, "debugName": name, "debugPath": name, "breakpadId": id,
            "codeId": null, "arch": null,
        })
    });
    let libraries: Value = libraries.collect();
    write!(out, r#"],"libs":{libraries},"pages":[],"profilerOverhead":[],"counters":[]}}"#)
}

fn meta(streams: &[Profile]) -> Value {
    let Profile { measure, facts, .. } = &streams[0];
    // The format has one interval. With it, the Profiler turns counts of samples into time.
    let counted = streams.iter().map(|it| &it.measure).find(|it| it.is_timed());
    let timed = counted.or(measure.is_time().then_some(measure));
    let categories = CATEGORIES
        .map(|(name, color)| json!({ "name": name, "color": color, "subcategories": ["Other"] }));
    let has_tracks = streams.iter().any(|profile| !profile.entries.is_empty());
    json!({
        "version": 24, "preprocessedProfileVersion": 55, "product": title(streams),
        "startTime": milliseconds(facts.start_unix_ns),
        "interval": milliseconds(timed.map_or(MILLISECOND, |it| it.period)),
        "sampleUnits": { "time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs" },
        "categories": categories, "initialSelectedThreads": has_tracks.then_some([0]),
        "symbolicated": true, "usesOnlyOneStackType": true, "sourceCodeIsNotOnSearchfox": true,
        "debug": false, "processType": 0, "pausedRanges": [], "markerSchema": [],
        "extensions": { "length": 0, "id": [], "name": [], "baseURL": [] },
    })
}

/// Each thread with its indexes in the profile, the heaviest first. One that changes its name has several.
fn tracks(profile: &Profile) -> Vec<(&Thread, Vec<u32>)> {
    let (mut ids, mut tracks) = (Interner::default(), Vec::new());
    for (index, _) in profile.sum_by(|entry| Some(entry.context.thread)) {
        let thread = &profile.threads[index as usize];
        let track = ids.intern((thread.pid, track_id(thread))) as usize;
        tracks.resize_with(ids.len(), || (thread, Vec::new()));
        tracks[track].1.push(index);
    }
    tracks
}

/// The threads that stand for tasks all have the id 0.
fn track_id(thread: &Thread) -> String {
    if thread.is_for_tasks() {
        format!("{} {}", thread.pid, printable(&thread.name))
    } else {
        thread.tid.to_string()
    }
}

fn identity(
    streams: &[Profile],
    profile: &Profile,
    thread: &Thread,
    is_main: bool,
) -> serde_json::Map<String, Value> {
    // The Profiler tells tracks apart by their ids.
    let stream = streams.element_offset(profile).filter(|&index| index > 0);
    let tid = stream.map_or(track_id(thread), |index| format!("{}.{index}", track_id(thread)));
    let fields = [
        ("name", track_name(streams, profile, &thread.name).into()),
        ("processName", printable(&thread.process).into()),
        ("pid", thread.pid.to_string().into()),
        ("tid", tid.into()),
        ("isMainThread", is_main.into()),
    ];
    fields.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

/// The names that functions in several libraries have. The Profiler would join those.
fn shared_names(profile: &Profile) -> FxHashSet<&str> {
    let mut first = FxHashMap::default();
    let functions = profile.functions.iter().map(|it| (&*it.name, profile.library(it)));
    functions
        .filter(|&(name, library)| *first.entry(name).or_insert(library) != library)
        .map(|it| it.0)
        .collect()
}

#[derive(PartialEq, Eq, Hash)]
struct Function<'a> {
    name: u32,
    file: Option<u32>,
    start_line: u32,
    library: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Frame {
    function: u32,
    kind: Kind,
    /// 0 if unknown.
    line: u32,
    inline_depth: usize,
}

/// The tables of one track.
struct Track<'a> {
    profile: &'a Profile,
    shared_names: &'a FxHashSet<&'a str>,
    strings: Interner<String>,
    functions: Interner<Function<'a>>,
    frames: Interner<Frame>,
    stacks: Tree<u32>,
}

impl<'a> Track<'a> {
    fn new(profile: &'a Profile, shared_names: &'a FxHashSet<&'a str>) -> Self {
        let (strings, functions, frames, stacks) = Default::default();
        Self { profile, shared_names, strings, functions, frames, stacks }
    }

    fn string(&mut self, text: &str) -> u32 {
        self.strings.intern(printable(text).into_owned())
    }

    /// Returns the stack of each entry that these events have.
    fn add_stacks(&mut self, events: impl Iterator<Item = Event>) -> FxHashMap<u32, Option<u32>> {
        let (profile, mut of_entries) = (self.profile, FxHashMap::default());
        let (mut known, mut at_locations) = (FxHashMap::default(), FxHashMap::default());
        for entry in events.map(|event| event.entry) {
            of_entries.entry(entry).or_insert_with(|| {
                let entry = &profile.entries[entry as usize];
                let root = self.add_labels(entry);
                let path = std::iter::successors(Some(entry.context.stack), |&it| {
                    profile.stacks.parent(it)
                });
                let new: Vec<u32> =
                    path.take_while(|&it| !known.contains_key(&(root, it))).collect();
                for &node in new.iter().rev() {
                    let mut stack =
                        profile.stacks.parent(node).map_or(root, |it| known[&(root, it)]);
                    let location = profile.stacks.key(node);
                    for &frame in
                        &*at_locations.entry(location).or_insert_with(|| self.add_frames(location))
                    {
                        stack = Some(self.stacks.child(stack, frame));
                    }
                    known.insert((root, node), stack);
                }
                known[&(root, entry.context.stack)]
            });
        }
        of_entries
    }

    /// The format has no labels on samples, so each becomes a frame `[KEY=VALUE]` at the root. The
    /// lock's would split each call tree in two, a span's ids would shatter it, and a wait's reason is
    /// a frame already.
    fn add_labels(&mut self, entry: &Entry) -> Option<u32> {
        let labels = self.profile.labels(entry).own.pairs().iter();
        let is_shown =
            |key: &str| ![Gil::LABEL, task::WAIT_REASON].contains(&key) && !SpanIds::is_key(key);
        labels.filter(|(key, _)| is_shown(key)).fold(None, |caller, (key, value)| {
            let name = self.string(&format!("[{key}={value}]"));
            let function =
                self.functions.intern(Function { name, file: None, start_line: 0, library: None });
            let frame = Frame { function, kind: Kind::Marker, line: 0, inline_depth: 0 };
            Some(self.stacks.child(caller, self.frames.intern(frame)))
        })
    }

    fn add_frames(&mut self, location: u32) -> Vec<u32> {
        let profile = self.profile;
        let lines = profile.locations[location as usize].lines.iter().enumerate();
        let frames = lines.map(|(inline_depth, line)| {
            let own = profile.function(line);
            let file = own.file.as_ref().or(line.file.as_ref());
            let function = Function {
                name: self.string(&own.name),
                file: file.map(|file| self.string(file)),
                start_line: own.start_line,
                library: self.shared_names.contains(&*own.name).then(|| profile.library(own)),
            };
            // A frame has no file of its own, so a line of an included one would be taken for another.
            let line = if file == line.file.as_ref() { line.number } else { 0 };
            let function = self.functions.intern(function);
            self.frames.intern(Frame { function, kind: own.kind, line, inline_depth })
        });
        frames.collect()
    }

    /// All but those of the stacks and the samples.
    fn tables(&mut self, libraries: &mut Interner<String>) -> Value {
        fn column<T, V: Into<Value>>(rows: &[T], cell: impl FnMut(&T) -> V) -> Value {
            rows.iter().map(cell).collect()
        }
        let known = |line: u32| (line != 0).then_some(line);
        let mut resources = Interner::default();
        let resource = column(&self.functions, |it| {
            it.library.map_or(-1_i64, |it| resources.intern(it).into())
        });
        let resource_names = column(&resources, |name| self.string(name));
        let (frames, functions) = (&*self.frames, &*self.functions);
        json!({
            "frameTable": {
                "length": frames.len(), "func": column(frames, |it| it.function),
                "line": column(frames, |it| known(it.line)), "inlineDepth": column(frames, |it| it.inline_depth),
                "category": column(frames, |it| category(it.kind)), "subcategory": column(frames, |_| 0),
                "address": column(frames, |_| -1), "innerWindowID": column(frames, |_| 0),
                "nativeSymbol": column(frames, |_| ()), "column": column(frames, |_| ()),
            },
            "funcTable": {
                "length": functions.len(), "name": column(functions, |it| it.name), "resource": resource,
                "fileName": column(functions, |it| it.file), "lineNumber": column(functions, |it| known(it.start_line)),
                "isJS": column(functions, |_| false), "relevantForJS": column(functions, |_| false),
                "columnNumber": column(functions, |_| ()),
            },
            "resourceTable": {
                "length": resources.len(), "name": resource_names, "type": column(&resources, |_| 1),
                "lib": column(&resources, |name| libraries.intern(printable(name).into())),
                "host": column(&resources, |_| ()),
            },
            "stringArray": &*self.strings,
            "markers": { "length": 0, "category": [], "data": [], "endTime": [], "name": [], "phase": [], "startTime": [] },
            "nativeSymbols": { "length": 0, "address": [], "functionSize": [], "libIndex": [], "name": [] },
            "processType": "default", "processStartupTime": 0, "processShutdownTime": null,
            "registerTime": 0, "unregisterTime": null, "pausedRanges": [], "showMarkersInTimeline": false,
        })
    }
}

/// Indexes [`CATEGORIES`].
fn category(kind: Kind) -> u8 {
    match kind {
        Kind::Native | Kind::Unknown(_) => 1,
        Kind::Kernel => 2,
        Kind::Jit => 3,
        Kind::Interpreted => 4,
        Kind::Marker => 5,
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Whole<T, S> {
    #[serde(flatten)]
    head: Value,
    stack_table: T,
    samples: S,
}
