//! A made-up thread that waits for a lock, and those who release it.

use super::*;
use crate::model::{Futex, LinkId, Release, StackId, StreamId, ThreadId, Wait, Wake};

const MS: u64 = 1_000_000;
const TID: u32 = 7;
const LOCK: Futex = Futex { address: 0x1000, pid: 1 };
const TIMER: u32 = 99;

struct Waiter {
    accounts: ThreadTimes,
    out: Vec<Sample>,
    totals: [u64; 4],
    by_chance: [u64; 4],
}

impl Waiter {
    fn new(min_wait_ns: u64) -> Self {
        let mut accounts = ThreadTimes::new(None);
        (accounts.scope.merges_turns, accounts.scope.min_wait_ns) = (true, min_wait_ns);
        Self { accounts, out: Vec::new(), totals: [0; 4], by_chance: [0; 4] }
    }

    fn wake(
        &mut self,
        time_ns: u64,
        (woken, since_ns): (u32, u64),
        by: u32,
        release: Option<Release>,
    ) {
        let wake = Wake { woken, since_ns, release, is_target: true, shows_kernel: true };
        self.accounts.wakes.add(time_ns, &wake, Some(LinkId::new(by)), by != TIMER);
    }

    /// Wakes another waiter, or with `since_ns` ours.
    fn release(&mut self, held: [u64; 2], by: u32, since_ns: Option<u64>) {
        let release = Release { futex: LOCK, held_ns: held[1] - held[0], gap_ns: 0 };
        self.wake(held[1], since_ns.map_or((0, held[1]), |it| (TID, it)), by, Some(release));
    }

    fn report(&mut self, now_ns: u64, occasion: Occasion, wait: Option<Wait>) {
        let (pid, comm, cgroup, cpu, opened_ns) = Default::default();
        let Self { totals, by_chance, .. } = *self;
        let times = Times {
            pid,
            tid: TID,
            comm,
            cgroup,
            cpu,
            opened_ns,
            occasion,
            totals,
            by_chance,
            wait,
        };
        let unattributed = Sample::new(StreamId::FIRST, 0, ThreadId(0), StackId(0), 0);
        self.accounts.report(now_ns, &times, unattributed, &mut self.out);
    }

    fn wait(&mut self, state: State, [since_ns, end_ns]: [u64; 2], one_in: u32) {
        let sample = Sample::new(StreamId::FIRST, end_ns, ThreadId(0), StackId(1), 0);
        self.accounts.add(TID, Sample { state, ..sample }, &mut self.out);
        let (spent, state, futex) = ([end_ns - since_ns, 0], State::Sleeping, Some(LOCK));
        let wait = Wait { since_ns, state, spent, one_in, is_throttled: false, futex };
        self.report(end_ns, Occasion::Wait, Some(wait));
        self.totals[1] += spent[0];
        self.by_chance[1] += if one_in > 1 { spent[0] } else { 0 };
    }

    /// The waker, the start and the length of each sample, in milliseconds.
    fn end(mut self, now_ns: u64) -> Vec<(Option<usize>, u64, u64)> {
        self.report(now_ns, Occasion::End, None);
        let row = |it: &Sample| (it.link.map(LinkId::index), it.time_ns / MS, it.weight / MS);
        self.out.iter().map(row).collect()
    }
}

#[test]
fn a_wait_is_cut_at_each_release_unless_it_times_out() {
    for (last, expected) in [
        (3, &[(Some(1), 10, 80), (Some(2), 90, 15), (Some(3), 105, 5)][..]),
        (TIMER, &[(Some(99), 10, 100)]),
    ] {
        let mut waiter = Waiter::new(0);
        waiter.release([0, 5 * MS], 4, None);
        waiter.release([5 * MS, 90 * MS], 1, None);
        waiter.release([90 * MS, 105 * MS], 2, None);
        waiter.release([105 * MS, 110 * MS], last, Some(10 * MS));
        waiter.wait(State::Sleeping, [10 * MS, 110 * MS], 1);
        assert_eq!(waiter.end(200 * MS), expected);
    }
}

