//! One long stall or many short ones: the lengths of waits or calls by site, and the longest.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::words::{LENGTH_TITLES, Parts, Words, lengths_json, moment, write_left_out, write_note};
use crate::profile::waits::{Distribution, Interval, Locks};
use crate::profile::{Profile, grouped, percent, share};
use crate::report::table::{Colour, Style, Table};
use crate::report::view::View;

/// This many of the longest are listed, unless more are asked for.
const LONGEST: usize = 5;
/// Waits for work are often the longest, and seldom the answer. They are sure of only this many places.
const IDLE_PLACES: usize = 2;
const BAR_WIDTH: f64 = 30.0;

pub struct Durations<'a> {
    words: Words<'a>,
    locks: Locks,
    rows: Vec<Row<'a>>,
    left_out: usize,
    /// Without the idle ones, unless there are no others.
    all: Distribution<'a>,
    longest: Vec<&'a Interval>,
    unlisted: usize,
}

struct Row<'a> {
    is_idle: bool,
    site: String,
    state: &'static str,
    weight: u64,
    lengths: Distribution<'a>,
}

/// Keeps `limit` of some items, of which the first `busy` are not idle. Returns how many it drops.
fn shorten<T>(items: &mut Vec<T>, busy: usize, limit: usize) -> usize {
    let (count, idle_places) = (items.len(), (items.len() - busy).min(IDLE_PLACES).min(limit / 2));
    items.drain(busy.min(limit - idle_places)..busy);
    items.truncate(limit);
    count - items.len()
}

impl<'a> Durations<'a> {
    /// With `lists_all`, `limit` also applies to the single waits.
    pub fn new(profile: &'a Profile, limit: usize, lists_all: bool) -> Self {
        let (words, intervals) = (Words::new(profile), &profile.intervals);
        let is_idle = |it: &Interval| !intervals.source(it.source).is_held_up();
        let mut by_source = FxHashMap::<u32, Vec<_>>::default();
        intervals.kept().for_each(|it| by_source.entry(it.source).or_default().push(it));
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (source, mut own) in by_source {
            let context = intervals.source(source).context;
            let state = if is_idle(own[0]) { "idle" } else { context.state.name() };
            let key = (is_idle(own[0]), words.site(context.stack), state);
            groups.entry(key).or_default().append(&mut own);
        }
        let rows = groups.into_iter().map(|((is_idle, site, state), own)| {
            let weight = own.iter().map(|it| intervals.weight_of(it)).fold(0, u64::saturating_add);
            Row { is_idle, site, state, weight, lengths: Distribution::new(own) }
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| (row.is_idle, Reverse(row.weight)));
        let busy = rows.partition_point(|row| !row.is_idle);
        let left_out = shorten(&mut rows, busy, limit);

        let mut longest: Vec<_> = intervals.kept().collect();
        longest.sort_by_key(|it| (is_idle(it), Reverse(it.duration_ns)));
        let busy = longest.partition_point(|it| !is_idle(it));
        let all =
            Distribution::new(longest[..if busy == 0 { longest.len() } else { busy }].to_vec());
        let unlisted = shorten(&mut longest, busy, if lists_all { limit } else { LONGEST });
        let (locks, unlisted) =
            (Locks::new(profile, &words.lines), unlisted * usize::from(lists_all));
        Self { words, locks, rows, left_out, all, longest, unlisted }
    }

    /// The bounds, the count and the weight of each bucket.
    fn histogram(&self, lengths: &Distribution<'_>) -> Vec<([u64; 2], u64, u64)> {
        let intervals = &self.words.profile.intervals;
        let buckets = lengths.histogram().map(|(bounds, own)| {
            let weight = own.iter().map(|it| intervals.weight_of(it)).fold(0, u64::saturating_add);
            (bounds, own.iter().map(|it| it.count).sum::<f64>().round() as u64, weight)
        });
        buckets.collect()
    }

    fn histogram_json(&self, lengths: &Distribution<'_>) -> Value {
        let bucket = |([from, to], count, weight): ([u64; 2], u64, u64)| json!({ "from_ns": from, "to_ns": to, "count": count, "weight": weight });
        self.histogram(lengths).into_iter().map(bucket).collect()
    }

    /// By thread and stack.
    fn wakers(&self, wait: &Interval) -> Parts<(u32, u32)> {
        let (profile, mut wakers) = (self.words.profile, Parts::default());
        for piece in profile.intervals.pieces_of(wait) {
            let waker = profile.waker(&profile.intervals.source(piece.source).context);
            waker.inspect(|it| wakers.add((it.thread, it.stack), piece.weight));
        }
        wakers
    }

    fn state(&self, state: &str, is_idle: bool) -> String {
        match (self.words.profile.measure.has_waits(), is_idle) {
            (false, _) => String::new(),
            (_, true) => "idle".into(),
            _ => state.into(),
        }
    }

    fn write_histogram(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let (words, buckets) = (&self.words, self.histogram(&self.all));
        let whole = buckets.iter().map(|it| it.2).fold(0, u64::saturating_add);
        let mut table = Table::new(&["From", "To", "Count", "Total", "Share"], &[""]);
        for ([from, to], count, weight) in buckets {
            let part = share(weight, whole);
            table.row(
                [
                    words.time(from),
                    words.time(to),
                    grouped(count),
                    words.time(weight),
                    percent(part),
                ],
                [(Colour::Blue, "█".repeat((part * BAR_WIDTH).round() as usize))],
            );
        }
        table.write(style, out)
    }

    fn write_longest(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let (words, intervals) = (&self.words, &self.words.profile.intervals);
        let state = if words.profile.measure.has_waits() { "State" } else { "" };
        let mut table = Table::new(&["Longest", "At"], &["Thread", state]);
        for wait in &self.longest {
            let source = intervals.source(wait.source);
            let mut state = self.state(source.context.state.name(), !source.is_held_up());
            self.locks.get(wait.source).inspect(|lock| state.extend([" on ", &lock.name]));
            table.row(
                [words.time(wait.duration_ns), moment(wait.start_ns)],
                [(Colour::Plain, words.thread(source.context.thread)), (Colour::Plain, state)],
            );
            table.below([format!("      {:<20}{}", "in", words.stack(source.context.stack))]);
            let weight = intervals.weight_of(wait);
            table.below(self.wakers(wait).lines("woken by", weight, |&it| words.waker(it)));
        }
        table.write(style, out)?;
        write_left_out(self.unlisted, style, out)
    }
}

impl View for Durations<'_> {
    fn profile(&self) -> &Profile {
        self.words.profile
    }

