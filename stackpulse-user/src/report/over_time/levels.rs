//! The chart of a live stream: how much was held, and not at which rate.

use std::io::{self, Write};
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::view::{BAR_WIDTH, OverTime};
use crate::profile::{Held, Profile, share, span};
use crate::report::table::{Colour, Style, Table};
use crate::report::view::View;

pub struct Levels<'a> {
    /// It cuts the time into rows, and spells their times.
    frame: OverTime<'a>,
    held: &'a Held,
    rows: Vec<Row<'a>>,
}

struct Row<'a> {
    gap: Option<Range<u64>>,
    time: Range<u64>,
    /// What is held at its end, and the most that was within it.
    last: u64,
    most: u64,
    /// The program's function that has gained the most in it.
    grower: Option<&'a str>,
}

impl<'a> Levels<'a> {
    /// `limit` is about the number of rows.
    pub fn new(profile: &'a Profile, held: &'a Held, limit: usize) -> Self {
        let (frame, sites) = (OverTime::new(profile, limit), profile.sites());
        let function = |entry: u32| {
            let site = sites[held.contexts[entry as usize].stack as usize];
            site.map_or("[unattributed]", |site| &*profile.function(site.line).name)
        };
        let (mut levels, mut last) = (held.levels().peekable(), 0);
        let rows = frame.rows().map(|(gap, period)| {
            let Range { start, end } = period.time;
            while let Some((_, level)) = levels.next_if(|&(time_ns, _)| time_ns <= start) {
                last = level;
            }
            let mut most = last;
            while let Some((_, level)) = levels.next_if(|&(time_ns, _)| time_ns < end) {
                (last, most) = (level, most.max(level));
            }
            let [first, after] =
                [start + 1, end].map(|at| held.steps.partition_point(|it| it.time_ns < at));
            let mut gains = FxHashMap::<&str, i64>::default();
            for step in held.steps[first..after.max(first)].iter().filter(|it| !it.is_aftermath) {
                let gain = gains.entry(function(step.entry)).or_default();
                *gain = gain.saturating_add(step.amount.weight);
            }
            let best = gains.into_iter().max_by(|a, b| a.1.cmp(&b.1).then(b.0.cmp(a.0)));
            let grower = best.filter(|&(_, gain)| gain > 0).map(|(name, _)| name);
            Row { gap, time: start..end, last, most, grower }
        });
        Self { rows: rows.collect(), frame, held }
    }
}

impl View for Levels<'_> {
    fn profile(&self) -> &Profile {
        self.frame.profile()
    }

    fn is_empty(&self) -> bool {
        self.held.steps.is_empty()
    }

    fn write_body(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let (measure, (peak_ns, peak)) = (&self.profile().measure, self.held.peak());
        let cells = |level: u64| (share(level, peak) * BAR_WIDTH).ceil() as usize;
        let mut table =
            Table::new(&["Until", "Held", "Most"], &["█ held, ░ most", "Grew the most"]);
        for Row { gap, time, last, most, grower } in &self.rows {
            if let Some(gap) = gap {
                let text = format!("gap: not recorded for {}", span(gap.end - gap.start));
                table.row(
                    [self.frame.moment(gap.end), "-".into(), "-".into()],
                    [(Colour::Yellow, text)],
                );
            }
            let bar = "█".repeat(cells(*last)) + &"░".repeat(cells(*most) - cells(*last));
            table.row(
                [self.frame.moment(time.end), measure.amount(*last), measure.amount(*most)],
                [(Colour::Red, bar), (Colour::Plain, grower.unwrap_or_default().into())],
            );
        }
        table.write(style, out)?;
        let text = format!("Peak of {} at {}", measure.amount(peak), self.frame.moment(peak_ns));
        writeln!(out, "\n{}; --at peak shows its stacks", style.paint(Colour::Bold, &text))?;
        if let Some(time_ns) = self.held.kills().last() {
            let text = format!("OOM kill at {}", self.frame.moment(time_ns));
            writeln!(
                out,
                "{}; --at oom shows what was held then",
                style.paint(Colour::Bold, &text)
            )?;
        }
        Ok(())
    }

    fn json_body(&self) -> Value {
        let periods = self.rows.iter().map(|row| {
            let mut json = self.frame.range_json(&row.time);
            (json["held"], json["peak"]) = (row.last.into(), row.most.into());
            json["function"] = row.grower.into();
            json
        });
        let gaps =
            self.rows.iter().filter_map(|row| Some(self.frame.range_json(row.gap.as_ref()?)));
        json!({ "periods": periods.collect::<Value>(), "gaps": gaps.collect::<Value>() })
    }
}
