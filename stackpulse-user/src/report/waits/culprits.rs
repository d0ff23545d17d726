//! Functions by the waiting that they caused in other threads.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::deadlocks;
use super::words::{Parts, Words, write_left_out, write_note};
use crate::model::State;
use crate::profile::waits::{Charge, Locks, OwnLine};
use crate::profile::{Kind, Profile, percent, share};
use crate::report::table::{Colour, Style, Table, colour_of};
use crate::report::view::View;

pub struct Culprits<'a> {
    words: Words<'a>,
    locks: Locks,
    rows: Vec<(Culprit<'a>, Row)>,
    left_out: usize,
    whole: u64,
    /// The waits that no thread is to blame for, by what ended them.
    unblamed: Parts<String>,
}

/// A function and its library; or a thread whose code is not known.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Culprit<'a> {
    name: &'a str,
    place: &'a str,
    kind: Kind,
}

#[derive(Default)]
struct Row {
    /// By the line to blame, and the stack that it is in or that led to it.
    stacks: Parts<(Option<OwnLine>, u32)>,
    threads: Parts<u32>,
    /// From the wait that was held up to the one that the culprit ended.
    chains: Parts<Vec<Step>>,
    meanwhile: Parts<Option<Activity>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Step {
    site: String,
    lock: Option<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Activity {
    state: &'static str,
    site: String,
    /// The function that it waited in, and what ended that.
    call: Option<String>,
    woken_by: Option<String>,
}

impl<'a> Culprits<'a> {
    pub fn new(profile: &'a Profile, limit: usize) -> Self {
        let words = Words::new(profile);
        let locks = Locks::new(profile, &words.lines);
        let (mut rows, mut unblamed) = (BTreeMap::<_, Row>::new(), Parts::default());
        let (sites, mut activities) = (profile.sites(), FxHashMap::default());
        let context = |source| profile.intervals.source(source).context;
        let waker = |source| {
            let thread = profile.waker(&context(source))?.thread;
            Some(
                profile
                    .wake_cause(&context(source))
                    .unwrap_or(&profile.threads[thread as usize].name),
            )
        };
        let activity = |source| {
            let (stack, state) = (context(source).stack, context(source).state);
            let is_in_call = matches!(state, State::Sleeping | State::DiskWait);
            let call = sites[stack as usize].and_then(|it| it.callee).filter(|_| is_in_call);
            let call = call.map(|it| profile.functions[it as usize].name.to_string());
            let woken_by = waker(source).map(Into::into);
            Activity { state: state.name(), site: words.site(stack), call, woken_by }
        };
        let step = |source| Step {
            site: words.site(context(source).stack),
            lock: locks.get(source).map(|it| it.name.clone()),
        };
        if let Some(blame) = &profile.blame {
            for &(ref charge, weight) in &blame.charges {
                let row = rows.entry(Culprit::of(profile, charge)).or_default();
                let mut chain: Vec<Step> = blame.chains.path(charge.chain).map(step).collect();
                chain.reverse();
                // A lock that passes from waiter to waiter is one step.
                chain.dedup_by(|next, last| next.lock.is_some() && next.lock == last.lock);
                let known = |it| activities.entry(it).or_insert_with(|| activity(it)).clone();
                row.meanwhile.add(charge.meanwhile.map(known), weight);
                row.stacks.add((charge.line, charge.stack), weight);
                row.threads.add(charge.thread, weight);
                row.chains.add(chain, weight);
            }
            for (&source, &weight) in &blame.unblamed {
                let cause = profile.wake_cause(&context(source));
                let is_disk = context(source).state == State::DiskWait;
                unblamed
                    .add(cause.unwrap_or(if is_disk { "io" } else { "unknown" }).into(), weight);
            }
        }
        let mut rows: Vec<_> = rows.into_iter().collect();
        rows.sort_by_cached_key(|(_, row)| Reverse(row.threads.total()));
        let whole = rows.iter().map(|(_, row)| row.threads.total()).fold(0, u64::saturating_add);
        let left_out = rows.len().saturating_sub(limit);
        rows.truncate(limit);
        Self { words, locks, rows, left_out, whole, unblamed }
    }
}

impl<'a> Culprit<'a> {
    fn of(profile: &'a Profile, charge: &Charge) -> Self {
        let Some(function) = charge.line.map(|it| profile.function(profile.line(it))) else {
            let name = &profile.threads[charge.thread as usize].name;
            return Self { name, place: "a thread without user frames", kind: Kind::Marker };
        };
        Self { name: &function.name, place: profile.library(function), kind: function.kind }
    }
}

fn chain_text(chain: &[Step]) -> String {
    let steps = chain.iter().map(|Step { site, lock }| match lock {
        Some(lock) => format!("{site} on {lock}"),
        None => site.clone(),
    });
    steps.collect::<Vec<_>>().join(", behind ")
}

fn activity_text(activity: Option<&Activity>) -> String {
    let Some(Activity { state, site, call, woken_by }) = activity else {
        return "running, or not sampled".into();
    };
    let call = call.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
    let woken_by = woken_by.as_ref().map(|it| format!(", woken by {it}")).unwrap_or_default();
    format!("{state}{call} at {site}{woken_by}")
}

impl View for Culprits<'_> {
    fn profile(&self) -> &Profile {
        self.words.profile
    }

    /// Waits that are nobody's fault are worth telling of too.
    fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.unblamed.total() == 0
    }

