//! Programs that interrupt or preempt each other never share a ring.

use std::collections::HashSet;
use std::mem::offset_of;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use stackpulse_common::ring::{CLAIMED_RINGS, RingHead};
use stackpulse_tests::wait_until;

use super::fixture::{Events, pin, settings, start};
use super::probe::{Probe, fire, token_of};
use crate::model::{RawSample, UserStack};
use crate::source::bpf::triggers::{Context, Loaded, Needs, Scheduler, Setup, Timer, Trigger};
use crate::source::bpf::{Capture, Error};

const THREADS: u64 = 6;
const CALLS: u64 = 40;

/// A fast timer that is said to fire in `.0`. With [`Context::Any`] it stands for an NMI.
struct FastTimer(Context);
const TIMER: Timer = Timer { frequency: 999 };

impl Trigger for FastTimer {
    fn needs(&self) -> Needs {
        Needs { context: self.0, ..TIMER.needs() }
    }

    fn load(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Loaded>, Error> {
        TIMER.load(setup)
    }
}

/// A field of this CPU's ring at `level`. Level 0 is for programs that run with interrupts off.
fn field(capture: &Capture, level: u32, offset: usize) -> &std::sync::atomic::AtomicU64 {
    let cpu = rustix::thread::sched_getcpu() as u32;
    capture.rings.field(cpu * (1 + CLAIMED_RINGS) + level, offset)
}

#[derive(Default)]
struct Tally {
    fired: u64,
    tokens: HashSet<u64>,
    ticks: u64,
}

impl Tally {
    fn check(&mut self, sample: &RawSample<'_>) {
        if sample.trigger == 0 {
            assert!(self.tokens.insert(token_of(sample)), "a sample has come twice");
            return;
        }
        assert_eq!((sample.pid, sample.weight), (std::process::id(), TIMER.needs().period_ns));
        if let UserStack::Copied(context) = sample.user {
            let sp = context.registers[if cfg!(target_arch = "x86_64") { 7 } else { 31 }];
            let is_stack = |address: u64| address.abs_diff(sp) <= 1 << 20;
            assert!(context.memory.first().is_none_or(|span| is_stack(span.address)));
        }
        self.ticks += 1;
    }
}

/// Has threads on one CPU fire the probe under the timer, and wake so as to preempt each other,
/// until `is_enough`. Every record is checked.
fn contend(timer: Context, is_enough: impl Fn(&Capture) -> bool) -> (Capture, Tally, Events) {
    pin();
    let (mut tally, mut events) = (Tally::default(), Events::default());
    let settings = settings(vec![Box::new(Probe), Box::new(FastTimer(timer))]);
    let (mut capture, _) = start(&settings, &mut events.and(|sample| tally.check(sample)));
    wait_until("the programs have met", || {
        std::thread::scope(|scope| {
            for first in (0..THREADS).map(|thread| tally.fired + thread * CALLS) {
                scope.spawn(move || {
                    for token in first..first + CALLS {
                        fire(token);
                        if token % 8 == 0 {
                            std::thread::sleep(Duration::from_micros(20));
                        }
                    }
                });
            }
        });
        tally.fired += THREADS * CALLS;
        capture.drain(&mut events.and(|sample| tally.check(sample)));
        tally.ticks >= 100 && tally.tokens.len() >= 1000 && is_enough(&capture)
    });
    capture.stop(&mut events.and(|sample| tally.check(sample))).unwrap();
    assert!(tally.tokens.iter().all(|&token| token < tally.fired));
    (capture, tally, events)
}

#[test]
fn every_call_under_a_timer_is_written_whole_or_counted() {
    let (capture, tally, events) = contend(Context::InterruptsOff, |_| true);
    let cpus = 0..=*crate::sys::procfs::cpus("online").unwrap().iter().max().unwrap();
    let timers =
        cpus.map(|cpu| capture.rings.field(cpu * (1 + CLAIMED_RINGS), offset_of!(RingHead, lost)));
    let lost = events.lost - timers.map(|lost| lost.load(SeqCst)).sum::<u64>();
    assert_eq!(tally.tokens.len() as u64 + lost, tally.fired);
}

#[test]
fn a_program_that_interrupts_another_takes_the_next_ring() {
    let has_nested = |it: &Capture| field(it, 2, offset_of!(RingHead, head)).load(SeqCst) != 0;
    let (_, tally, events) = contend(Context::Any, has_nested);
    let missing = tally.fired - tally.tokens.len() as u64;
    assert!(missing <= events.lost, "{missing} of {}", tally.fired);
}

#[test]
fn a_sample_is_lost_and_counted_only_if_all_rings_are_claimed() {
    pin();
    let (mut tokens, mut events) = (Vec::new(), Events::default());
    let (mut capture, _) = start(&settings(vec![Box::new(Probe)]), &mut events.and(|_| {}));
    let claim = |level| field(&capture, level, offset_of!(RingHead, claim));
    for level in 1..=CLAIMED_RINGS {
        fire(level.into());
        assert_eq!(claim(level).swap(1, SeqCst), 0);
    }
    fire(4);
    claim(2).store(0, SeqCst);
    fire(5);
    capture.stop(&mut events.and(|sample| tokens.push(token_of(sample)))).unwrap();
    assert_eq!((tokens, events.lost), (vec![1, 2, 3, 5], 1));
}

#[test]
fn the_timer_and_the_scheduler_need_one_ring_on_each_cpu() {
    let timer = || Box::new(Timer { frequency: 99 });
    assert_eq!(settings(vec![timer()]).rings(8).count(), 8);
    assert_eq!(settings(vec![timer(), Box::new(Scheduler::new(99))]).rings(8).count(), 9);
}

#[test]
fn under_a_slow_timer_many_cpus_share_a_few_rings() {
    let bytes = |frequency, cpus| {
        let settings = settings(vec![Box::new(Timer { frequency })]);
        let rings = settings.shared(settings.rings(cpus));
        u64::from(rings.count() * rings.stride())
    };
    assert!(bytes(19, 192) < 64 << 20);
    assert_eq!(bytes(19, 2), bytes(99, 2));
    assert_eq!(bytes(99, 192), 96 * bytes(99, 2));
}

/// A fast timer that is said to be slow, so that all CPUs contend for one group of rings.
struct UnderstatedTimer;

impl Trigger for UnderstatedTimer {
    fn needs(&self) -> Needs {
        Needs { peak_rate: 1, ..TIMER.needs() }
    }

