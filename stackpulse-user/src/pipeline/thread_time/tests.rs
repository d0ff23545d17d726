//! A made-up thread, whose clock and samples are as BPF would report them.

use std::ops::Range;

use super::*;
use crate::model::{StackId, StreamId, ThreadId, Wait};

const MS: u64 = 1_000_000;
const POLL_NS: u64 = 900 * MS;
const UNATTRIBUTED: u32 = 0;

fn sample(time_ns: u64, stack: u32, state: State, weight: u64) -> Sample {
    Sample { state, ..Sample::new(StreamId::FIRST, time_ns, ThreadId(0), StackId(stack), weight) }
}

fn wait(since_ns: u64, state: State, spent: [u64; 2], one_in: u32) -> Wait {
    Wait { since_ns, state, spent, one_in, is_throttled: false, futex: None }
}

struct Thread {
    accounts: ThreadTimes,
    out: Vec<Sample>,
    rng: fastrand::Rng,
    period_ns: u64,
    now_ns: u64,
    polled_ns: u64,
    clock: Times,
}

impl Thread {
    fn new(hz: u64) -> Self {
        let (pid, tid, comm, cgroup, opened_ns, totals, by_chance, wait) = Default::default();
        let (occasion, period_ns) = (Occasion::Poll, 1000 * MS / hz);
        Self {
            accounts: ThreadTimes::new(Some(period_ns)),
            out: Vec::new(),
            rng: fastrand::Rng::with_seed(hz),
            period_ns,
            now_ns: 0,
            polled_ns: 0,
            clock: Times {
                pid,
                tid,
                comm,
                cgroup,
                cpu: 0,
                opened_ns,
                occasion,
                totals,
                by_chance,
                wait,
            },
        }
    }

    fn report(&mut self, occasion: Occasion, wait: Option<Wait>) {
        let times = Times { occasion, wait, ..self.clock };
        let unattributed = sample(0, UNATTRIBUTED, State::Running, 0);
        self.accounts.report(self.now_ns, &times, unattributed, &mut self.out);
    }

    fn pass(&mut self, state: State, length: u64, is_by_chance: bool) {
        self.now_ns += length;
        self.clock.totals[usize::from(state.code())] += length;
        self.clock.by_chance[usize::from(state.code())] += if is_by_chance { length } else { 0 };
        if self.now_ns >= self.polled_ns + POLL_NS {
            self.polled_ns = self.now_ns;
            self.report(Occasion::Poll, None);
        }
    }

    /// The timer's gaps are as uneven as can be. Without a stack its samples are lost.
    fn run(&mut self, stack: Option<u32>, ms: u64) {
        for _ in 0..ms * 10 {
            if let Some(stack) = stack.filter(|_| self.rng.u64(..self.period_ns) < MS / 10) {
                let sample = sample(self.now_ns, stack, State::Running, self.period_ns);
                self.accounts.add(0, sample, &mut self.out);
            }
            self.pass(State::Running, MS / 10, true);
        }
    }

    fn sleep(&mut self, stack: Option<u32>, length: u64, one_in: u32) {
        let (since_ns, state) = (self.now_ns, State::Sleeping);
        if self.rng.u32(..one_in) == 0 {
            self.now_ns += length;
            if let Some(stack) = stack {
                self.accounts.add(0, sample(self.now_ns, stack, state, 0), &mut self.out);
            }
            self.report(Occasion::Wait, Some(wait(since_ns, state, [length, 0], one_in)));
            self.now_ns = since_ns;
        }
        self.pass(state, length, one_in > 1);
    }

    fn end(&mut self) {
        self.report(Occasion::End, None);
        assert_eq!(self.weight_in(&(0..u64::MAX), None), self.now_ns);
    }

    fn weight_in(&self, range: &Range<u64>, stack: Option<u32>) -> u64 {
        let own = self.out.iter().filter(|it| stack.is_none_or(|stack| it.stack.0 == stack));
        let part = |it: &Sample| {
            let end_ns = it.time_ns + it.duration_ns.max(1);
            let inside_ns = end_ns.min(range.end).saturating_sub(it.time_ns.max(range.start));
            u128::from(it.weight) * u128::from(inside_ns) / u128::from(end_ns - it.time_ns)
        };
        own.map(part).sum::<u128>() as u64
    }

    fn weight_of(&self, stack: u32) -> u64 {
        self.weight_in(&(0..u64::MAX), Some(stack))
    }

    #[track_caller]
    fn check_windows(&self) {
        for start_ns in (0..self.now_ns - 200 * MS).step_by(50 * MS as usize) {
            let found = self.weight_in(&(start_ns..start_ns + 200 * MS), None);
            assert!(found.abs_diff(200 * MS) <= 20 * MS, "{found} from {start_ns}");
        }
    }

    #[track_caller]
    fn check_ratio(&self, [one, other]: [u32; 2], expected: f64, tolerance: f64) {
        let [one, other] = [one, other].map(|stack| self.weight_of(stack) as f64);
        let share = one / (one + other);
        assert!((share - expected).abs() < tolerance, "{share} at {} ns", self.period_ns);
    }
}

#[test]
fn a_long_wait_is_emitted_as_it_goes_and_once() {
    let (mut thread, state) = (Thread::new(99), State::DiskWait);
    let wait = |spent| Some(wait(5, state, spent, 1));
    thread.accounts.add(0, sample(0, 7, state, 0), &mut thread.out);
    thread.now_ns = 900 * MS;
    thread.report(Occasion::Poll, wait([900 * MS, 0]));
    thread.now_ns = 1003 * MS;
    thread.report(Occasion::Wait, wait([1000 * MS, 3 * MS]));
    thread.clock.totals = [0, 0, 1000 * MS, 3 * MS];
    thread.end();
    let found = thread.out.iter().map(|it| (it.stack.0, it.state, it.time_ns / MS, it.weight / MS));
    let expected = [(7, state, 0, 900), (7, state, 900, 100), (7, State::Runnable, 1000, 3)];
    assert_eq!(found.collect::<Vec<_>>(), expected);
}

