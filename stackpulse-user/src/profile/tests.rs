//! Waits in ranges of time and in timelines.

use std::time::Duration;

use super::{Detail, Filter, Moment, Profile, Source, load_sources};
use crate::model::{
    Arch, Batch, Frame, FrameId, Header, Mode, RecordingId, Sample, StackId, StackNode, State,
    Stream, StreamId, Thread, ThreadId, Truncation,
};
use crate::spool::Writer;

const MS: u64 = 1_000_000;

/// A thread sleeps for 1.5 s and works for 1 s. Its last wait of 1.5 s stands for three.
fn phases(from_ms: u64, to_ms: u64, detail: Detail) -> Profile {
    let instant = |ms| Sample::new(StreamId(0), ms * MS, ThreadId(0), StackId(0), 10 * MS);
    let wait = |ms, weight| Sample {
        duration_ns: 1500 * MS,
        state: State::Sleeping,
        weight,
        ..instant(ms)
    };
    let work = (1500..2500).step_by(10).map(instant);
    let batch = Batch {
        frames: vec![Frame::Truncated(Truncation::NotRecorded)],
        stacks: vec![StackNode { caller: None, frame: FrameId(0) }],
        threads: vec![Thread::default()],
        samples: work.chain([wait(0, 1500 * MS), wait(2500, 4500 * MS)]).collect(),
        ..Batch::default()
    };
    let (id, streams) = (RecordingId(1), vec![Stream::of_mode(Mode::Wall, 10 * MS)]);
    let header = Header { id, arch: Arch::HOST, start_unix_ns: 7, streams, labels: Vec::new() };
    let file = tempfile::tempfile().unwrap();
    Writer::new(&file, &header).unwrap().write(&batch).unwrap();
    let [from, to] = [from_ms, to_ms].map(|ms| Some(Moment::Offset(Duration::from_millis(ms))));
    let source = Source { path: "phases".into(), file: Some(file) };
    load_sources(vec![source], &Filter { from, to, ..Filter::default() }, detail).unwrap()
}

fn true_weight(from_ms: u64, to_ms: u64) -> u64 {
    (from_ms..to_ms).map(|ms| if ms < 2500 { MS } else { 3 * MS }).sum()
}

#[test]
fn each_window_holds_its_part_of_a_wait() {
    for from in (0..4000).step_by(200) {
        let window = phases(from, from + 200, Detail::Totals);
        assert_eq!(window.total().weight, true_weight(from, from + 200), "from {from} ms");
        assert_eq!(window.facts.duration_ns, 200 * MS);
    }
}

#[test]
fn a_timeline_spreads_a_wait_over_its_length() {
    for detail in [Detail::Slices, Detail::Samples] {
        let mut weights = [0; 7];
        let timeline = phases(500, 4000, detail).timeline;
        for event in timeline.samples(&[0]).chain(timeline.events.iter().copied()) {
            weights[(event.time_ns / (500 * MS)) as usize] += event.weight;
        }
        assert_eq!(weights, [1, 2, 3, 4, 5, 6, 7].map(|n| true_weight(n * 500, n * 500 + 500)));
    }
}
