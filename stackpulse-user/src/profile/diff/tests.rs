//! Error rates, on seeded simulations of a job and of the timer that samples it.

use fastrand::Rng;

use super::student::{NORMAL, critical_value};
use super::{Basis, Comparison};
use crate::model::{
    Arch, Batch, Frame, FrameId, FrameKind, Header, Image, ImageId, Mode, RecordingId, Sample,
    StackId, StackNode, Stream, StreamId, Tables, Thread, ThreadId,
};
use crate::profile::{Detail, Facts, Filter, Measure, Merger, Profile, Tally, Total};

const TRIALS: usize = 300;

#[derive(Clone, Copy, Debug)]
enum Timer {
    Regular,
    /// Each gap is from a half to one and a half periods.
    Jittered,
    Poisson,
}

#[derive(Clone, Copy, Debug)]
struct Job {
    seconds: f64,
    /// The standard deviation between runs, of the length and of each function's part.
    variation: f64,
    functions: u32,
    hertz: f64,
    timer: Timer,
    runs: usize,
}

const JOB: Job = Job {
    seconds: 2.0,
    variation: 0.01,
    functions: 1,
    hertz: 99.0,
    timer: Timer::Regular,
    runs: 1,
};

impl Job {
    fn record(self, rng: &mut Rng) -> Vec<Profile> {
        (0..self.runs).map(|_| self.record_once(rng)).collect()
    }

    fn record_once(self, rng: &mut Rng) -> Profile {
        let mut varied = || 1.0 + self.variation * ((0..12).map(|_| rng.f64()).sum::<f64>() - 6.0);
        let (end, period) = (self.seconds * 1e9 * varied(), 1e9 / self.hertz);
        // The cost of a function falls with its number.
        let mut bounds: Vec<f64> =
            (1..=self.functions).map(|it| varied() / f64::from(it)).collect();
        (1..bounds.len()).for_each(|index| bounds[index] += bounds[index - 1]);
        let (mut samples, mut time) = (Vec::new(), period * rng.f64());
        while time < end {
            let pick = rng.f64() * bounds[bounds.len() - 1];
            let stack = StackId(bounds.partition_point(|&bound| bound < pick) as u32);
            samples.push(Sample::new(StreamId(0), time as u64, ThreadId(0), stack, period as u64));
            time += period
                * match self.timer {
                    Timer::Regular => 1.0,
                    Timer::Jittered => 0.5 + rng.f64(),
                    Timer::Poisson => -(1.0 - rng.f64()).ln(),
                };
        }
        profile(&samples, self.functions, period as u64, end as u64)
    }
}

fn profile(samples: &[Sample], functions: u32, period: u64, duration_ns: u64) -> Profile {
    let (kind, image) = (FrameKind::Native, ImageId(0));
    let frame =
        |id: u32| Frame::Code { kind, image, address: id.into(), is_return: false, tier: None };
    let mut tables = Tables::default();
    tables.absorb(&mut Batch {
        images: vec![Image { path: "job".into(), build_id: None }],
        frames: (0..functions).map(frame).collect(),
        stacks: (0..functions).map(|id| StackNode { caller: None, frame: FrameId(id) }).collect(),
        threads: vec![Thread::default()],
        ..Batch::default()
    });
    let (stream, filter) = (Stream::of_mode(Mode::Cpu, period), Filter::default());
    let (id, streams) = (RecordingId(1), vec![stream.clone()]);
    let header = Header { id, arch: Arch::HOST, start_unix_ns: 0, streams, labels: Vec::new() };
    let mut tally = Tally::new(Detail::Slices);
    tally.add(samples);
    let mut merger = Merger::new(&filter, Measure(stream), Detail::Slices);
    merger.add(&header, &tables, tally);
    merger.finish(Facts { duration_ns, ..Facts::default() })
}

/// The part of all trials in which `holds`.
fn rate(jobs: [Job; 2], basis: Basis, holds: impl Fn(&Comparison<'_>) -> bool) -> f64 {
    let mut rng = Rng::with_seed(1);
    let trial = |_: &usize| {
        let sides = jobs.map(|job| job.record(&mut rng));
        holds(&Comparison::new(sides.each_ref().map(Vec::from_iter), Some(basis)))
    };
    (0..TRIALS).filter(trial).count() as f64 / TRIALS as f64
}

fn fails_over_5_percent(comparison: &Comparison<'_>) -> bool {
    comparison.total().exceeds(0.05)
}

fn any_function_changed(comparison: &Comparison<'_>) -> bool {
    let mut rows = vec![vec![Total::default(); comparison.runs().len()]; 40];
    for (index, run) in comparison.runs().iter().enumerate() {
        for row in run.profile.rank(|location, _| Some(location.address as usize)) {
            rows[row.key][index] = row.own;
        }
    }
    let test = comparison.test(&rows);
    rows.iter().any(|parts| comparison.change(parts, comparison.basis, test).is_real())
}

#[test]
fn a_gate_passes_equal_runs_and_catches_a_slowdown_of_a_fifth() {
    for job in [
        JOB,
        Job { seconds: 1.0, ..JOB },
        Job { timer: Timer::Jittered, ..JOB },
        Job { timer: Timer::Poisson, hertz: 499.0, ..JOB },
        Job { variation: 0.05, runs: 5, seconds: 1.0, ..JOB },
    ] {
        assert!(rate([job, job], Basis::PerRun, fails_over_5_percent) <= 2.0 / 40.0, "{job:?}");
        let slower = Job { seconds: job.seconds * 1.2, ..job };
        assert!(rate([job, slower], Basis::PerRun, fails_over_5_percent) >= 38.0 / 40.0, "{job:?}");
    }
}

#[test]
fn a_gate_passes_equal_runs_that_are_too_short_or_vary_too_much_to_tell() {
    for job in [
        Job { timer: Timer::Poisson, ..JOB },
        Job { timer: Timer::Poisson, seconds: 0.1, ..JOB },
        Job { variation: 0.15, runs: 2, ..JOB },
    ] {
        assert!(rate([job, job], Basis::PerRun, fails_over_5_percent) <= 2.0 / 40.0, "{job:?}");
    }
}

#[test]
fn equal_runs_seldom_differ_in_any_function() {
    let job = Job { functions: 40, variation: 0.0, timer: Timer::Poisson, ..JOB };
    let varying = Job { variation: 0.15, runs: 3, seconds: 1.0, ..job };
    for (jobs, basis) in [
        ([job, job], Basis::PerRun),
        ([Job { hertz: 19.0, ..job }, Job { hertz: 499.0, ..job }], Basis::PerRun),
        ([job, Job { seconds: 6.0, ..job }], Basis::PerSecond),
        ([job, Job { seconds: 6.0, ..job }], Basis::Share),
        ([varying, varying], Basis::PerRun),
    ] {
        assert!(rate(jobs, basis, any_function_changed) <= 0.05, "{jobs:?}");
    }
    assert!(rate([job, Job { seconds: 6.0, ..job }], Basis::PerRun, any_function_changed) >= 0.95);
}

#[test]
fn critical_values_are_those_of_the_tables() {
    for (risk, degrees, expected) in [
        (0.05, 1, 12.706),
        (0.05, 2, 4.303),
        (0.01, 5, 4.032),
        (0.001, 10, 4.587),
        (0.05, NORMAL, 1.962),
    ] {
        assert!((critical_value(risk, degrees) - expected).abs() < 0.001, "{risk} {degrees}");
    }
}
