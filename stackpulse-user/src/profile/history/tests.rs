//! The index against the spools, on random histories.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use jiff::Timestamp;

use super::folder::MINUTE_NS;
use super::{History, Selection};
use crate::model::{
    Arch, Batch, Frame, FrameId, FrameKind, Header, Image, ImageId, LabelSetId, Loss, LossReason,
    Mode, Naming, RecordingId, Sample, StackId, StackNode, State, Stream, StreamId, Summary,
    Symbol, Thread, ThreadId, task,
};
use crate::profile::{Condition, Detail, Filter, Moment, Profile, Source, load_sources};
use crate::spool::{Rotated, Writer};

const START_NS: u64 = 1_773_457_200_123_456_000;
const PERIOD: u64 = 50_000_000;
const SPOOLS: u64 = 100;
const LENGTH_NS: u64 = 7 * MINUTE_NS;

fn streams() -> [Stream; 2] {
    [Mode::Cpu, Mode::OffCpu].map(|mode| Stream::of_mode(mode, PERIOD))
}

/// Each has spans of its own, too many for any summary but the smallest.
fn random_batch(rng: &mut Rng) -> Batch {
    let frame = |address: u64| {
        let (kind, image, is_return, tier) = (FrameKind::Native, ImageId(0), rng.bool(), None);
        Frame::Code { kind, image, address: 0x1000 + 64 * address, is_return, tier }
    };
    let frames = (0..8).map(frame).collect();
    let name = |id| Naming {
        frame: FrameId(id),
        offset: Some(8),
        symbols: (0..id % 3).map(|depth| Symbol::named(format!("f{id}_{depth}"))).collect(),
    };
    let node = |id| StackNode {
        caller: (id > 0).then(|| StackId(rng.u32(..id))),
        frame: FrameId(rng.u32(..8)),
    };
    let stacks = (0..6).map(node).collect();
    let thread = |id: u32| Thread {
        // The first stands for tasks.
        pid: 1 + id % 2,
        tid: id,
        name: format!("t{id}").into(),
        process: format!("p{}", id % 2).into(),
        ..Thread::default()
    };
    let labels = |id| {
        let pairs = [("span", rng.u32(..).to_string()), ("path", format!("/{}", id % 3))];
        pairs.into_iter().chain([(task::WAIT_REASON, format!("reason {}", id % 2))]).collect()
    };
    let label_sets = (0..100).map(labels).collect();
    let sample = |id: u32| {
        let (time_ns, thread) = (rng.u64(..LENGTH_NS), ThreadId(rng.u32(..4)));
        let mut sample = Sample::new(StreamId(0), time_ns, thread, StackId(rng.u32(..6)), PERIOD);
        sample.labels = (id < 100).then(|| LabelSetId::new(id));
        match rng.u8(..4) {
            // Taken at a lowered rate, at the very end.
            0 => Sample { weight: 19 * PERIOD, time_ns: LENGTH_NS - 1000, ..sample },
            1 => {
                let (duration_ns, weight) =
                    (rng.u64(..=LENGTH_NS - time_ns), rng.u64(1..MINUTE_NS));
                Sample {
                    stream: StreamId(1),
                    state: State::Sleeping,
                    duration_ns,
                    weight,
                    ..sample
                }
            }
            _ => sample,
        }
    };
    Batch {
        images: vec![Image { path: "/bin/shop".into(), build_id: None }],
        frames,
        namings: (0..8).map(name).collect(),
        stacks,
        threads: (0..4).map(thread).collect(),
        label_sets,
        samples: (0..120).map(sample).collect(),
        losses: vec![Loss { time_ns: 5, stream: None, reason: LossReason::RingFull, count: 2 }],
        ..Batch::default()
    }
}

struct Scene {
    folders: Vec<PathBuf>,
    index: PathBuf,
    _root: tempfile::TempDir,
}

