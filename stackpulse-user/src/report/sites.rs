//! The first screen of a profile with waits: the lines of the program at which its threads spend
//! their time, and what they do there.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use super::table::{Colour, Style, Table, colour_of};
use crate::model::State;
use crate::profile::{Kind, Profile, Total, percent};

const MAX_ROWS: usize = 10;
/// Idle rows are often the heaviest, and seldom the answer. They are sure of only this many.
const IDLE_ROWS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a> {
    is_idle: bool,
    function: &'a str,
    kind: Kind,
    file: Option<&'a str>,
    line: u32,
}

pub fn write_sites(profile: &Profile, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let (sites, whole) = (profile.sites(), profile.total());
    // By the state, and the function that is called.
    let mut sums = BTreeMap::<Key<'_>, BTreeMap<(&str, Option<&str>), Total>>::new();
    for entry in &profile.entries {
        let context = entry.context;
        let Some(site) = sites[context.stack as usize] else { continue };
        let (function, line) = (profile.function(site.line), site.line);
        let key = Key {
            is_idle: context.is_idle,
            function: &function.name,
            kind: function.kind,
            file: line.file.as_deref(),
            line: line.number,
        };
        let callee = site.callee.filter(|_| {
            !matches!(
                context.state,
                State::Running | State::Runnable | State::Throttled | State::GilWait
            )
        });
        let doing = (context.state.name(), callee.map(|id| &*profile.functions[id as usize].name));
        *sums.entry(key).or_default().entry(doing).or_default() += entry.total;
    }
    let mut rows: Vec<(_, Total, _)> =
        sums.iter().map(|(key, parts)| (key, parts.values().copied().sum(), parts)).collect();
    rows.retain(|(key, total, _)| key.is_idle || total.weight > 0);
    rows.sort_by_key(|(key, total, _)| (key.is_idle, Reverse(total.weight)));
    let (busy, idle) = rows.split_at(rows.partition_point(|(key, ..)| !key.is_idle));
    let all_busy: Total = busy.iter().map(|row| row.1).sum();
    let busy = &busy[..busy.len().min(MAX_ROWS - idle.len().min(IDLE_ROWS))];

    // The threads that run tasks wait for them, and so take a share that is no task's.
    let has_tasks = profile.entries.iter().any(|entry| profile.thread(entry).is_for_tasks());
    let of_busy = Some(all_busy).filter(|_| has_tasks && !idle.is_empty());
    let numbers: Vec<_> =
        ["Share", "Time"].into_iter().chain(of_busy.map(|_| "Not idle")).collect();
    let mut table = Table::new(&numbers, &["Line", "Function", "Mostly"]);
    for (key, total, parts) in busy.iter().chain(idle).take(MAX_ROWS) {
        let heaviest = parts.iter().max_by_key(|(_, part)| part.weight);
        let (state, callee) = heaviest.map(|(&doing, _)| doing).unwrap_or_default();
        let state = if key.is_idle { "idle" } else { state };
        let doing = callee.map_or_else(|| state.into(), |callee| format!("{state} in {callee}"));
        let file = key.file.and_then(|path| path.rsplit('/').next()).unwrap_or("-");
        let line = if key.line == 0 { file.into() } else { format!("{file}:{}", key.line) };
        let colour = |own| if key.is_idle { Colour::Faint } else { own };
        let busy_share = of_busy
            .map(|all| if key.is_idle { String::new() } else { percent(total.share_of(all)) });
        table.row(
            [percent(total.share_of(whole)), profile.measure.amount(total.weight)]
                .into_iter()
                .chain(busy_share),
            [
                (colour(Colour::Plain), line),
                (colour(colour_of(key.kind)), key.function.into()),
                (Colour::Faint, doing),
            ],
        );
    }
    table.write(style, out)?;
    if !idle.is_empty() {
        let share = percent(idle.iter().map(|row| row.1).sum::<Total>().share_of(whole));
        let text =
            format!("{share} is idle time, as in a wait for work; --hide-idle leaves it out");
        writeln!(out, "  {}", style.paint(Colour::Faint, &text))?;
    }
    if profile.measure.has_wakers() {
        let text =
            "`report --blame` tells who caused the waits; `--locks` lists locks and deadlocks";
        writeln!(out, "  {}", style.paint(Colour::Faint, text))?;
    }
    Ok(())
}
