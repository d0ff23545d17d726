//! Deadlocks, with which the views of locks and of blame begin.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::words::{Words, moment};
use crate::profile::waits::{Deadlock, Interval, Locks};
use crate::report::table::{Colour, Style};

/// Of the threads that are stuck without a known cycle, text lists this many.
const MAX_STUCK: usize = 10;

pub fn write(
    words: &Words<'_>,
    locks: &Locks,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let context = |wait: &Interval| words.profile.intervals.source(wait.source).context;
    for Deadlock { waits, is_cycle } in words.profile.deadlocks(locks) {
        let since = moment(waits.iter().map(|it| it.start_ns).max().unwrap_or_default());
        let title = match (is_cycle, waits.len()) {
            (true, 1) => format!("Deadlock since {since}: a thread waits for a lock that it holds"),
            (true, count) => format!("Deadlock since {since}: {count} threads wait for each other"),
            (false, count) => format!(
                "Possible deadlock since {since}: {count} threads wait for locks that were never released, and that record no owner"
            ),
        };
        writeln!(out, "{}", style.paint(Colour::Red, &title))?;
        let shown = if is_cycle { waits.len() } else { MAX_STUCK };
        for (wait, next) in waits.iter().zip(waits.iter().cycle().skip(1)).take(shown) {
            let lock = locks.get(wait.source).map_or("", |it| &it.name);
            let mut text = format!("{} waits for {lock}", words.thread(context(wait).thread));
            if is_cycle {
                text = format!("{text}, held by {}", words.thread(context(next).thread));
            }
            writeln!(out, "  {}", style.paint(Colour::Plain, &text))?;
            writeln!(
                out,
                "      {}",
                style.paint(Colour::Faint, &words.stack(context(wait).stack))
            )?;
        }
        writeln!(out)?;
    }
    Ok(())
}

pub fn to_json(words: &Words<'_>, locks: &Locks) -> Value {
    let context = |wait: &Interval| words.profile.intervals.source(wait.source).context;
    let deadlocks =
        words.profile.deadlocks(locks).into_iter().map(|Deadlock { waits, is_cycle }| {
            let waits = waits.iter().zip(waits.iter().cycle().skip(1)).map(|(wait, next)| {
                json!({
                    "thread": words.thread_json(context(wait).thread),
                    "lock": locks.get(wait.source).map(|it| &it.name),
                    "owner": is_cycle.then(|| words.thread_json(context(next).thread)),
                    "time_ns": wait.start_ns,
                    "stack": words.stack_json(context(wait).stack),
                })
            });
            json!({ "cycle": is_cycle, "waits": waits.collect::<Value>() })
        });
    deadlocks.collect()
}
