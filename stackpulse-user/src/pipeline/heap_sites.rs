//! Adds what a runtime has counted of its own heap to the streams of `--mode heap`.

use super::host::Host;
use super::processor::Processor;
use crate::model::{Change, Sample};
use crate::runtime::watcher::HeapSite;

impl<H: Host> Processor<H> {
    /// Each site comes with a sample that has its thread and its stack.
    pub(super) fn add_heap_sites<'a>(
        &mut self,
        (pid, time_ns): (u32, u64),
        sites: impl Iterator<Item = (&'a HeapSite, Option<Sample>)>,
        is_first_reading: bool,
    ) {
        let is_earlier =
            is_first_reading && self.tracker.get_mut(pid).is_some_and(|it| !it.state.saw_exec);
        let time_ns = time_ns.saturating_sub(self.start_ns);
        for (site, sample) in sites.filter_map(|(site, sample)| Some((site, sample?))) {
            self.add_heap_site(pid, site, Sample { time_ns, ..sample }, is_earlier);
        }
    }

    /// What `is_earlier` than the recording is live in it, but was not allocated in it.
    fn add_heap_site(&mut self, pid: u32, site: &HeapSite, sample: Sample, is_earlier: bool) {
        let [allocated, live] = self.streams.of_heap;
        let (holdings, out) = (&mut self.streams.holdings, &mut self.interner.batch.samples);
        let with = |stream, [weight, count]: [u64; 2]| Sample {
            stream,
            weight,
            count: count.try_into().unwrap_or(u32::MAX),
            ..sample
        };
        let allocated = allocated.map(|stream| with(stream, site.allocated));
        out.extend(allocated.filter(|it| it.weight > 0 && !is_earlier));
        if let Some((stream, amount)) = live.zip(site.live) {
            // After a renewal it has been carried over already.
            let is_carried = is_earlier && holdings.get((pid, stream), site.key).is_none();
            let change = is_carried.then_some(Change::Carried);
            holdings.acquire(pid, site.key, Sample { change, ..with(stream, amount) }, out);
        }
    }
}
