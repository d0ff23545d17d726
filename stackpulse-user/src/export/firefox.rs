//! The Firefox Profiler's processed format, with a track for each thread in each stream.

use std::io::{self, Write};

use fxprof_processed_profile::{
    self as fx, CategoryColor, CategoryPairHandle, CpuDelta, FrameFlags, ProcessHandle,
    ReferenceTimestamp, SamplingInterval, StackHandle, ThreadHandle, Timestamp, WeightType,
};
use rustc_hash::FxHashMap;

use super::title::{title, track_name};
use super::values::is_size;
use crate::model::{State, printable};
use crate::profile::{Context, Kind, Measure, Profile, Tree};

const MILLISECOND: u64 = 1_000_000;

/// By the index of a thread in its profile.
type Tracks = FxHashMap<u32, ThreadHandle>;

struct Writer<'a> {
    streams: &'a [Profile],
    output: fx::Profile,
    /// For user, kernel, JIT and interpreted code, and for what is not code.
    categories: [CategoryPairHandle; 5],
    processes: FxHashMap<u32, ProcessHandle>,
}

pub fn write(streams: &[Profile], out: &mut impl Write) -> io::Result<()> {
    let Profile { measure, facts, .. } = &streams[0];
    let start_ms = facts.start_unix_ns as f64 / MILLISECOND as f64;
    // The format has one interval. With it, the Profiler turns counts of samples into time.
    let counted =
        streams.iter().map(|it| &it.measure).find(|it| it.is_time() && it.counts_samples());
    let timed = counted.or(measure.is_time().then_some(measure));
    let mut output = fx::Profile::new(
        &title(streams),
        ReferenceTimestamp::from_millis_since_unix_epoch(start_ms),
        SamplingInterval::from_nanos(timed.map_or(MILLISECOND, |it| it.period)),
    );
    output.set_symbolicated(true);
    let categories = [
        ("User", CategoryColor::Yellow),
        ("Kernel", CategoryColor::Orange),
        ("JIT", CategoryColor::Green),
        ("Interpreted", CategoryColor::Blue),
        ("Not code", CategoryColor::Gray),
    ]
    .map(|(name, color)| output.add_category(name, color).into());
    let mut writer = Writer { streams, output, categories, processes: FxHashMap::default() };
    streams.iter().for_each(|profile| writer.add_stream(profile));
    Ok(serde_json::to_writer(out, &writer.output)?)
}

/// How the format takes a stream's weights, and the weight that it gets as 1.
fn weighing(measure: &Measure) -> (WeightType, u64) {
    if measure.counts_samples() {
        (WeightType::Samples, measure.period)
    } else if measure.is_time() {
        (WeightType::TracingMs, MILLISECOND)
    } else if is_size(measure) {
        (WeightType::Bytes, 1)
    } else {
        (WeightType::Samples, 1)
    }
}

impl Writer<'_> {
    fn add_stream(&mut self, profile: &Profile) {
        let tracks = self.add_tracks(profile);
        let stacks = self.add_stacks(profile, &tracks);
        // Weights are whole numbers. What is rounded off goes to a thread's next sample.
        let (_, step) = weighing(&profile.measure);
        let mut carried = vec![step / 2; profile.threads.len()];
        for event in &profile.timeline.events {
            let Context { thread, state, .. } = profile.entries[event.entry as usize].context;
            let weight = carried[thread as usize].saturating_add(event.weight);
            carried[thread as usize] = weight % step;
            let is_cpu_time = state == State::Running && profile.measure.is_time();
            self.output.add_sample(
                tracks[&thread],
                Timestamp::from_nanos_since_reference(event.time_ns),
                stacks[event.entry as usize],
                CpuDelta::from_nanos(if is_cpu_time { event.weight } else { 0 }),
                (weight / step).try_into().unwrap_or(i32::MAX),
            );
        }
    }

    /// A thread that changes its name keeps its track.
    fn add_tracks(&mut self, profile: &Profile) -> Tracks {
        let (output, start) = (&mut self.output, Timestamp::from_nanos_since_reference(0));
        let (mut by_id, mut tracks) = (FxHashMap::default(), Tracks::default());
        // A process can have only one main thread.
        let is_first_stream = std::ptr::eq(profile, &raw const self.streams[0]);
        for (index, _) in profile.sum_by(|entry| Some(entry.context.thread)) {
            let (thread, is_first_track) =
                (&profile.threads[index as usize], self.processes.is_empty());
            let process = *(self.processes.entry(thread.pid)).or_insert_with(|| {
                output.add_process(&printable(&thread.process), thread.pid, start)
            });
            let track = *by_id.entry((thread.pid, thread.tid)).or_insert_with(|| {
                let is_main = is_first_stream && thread.pid == thread.tid;
                let track = output.add_thread(process, thread.tid, start, is_main);
                output.set_thread_name(track, &track_name(self.streams, profile, &thread.name));
                output.set_thread_samples_weight_type(track, weighing(&profile.measure).0);
                track
            });
            if is_first_track {
                output.add_initial_selected_thread(track);
            }
            tracks.insert(index, track);
        }
        tracks
    }

    fn frame(&mut self, name: &str, kind: Kind) -> fx::FrameInfo {
        let [native, kernel, jit, interpreted, marker] = self.categories;
        fx::FrameInfo {
            frame: fx::Frame::Label(self.output.intern_string(&printable(name))),
            category_pair: match kind {
                Kind::Native | Kind::Unknown(_) => native,
                Kind::Kernel => kernel,
                Kind::Jit => jit,
                Kind::Interpreted => interpreted,
                Kind::Marker => marker,
            },
            flags: FrameFlags::empty(),
        }
    }

    fn push(
        &mut self,
        track: ThreadHandle,
        caller: Option<StackHandle>,
        frame: fx::FrameInfo,
    ) -> StackHandle {
        let frame = self.output.intern_frame(track, frame);
        self.output.intern_stack(track, caller, frame)
    }

    /// Each entry's stack. The format has a table of stacks for each track. It has no labels on
    /// samples, so each label becomes a frame `[KEY=VALUE]` at the root.
    fn add_stacks(&mut self, profile: &Profile, tracks: &Tracks) -> Vec<Option<StackHandle>> {
        let frames: Vec<_> =
            profile.functions.iter().map(|it| self.frame(&it.name, it.kind)).collect();
        let mut tree = Tree::default();
        let ends = profile.graft(&mut tree, |_, line| Some(line.function));
        let (mut known, mut missing) = (FxHashMap::default(), Vec::new());
        let stacks = profile.entries.iter().map(|entry| {
            let Context { thread, stack, labels, .. } = entry.context;
            let (track, mut node) = (tracks[&thread], ends[stack as usize]);
            while let Some(new) = node.filter(|&it| !known.contains_key(&(track, labels, it))) {
                missing.push(new);
                node = tree.parent(new);
            }
            let mut stack = node.map(|node| known[&(track, labels, node)]);
            if stack.is_none() {
                for (key, value) in profile.labels(entry).own.pairs() {
                    let frame = self.frame(&format!("[{key}={value}]"), Kind::Marker);
                    stack = Some(self.push(track, stack, frame));
                }
            }
            while let Some(node) = missing.pop() {
                let added = self.push(track, stack, frames[tree.key(node) as usize].clone());
                known.insert((track, labels, node), added);
                stack = Some(added);
            }
            stack
        });
        stacks.collect()
    }
}