#[test]
fn a_thread_without_any_stack_keeps_its_time_once() {
    let mut thread = Thread::new(99);
    thread.run(None, 2);
    thread.pass(State::Sleeping, 30 * MS, true);
    thread.pass(State::Runnable, MS, false);
    thread.end();
    // A scan that had read its clock just before.
    thread.report(Occasion::Poll, None);
    thread.accounts.close_all(&mut thread.out);
    assert_eq!(thread.weight_of(UNATTRIBUTED), 33 * MS);
}

#[test]
fn a_missed_wait_stays_in_its_place_and_goes_to_no_other() {
    let mut thread = Thread::new(99);
    for is_report_lost in [false, true] {
        (0..5000).for_each(|_| thread.sleep(Some(1), MS / 10, 10));
        if is_report_lost {
            thread.pass(State::Sleeping, 300 * MS, false);
        } else {
            thread.sleep(None, 300 * MS, 1);
        }
    }
    thread.sleep(Some(1), MS, 1);
    thread.end();
    assert_eq!(thread.weight_in(&(500 * MS..800 * MS), Some(UNATTRIBUTED)), 300 * MS);
    assert_eq!([thread.weight_of(1), thread.weight_of(UNATTRIBUTED)], [1001 * MS, 600 * MS]);
}

#[test]
fn time_whose_timer_samples_were_lost_goes_to_no_other_stack() {
    let mut thread = Thread::new(1000);
    thread.run(None, 2600);
    thread.run(Some(1), 100);
    thread.end();
    assert!(thread.weight_of(1).abs_diff(100 * MS) < 30 * MS, "{}", thread.weight_of(1));
}

#[test]
fn every_window_holds_its_length_however_uneven_the_samples() {
    for (hz, work_ms, nap_ms) in [(19, 1000, 1500), (99, 1000, 1500), (99, 30, 70), (999, 3, 7)] {
        let mut thread = Thread::new(hz);
        while thread.now_ns < 5000 * MS {
            thread.run(Some(1), work_ms);
            thread.sleep(Some(2), nap_ms * MS, 1);
        }
        thread.end();
        thread.check_windows();
    }
    let mut thread = Thread::new(99);
    (0..50_000).for_each(|_| thread.sleep(Some(1), MS / 10, 20));
    thread.end();
    thread.check_windows();
}

#[test]
fn work_is_not_shown_in_a_long_wait() {
    let mut thread = Thread::new(99);
    for ms in [1, 1000, 1] {
        thread.run(Some(1), ms);
        thread.sleep(Some(2), 1500 * MS, 1);
    }
    thread.end();
    let naps = [0..1500 * MS, 2502 * MS..u64::MAX];
    assert_eq!(naps.map(|nap| thread.weight_in(&nap, Some(1))), [0, 0]);
}

#[test]
fn waits_that_chance_has_chosen_share_by_their_lengths() {
    for hz in [19, 99, 100] {
        let mut thread = Thread::new(hz);
        // Twenty stacks a second, as each of very many threads gets. A plain ratio gives 20.5%.
        let one_in = hz.div_ceil(10) as u32;
        for _ in 0..hz * 4000 {
            thread.sleep(Some(1), thread.period_ns / 5, one_in);
            thread.sleep(Some(2), thread.period_ns * 4 / 5, one_in);
        }
        thread.end();
        thread.check_ratio([1, 2], 0.2, 0.003);
    }
}

#[test]
fn brief_work_between_polls_keeps_its_share_beside_long_work() {
    let mut thread = Thread::new(99);
    for _ in 0..1000 {
        for (stack, ms) in [(1, 5), (2, 95)] {
            thread.run(Some(stack), ms);
            thread.sleep(Some(3), POLL_NS, 1);
        }
    }
    thread.end();
    thread.check_ratio([1, 2], 0.05, 0.007);
}

#[test]
fn what_comes_after_the_end_is_left_out_exactly() {
    let mut thread = Thread::new(99);
    thread.accounts.scope.end_ns = 2100 * MS;
    (0..20).for_each(|_| thread.sleep(Some(1), 200 * MS, 3));
    thread.report(Occasion::End, None);
    assert_eq!(thread.weight_in(&(0..u64::MAX), None), 2100 * MS);
}

#[test]
fn a_thread_that_was_silent_for_long_is_not_counted_again() {
    let mut thread = Thread::new(99);
    thread.run(Some(1), 50);
    thread.report(Occasion::Poll, None);
    thread.accounts.polled_ns = 60_000 * MS;
    thread.accounts.sweep(&mut thread.out);
    thread.run(Some(1), 70);
    thread.end();
    assert_eq!(thread.weight_in(&(0..u64::MAX), None), 120 * MS);
}

#[test]
fn a_renewal_loses_no_time_and_keeps_no_id() {
    let mut thread = Thread::new(99);
    thread.run(Some(1), 50);
    thread.report(Occasion::Poll, None);
    thread.accounts.renew(&mut thread.out);
    assert_eq!(thread.weight_of(1), 50 * MS);
    assert_eq!(thread.accounts.unattributed(&thread.clock), None);
    (thread.now_ns, thread.out) = (0, Vec::new());
    thread.run(Some(2), 70);
    thread.end();
    assert_eq!(thread.weight_of(2), 70 * MS);
}
