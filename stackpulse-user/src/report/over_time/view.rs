//! The chart, as text and as JSON.

use std::io::{self, Write};
use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::periods::{MINUTE, Period, Periods, SECOND};
use super::spikes::{self, Spike};
use crate::profile::{Kind, Load, Profile, Series, percent, share, span};
use crate::report::table::{Colour, Style, Table};
use crate::report::view::View;

pub(super) const BAR_WIDTH: f64 = 30.0;
const MAX_ROWS: usize = 10_000;

pub struct OverTime<'a> {
    profile: &'a Profile,
    load: Load<'a>,
    periods: Periods,
    spikes: Vec<Spike>,
    /// `None` for a short recording, whose times are told from its start.
    zone: Option<TimeZone>,
    /// For each entry, the function whose self time it is, and each one's self time in all.
    functions: Vec<&'a str>,
    totals: FxHashMap<&'a str, f64>,
}

impl<'a> OverTime<'a> {
    /// `limit` is about the number of rows.
    pub fn new(profile: &'a Profile, limit: usize) -> Self {
        let (facts, whole) = (&profile.facts, profile.total());
        let load =
            Load::new(profile.series.as_ref().unwrap_or(&Series::default()), &facts.recorded);
        let is_long = facts.recorded.last().is_some_and(|it| it.end >= 2 * MINUTE);
        let zone = (is_long || facts.narrowed_from_unix_ns.is_some()).then(TimeZone::system);
        let phase_ns = zone.as_ref().map_or(0, |zone| {
            let offset = zone.to_offset(timestamp(profile, 0)).seconds();
            facts.start_unix_ns.saturating_add_signed(i64::from(offset) * SECOND as i64)
        });
        let limit = limit.min(MAX_ROWS) as u64;
        let periods = Periods::new(&load, &facts.recorded, whole.samples, phase_ns, limit);
        let spikes = spikes::find(&load, &periods.all, share(whole.weight, whole.samples));

        let functions = profile.entries.iter().map(|entry| {
            let path = profile.stacks.path(entry.context.stack);
            let lines = path.flat_map(|it| profile.locations[it as usize].lines.iter().rev());
            let code = lines.map(|it| profile.function(it)).find(|it| it.kind != Kind::Marker);
            code.map_or("[unknown]", |it| &*it.name)
        });
        let (functions, mut totals) = (functions.collect::<Vec<_>>(), FxHashMap::default());
        for (&function, entry) in functions.iter().zip(&profile.entries) {
            *totals.entry(function).or_default() += entry.total.weight as f64;
        }
        Self { profile, load, periods, spikes, zone, functions, totals }
    }

