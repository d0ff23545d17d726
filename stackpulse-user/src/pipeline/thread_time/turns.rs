//! A thread's waits for the GIL. It asks in turns of 5 ms, each of which its own timer ends (`take_gil` in
//! `Python/ceval_gil.c`). Who held the lock in a turn shows only at the next release, so turns are held
//! until then, and those of one wait are merged.

use std::collections::VecDeque;

use super::wakes::{Awaited, Part, Wakes};
use crate::model::Sample;

/// After a turn that timed out, the next one comes at once, unless the thread is preempted. Had it got
/// the lock against rivals, it would have kept it for longer.
const MAX_PAUSE_NS: u64 = 4_000_000;
/// The same where it is unknown what ended the turn. The next must then also have its stack.
const MAX_BLIND_PAUSE_NS: u64 = 200_000;
/// No turn is held for longer.
const MAX_HOLD_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Turns {
    /// Each is a turn that was chosen by chance, or those in a row that stand for themselves, without the
    /// moments on a CPU between them. With it is its wait's length, which includes the pieces that have gone.
    held: VecDeque<(Part, u64)>,
}

impl Turns {
    pub fn add(&mut self, turn: Part, wakes: &Wakes) {
        let length = turn.sample.weight;
        match self.held.back_mut() {
            Some((last, total)) if continues(last, &turn, wakes) => {
                *total += length;
                last.sample.duration_ns += length;
                last.sample.weight += length;
                last.during.end = last.during.end.max(turn.during.end);
                // A thread that is preempted on its way to the next turn sleeps on no futex.
                if turn.wait.futex.is_some() || last.wait.futex.is_none() {
                    last.wait = Awaited { futex: last.wait.futex.or(turn.wait.futex), ..turn.wait };
                }
            }
            _ => self.held.push_back((turn, length)),
        }
    }

    /// Takes the next one that can be blamed, or has been held long enough, unless its wait is shorter
    /// than `least_ns`. No turn that is yet to be added begins before `known_ns`.
    pub fn take_due(&mut self, known_ns: u64, least_ns: u64, wakes: &Wakes) -> Option<Part> {
        loop {
            let is_last = self.held.len() == 1;
            let (turn, total) = self.held.front_mut()?;
            let (end_ns, idle_ns) = (turn.during.end, known_ns.saturating_sub(turn.during.end));
            let is_released = turn.wait.futex.is_none_or(|it| wakes.is_released_after(it, end_ns));
            let is_due = wakes.is_ended_by_thread(turn.wait.id) == Some(true)
                || (!is_last || idle_ns > MAX_PAUSE_NS) && (is_released || idle_ns > MAX_HOLD_NS);
            if !is_due {
                let is_long = turn.sample.duration_ns >= MAX_HOLD_NS && *total >= least_ns;
                return is_long.then(|| take_piece(turn));
            }
            let (turn, total) = self.held.pop_front()?;
            if total >= least_ns && turn.sample.weight > 0 {
                return Some(turn);
            }
        }
    }
}

fn continues(last: &Part, next: &Part, wakes: &Wakes) -> bool {
    let pause_ns = next.during.start.saturating_sub(last.during.end);
    let is_next = match wakes.is_ended_by_thread(last.wait.id) {
        _ if last.wait.id == next.wait.id => true,
        Some(true) => false,
        Some(false) => pause_ns <= MAX_PAUSE_NS,
        None => pause_ns <= MAX_BLIND_PAUSE_NS && last.sample.stack == next.sample.stack,
    };
    is_next && last.one_in == 1 && next.one_in == 1
}

/// Leaves an empty turn that starts where the piece ends.
fn take_piece(turn: &mut Part) -> Part {
    let piece = Part { during: turn.during.clone(), ..*turn };
    let time_ns = piece.sample.time_ns + piece.sample.duration_ns;
    turn.sample = Sample { time_ns, duration_ns: 0, weight: 0, ..piece.sample };
    turn.during.start = turn.during.end;
    piece
}
