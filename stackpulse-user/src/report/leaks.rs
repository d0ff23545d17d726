//! The places whose memory keeps growing, above those that took theirs once.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::table::{Colour, Style, Table, colour_of};
use super::view::View;
use crate::model::Mode;
use crate::profile::{Held, Interner, Kind, Line, Profile, Trend, grouped, is_call_plumbing, span};

/// A place is the program's own line and this many of its callers, so that the users of one wrapper
/// around the allocator stay apart.
const CALLERS: usize = 2;
const FIRST_TOUCH: &str = "A page counts for the code that touched it first, also if a leak has since \
    taken over what that code freed; --mode heap tells the two apart.";
const BLOCKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Call<'a> {
    function: &'a str,
    kind: Kind,
    source: Option<String>,
}

struct Row<'a> {
    /// The innermost first. Never empty.
    calls: Vec<Call<'a>>,
    trend: Trend,
}

impl Row<'_> {
    fn is_growing(&self) -> bool {
        self.trend.keeps_growing()
    }
}

pub struct Leaks<'a> {
    profile: &'a Profile,
    duration_ns: u64,
    rows: Vec<Row<'a>>,
    left_out: usize,
}

impl<'a> Leaks<'a> {
    pub fn new(profile: &'a Profile, held: &Held, limit: usize) -> Self {
        let (sites, mut places) = (profile.sites(), Interner::default());
        let groups = held.contexts.iter().map(|context| {
            let site = sites[context.stack as usize].map(|site| site.line);
            places.intern(calls(profile, context.stack, site))
        });
        let trends = held.trends(&groups.collect::<Vec<_>>(), places.len());
        let rows =
            places.into_vec().into_iter().zip(trends).map(|(calls, trend)| Row { calls, trend });
        let mut rows: Vec<_> = rows.filter(|row| row.trend.held.weight > 0).collect();
        rows.sort_by_cached_key(|Row { calls, trend }| {
            (
                Reverse((trend.keeps_growing(), trend.steady_growth(), trend.held.weight)),
                calls.clone(),
            )
        });
        let left_out = rows.len().saturating_sub(limit);
        rows.truncate(limit);
        Self { profile, duration_ns: held.moment_ns(), rows, left_out }
    }

    /// In the stream's unit for each second.
    fn rate(&self, row: &Row<'_>) -> f64 {
        row.trend.growth() as f64 * 1e9 / self.duration_ns.max(1) as f64
    }

    fn numbers(&self, row: &Row<'_>) -> Vec<String> {
        let (measure, held) = (&self.profile.measure, row.trend.held);
        let rate = match self.rate(row) {
            _ if !row.is_growing() => "-".into(),
            slow @ ..1000.0 => format!("+{}/h", measure.amount((slow * 3600.0) as u64)),
            rate => format!("+{}/s", measure.amount(rate as u64)),
        };
        let objects = measure.has_objects().then(|| grouped(held.count.max(0) as u64));
        [rate, measure.amount(held.weight as u64)].into_iter().chain(objects).collect()
    }
}

/// From `site` outwards. A stack without one has only markers, and is named by its first.
fn calls<'a>(profile: &'a Profile, stack: u32, site: Option<&Line>) -> Vec<Call<'a>> {
    let locations = profile.stacks.path(stack).map(|it| &profile.locations[it as usize]);
    let lines = locations.flat_map(|location| location.lines.iter().rev());
    let outer = lines.skip_while(|&line| site.is_some_and(|site| !std::ptr::eq(site, line)));
    let mut calls = outer.map(|line| {
        let function = profile.function(line);
        Call { function: &function.name, kind: function.kind, source: line.source() }
    });
    let first =
        calls.next().unwrap_or(Call { function: "[unknown]", kind: Kind::Marker, source: None });
    let kind = first.kind;
    let callers = calls.filter(|it| it.kind == kind && !is_call_plumbing(it.function));
    std::iter::once(first).chain(callers.take(CALLERS)).collect()
}

/// What was never given back, over time, against the most that was held.
fn sparkline(Trend { floors, peak, .. }: &Trend) -> String {
    let height = |floor: u64| u128::from(floor) * 7 / u128::from(*peak).max(1);
    floors[1..].iter().map(|&floor| BLOCKS[height(floor).min(7) as usize]).collect()
}

impl View for Leaks<'_> {
    fn profile(&self) -> &Profile {
        self.profile
    }

    fn write_body(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let objects = self.profile.measure.has_objects().then_some("Objects");
        let numbers: Vec<_> = ["Growth", "Held"].into_iter().chain(objects).collect();
        let mut table = Table::new(&numbers, &["Kept over time", "Function", "Line", "Called by"]);
        for row in &self.rows {
            let (Call { function, kind, source }, callers) = (&row.calls[0], &row.calls[1..]);
            let line = source.as_deref().and_then(|it| it.rsplit('/').next()).unwrap_or("-");
            let callers: Vec<_> = callers.iter().map(|it| it.function).collect();
            let colour = if row.is_growing() { Colour::Red } else { Colour::Faint };
            table.row(
                self.numbers(row),
                [
                    (colour, sparkline(&row.trend)),
                    (colour_of(*kind), (*function).into()),
                    (Colour::Plain, line.into()),
                    (Colour::Faint, callers.join(" ← ")),
                ],
            );
        }
        table.write(style, out)?;
        if self.left_out > 0 {
            let more = format!("{} more; -n 0 shows all", grouped(self.left_out as u64));
            writeln!(out, "  {}", style.paint(Colour::Faint, &more))?;
        }
        if self.profile.measure.name == Mode::Resident.name()
            && self.rows.iter().any(Row::is_growing)
        {
            writeln!(out, "\n{}", style.paint(Colour::Faint, FIRST_TOUCH))?;
        }
        if !self.rows.iter().any(Row::is_growing) {
            let time = span(self.duration_ns);
            writeln!(
                out,
                "\nNothing kept growing in those {time}. A slow leak needs a longer recording."
            )?;
        }
        Ok(())
    }

    fn json_body(&self) -> Value {
        let rows = self.rows.iter().map(|row @ Row { calls, trend }| {
            let call = |it: &Call<'_>| json!({ "name": it.function, "place": it.source });
            let mut json = call(&calls[0]);
            json["callers"] = calls[1..].iter().map(call).collect();
            json["growing"] = row.is_growing().into();
            json["growth"] = trend.growth().into();
            json["growth_per_second"] = self.rate(row).into();
            json["weight"] = trend.held.weight.into();
            json["samples"] = trend.held.samples.into();
            if self.profile.measure.has_objects() {
                json["objects"] = trend.held.count.into();
            }
            json
        });
        json!({ "leaks": rows.collect::<Value>() })
    }
}
