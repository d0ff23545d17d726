//! What a sample weighs in each stream.
//!
//! With `perf record -e '{leader,member}:S'` only the leader takes samples. Each has the counts of
//! the whole group, and a member's rise since the last sample is its weight. See `deliver_sample_value`
//! in <https://github.com/torvalds/linux/blob/v6.12/tools/perf/util/session.c>.

use linux_perf_data::linux_perf_event_reader::AttrFlags;
use rustc_hash::FxHashMap;

use super::facts::Facts;
use super::selection::Selection;
use crate::source::records::SampleFields;

#[derive(Clone, Copy)]
pub struct Weight {
    pub stream: usize,
    pub amount: u64,
}

#[derive(Default)]
pub struct Scales {
    /// The last count of each id. Since Linux 6.12 an inherited event counts for each thread by
    /// itself; the others are under `None`.
    last_counts: FxHashMap<Option<u32>, FxHashMap<u64, u64>>,
}

impl Scales {
    /// Replaces `out` with the weights of a sample of the event `index`. Samples must come in order.
    pub fn weigh(
        &mut self,
        (index, fields): (usize, &SampleFields<'_>),
        facts: &Facts,
        selection: &Selection,
        out: &mut Vec<Weight>,
    ) {
        let counter = &facts.counters[index];
        // A late tick of a clock claims two periods. It is still one sample, as in live capture.
        let amount = fields.period.filter(|_| !counter.is_clock()).unwrap_or(counter.period());
        out.clear();
        out.extend(selection.stream_of(index).map(|stream| Weight { stream, amount }));

        let thread = counter.attributes.flags.contains(AttrFlags::INHERIT).then_some(fields.tid);
        for (id, count) in fields.group_counts(&counter.layout) {
            let member = facts.counter_of(id).filter(|&it| !facts.counters[it].takes_samples());
            if let Some(stream) = member.and_then(|member| selection.stream_of(member)) {
                let last = self.last_counts.entry(thread).or_default().insert(id, count);
                // A count that has fallen was reset.
                let amount = count.checked_sub(last.unwrap_or(0)).unwrap_or(count);
                out.extend((amount > 0).then_some(Weight { stream, amount }));
            }
        }
    }

    /// A new thread has the id `tid`, and counts from 0.
    pub fn restart(&mut self, tid: u32) {
        self.last_counts.remove(&Some(tid));
    }
}
