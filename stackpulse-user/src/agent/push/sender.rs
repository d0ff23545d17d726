//! Sends several requests at once, each again and again, and tells of a backend that is stuck.
//!
//! As in TCP's slow start, each request that is answered allows one more in flight, and after a
//! failure there is only one. So a backend that is down or at its limit gets no burst.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::mpsc::channel;
use std::thread::{self, Builder};
use std::time::{Duration, Instant};

use super::Backend;
use super::answer::Verdict;
use super::client::{Client, MAX_IN_FLIGHT, Outcome};
use super::cursor::Progress;
use super::pieces::{Piece, Pieces};
use crate::agent::folder::{Closed, Folder};
use crate::agent::metrics::Pushes;
use crate::sys::clock;

const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_mins(1);
/// How long an ending agent goes on sending. The rest goes out after its next start.
const LAST_REQUEST: Duration = Duration::from_secs(3);
/// It waits for the last answers too, or else it would send those requests again after a restart.
pub const GRACE: Duration = LAST_REQUEST.saturating_add(super::client::TIMEOUT);
const REMINDER: Duration = Duration::from_mins(5);
/// No server that works refuses a body of this size as too large.
const SMALL_BODY: usize = 4 << 10;
/// A piece that a rate limit has refused this often may be one that it never lets pass.
const THROTTLES_TO_SPLIT: u32 = 2;
/// Large bodies go one by one, or on a slow link they would all be late.
const MAX_BYTES_IN_FLIGHT: usize = 512 << 10;

/// Why the rest of a spool is not sent now.
pub enum Stop {
    TooOld,
    Deleted,
    Unreadable,
    AgentEnds,
}

pub struct Sender<'a> {
    backend: &'a Backend,
    folder: &'a Folder,
    counts: &'a Pushes,
    /// How many requests may be in flight.
    window: usize,
    largest_accepted: Option<usize>,
    delay: Duration,
    /// Whether the log has told of a refusal in this spool, which may have a thousand more.
    has_told_of_refusal: bool,
    /// So that an outage does not fill the log with one message.
    last_warning: Option<(String, Instant)>,
}

impl<'a> Sender<'a> {
    pub fn new(backend: &'a Backend, folder: &'a Folder, counts: &'a Pushes) -> Self {
        Self {
            backend,
            folder,
            counts,
            window: 1,
            largest_accepted: None,
            delay: FIRST_DELAY,
            has_told_of_refusal: false,
            last_warning: None,
        }
    }

    /// Tries until the server has taken or refused each piece, and has `save` keep the progress.
    /// No request is left in flight.
    pub fn deliver(
        &mut self,
        client: &Client<'_>,
        pieces: &mut Pieces<'_>,
        spool: &Closed,
        mut save: impl FnMut(&Progress),
    ) -> Result<(), Stop> {
        self.has_told_of_refusal = false;
        while !pieces.waiting.is_empty() {
            self.check(spool)?;
            let setbacks = self.send_while_answered(client, pieces, spool, &mut save);
            if setbacks.iter().any(|it| it.verdict == Verdict::TooOld) {
                self.warn("it refuses profiles for their age, so those spools are skipped");
                return Err(Stop::TooOld);
            }
            if let Some(worst) = setbacks.iter().max_by_key(|it| it.retry_after) {
                self.back_off(&worst.problem, worst.retry_after);
            }
        }
        Ok(())
    }

