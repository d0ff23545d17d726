//! One process's program does not answer.

use super::player::{Player, ReplayHost};
use super::trace::Trace;
use crate::model::{Event, Truncation};
use crate::sys::worker::Workers;

fn on_workers(trace: &Trace) -> ReplayHost {
    let mut host = ReplayHost::new(trace);
    host.workers = Workers::new(c"test", None);
    host
}

#[test]
fn a_late_file_holds_up_its_own_process_and_its_children_only() {
    let (slow, quick) = (Trace::record("generated", "-O2"), Trace::record("native", "-O2"));
    let host = on_workers(&slow);
    let gate = host.gate.clone();
    let (closed, mut player) = (gate.write().unwrap(), Player::on(host, &slow));
    player.exec(3, &quick);
    while player.pipeline.resume().is_err() {}
    player.exec(1, &slow);
    player.event(Event::Fork { parent: 1, pid: 2, tid: 2 });
    for pid in [1, 2] {
        slow.instants.iter().for_each(|instant| player.sample(pid, instant, &[]));
        player.event(Event::Exit { pid, tid: pid });
    }
    player.sample(3, &quick.instants[0], &[]);
    while player.pipeline.progress().samples == 0 {
        let _ = player.pipeline.resume();
    }
    drop(closed);

    let result = player.end();
    assert_eq!((result.stacks[0].pid, result.stacks[0].truncation), (3, None));
    result.of_process(1).check_callers(&slow);
    result.of_process(2).check_callers(&slow);
}

#[test]
fn a_file_that_never_answers_fills_a_bounded_queue_and_every_sample_is_accounted_for() {
    const SAMPLES: usize = 60_000;
    let trace = Trace::record("generated", "-O2");
    let host = on_workers(&trace);
    let gate = host.gate.clone();
    let (_closed, mut player) = (gate.write().unwrap(), Player::on(host, &trace));
    player.exec(1, &trace);
    (0..SAMPLES).for_each(|_| player.sample(1, &trace.instants[0], &[]));

    let result = player.end();
    let count = |reason| result.stacks.iter().filter(|it| it.truncation == Some(reason)).count();
    let kinds = [count(Truncation::Stalled), count(Truncation::Backlog), result.lost as usize];
    assert!(kinds.iter().all(|&count| count > 0), "{kinds:?}");
    assert_eq!(kinds.iter().sum::<usize>(), SAMPLES);
}
