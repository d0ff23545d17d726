//! What the views of waits say of stacks, threads and lengths.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use crate::profile::waits::{Distribution, OwnLine, OwnLines};
use crate::profile::{Kind, Line, Profile, grouped, is_call_plumbing, percent, share};
use crate::report::table::{Colour, Style};

/// A stack in text has this many frames of the program, from its site on. JSON has them all.
const FRAMES: usize = 5;
/// Of the parts of a row, text lists this many, and JSON that many.
const TEXT_PARTS: usize = 3;
const JSON_PARTS: usize = 20;

pub const LENGTH_TITLES: [&str; 4] = ["Count", "Median", "p99", "Longest"];

/// Weights by key.
pub struct Parts<K>(BTreeMap<K, u64>);

impl<K> Default for Parts<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Parts<K> {
    pub fn add(&mut self, key: K, weight: u64) {
        let sum = self.0.entry(key).or_default();
        *sum = sum.saturating_add(weight);
    }

    pub fn total(&self) -> u64 {
        self.0.values().copied().fold(0, u64::saturating_add)
    }

    /// The heaviest first.
    pub fn ranked(&self) -> Vec<(&K, u64)> {
        let mut ranked: Vec<_> = self.0.iter().map(|(key, &weight)| (key, weight)).collect();
        ranked.sort_by_key(|it| Reverse(it.1));
        ranked
    }

    /// The heaviest few as lines below a row that weighs `whole`. Those with one text are one.
    pub fn lines(&self, title: &str, whole: u64, text: impl Fn(&K) -> String) -> Vec<String> {
        let mut texts = Parts::default();
        self.0.iter().for_each(|(key, &weight)| texts.add(text(key), weight));
        let ranked = texts.ranked().into_iter().take(TEXT_PARTS).enumerate();
        let telling = ranked.filter(|&(rank, (_, weight))| rank == 0 || weight >= whole / 50);
        let lines = telling.map(|(rank, (text, weight))| {
            let title = if rank == 0 { title } else { "" };
            format!("      {title:<11} {:>6}  {text}", percent(share(weight, whole)))
        });
        lines.collect()
    }

    /// `object` makes one of a key, which then gets its weight.
    pub fn to_json(&self, object: impl Fn(&K) -> Value) -> Value {
        let parts = self.ranked().into_iter().take(JSON_PARTS).map(|(key, weight)| {
            let mut part = object(key);
            part["weight"] = weight.into();
            part
        });
        parts.collect()
    }
}

pub struct Words<'a> {
    pub profile: &'a Profile,
    pub lines: OwnLines,
}

impl<'a> Words<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, lines: OwnLines::new(profile) }
    }

    /// `reserve (shop.c:20)`. An interpreted function's name has its file already.
    pub fn line(&self, line: &Line) -> String {
        let name = &*self.profile.function(line).name;
        let file = line.file.as_deref().and_then(|it| it.rsplit('/').next());
        match file.filter(|_| line.number > 0) {
            Some(file) if name.ends_with(&format!("{file})")) => {
                format!("{}:{})", &name[..name.len() - 1], line.number)
            }
            Some(file) => format!("{name} ({file}:{})", line.number),
            None => name.into(),
        }
    }

    /// A stack's site, with its caller if it has no name; or without user frames, its outermost frame.
    pub fn site(&self, stack: u32) -> String {
        match self.lines.of(stack) {
            Some(site) => {
                let is_named =
                    self.profile.locations[self.profile.stacks.key(site.node) as usize].named;
                let caller = self.lines.callers(self.profile, site).next().filter(|_| !is_named);
                let caller = caller.map(|it| format!(" in {}", self.profile.function(it).name));
                self.line(self.profile.line(site)) + &caller.unwrap_or_default()
            }
            None => self.frames(stack).first().copied().unwrap_or_default().into(),
        }
    }

    /// `reserve (shop.c:20) ← checkout ← main`.
    pub fn callers(&self, site: OwnLine) -> String {
        let functions = self.lines.callers(self.profile, site).map(|it| self.profile.function(it));
        let mut names = functions.filter(|it| !is_call_plumbing(&it.name)).map(|it| &*it.name);
        let mut text = self.line(self.profile.line(site));
        names.by_ref().take(FRAMES - 1).for_each(|name| text.extend([" ← ", name]));
        text.extend(names.next().map(|_| " ← ..."));
        text
    }

    pub fn stack(&self, stack: u32) -> String {
        self.lines.of(stack).map_or_else(|| self.site(stack), |site| self.callers(site))
    }

    /// The code that ended a wait; or where that is not known, the thread or the cause.
    pub fn waker(&self, (thread, stack): (u32, u32)) -> String {
        let thread = &self.profile.threads[thread as usize];
        match self.lines.of(stack) {
            Some(site) => self.callers(site),
            None if thread.tid == 0 => thread.name.to_string(),
            None => format!("{} ({})", thread.name, thread.tid),
        }
    }

    /// From the root, without the marker of a wait's state.
    pub fn frames(&self, stack: u32) -> Vec<&'a str> {
        let profile = self.profile;
        let locations = profile.stacks.path(stack).map(|it| &profile.locations[it as usize]);
        let functions =
            locations.flat_map(|it| it.lines.iter().rev()).map(|it| profile.function(it));
        let mut functions: Vec<_> = functions.collect();
        functions.reverse();
        let is_alone = functions.len() == 1;
        functions.pop_if(|it| it.kind == Kind::Marker && !is_alone);
        functions.into_iter().map(|it| &*it.name).collect()
    }

    pub fn stack_json(&self, stack: u32) -> Value {
        json!({ "site": self.site(stack), "frames": self.frames(stack) })
    }

    pub fn thread(&self, thread: u32) -> String {
        let thread = &self.profile.threads[thread as usize];
        format!("{} ({})", thread.name, thread.tid)
    }

    pub fn thread_json(&self, thread: u32) -> Value {
        let thread = &self.profile.threads[thread as usize];
        json!({ "name": *thread.name, "pid": thread.pid, "tid": thread.tid })
    }

    pub fn time(&self, nanoseconds: u64) -> String {
        self.profile.measure.amount(nanoseconds)
    }

    /// The cells below [`LENGTH_TITLES`].
    pub fn lengths(&self, all: &Distribution<'_>) -> [String; 4] {
        let lengths = [all.percentile_ns(0.5), all.percentile_ns(0.99), all.longest_ns()];
        let [median, p99, longest] = lengths.map(|it| self.time(it));
        [grouped(all.count.round() as u64), median, p99, longest]
    }
}

pub fn lengths_json(all: &Distribution<'_>, weight: u64) -> Value {
    json!({
        "weight": weight,
        "count": all.count.round() as u64,
        "median_ns": all.percentile_ns(0.5),
        "p99_ns": all.percentile_ns(0.99),
        "longest_ns": all.longest_ns(),
    })
}

/// As `--from` takes it.
pub fn moment(time_ns: u64) -> String {
    format!("{:.3}s", time_ns as f64 / 1e9)
}

pub fn write_note(text: &str, style: Style, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "  {}", style.paint(Colour::Faint, text))
}

pub fn write_left_out(count: usize, style: Style, out: &mut dyn Write) -> io::Result<()> {
    match count {
        0 => Ok(()),
        count => write_note(&format!("{} more; -n 0 shows all", grouped(count as u64)), style, out),
    }
}
