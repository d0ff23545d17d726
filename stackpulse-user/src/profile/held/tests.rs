//! Spools with known changes, read at several moments.

use std::path::{Path, PathBuf};

use crate::model::{
    Arch, Batch, Change, Frame, FrameId, Header, RecordingId, Sample, StackId, StackNode, Stream,
    StreamId, Summary, Thread, ThreadId, Truncation,
};
use crate::profile::{Detail, Excerpt, Filter, Snapshot, Source, load_sources};
use crate::spool::{Rotated, Writer};
use Change::{Acquired, Carried, Exited, Killed, Released};

const SECOND: u64 = 1_000_000_000;

/// It lasts ten seconds. A change has its time in milliseconds, its process and its weight.
fn spool(path: PathBuf, start: u64, changes: &[(u64, Change, u32, u64)]) -> PathBuf {
    let (id, streams, labels) = (RecordingId::random(), vec![Stream::live(1)], Vec::new());
    let header = Header { id, arch: Arch::HOST, start_unix_ns: start * SECOND, streams, labels };
    let samples = changes.iter().map(|&(ms, change, pid, weight)| Sample {
        change: Some(change),
        ..Sample::new(StreamId::FIRST, ms * 1_000_000, ThreadId(pid), StackId(0), weight)
    });
    let batch = Batch {
        frames: vec![Frame::Truncated(Truncation::NotRecorded)],
        stacks: vec![StackNode { caller: None, frame: FrameId(0) }],
        threads: (0..3).map(|pid| Thread { pid, ..Thread::default() }).collect(),
        samples: samples.collect(),
        summary: Some(Summary { duration_ns: 10 * SECOND, ..Summary::default() }),
        ..Batch::default()
    };
    Writer::new(std::fs::File::create(&path).unwrap(), &header).unwrap().write(&batch).unwrap();
    path
}

fn held(paths: &[PathBuf], filter: &Filter) -> [u64; 3] {
    let profile = load_sources(Source::of_paths(paths), filter, Detail::Totals).unwrap();
    let mut held = [0; 3];
    profile.entries.iter().for_each(|it| held[profile.thread(it).pid as usize] += it.total.weight);
    held
}

fn range(from: &str, to: &str) -> Filter {
    Filter { from: from.parse().ok(), to: to.parse().ok(), ..Filter::default() }
}

fn at(snapshot: Snapshot) -> Filter {
    Filter { at: Some(snapshot), ..Filter::default() }
}

fn history(folder: &Path) {
    let spools: [&[_]; 3] = [
        &[(1000, Acquired, 0, 100), (2000, Acquired, 1, 50)],
        &[(0, Carried, 0, 100), (0, Carried, 1, 50), (1000, Acquired, 2, 9), (5000, Killed, 1, 50)],
        &[(0, Carried, 0, 100), (0, Carried, 2, 9), (1000, Acquired, 0, 4), (2000, Released, 2, 9)],
    ];
    for (number, changes) in (1..).zip(spools) {
        let name = Rotated { number, unix_seconds: 10 * number };
        spool(folder.join(name.to_string()), name.unix_seconds, changes);
    }
}

#[test]
fn the_spools_of_an_agent_and_an_excerpt_of_them_tell_one_story() {
    let (folder, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    history(folder.path());
    let excerpt = |name: &str, filter: &Filter| {
        let path = other.path().join(name);
        let excerpt = Excerpt::new(Source::of_paths(&[folder.path().into()]), filter).unwrap();
        excerpt.write(&mut std::fs::File::create(&path).unwrap()).unwrap();
        [path]
    };
    let (folder, whole) = ([folder.path().into()], excerpt("whole", &Filter::default()));
    assert_eq!(held(&folder, &Filter::default()), [104, 0, 0]);
    for paths in [&folder, &whole] {
        assert_eq!(held(paths, &at(Snapshot::Peak)), [100, 50, 9]);
        assert_eq!(held(paths, &at(Snapshot::Oom)), [100, 50, 9]);
        assert_eq!(held(paths, &range("", "10s")), [100, 50, 0]);
        assert_eq!(held(paths, &range("20s", "")), [104, 0, 0]);
        assert_eq!(held(paths, &range("16s", "21.5s")), [104, 0, 9]);
        assert_eq!(held(paths, &Filter { growth: true, ..range("5s", "14s") }), [0, 0, 9]);
        assert_eq!(held(paths, &Filter { growth: true, ..range("20s", "") }), [4, 0, 0]);
    }
    let late = excerpt("late", &range("16s", "21.5s"));
    assert_eq!(held(&late, &Filter::default()), [104, 0, 9]);
    assert_eq!(held(&late, &Filter { growth: true, ..Filter::default() }), [4, 0, 0]);
}

#[test]
fn commands_are_seen_just_before_they_end_and_add_up() {
    let folder = tempfile::tempdir().unwrap();
    let shell = [(1, Acquired, 0, 1), (9999, Exited, 0, 1)];
    let early = [(2, Acquired, 1, 500), (3000, Exited, 1, 500)];
    let last = [(4000, Acquired, 2, 70), (9990, Exited, 2, 70)];
    let paths = [(100, "a"), (200, "b")].map(|(start, name)| {
        spool(folder.path().join(name), start, &[shell, early, last].concat())
    });
    assert_eq!(held(&paths[..1], &Filter::default()), [1, 0, 70]);
    assert_eq!(held(&paths[..1], &Filter { pids: vec![1], ..Filter::default() }), [0, 500, 0]);
    assert_eq!(held(&paths, &Filter::default()), [2, 0, 140]);
    assert_eq!(held(&paths, &at(Snapshot::Peak)), [1, 500, 0]);
    assert_eq!(held(&paths, &at(Snapshot::Oom)), [0; 3]);
}