impl Scene {
    /// An agent that is killed now and then, and a second folder with copies of some of its spools.
    fn new(rng: &mut Rng) -> Self {
        let root = tempfile::tempdir().unwrap();
        let folders = ["one", "copies"].map(|name| root.path().join(name));
        folders.iter().for_each(|folder| fs::create_dir(folder).unwrap());
        for number in (0..SPOOLS).filter(|number| number % 37 != 20) {
            let start_unix_ns = START_NS + number * LENGTH_NS;
            let (id, streams) = (RecordingId(rng.u128(..)), streams().into());
            let header =
                Header { id, arch: Arch::HOST, start_unix_ns, streams, labels: Vec::new() };
            let summary = Summary { duration_ns: LENGTH_NS, ..Summary::default() };
            let batch =
                Batch { summary: (number % 37 != 19).then_some(summary), ..random_batch(rng) };
            let name = Rotated { number, unix_seconds: start_unix_ns / 1_000_000_000 }.to_string();
            let mut bytes = Vec::new();
            Writer::new(&mut bytes, &header).unwrap().write(&batch).unwrap();
            let copies = if (4..8).contains(&number) { 2 } else { 1 };
            folders[..copies].iter().for_each(|it| fs::write(it.join(&name), &bytes).unwrap());
        }
        Self { folders: folders.into(), index: root.path().join("index"), _root: root }
    }

    fn history(&self) -> History {
        History::open(&self.folders, &self.index)
    }

    fn summaries(&self) -> Vec<PathBuf> {
        let list = |folder: &Path| fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
        list(&self.index).flat_map(|folder| list(&folder)).collect()
    }

    fn of_spools(&self, selection: &Selection<'_>, window: &Range<u64>) -> Profile {
        let [from, to] = [window.start, window.end]
            .map(|it| Some(Moment::At(Timestamp::from_nanosecond(it.into()).unwrap())));
        let (stream, conditions) = (selection.stream.name.clone(), selection.conditions.to_vec());
        let filter = Filter { stream: Some(stream), conditions, from, to, ..Filter::default() };
        load_sources(Source::of_paths(&self.folders), &filter, Detail::Totals).unwrap()
    }

    fn check_a_random_query(&self, rng: &mut Rng) {
        let texts = ["", "", "service=p1", "path=/1", "thread=t2", "tid=3", "span="];
        let conditions = Vec::from_iter(rng.choice(texts).unwrap().parse::<Condition>());
        let selection = Selection { stream: &streams()[rng.usize(..2)], conditions: &conditions };
        // Often right at the ends of spools, and just past them.
        let mut time = |spools: Range<u64>| {
            let within = [0, 1, rng.u64(..2_000_000_000), rng.u64(..LENGTH_NS)];
            START_NS + rng.u64(spools) * LENGTH_NS + within[rng.usize(..4)]
        };
        let window = time(0..SPOOLS / 3)..time(SPOOLS / 3..SPOOLS + 5);
        let expected = self.of_spools(&selection, &window);
        let found = self.history().graph(&selection, window.clone()).unwrap().profile;
        assert_eq!(stacks(&found), stacks(&expected), "{conditions:?} {window:?}");
        let facts =
            |it: &Profile| (it.facts.duration_ns, it.facts.samples, it.facts.lost_samples());
        assert_eq!(facts(&found), facts(&expected), "{window:?}");
    }
}

/// The samples and the weight of each program's stacks.
fn stacks(profile: &Profile) -> BTreeMap<String, [u64; 2]> {
    let mut stacks = BTreeMap::<_, [u64; 2]>::new();
    for entry in &profile.entries {
        let locations = profile.stacks.path(entry.context.stack);
        let lines = locations.flat_map(|it| profile.locations[it as usize].lines.iter().rev());
        let names = lines.map(|line| &*profile.function(line).name);
        let names: Vec<_> = names.chain([profile.thread(entry).program()]).collect();
        let [samples, weight] = stacks.entry(names.join(";")).or_default();
        (*samples, *weight) = (*samples + entry.total.samples, *weight + entry.total.weight);
    }
    stacks
}

