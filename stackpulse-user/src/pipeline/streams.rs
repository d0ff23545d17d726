//! Which streams a sample goes to, and with what weight.

use super::thread_time::ThreadTimes;
use crate::model::{Mode, Sample, State, StreamId, Times};

/// Where the samples of one trigger go.
#[derive(Clone, Copy, Default)]
pub struct Route {
    /// To this stream, with the weight that the trigger gave them.
    pub stream: Option<StreamId>,
    /// To the account of their thread's time, which weighs them for the streams of waits.
    pub is_accounted: bool,
}

pub struct Streams {
    /// By trigger.
    routes: Vec<Route>,
    wall: Option<StreamId>,
    off_cpu: Option<StreamId>,
    times: ThreadTimes,
    /// What `times` has just weighed. Only kept for its allocation.
    weighed: Vec<Sample>,
}

impl Streams {
    /// `modes` are those of the first streams.
    pub fn new(routes: Vec<Route>, modes: &[Mode], period_ns: u64) -> Self {
        let [wall, off_cpu] = [Mode::Wall, Mode::OffCpu].map(|mode| Self::id_of(modes, mode));
        Self { routes, wall, off_cpu, times: ThreadTimes::new(period_ns), weighed: Vec::new() }
    }

    pub fn id_of(modes: &[Mode], mode: Mode) -> Option<StreamId> {
        modes.iter().position(|&own| own == mode).map(|at| StreamId(at as _))
    }

    /// One stream for each of `count` triggers.
    pub fn direct(count: usize) -> Self {
        let route = |at| Route { stream: Some(StreamId(at as _)), is_accounted: false };
        Self::new((0..count).map(route).collect(), &[], 1)
    }

    /// Those whose samples `trigger` fires at its period.
    pub fn paced_by(&self, trigger: usize) -> impl Iterator<Item = StreamId> + use<> {
        let route = self.routes.get(trigger).copied().unwrap_or_default();
        route.stream.into_iter().chain(self.wall.filter(|_| route.is_accounted))
    }

    #[inline]
    pub fn add(&mut self, trigger: usize, tid: u32, sample: Sample, out: &mut Vec<Sample>) {
        let route = self.routes.get(trigger).copied().unwrap_or_default();
        out.extend(route.stream.map(|stream| Sample { stream, ..sample }));
        if route.is_accounted {
            self.times.add(tid, sample);
        }
    }

    /// `now_ns` is on the samples' clock.
    pub fn report(&mut self, now_ns: u64, times: &Times, out: &mut Vec<Sample>) {
        self.times.report(now_ns, times, &mut self.weighed);
        self.pass_on(out);
    }

    /// Settles the threads that have fallen silent, or with `None` all.
    pub fn sweep(&mut self, now_ns: Option<u64>, out: &mut Vec<Sample>) {
        self.times.sweep(now_ns, &mut self.weighed);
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