    fn write_body(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let words = &self.words;
        if self.rows.is_empty() {
            return write_note("None of these samples is a single wait or call.", style, out);
        }
        let state = if words.profile.measure.has_waits() { "State" } else { "" };
        let mut table = Table::new(&[&["Total"][..], &LENGTH_TITLES].concat(), &["Site", state]);
        for row in &self.rows {
            let colour = if row.is_idle { Colour::Faint } else { Colour::Plain };
            table.row(
                [words.time(row.weight)].into_iter().chain(words.lengths(&row.lengths)),
                [(colour, row.site.clone()), (Colour::Faint, self.state(row.state, row.is_idle))],
            );
        }
        table.write(style, out)?;
        write_left_out(self.left_out, style, out)?;
        writeln!(out)?;
        self.write_histogram(style, out)?;
        writeln!(out)?;
        self.write_longest(style, out)
    }

    fn json_body(&self) -> Value {
        let (words, intervals) = (&self.words, &self.words.profile.intervals);
        let rows = self.rows.iter().map(|row| {
            let mut json = lengths_json(&row.lengths, row.weight);
            json["name"] = row.site.as_str().into();
            json["state"] = row.state.into();
            json["idle"] = row.is_idle.into();
            json["histogram"] = self.histogram_json(&row.lengths);
            json
        });
        let longest = self.longest.iter().map(|wait| {
            let source = intervals.source(wait.source);
            let wakers = self.wakers(wait).to_json(|&(thread, stack)| {
                json!({ "thread": words.thread_json(thread), "stack": words.stack_json(stack) })
            });
            json!({
                "time_ns": wait.start_ns,
                "duration_ns": wait.duration_ns,
                "state": source.context.state.name(),
                "idle": !source.is_held_up(),
                "lock": self.locks.get(wait.source).map(|it| &it.name),
                "thread": words.thread_json(source.context.thread),
                "stack": words.stack_json(source.context.stack),
                "wakers": wakers,
            })
        });
        json!({
            "rows": rows.collect::<Value>(),
            "histogram": self.histogram_json(&self.all),
            "longest": longest.collect::<Value>(),
        })
    }
}