#[test]
fn any_range_has_the_sums_of_its_spools_whatever_happens_to_them_and_to_the_index() {
    let rng = &mut Rng::with_seed(1);
    let scene = Scene::new(rng);
    scene.history().update_index().unwrap();
    assert!(scene.summaries().len() > 50);
    (0..14).for_each(|_| scene.check_a_random_query(rng));

    for path in scene.summaries() {
        let mut bytes = fs::read(&path).unwrap();
        let at = rng.usize(..bytes.len());
        match rng.u8(..3) {
            0 => bytes.truncate(at),
            1 => bytes[at] ^= 1 << rng.u8(..8),
            _ => bytes = fs::read(&scene.summaries()[0]).unwrap(),
        }
        fs::write(path, bytes).unwrap();
    }
    (0..3).for_each(|_| scene.check_a_random_query(rng));

    for spool in fs::read_dir(&scene.folders[0]).unwrap().map(|it| it.unwrap().path()) {
        match rng.u8(..12) {
            0 => fs::remove_file(spool).unwrap(),
            1 => fs::write(spool, "").unwrap(),
            _ => {}
        }
    }
    (0..2).for_each(|_| scene.check_a_random_query(rng));
    fs::remove_dir_all(&scene.index).unwrap();
    scene.check_a_random_query(rng);
    // No summary can be written now.
    fs::remove_dir_all(&scene.index).unwrap();
    fs::write(&scene.index, "").unwrap();
    scene.check_a_random_query(rng);
}

#[test]
fn a_long_range_comes_from_few_summaries_and_a_pruned_graph_keeps_its_weight() {
    let mut scene = Scene::new(&mut Rng::with_seed(2));
    scene.folders.pop();
    let selection = Selection { stream: &streams()[0], conditions: &[] };
    let window = START_NS..START_NS + SPOOLS * LENGTH_NS;
    let (history, whole) = (scene.history(), scene.of_spools(&selection, &window));
    history.graph(&selection, window.clone()).unwrap();
    // It knows the spools as they were, so it needs only those that no summary has.
    let spools = &history.folders[0].spools;
    spools[5..spools.len() - 5].iter().for_each(|it| fs::remove_file(&it.listed.path).unwrap());
    assert_eq!(stacks(&history.graph(&selection, window.clone()).unwrap().profile), stacks(&whole));

    let pruned = history.graph_within(&selection, window, [20, 60]).unwrap();
    // Each node can get a marker for each of the two reasons.
    assert!(pruned.profile.stacks.len() <= 3 * 21 && pruned.caveats[0].contains("[rare calls]"));
    assert_eq!(pruned.profile.total().weight, whole.total().weight);
    let all = stacks(&whole);
    for (stack, [_, weight]) in stacks(&pruned.profile) {
        assert!(stack.contains("[rare calls];") || weight <= all[&stack][1], "{stack}");
    }
}

#[test]
fn a_folder_whose_index_fails_leaves_the_next_one_its_own() {
    let mut scene = Scene::new(&mut Rng::with_seed(4));
    scene.folders.reverse();
    History::open(&scene.folders[..1], &scene.index).update_index().unwrap();
    let store = fs::read_dir(&scene.index).unwrap().next().unwrap().unwrap().path();
    fs::set_permissions(&store, fs::Permissions::from_mode(0o755)).unwrap();
    assert!(scene.history().update_index().is_err());
    assert!(scene.summaries().iter().any(|path| !path.starts_with(&store)));
}

#[test]
fn a_charts_columns_have_the_weights_of_their_times() {
    let rng = &mut Rng::with_seed(3);
    let mut scene = Scene::new(rng);
    scene.folders.pop();
    let selection = Selection { stream: &streams()[1], conditions: &[] };
    for length in [30 * MINUTE_NS, 15 * LENGTH_NS] {
        let window = START_NS + MINUTE_NS..START_NS + MINUTE_NS + length;
        let chart = scene.history().chart(&selection, &window, ("path", None)).unwrap();
        assert_eq!(chart.series.len(), 4);
        for column in (0..5).map(|_| rng.usize(..chart.peaks.len())) {
            let [start, end] = [column, column + 1]
                .map(|it| (chart.from_ms + it as u64 * chart.step_ms) * 1_000_000);
            let profile = scene.of_spools(&selection, &(start..end));
            let sums =
                profile.sum_by(|it| Some(profile.labels(it).get("path").unwrap_or_default()));
            for (value, total) in sums {
                let series = chart.series.iter().find(|it| it.value.as_deref() == Some(&value));
                let weight = f64::from(series.unwrap().rates[column]) * (end - start) as f64 / 1e9;
                assert!((weight - total.weight as f64).abs() <= weight / 1e5 + 100.0, "{column}");
            }
        }
    }
}
