//! Histories of made-up batches, on a wall clock that the tests set.

use std::cell::Cell;
use std::path::Path;
use std::time::Duration;

use super::*;
use crate::agent::{Limits, Settings};
use crate::model::{
    Arch, Frame, FrameKind, Image, ImageId, LabelSet, LabelSetId, Link, LinkId, LinkRole, Mode,
    Naming, Sample, StackId, StackNode, State, Stream, StreamId, Symbol, Thread, ThreadId,
};
use crate::profile::{self, Detail, Filter, Moment, Profile};

const SECOND: u64 = 1_000_000_000;
const START: u64 = 1_773_457_200 * SECOND;

thread_local!(static ORIGIN: Cell<u64> = const { Cell::new(START) });

/// It rotates each minute, and knows one thread and ten stacks of one frame.
fn history(folder: &Path) -> History {
    history_in(Mode::Cpu, folder)
}

fn history_in(mode: Mode, folder: &Path) -> History {
    let settings = Settings {
        folder: folder.into(),
        rotate: Duration::from_mins(1),
        limits: Limits { age: Some(Duration::from_hours(1)), bytes: None },
        max_overhead: 1.0,
        labels: Vec::new(),
        backends: Vec::new(),
        listen: None,
    };
    let (id, streams) = (RecordingId(1), vec![Stream::of_mode(mode, 1)]);
    let header = Header { id, arch: Arch::HOST, start_unix_ns: START, streams, labels: Vec::new() };
    let mut history = History::new(&header, Shared::new(settings, || ORIGIN.get()).unwrap());
    let (kind, image) = (FrameKind::Native, ImageId(0));
    let definitions = Batch {
        images: vec![Image { path: "/a".into(), build_id: None }],
        frames: (0..10)
            .map(|address| Frame::Code { kind, image, address, is_return: false, tier: None })
            .collect(),
        stacks: (0..10).map(|id| StackNode { caller: None, frame: FrameId(id) }).collect(),
        threads: vec![Thread::default()],
        ..Batch::default()
    };
    history.write(definitions).unwrap();
    history
}

/// A sample in each of these seconds.
fn run(history: &mut History, seconds: std::ops::Range<u64>, stack: u32) {
    for second in seconds {
        let (thread, stack, state) = (ThreadId(0), StackId(stack), State::Running);
        let sample =
            Sample { state, ..Sample::new(StreamId::FIRST, second * SECOND, thread, stack, 1) };
        history.write(Batch { samples: vec![sample], ..Batch::default() }).unwrap();
        history.reach(Mark::Time((second + 1) * SECOND));
    }
}

fn closed(history: &History) -> u64 {
    history.shared.folder.count(&Vec::from_iter(Some(0..u64::MAX)).into())
}

fn load(path: &Path, from_unix_ns: u64) -> Profile {
    let from = Some(Moment::At(jiff::Timestamp::from_nanosecond(from_unix_ns.into()).unwrap()));
    profile::load_sources(
        profile::Source::of_paths(&[path.into()]),
        &Filter { from, ..Filter::default() },
        Detail::Totals,
    )
    .unwrap()
}

#[test]
fn a_spool_stays_open_for_its_late_names_and_holds_no_others() {
    let folder = tempfile::tempdir().unwrap();
    let mut history = history(folder.path());
    run(&mut history, 0..60, 7);
    run(&mut history, 60..70, 3);
    assert_eq!(closed(&history), 0);
    let naming = |id: u32| {
        let symbols = vec![Symbol::named(format!("f{id}"))];
        Naming { frame: FrameId(id), offset: None, symbols }
    };
    history.write(Batch { namings: (0..10).map(naming).collect(), ..Batch::default() }).unwrap();
    history.reach(Mark::Named(10));
    assert_eq!(closed(&history), 1);

    let first = folder.path().join(Rotated { number: 1, unix_seconds: START / SECOND }.to_string());
    let profile = load(&first, 0);
    assert!(profile.facts.finished && profile.facts.duration_ns == 60 * SECOND);
    assert_eq!((&*profile.functions[0].name, profile.total().samples), ("f7", 60));
    let mut reader = crate::spool::Reader::new(std::fs::File::open(first).unwrap()).unwrap();
    let batches = std::iter::from_fn(|| reader.next_batch().unwrap());
    assert_eq!(batches.map(|batch| batch.namings.len()).sum::<usize>(), 1);
}