    /// Begins no more requests after a failure, and returns those that there were.
    fn send_while_answered(
        &mut self,
        client: &Client<'_>,
        pieces: &mut Pieces<'_>,
        spool: &Closed,
        save: &mut impl FnMut(&Progress),
    ) -> Vec<Outcome> {
        let (report, answers) = channel();
        let (mut in_flight, mut setbacks) = (BTreeMap::<u64, Piece<'_>>::new(), Vec::new());
        let mut last_id = 0;
        thread::scope(|scope| {
            loop {
                while setbacks.is_empty()
                    && in_flight.len() < self.window
                    && in_flight.values().map(|it| it.body.len()).sum::<usize>()
                        < MAX_BYTES_IN_FLIGHT
                    && self.check(spool).is_ok()
                    && let Some(piece) = pieces.waiting.pop_front()
                {
                    last_id += 1;
                    let (id, is_last) = (last_id, pieces.waiting.len() < self.window);
                    let (body, own) = (piece.body.clone(), report.clone());
                    let send = move || drop(own.send((id, client.send(&body, is_last))));
                    if let Err(error) = Builder::new().name("push".into()).spawn_scoped(scope, send)
                    {
                        let problem = format!("cannot start a thread: {error}");
                        let _ = report.send((id, Outcome::failed(problem)));
                    }
                    in_flight.insert(id, piece);
                }
                if in_flight.is_empty() {
                    break;
                }
                for (id, outcome) in answers.iter().take(1).chain(answers.try_iter()) {
                    let piece = in_flight.remove(&id).expect("each request is answered once");
                    setbacks.extend(self.settle(piece, outcome, pieces));
                }
                save(&pieces.progress);
            }
        });
        if !setbacks.is_empty() {
            self.window = 1;
        }
        setbacks
    }

    /// Acts on an answer, and returns it if no request should follow at once.
    fn settle<'p>(
        &mut self,
        mut piece: Piece<'p>,
        outcome: Outcome,
        pieces: &mut Pieces<'p>,
    ) -> Option<Outcome> {
        let (name, len) = (self.backend.protocol.name(), piece.body.len());
        let Outcome { verdict, problem, .. } = &outcome;
        let is_small = len <= self.largest_accepted.unwrap_or(SMALL_BODY);
        if matches!(verdict, Verdict::Failed | Verdict::Throttled)
            || (*verdict == Verdict::TooLarge && is_small && !piece.can_split())
        {
            self.counts.retried.add(1);
            piece.throttles += u32::from(*verdict == Verdict::Throttled);
            if piece.throttles >= THROTTLES_TO_SPLIT && piece.can_split() {
                pieces.split(piece);
            } else {
                pieces.waiting.push_front(piece);
            }
            return Some(outcome);
        }
        self.delay = FIRST_DELAY;
        if matches!(verdict, Verdict::Accepted | Verdict::PartlyAccepted) {
            self.counts.stuck_since_ns.set(0);
            pieces.progress.has_accepted = true;
            self.largest_accepted = self.largest_accepted.max(Some(len));
        }
        match verdict {
            Verdict::TooOld => {
                self.counts.stuck_since_ns.set(0);
                return Some(outcome);
            }
            Verdict::TooLarge if piece.can_split() => {
                self.counts.split.add(1);
                log::debug!("{name}: {problem}; the profile is split");
                pieces.split(piece);
                return None;
            }
            Verdict::Accepted => {
                self.counts.accepted.add(1);
                if !self.has_told_of_refusal && self.last_warning.take().is_some() {
                    log::info!("{name}: profiles are accepted");
                }
            }
            _ => {
                self.counts.rejected.add(1);
                if !std::mem::replace(&mut self.has_told_of_refusal, true) {
                    self.warn(&format!("{problem}; that profile is refused"));
                }
            }
        }
        self.window = MAX_IN_FLIGHT.min(self.window + 1);
        pieces.finish(&piece);
        None
    }

    /// Whether it is still worth sending.
    pub fn check(&self, spool: &Closed) -> Result<(), Stop> {
        if self.folder.finished_for().is_some_and(|time| time > LAST_REQUEST) {
            return Err(Stop::AgentEnds);
        }
        if self.folder.has(spool.name) { Ok(()) } else { Err(Stop::Deleted) }
    }

    pub fn note_stuck(&self) {
        if self.counts.stuck_since_ns.get() == 0 {
            self.counts.stuck_since_ns.set(clock::monotonic());
        }
    }

    /// Waits after a failure, and for longer after each.
    pub fn back_off(&mut self, problem: &str, at_least: Duration) {
        self.note_stuck();
        self.warn(&format!("{problem}; profiles wait in the folder"));
        // Jitter keeps the agents of a fleet from retrying at the same instant.
        let jitter = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
        std::thread::sleep(at_least.max(FIRST_DELAY / 2));
        let rest = (self.delay / 2).saturating_sub(at_least.max(FIRST_DELAY / 2));
        self.folder.sleep(rest + self.delay.mul_f64(jitter / 2.0));
        self.delay = LONGEST_DELAY.min(self.delay * 2);
    }

    pub fn warn(&mut self, warning: &str) {
        // Ids, sizes and times differ from one answer to the next.
        let kind = warning.replace(|c: char| c.is_ascii_hexdigit(), "");
        let is_known = |(last, at): &(String, Instant)| *last == kind && at.elapsed() < REMINDER;
        if self.last_warning.as_ref().is_some_and(is_known) {
            return;
        }
        let name = self.backend.protocol.name();
        match self.counts.stuck_for().as_secs() {
            0 => log::warn!("{name}: {warning}"),
            seconds => log::warn!(
                "{name} is stuck for {}, with {} spools unsent: {warning}",
                humantime::format_duration(Duration::from_secs(seconds)),
                self.folder.backlog(name)
            ),
        }
        self.last_warning = Some((kind, Instant::now()));
    }
}
