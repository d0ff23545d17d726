//! Which streams a sample goes to, and with what weight.

use super::holdings::Holdings;
use super::residency::Residency;
use super::selection::Selection;
use super::thread_time::{ThreadTimes, Wakes};
use crate::model::{LabelSetId, Mode, RawSample, Sample, State, Stream, StreamId, Times};

/// Where the samples of one trigger go.
#[derive(Clone, Copy, Default)]
pub struct Route {
    /// To this stream, with the weight that the trigger gave them.
    pub stream: Option<StreamId>,
    /// To this live stream, if they have a tag. It is their key there, until it is released or comes again.
    pub live: Option<StreamId>,
    /// To the account of their thread's time, which weighs them for the streams of waits.
    pub is_accounted: bool,
}

pub struct Streams {
    pub(super) holdings: Holdings,
    /// If one of them is of resident memory.
    pub(super) residency: Option<Residency>,
    /// `allocated` and `live`.
    pub(super) of_heap: [Option<StreamId>; 2],
    /// By trigger.
    routes: Vec<Route>,
    wall: Option<StreamId>,
    off_cpu: Option<StreamId>,
    times: ThreadTimes,
    /// What `times` has just weighed. Only kept for its allocation.
    weighed: Vec<Sample>,
}

impl Streams {
    /// `period_ns` is the timer's, if its samples cover all time on a CPU.
    pub fn new(routes: Vec<Route>, streams: &[Stream], period_ns: Option<u64>) -> Self {
        let [wall, off_cpu] =
            [Mode::Wall, Mode::OffCpu].map(|mode| Self::id_of(streams, mode.name()));
        let mut times = ThreadTimes::new(period_ns.filter(|_| wall.is_some()));
        times.scope.keeps_times =
            streams.iter().any(|it| Self::id_of(streams, &it.of_slow_ones().name).is_some());
        let resident = Self::id_of(streams, Mode::Resident.name());
        let residency = resident.map(|id| Residency::new(id, streams[id.index()].period));
        Self {
            holdings: Holdings::default(),
            residency,
            of_heap: [Stream::ALLOCATED, Stream::LIVE].map(|name| Self::id_of(streams, name)),
            routes,
            wall,
            off_cpu,
            times,
            weighed: Vec::new(),
        }
    }

    pub fn id_of(streams: &[Stream], name: &str) -> Option<StreamId> {
        streams.iter().position(|stream| stream.name == name).map(|at| StreamId(at as _))
    }

    /// One stream for each of `count` triggers.
    pub fn direct(count: usize) -> Self {
        let route = |at| Route { stream: Some(StreamId(at as _)), ..Route::default() };
        Self::new((0..count).map(route).collect(), &[], None)
    }

    /// Whether the weights of `trigger`'s samples depend on each other.
    pub fn is_accounted(&self, trigger: usize) -> bool {
        self.routes.get(trigger).is_some_and(|route| route.is_accounted)
    }

    pub fn live_stream(&self, trigger: usize) -> Option<StreamId> {
        self.routes.get(trigger)?.live
    }

    /// Those whose samples `trigger` fires at its period.
    pub fn paced_by(&self, trigger: usize) -> impl Iterator<Item = StreamId> + use<> {
        let route = self.routes.get(trigger).copied().unwrap_or_default();
        route.stream.into_iter().chain(self.wall.filter(|_| route.is_accounted))
    }

    /// `sample` is what has become of `raw`.
    #[inline]
    pub fn add(&mut self, raw: &RawSample<'_>, sample: Sample, out: &mut Vec<Sample>) {
        let RawSample { trigger, tid, .. } = *raw;
        let route = self.routes.get(trigger).copied().unwrap_or_default();
        out.extend(route.stream.map(|stream| Sample { stream, ..sample }));
        if let Some(stream) = route.live.filter(|_| raw.detail.tag != 0) {
            self.holdings.acquire(raw.pid, raw.detail.tag, Sample { stream, ..sample }, out);
        }
        // An interrupt on an idle CPU is no thread's time.
        if route.is_accounted && tid != 0 {
            self.times.add(tid, sample, &mut self.weighed);
            self.pass_on(out);
        }
    }

    /// Adds time that is in no thread's account to the streams of waits.
    pub fn add_wait(&mut self, sample: Sample, out: &mut Vec<Sample>) {
        out.extend(
            self.wall.into_iter().chain(self.off_cpu).map(|stream| Sample { stream, ..sample }),
        );
    }

    /// The `unattributed` of the thread's last report, if it still fits.
    pub fn unattributed(&self, times: &Times) -> Option<Sample> {
        self.times.unattributed(times)
    }

    /// Gives other labels to the wait that `times` is about to report.
    pub fn relabel(&mut self, times: &Times, labels: LabelSetId) {
        self.times.relabel(times, labels);
    }

    /// `now_ns` is on the samples' clock. `unattributed` is a sample of the thread without a stack.
    pub fn report(
        &mut self,
        now_ns: u64,
        times: &Times,
        unattributed: Sample,
        out: &mut Vec<Sample>,
    ) {
        self.times.report(now_ns, times, unattributed, &mut self.weighed);
        self.pass_on(out);
    }

    pub(super) fn select(&mut self, selection: &Selection) {
        let min_wait_ns = selection.min_wait.map_or(0, |length| length.as_nanos() as u64);
        self.times.scope.min_wait_ns = min_wait_ns;
        self.times.scope.merges_turns = selection.wakers || min_wait_ns != 0;
    }

    pub(super) fn wakes(&mut self) -> &mut Wakes {
        &mut self.times.wakes
    }

    /// Leaves out the threads' time from `end_ns` on.
    pub fn stop_at(&mut self, end_ns: u64) {
        self.times.scope.end_ns = end_ns;
    }

    /// Settles the threads that have fallen silent.
    pub fn sweep(&mut self, out: &mut Vec<Sample>) {
        self.times.sweep(&mut self.weighed);
        self.pass_on(out);
    }

    /// Settles all threads.
    pub fn close(&mut self, out: &mut Vec<Sample>) {
        self.times.close_all(&mut self.weighed);
        self.pass_on(out);
    }

    /// Settles all that it can, and returns the streams for a pipeline that goes on from this one.
    pub fn hand_over(&mut self, out: &mut Vec<Sample>) -> Self {
        self.times.renew(&mut self.weighed);
        self.pass_on(out);
        std::mem::replace(self, Self::direct(0))
    }

    fn pass_on(&mut self, out: &mut Vec<Sample>) {
        for sample in self.weighed.drain(..) {
            let off_cpu = self.off_cpu.filter(|_| sample.state != State::Running);
            out.extend(
                self.wall.into_iter().chain(off_cpu).map(|stream| Sample { stream, ..sample }),
            );
        }
    }
}
