//! BPF's choice of events, which is plain code and so also runs here.

use fastrand::Rng;
use stackpulse_common::choice::{Chooser, Conditions};

/// One CPU, with sums for four stacks.
struct Cpu {
    chooser: Chooser,
    conditions: Conditions,
    rng: Rng,
    truth: [u64; 4],
    weights: [u64; 4],
    samples: u64,
}

impl Cpu {
    fn new(one_in: u64, seed: u64) -> Self {
        let conditions =
            Conditions { one_in, stride: 0, fill: 0, record_bytes: 1000, now_ns: 1 << 40 };
        let (chooser, truth, weights, samples) = Default::default();
        Self { chooser, conditions, rng: Rng::with_seed(seed), truth, weights, samples }
    }

    fn fire(&mut self, after_ns: u64, stack: usize, value: u64) {
        self.conditions.now_ns += after_ns;
        let epoch = if self.conditions.one_in == 0 { self.conditions.now_ns >> 28 } else { 0 };
        self.truth[stack] += value;
        if !self.chooser.skips(value, epoch) {
            let random = || self.rng.u64(..);
            self.weights[stack] += self.chooser.take(value, epoch, self.conditions, random);
            self.samples += 1;
        }
    }

    #[track_caller]
    fn assert_within(&self, percent: u64) {
        let mut pairs = self.weights.iter().zip(self.truth);
        let is_near = pairs.all(|(weight, truth)| weight.abs_diff(truth) <= truth * percent / 100);
        assert!(is_near, "{:?} for {:?}", self.weights, self.truth);
    }
}

#[test]
fn a_count_of_one_and_a_light_load_are_exact() {
    for (one_in, gap_ns) in [(1, 100), (0, 100_000)] {
        let (mut cpu, mut rng) = (Cpu::new(one_in, 1), Rng::with_seed(2));
        (0..100_000).for_each(|at| cpu.fire(gap_ns, at % 4, 1 << rng.u32(..30)));
        assert_eq!((cpu.weights, cpu.samples), (cpu.truth, 100_000));
    }
}

#[test]
fn a_rhythm_that_divides_the_count_biases_nothing() {
    let mut cpu = Cpu::new(8, 1);
    (0..400_000).for_each(|at| cpu.fire(1000, at % 4, 1));
    cpu.assert_within(3);
    assert!(cpu.weights.iter().sum::<u64>().abs_diff(400_000) < 8);
    assert!(cpu.samples.abs_diff(50_000) <= 2, "{}", cpu.samples);
}

#[test]
fn short_runs_of_mixed_sizes_are_right_on_average() {
    let mut all = Cpu::new(0, 0);
    for seed in 0..4000 {
        let mut cpu = Cpu::new(3, seed);
        (0..60).for_each(|at| cpu.fire(1000, at % 4, [7, 30, 70, 100][at % 4]));
        for stack in 0..4 {
            all.truth[stack] += cpu.truth[stack];
            all.weights[stack] += cpu.weights[stack];
        }
    }
    all.assert_within(3);
}

#[test]
fn rare_large_events_are_exact_and_hide_no_small_ones() {
    let mut cpu = Cpu::new(100, 1);
    for at in 0..200_000 {
        if at % 2000 == 1999 { cpu.fire(1000, 1, 1 << 20) } else { cpu.fire(1000, 0, 100) }
    }
    assert_eq!(cpu.weights[1], cpu.truth[1]);
    cpu.assert_within(1);
}

#[test]
fn a_large_first_event_leaves_the_rate_as_it_was_asked_for() {
    for (one_in, value) in [(2, 1), (2, 4096), (20, 1), (20, 4096)] {
        let mut cpu = Cpu::new(one_in, 1);
        cpu.fire(1000, 1, 10_000 * value);
        (0..100_000).for_each(|_| cpu.fire(1000, 0, value));
        assert!(cpu.weights[0].abs_diff(cpu.truth[0]) <= 2 * one_in * value, "{:?}", cpu.weights);
        assert!((90_000..115_000).contains(&(cpu.samples * one_in)), "{}", cpu.samples);
    }
}

#[test]
fn a_flood_is_thinned_and_the_events_after_it_are_all_taken() {
    let mut cpu = Cpu::new(0, 1);
    (0..3_000_000).for_each(|at| cpu.fire(1000, at % 3, 512));
    cpu.assert_within(3);
    assert!(cpu.samples < 150_000, "{}", cpu.samples);
    (0..100).for_each(|at| cpu.fire(if at == 0 { 500_000_000 } else { 1000 }, 3, 10));
    assert_eq!(cpu.weights[3], 1000);
}

#[test]
fn a_flood_of_deep_stacks_is_thinned_further() {
    let mut cpu = Cpu::new(0, 1);
    cpu.conditions.record_bytes = 1 << 20;
    (0..200_000).for_each(|_| cpu.fire(10_000, 0, 1));
    cpu.assert_within(3);
    assert!(cpu.samples < 2500, "{}", cpu.samples);
}

#[test]
fn a_filling_ring_and_a_stride_lower_the_rate() {
    for (one_in, stride, fill, samples) in [(0, 0, 14, 1000), (2, 8, 31, 1000), (1, 0, 31, 16_000)]
    {
        let mut cpu = Cpu::new(one_in, 1);
        (cpu.conditions.stride, cpu.conditions.fill) = (stride, fill);
        (0..16_000).for_each(|_| cpu.fire(1000, 0, 1));
        cpu.assert_within(1);
        assert!(cpu.samples.abs_diff(samples) <= 2, "{}", cpu.samples);
    }
}