    /// The function with the most self time around `time`; with `beyond_mean`, beyond its own mean.
    fn hottest(&self, time: &Range<u64>, beyond_mean: bool) -> Option<&'a str> {
        let timeline = &self.profile.timeline;
        let start = time.start - time.start % timeline.slice_ns;
        let end = time.end.checked_next_multiple_of(timeline.slice_ns).unwrap_or(u64::MAX);
        let [first, last] =
            [start, end].map(|at| timeline.events.partition_point(|it| it.time_ns < at));
        let mut weights = FxHashMap::<&str, f64>::default();
        for event in &timeline.events[first..last] {
            *weights.entry(self.functions[event.entry as usize]).or_default() +=
                event.weight as f64;
        }
        if beyond_mean {
            let [part, all] = [start..end, 0..u64::MAX].map(|it| self.load.recorded_ns(&it));
            weights.iter_mut().for_each(|(name, it)| *it -= self.totals[name] * share(part, all));
        }
        let hottest = weights.into_iter().max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(a.0)));
        hottest.filter(|_| self.load.weight(time) > 0).map(|(name, _)| name)
    }

    /// As `--from` takes it.
    pub(super) fn moment(&self, time_ns: u64) -> String {
        let Some(zone) = &self.zone else {
            return format!("{}s", (time_ns / 1_000_000) as f64 / 1e3);
        };
        let format = match self.periods.step_ns {
            ..SECOND => "%Y-%m-%dT%H:%M:%S%.3f",
            _ => "%Y-%m-%dT%H:%M:%S",
        };
        zone.to_datetime(timestamp(self.profile, time_ns)).strftime(format).to_string()
    }

    fn rate(&self, rate: f64) -> String {
        let measure = &self.profile.measure;
        if measure.is_time() { format!("{rate:.2}") } else { measure.amount((rate * 1e9) as u64) }
    }

    fn unit(&self) -> String {
        match &self.profile.measure {
            measure if !measure.is_time() => format!("{}/s", measure.unit),
            measure if measure.has_waits() => "threads".into(),
            _ => "CPUs".into(),
        }
    }

    /// Each period, and the gap before it if there is one.
    pub(super) fn rows(&self) -> impl Iterator<Item = (Option<Range<u64>>, &Period)> {
        let ends = std::iter::once(0).chain(self.periods.all.iter().map(|it| it.time.end));
        ends.zip(&self.periods.all).map(|(end, period)| {
            ((end < period.time.start).then_some(end..period.time.start), period)
        })
    }

    fn write_chart(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let top = self.periods.all.iter().map(|it| it.peak(&self.load).1).fold(0.0, f64::max);
        let cells = |rate: f64| (rate / top * BAR_WIDTH).ceil() as usize;
        let scale = format!("█ mean, ░ peak, in {}", self.unit());
        let mut table = Table::new(&["From", "Mean", "Peak"], &[&scale, "Hottest at the peak"]);
        for (gap, period) in self.rows() {
            if let Some(gap) = gap {
                let text = format!("gap: not recorded for {}", span(gap.end - gap.start));
                table.row(
                    [self.moment(gap.start), "-".into(), "-".into()],
                    [(Colour::Yellow, text)],
                );
            }
            let Period { time, .. } = period;
            let (mean, (window, peak)) = (self.load.rate(time), period.peak(&self.load));
            let bar = "█".repeat(cells(mean)) + &"░".repeat(cells(peak) - cells(mean));
            let hottest = self.hottest(window, false).unwrap_or_default();
            let note = match share(self.load.recorded_ns(time), time.end - time.start) {
                part @ ..0.99 => format!("{hottest} (gaps: {} recorded)", percent(part)),
                _ => hottest.into(),
            };
            table.row(
                [self.moment(time.start), self.rate(mean), self.rate(peak)],
                [(Colour::Red, bar), (Colour::Plain, note)],
            );
        }
        if let Some(last) = self.periods.all.last() {
            let blank = String::new;
            table.row(
                [self.moment(last.time.end), blank(), blank()],
                [(Colour::Faint, "end".into())],
            );
        }
        table.write(style, out)
    }

    pub(super) fn range_json(&self, time: &Range<u64>) -> Value {
        let unix_ns = |time_ns| self.profile.facts.start_unix_ns.saturating_add(time_ns);
        json!({
            "from": timestamp(self.profile, time.start).to_string(),
            "to": timestamp(self.profile, time.end).to_string(),
            "start_unix_ns": unix_ns(time.start),
            "end_unix_ns": unix_ns(time.end),
        })
    }

    fn load_json(&self, time: &Range<u64>, other: (&str, f64), function: Option<&str>) -> Value {
        let mut json = self.range_json(time);
        json["recorded_ns"] = self.load.recorded_ns(time).into();
        json["weight"] = self.load.weight(time).into();
        json["mean"] = (self.load.rate(time) * 1e9).into();
        json[other.0] = (other.1 * 1e9).into();
        json["function"] = function.into();
        json
    }
}

fn timestamp(profile: &Profile, time_ns: u64) -> Timestamp {
    let unix_ns = profile.facts.start_unix_ns.saturating_add(time_ns);
    Timestamp::from_nanosecond(unix_ns.into()).unwrap_or_default()
}

impl View for OverTime<'_> {
    fn profile(&self) -> &Profile {
        self.profile
    }

    fn write_body(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        self.write_chart(style, out)?;
        for Spike { time, usual } in &self.spikes {
            let (length, unit) = (span(time.end - time.start), self.unit());
            let [rate, usual] = [self.load.rate(time), *usual].map(|it| self.rate(it));
            let function = self.hottest(time, true).unwrap_or_default();
            let text = format!(
                "Spike of {length}: {rate} {unit} where {usual} is usual; {function} grew the most"
            );
            let [from, to] = [time.start, time.end].map(|it| self.moment(it));
            writeln!(out, "\n{}\n  --from {from} --to {to}", style.paint(Colour::Bold, &text))?;
        }
        Ok(())
    }

    fn json_body(&self) -> Value {
        let periods = self.periods.all.iter().map(|period| {
            let (window, peak) = period.peak(&self.load);
            self.load_json(&period.time, ("peak", peak), self.hottest(window, false))
        });
        let recorded = &self.profile.facts.recorded;
        let ends = std::iter::once(0).chain(recorded.iter().map(|it| it.end));
        let gaps =
            ends.zip(recorded).map(|(end, next)| end..next.start).filter(|it| !it.is_empty());
        let spikes = self.spikes.iter().map(|Spike { time, usual }| {
            self.load_json(time, ("usual", *usual), self.hottest(time, true))
        });
        json!({
            "periods": periods.collect::<Value>(),
            "gaps": gaps.map(|gap| self.range_json(&gap)).collect::<Value>(),
            "spikes": spikes.collect::<Value>(),
        })
    }
}
