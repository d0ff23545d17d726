//! A row for each contended lock, with the code that waited for it and that released it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::deadlocks;
use super::words::{LENGTH_TITLES, Parts, Words, lengths_json, write_left_out, write_note};
use crate::profile::waits::{Distribution, Interval, Lock, Locks, Releases, Turn};
use crate::profile::{Profile, percent, share};
use crate::report::table::{Colour, Style, Table};
use crate::report::view::View;

#[derive(Debug, thiserror::Error)]
#[error("this stream has no waits; record with --wakers to find locks")]
pub struct NoWaits;

pub struct LockList<'a> {
    words: Words<'a>,
    locks: Locks,
    rows: Vec<Row<'a>>,
    left_out: usize,
    /// Of all locks; and of the waits for work, which have no rows.
    whole: u64,
    idle: u64,
}

struct Row<'a> {
    lock: u32,
    lengths: Distribution<'a>,
    /// By stack.
    waiters: Parts<u32>,
    /// By the stack, with a thread that had it.
    releasers: Parts<(u32, u32)>,
}

impl<'a> LockList<'a> {
    pub fn new(profile: &'a Profile, limit: usize) -> Result<Self, NoWaits> {
        if !profile.measure.has_waits() {
            return Err(NoWaits);
        }
        let (words, intervals) = (Words::new(profile), &profile.intervals);
        let locks = Locks::new(profile, &words.lines);
        let (mut by_lock, mut idle) = (BTreeMap::<_, Vec<_>>::new(), 0_u64);
        for wait in intervals.kept() {
            match locks.of(wait.source) {
                Some(lock) if intervals.source(wait.source).is_held_up() => {
                    by_lock.entry(lock).or_default().push(wait);
                }
                Some(_) => idle = idle.saturating_add(intervals.weight_of(wait)),
                None => {}
            }
        }
        let releases = Releases::new(profile, &words.lines, &locks);
        let row = |(lock, waits)| Row::new(&words, &releases, lock, waits);
        let mut rows: Vec<_> = by_lock.into_iter().map(row).collect();
        rows.sort_by_cached_key(|row| Reverse(row.waiters.total()));
        let whole = rows.iter().map(|row| row.waiters.total()).fold(0, u64::saturating_add);
        let left_out = rows.len().saturating_sub(limit);
        rows.truncate(limit);
        Ok(Self { words, locks, rows, left_out, whole, idle })
    }

    fn lock(&self, row: &Row<'_>) -> &Lock {
        &self.locks.all[row.lock as usize]
    }

    /// Of the thread that waited longest.
    fn pid(&self, row: &Row<'_>) -> Option<u32> {
        let profile = self.words.profile;
        let context = profile.intervals.source(row.lengths.intervals().next()?.source).context;
        Some(profile.threads[context.thread as usize].pid)
    }
}

impl<'a> Row<'a> {
    fn new(words: &Words<'a>, turns: &Releases<'_>, lock: u32, waits: Vec<&'a Interval>) -> Self {
        let (profile, intervals) = (words.profile, &words.profile.intervals);
        let (mut waiters, mut releasers) = (Parts::default(), Parts::default());
        let mut threads = BTreeMap::new();
        for piece in waits.iter().flat_map(|it| intervals.pieces_of(it)) {
            waiters.add(intervals.source(piece.source).context.stack, piece.weight);
            for Turn { time, ended_by, .. } in
                turns.divide(piece, piece.start_ns..piece.end_ns(), usize::MAX)
            {
                let context = &intervals.source(ended_by).context;
                let waker =
                    profile.waker(context).filter(|_| profile.wake_cause(context).is_none());
                let Some(waker) = waker else {
                    continue;
                };
                let has_code = words.lines.of(waker.stack).is_some();
                let first = *threads.entry(waker.stack).or_insert(waker.thread);
                let weight = piece.weight as f64 * share(time.end - time.start, piece.duration_ns);
                releasers
                    .add((if has_code { first } else { waker.thread }, waker.stack), weight as u64);
            }
        }
        Self { lock, lengths: Distribution::new(waits), waiters, releasers }
    }
}

impl View for LockList<'_> {
    fn profile(&self) -> &Profile {
        self.words.profile
    }

    fn write_body(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let words = &self.words;
        deadlocks::write(words, &self.locks, style, out)?;
        let has_many_processes = self.rows.iter().any(|it| self.pid(it) != self.pid(&self.rows[0]));
        let titles = [&["Share", "Total"][..], &LENGTH_TITLES].concat();
        let mut table = Table::new(&titles, &["Lock", "Kind"]);
        for row in &self.rows {
            let (lock, weight) = (self.lock(row), row.waiters.total());
            let pid = self.pid(row).filter(|_| has_many_processes && lock.address.is_some());
            let kind =
                pid.map_or(lock.kind.name().into(), |it| format!("{} in {it}", lock.kind.name()));
            let amounts = [percent(share(weight, self.whole)), words.time(weight)];
            table.row(
                amounts.into_iter().chain(words.lengths(&row.lengths)),
                [(Colour::Bold, lock.name.clone()), (Colour::Faint, kind)],
            );
            table.below(row.waiters.lines("waited in", weight, |&it| words.stack(it)));
            table.below(row.releasers.lines("released by", weight, |&it| words.waker(it)));
        }
        if self.rows.is_empty() {
            writeln!(out, "No lock was contended.")?;
        } else {
            table.write(style, out)?;
        }
        write_left_out(self.left_out, style, out)?;
        if self.idle > 0 {
            let idle = words.time(self.idle);
            let text = format!("{idle} of waiting for work is no contention; --durations lists it");
            write_note(&text, style, out)?;
        }
        if words.profile.entries.iter().any(|it| words.profile.thread(it).is_for_tasks()) {
            let text =
                "this lists only threads' waits; --by site has those of goroutines and tasks";
            write_note(text, style, out)?;
        }
        if !words.profile.measure.has_wakers() {
            write_note(
                "record with --wakers for the locks' names, holders and deadlocks",
                style,
                out,
            )?;
        }
        Ok(())
    }

    fn json_body(&self) -> Value {
        let words = &self.words;
        let rows = self.rows.iter().map(|row| {
            let (lock, weight) = (self.lock(row), row.waiters.total());
            let mut json = lengths_json(&row.lengths, weight);
            json["name"] = lock.name.as_str().into();
            json["kind"] = lock.kind.name().into();
            json["address"] = lock.address.map(|it| format!("{it:#x}")).into();
            json["pid"] = self.pid(row).into();
            json["share"] = share(weight, self.whole).into();
            json["waiters"] = row.waiters.to_json(|&stack| words.stack_json(stack));
            json["releasers"] = row.releasers.to_json(|&(thread, stack)| {
                let mut json = words.stack_json(stack);
                json["thread"] = words.thread_json(thread);
                json
            });
            json
        });
        json!({
            "rows": rows.collect::<Value>(),
            "idle_weight": self.idle,
            "deadlocks": deadlocks::to_json(words, &self.locks),
        })
    }
}