/// The releases are drawn as BPF draws them. One in five is the culprit's, and never a wait's last.
#[test]
fn shares_are_true_where_releases_and_waits_are_taken_by_chance() {
    for (one_in, holds) in [(1, 5), (1, 200), (8, 5), (8, 200)] {
        let (mut waiter, mut rng, mut now_ns) =
            (Waiter::new(0), fastrand::Rng::with_seed(holds), 1);
        for _ in 0..2000 {
            let since_ns = now_ns;
            for hold in 0..holds {
                let (by, is_last) = (u32::from(hold % 5 == 2), hold + 1 == holds);
                let held_ns = if by == 1 { 160_000 } else { 10_000 } + rng.u64(..100);
                now_ns += held_ns;
                let gap_ns = if is_last { 0 } else { (now_ns - since_ns) / 4 };
                if rng.u64(..=gap_ns) < held_ns {
                    let woken = (if is_last { TID } else { 0 }, since_ns);
                    waiter.wake(now_ns, woken, by, Some(Release { futex: LOCK, held_ns, gap_ns }));
                }
            }
            waiter.wait(State::Sleeping, [since_ns, now_ns], one_in);
        }
        waiter.report(now_ns, Occasion::End, None);
        let weight =
            |keep: fn(&&Sample) -> bool| waiter.out.iter().filter(keep).map(|it| it.weight).sum();
        let [culprit, all]: [u64; 2] =
            [weight(|it| it.link == Some(LinkId::new(1))), weight(|_| true)];
        assert_eq!(all, now_ns - 1);
        let share = culprit as f64 / all as f64;
        assert!((share - 0.8).abs() < 0.03, "{share} at one in {one_in}, with {holds} holds");
        assert!(waiter.out.len() <= 2000 * 8);
    }
}

/// Twenty turns time out while one thread has the lock, and then another has it for a turn.
fn wait_for_the_gil(waiter: &mut Waiter, one_in: u32) {
    for turn in 0..21 {
        let since_ns = 10 * MS + turn * (5 * MS + 10_000);
        let end_ns = since_ns + 5 * MS;
        if turn < 20 {
            waiter.wake(end_ns, (TID, since_ns), TIMER, None);
        } else {
            waiter.release([0, since_ns], 1, None);
            waiter.release([since_ns, end_ns], 2, Some(since_ns));
        }
        waiter.wait(State::GilWait, [since_ns, end_ns], one_in);
    }
}

#[test]
fn the_turns_of_the_gil_are_one_wait_for_its_holders() {
    let whole = vec![(Some(1), 10, 100), (Some(2), 110, 4)];
    for (min_wait_ns, expected) in [(0, whole.clone()), (100 * MS, whole), (110 * MS, Vec::new())] {
        let mut waiter = Waiter::new(min_wait_ns);
        wait_for_the_gil(&mut waiter, 1);
        assert_eq!(waiter.end(200 * MS), expected);
    }
}

#[test]
fn a_turn_that_was_chosen_by_chance_waits_for_the_release() {
    let mut waiter = Waiter::new(0);
    wait_for_the_gil(&mut waiter, 2);
    let holders: Vec<_> = waiter.end(200 * MS).iter().map(|row| row.0).collect();
    assert_eq!(holders, [[Some(1); 20].as_slice(), &[Some(2)]].concat());
}

#[test]
fn a_report_waits_for_a_waker_that_is_in_the_backlog() {
    let wake = Wake { woken: TID, since_ns: 5, release: None, is_target: true, shows_kernel: true };
    let times = |spent| {
        let (pid, comm, cgroup, cpu, opened_ns, totals, by_chance, futex) = Default::default();
        let (state, occasion) = (State::Sleeping, Occasion::Wait);
        let wait = Some(Wait { since_ns: 5, state, spent, one_in: 1, is_throttled: false, futex });
        Times { pid, tid: TID, comm, cgroup, cpu, opened_ns, occasion, totals, by_chance, wait }
    };
    let mut wakes = Wakes::default();
    wakes.expect(&wake);
    // A report from before the wake-up may be ahead of the waker in the same queue.
    assert!(wakes.is_pending(&times([9, 1])) && !wakes.is_pending(&times([9, 0])));
    wakes.add(14, &wake, None, true);
    assert!(!wakes.is_pending(&times([9, 1])));
}
