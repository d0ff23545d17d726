//! The two tables of a track that can have millions of rows.

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use crate::export::values::is_size;
use crate::model::State;
use crate::profile::{Event, Measure, Profile, Tree};

pub const MILLISECOND: u64 = 1_000_000;

pub fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / MILLISECOND as f64
}

/// A column that is never in memory.
struct Streamed<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

pub fn stack_table(stacks: &Tree<u32>) -> impl Serialize {
    #[derive(Serialize)]
    struct Table<A, B> {
        length: usize,
        prefix: A,
        frame: B,
    }
    Table {
        length: stacks.len(),
        prefix: Streamed(stacks.nodes().map(|it| it.parent)),
        frame: Streamed(stacks.nodes().map(|it| it.key)),
    }
}

pub fn samples(
    profile: &Profile,
    (length, events): (usize, impl Iterator<Item = Event> + Clone),
    stacks: &FxHashMap<u32, Option<u32>>,
) -> impl Serialize {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Samples<A, B, C, D> {
        length: usize,
        weight_type: &'static str,
        stack: A,
        time_deltas: B,
        weight: C,
        #[serde(rename = "threadCPUDelta")]
        cpu_us: D,
    }
    let (weight_type, step) = weighing(&profile.measure);
    let deltas = events.clone().scan(0, |last_ns, event| {
        Some(milliseconds(event.time_ns - std::mem::replace(last_ns, event.time_ns)))
    });
    // Weights are whole numbers. What is rounded off goes to the next sample.
    let weights = events.clone().scan(step / 2, move |carried, event| {
        let weight = carried.saturating_add(event.weight);
        *carried = weight % step;
        Some(weight / step)
    });
    let cpu_us = events.clone().map(|event| {
        let is_running = profile.entries[event.entry as usize].context.state == State::Running;
        if is_running && profile.measure.is_time() { event.weight / 1000 } else { 0 }
    });
    Samples {
        length,
        weight_type,
        stack: Streamed(events.map(|event| stacks[&event.entry])),
        time_deltas: Streamed(deltas),
        weight: Streamed(weights),
        cpu_us: Streamed(cpu_us),
    }
}

/// How the format takes a stream's weights, and the weight that it gets as 1.
fn weighing(measure: &Measure) -> (&'static str, u64) {
    if measure.counts_samples() {
        ("samples", measure.period)
    } else if measure.is_time() {
        ("tracing-ms", MILLISECOND)
    } else if is_size(measure) {
        ("bytes", 1)
    } else {
        ("samples", 1)
    }
}