    fn load(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Loaded>, Error> {
        TIMER.load(setup)
    }
}

#[test]
fn in_a_shared_ring_each_sample_has_its_own_cpu_and_stack() {
    use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity};
    let allowed = sched_getaffinity(None).unwrap();
    let cpus: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|&it| allowed.is_set(it)).take(3).collect();
    let (places, is_done) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let spin = |cpu: usize| {
        let mut only = CpuSet::new();
        only.set(cpu);
        sched_setaffinity(None, &only).unwrap();
        let tid = gettid().as_raw_nonzero().get() as u32;
        places.lock().unwrap().push((tid, cpu as u32, &raw const only as u64));
        while !is_done.load(SeqCst) {
            std::thread::yield_now();
        }
    };
    let mut seen = Vec::new();
    std::thread::scope(|scope| {
        let recorder = scope.spawn(|| {
            wait_until("the threads are in place", || places.lock().unwrap().len() == cpus.len());
            let (places, mut events) = (places.lock().unwrap().clone(), Events::default());
            let settings = settings(vec![Box::new(UnderstatedTimer)]);
            let (mut capture, _) = start(&settings, &mut events.and(|_| {}));
            wait_until("each thread has samples", || {
                capture.drain(&mut events.and(|sample| {
                    let place = places.iter().find(|(tid, ..)| *tid == sample.tid);
                    if let (Some(&place), UserStack::Copied(context)) = (place, sample.user) {
                        seen.push((place, sample.cpu, context.memory[0].address));
                    }
                }));
                places.iter().all(|&place| seen.iter().filter(|it| it.0 == place).count() >= 50)
            });
        });
        cpus.iter().for_each(|&cpu| drop(scope.spawn(move || spin(cpu))));
        let result = recorder.join();
        is_done.store(true, SeqCst);
        result.unwrap();
    });
    for ((_, cpu, local), own_cpu, stack) in seen {
        assert!(own_cpu == cpu && local.abs_diff(stack) < 64 << 10, "{cpu}: {own_cpu}");
    }
}