#[test]
fn a_wait_is_cut_at_a_rotation() {
    let folder = tempfile::tempdir().unwrap();
    let mut history = history_in(Mode::Wall, folder.path());
    history.reach(Mark::Named(10));
    history.reach(Mark::Time(60 * SECOND));
    let instant = Sample::new(StreamId::FIRST, 59 * SECOND, ThreadId(0), StackId(2), 3 * SECOND);
    let wait = Sample { duration_ns: 3 * SECOND, state: State::Sleeping, ..instant };
    history.write(Batch { samples: vec![wait], ..Batch::default() }).unwrap();
    history.reach(Mark::Time(70 * SECOND));
    assert_eq!(closed(&history), 1);

    for (number, start, seconds) in [(1, 0, 1), (2, 60, 2)] {
        let name = Rotated { number, unix_seconds: START / SECOND + start };
        let spool = load(&folder.path().join(name.to_string()), 0);
        assert_eq!([spool.total().weight, spool.entries[0].duration_ns], [seconds * SECOND; 2]);
    }
}

#[test]
fn a_step_of_the_wall_clock_loses_nothing() {
    for step in [-40, 365 * 86_400] {
        ORIGIN.set(START);
        let folder = tempfile::tempdir().unwrap();
        let mut history = history(folder.path());
        history.reach(Mark::Named(10));
        run(&mut history, 0..109, 0);
        ORIGIN.set(START.wrapping_add_signed(step * SECOND as i64));
        run(&mut history, 109..200, 1);

        assert_eq!(load(folder.path(), 0).total().samples, 200);
        // Twenty samples have a time from 90 s on before the step; going back, 20 after it have not.
        let later = if step < 0 { 20 + 70 } else { 20 + 90 };
        assert_eq!(load(folder.path(), START + 90 * SECOND).total().samples, later);
        let first = history.shared.folder.wait_for(0).unwrap();
        assert_eq!((first.name.number, first.stepped_ns), (1, step * SECOND as i64));
    }
}

#[test]
fn each_spool_gets_the_labels_links_and_period_that_its_samples_need() {
    let folder = tempfile::tempdir().unwrap();
    let mut history = history(folder.path());
    let waker = |stack| Link { role: LinkRole::Waker, thread: ThreadId(1), stack: StackId(stack) };
    let definitions = Batch {
        threads: vec![Thread { tid: 7, ..Thread::default() }],
        label_sets: ["a", "b"].map(|it| LabelSet::from_iter([("lock", it)])).into(),
        links: vec![waker(4), waker(5)],
        periods: vec![PeriodChange { time_ns: SECOND, stream: StreamId::FIRST, period: 3 }],
        ..Batch::default()
    };
    history.write(definitions).unwrap();
    run(&mut history, 0..60, 0);
    let wait = Sample {
        duration_ns: 9000,
        labels: Some(LabelSetId::new(1)),
        link: Some(LinkId::new(1)),
        ..Sample::new(StreamId::FIRST, 61 * SECOND, ThreadId(0), StackId(2), 1)
    };
    history.write(Batch { samples: vec![wait], ..Batch::default() }).unwrap();

    let second = load(folder.path(), START + 60 * SECOND);
    let [entry] = &second.entries[..] else { panic!("{:?}", second.entries) };
    let link = second.link(entry).unwrap();
    let address = second.locations[second.stacks.key(link.stack) as usize].address;
    assert_eq!((second.threads[link.thread as usize].tid, address), (7, 5));
    assert_eq!((second.labels(entry).own.get("lock"), entry.duration_ns), (Some("b"), 9000));
    let alone = load(folder.path(), START + 61 * SECOND).facts;
    assert_eq!((alone.ids.len(), alone.periods), (1, vec![(0, 3)]));
    let ids = load(folder.path(), 0).facts.ids;
    assert_ne!(ids[0], ids[1]);
}

#[test]
fn health_fails_when_the_recordings_time_stands_still() {
    let folder = tempfile::tempdir().unwrap();
    let mut history = history(folder.path());
    run(&mut history, 0..2, 0);
    let shared = history.shared.clone();
    assert_eq!(shared.metrics.problem(), None);
    shared.metrics.ticked_ns.set(clock::monotonic() - 11 * SECOND);
    history.reach(Mark::Time(2 * SECOND));
    assert_eq!(shared.metrics.problem(), Some("stalled"));
    history.reach(Mark::Time(3 * SECOND));
    assert_eq!(shared.metrics.problem(), None);
}