    fn write_body(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let words = &self.words;
        deadlocks::write(words, &self.locks, style, out)?;
        let mut table = Table::new(&["Share", "Caused"], &["Function", "Library"]);
        for (culprit, row) in &self.rows {
            let weight = row.threads.total();
            table.row(
                [percent(share(weight, self.whole)), words.time(weight)],
                [
                    (colour_of(culprit.kind), culprit.name.into()),
                    (Colour::Faint, culprit.place.into()),
                ],
            );
            let callers = |it: &(Option<_>, u32)| {
                it.0.map_or_else(|| words.site(it.1), |it| words.callers(it))
            };
            let has_code = culprit.kind != Kind::Marker;
            table.below(row.stacks.lines("at", weight, callers).into_iter().filter(|_| has_code));
            table.below(row.chains.lines("held up", weight, |it| chain_text(it)));
            if has_code {
                table.below(
                    row.meanwhile.lines("meanwhile", weight, |it| activity_text(it.as_ref())),
                );
            }
        }
        if self.rows.is_empty() {
            writeln!(out, "No thread held up another.")?;
        } else {
            table.write(style, out)?;
        }
        write_left_out(self.left_out, style, out)?;
        let causes = self.unblamed.ranked().into_iter();
        let causes: Vec<_> =
            causes.map(|(cause, it)| format!("{} {cause}", words.time(it))).collect();
        if !causes.is_empty() {
            write_note(&format!("waits that no thread ended: {}", causes.join(", ")), style, out)?;
        }
        Ok(())
    }

    fn json_body(&self) -> Value {
        let (words, profile) = (&self.words, self.words.profile);
        let stack = |&(line, stack): &(Option<OwnLine>, u32)| {
            let site = line.map_or_else(|| words.site(stack), |it| words.line(profile.line(it)));
            json!({ "site": site, "frames": words.frames(stack) })
        };
        let chain = |chain: &Vec<Step>| {
            let steps = chain.iter().map(|it| json!({ "site": it.site, "lock": it.lock }));
            json!({ "chain": steps.collect::<Value>() })
        };
        let activity = |activity: &Option<Activity>| match activity {
            Some(it) => {
                json!({ "state": it.state, "site": it.site, "call": it.call, "woken_by": it.woken_by })
            }
            None => json!({ "state": null }),
        };
        let rows = self.rows.iter().map(|(culprit, row)| {
            json!({
                "name": culprit.name,
                "place": culprit.place,
                "weight": row.threads.total(),
                "share": share(row.threads.total(), self.whole),
                "stacks": row.stacks.to_json(stack),
                "threads": row.threads.to_json(|&it| words.thread_json(it)),
                "held_up": row.chains.to_json(chain),
                "meanwhile": row.meanwhile.to_json(activity),
            })
        });
        json!({
            "rows": rows.collect::<Value>(),
            "unblamed": self.unblamed.to_json(|cause| json!({ "woken_by": cause })),
            "deadlocks": deadlocks::to_json(words, &self.locks),
        })
    }
}
