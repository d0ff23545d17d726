//! The Firefox Profiler's processed format.

use std::io::{self, Write};

use fxprof_processed_profile::{
    self as fx, CategoryColor, CpuDelta, FrameFlags, ReferenceTimestamp, SamplingInterval,
    StackHandle, ThreadHandle, Timestamp, WeightType,
};
use rustc_hash::FxHashMap;

use crate::model::{State, printable};
use crate::profile::{Context, Kind, Profile, Tree};

const MILLISECOND: u64 = 1_000_000;

pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let measure = &profile.measure;
    let start = profile.facts.start_unix_ns as f64 / MILLISECOND as f64;
    let mut output = fx::Profile::new(
        &printable(&format!("{} ({measure})", profile.title())),
        ReferenceTimestamp::from_millis_since_unix_epoch(start),
        SamplingInterval::from_nanos(if measure.is_time() { measure.period } else { MILLISECOND }),
    );
    output.set_symbolicated(true);
    let threads = add_threads(profile, &mut output);
    let stacks = add_stacks(profile, &threads, &mut output);

    // Weights are whole samples or milliseconds. What is rounded off goes to a thread's next sample.
    let step = if measure.counts_samples() { measure.period } else { MILLISECOND };
    let mut carried = vec![step / 2; profile.threads.len()];
    for event in &profile.timeline.events {
        let Context { thread, state, .. } = profile.entries[event.entry as usize].context;
        let weight = carried[thread as usize].saturating_add(event.weight);
        carried[thread as usize] = weight % step;
        let cpu = if state == State::Running && measure.is_time() { event.weight } else { 0 };
        output.add_sample(
            threads[&thread],
            Timestamp::from_nanos_since_reference(event.time_ns),
            stacks[event.entry as usize],
            CpuDelta::from_nanos(cpu),
            (weight / step).try_into().unwrap_or(i32::MAX),
        );
    }
    Ok(serde_json::to_writer(out, &output)?)
}

/// A track for each of the profile's threads. One that changes its name keeps its track.
fn add_threads(profile: &Profile, output: &mut fx::Profile) -> FxHashMap<u32, ThreadHandle> {
    let start = Timestamp::from_nanos_since_reference(0);
    let (mut processes, mut tracks, mut threads) =
        (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
    for (index, _) in profile.sum_by(|entry| Some(entry.context.thread)) {
        let thread = &profile.threads[index as usize];
        let process = *(processes.entry(thread.pid))
            .or_insert_with(|| output.add_process(&printable(&thread.process), thread.pid, start));
        let track = *tracks.entry((thread.pid, thread.tid)).or_insert_with(|| {
            let track = output.add_thread(process, thread.tid, start, thread.pid == thread.tid);
            output.set_thread_name(track, &printable(&thread.name));
            if profile.measure.has_waits() {
                output.set_thread_samples_weight_type(track, WeightType::TracingMs);
            }
            track
        });
        if threads.is_empty() {
            output.add_initial_selected_thread(track);
        }
        threads.insert(index, track);
    }
    threads
}

/// Each entry's stack. The format has a table of stacks for each thread.
fn add_stacks(
    profile: &Profile,
    threads: &FxHashMap<u32, ThreadHandle>,
    output: &mut fx::Profile,
) -> Vec<Option<StackHandle>> {
    let [native, kernel, jit, interpreted, marker] = [
        ("User", CategoryColor::Yellow),
        ("Kernel", CategoryColor::Orange),
        ("JIT", CategoryColor::Green),
        ("Interpreted", CategoryColor::Blue),
        ("Not code", CategoryColor::Gray),
    ]
    .map(|(name, color)| output.add_category(name, color).into());
    let frames = profile.functions.iter().map(|function| fx::FrameInfo {
        frame: fx::Frame::Label(output.intern_string(&printable(&function.name))),
        category_pair: match function.kind {
            Kind::Native | Kind::Unknown(_) => native,
            Kind::Kernel => kernel,
            Kind::Jit => jit,
            Kind::Interpreted => interpreted,
            Kind::Marker => marker,
        },
        flags: FrameFlags::empty(),
    });
    let frames: Vec<_> = frames.collect();

    let mut tree = Tree::default();
    let ends = profile.graft(&mut tree, |_, line| Some(line.function));
    let (mut known, mut missing) = (FxHashMap::default(), Vec::new());
    let stacks = profile.entries.iter().map(|entry| {
        let (thread, mut node) =
            (threads[&entry.context.thread], ends[entry.context.stack as usize]);
        while let Some(new) = node.filter(|&node| !known.contains_key(&(thread, node))) {
            missing.push(new);
            node = tree.parent(new);
        }
        let mut stack = node.map(|node| known[&(thread, node)]);
        while let Some(node) = missing.pop() {
            let frame = output.intern_frame(thread, frames[tree.key(node) as usize].clone());
            let added = output.intern_stack(thread, stack, frame);
            known.insert((thread, node), added);
            stack = Some(added);
        }
        stack
    });
    stacks.collect()
}
