//! The phrases with which every view describes a profile.

use std::time::Duration;

use super::code::Function;
use super::facts::date;
use super::held::{Held, Snapshot};
use super::measure::{Total, share};
use super::tables::Profile;
use crate::model::Stream;

/// `1,234,567`.
pub fn grouped(number: u64) -> String {
    let mut digits = number.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// `12.5%`. Only all is `100.0%`, and only nothing is `0.0%`.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        tiny if tiny > 0.0 && tiny < 0.05 => "<0.1%".into(),
        most if most > 99.9 && most < 100.0 => "99.9%".into(),
        percent => format!("{percent:.1}%"),
    }
}

/// `2.5 s`, or `1h 30m`.
pub fn span(nanoseconds: u64) -> String {
    match Duration::from_nanos(nanoseconds) {
        short if short.as_secs() < 1 => format!("{} ms", short.as_millis()),
        short if short.as_secs() < 120 => format!("{:.1} s", short.as_secs_f64()),
        long => humantime::format_duration(Duration::from_secs(long.as_secs())).to_string(),
    }
}

impl Profile {
    /// What was profiled, in a few words.
    pub fn title(&self) -> String {
        match &self.sum_by(|entry| Some(self.thread(entry).program()))[..] {
            [] => self.facts.label("target").unwrap_or("Empty profile").to_owned(),
            [(only, _)] => only.to_string(),
            [(first, _), (second, _)] => format!("{first} and {second}"),
            [(first, _), rest @ ..] => format!("{first} and {} other programs", rest.len()),
        }
    }

    /// Why there are no entries.
    pub fn why_empty(&self) -> String {
        if let Some(held) = self.held.as_ref().filter(|it| !it.steps.is_empty()) {
            let reason = match (held.snapshot, held.is_growth) {
                (Snapshot::Oom, _) if held.kills().next().is_none() => {
                    "no process was killed for lack of memory in that time"
                }
                (_, true) => "no stack has grown in that time",
                _ => "all was given back by the end; `--at peak` shows when most was held",
            };
            return format!("the profile is empty: {reason}");
        }
        let reason = match (self.facts.samples, self.facts.narrowed_from_unix_ns) {
            (0, None) => "no sample was recorded".into(),
            (0, Some(_)) if self.facts.duration_ns > 0 => format!(
                "no sample is in that time range, although {} of it was recorded",
                span(self.facts.duration_ns)
            ),
            (0, Some(start)) => format!(
                "no sample is in that time range, as nothing was recorded then; the recording starts at {}, and `report --over-time` shows its length and its gaps",
                date(start)
            ),
            _ if self.blame.is_some() => {
                "no wait that passes the filters was caused by another thread".into()
            }
            (samples, _) => format!("none of its {} samples passes the filters", grouped(samples)),
        };
        format!("the profile is empty: {reason}")
    }

    /// `990 samples, 10.0 s of CPU time in 10.1 s`.
    pub fn extent(&self) -> String {
        let total = self.total();
        let (samples, amount) = (grouped(total.samples), self.measure.amount(total.weight));
        let plural = if total.samples == 1 { "" } else { "s" };
        let of = if self.measure.unit == Stream::EVENTS { "" } else { " of" };
        let objects = match self.objects() {
            Some(1) => " (1 object)".into(),
            Some(count) => format!(" ({} objects)", grouped(count)),
            None => String::new(),
        };
        let duration = || format!("in {}", span(self.facts.duration_ns));
        let time = self.held.as_ref().map_or_else(duration, Held::describe_moment);
        format!(
            "{samples} sample{plural}{}, {amount}{of} {}{objects} {time}",
            self.rates(),
            self.measure
        )
    }

    /// ` at 1.0 to 19.0 Hz`, unless the rate was always the one asked for.
    fn rates(&self) -> String {
        let changes = &self.facts.periods;
        let Some(&(since_ns, _)) = changes.first().filter(|_| self.measure.is_time()) else {
            return String::new();
        };
        let periods = changes.iter().map(|&(_, period)| period);
        let periods = periods.chain((since_ns > 0).then_some(self.measure.period));
        let [low, high] = [periods.clone().max(), periods.min()]
            .map(|period| format!("{:.1}", 1e9 / period.unwrap_or(1).max(1) as f64));
        if low == high { format!(" at {low} Hz") } else { format!(" at {low} to {high} Hz") }
    }

    /// `99.8% complete stacks, none lost`.
    pub fn quality(&self) -> String {
        let (complete, lost) = (self.complete_samples(), self.facts.lost_samples());
        let mut text =
            format!("{} complete stacks", percent(share(complete, self.stack_samples())));
        if let part @ Total { weight: 1.., .. } = self.unattributed() {
            text = format!(
                "{text}, {} of the {} unattributed",
                percent(part.share_of(self.total())),
                if self.measure.is_live() { "memory" } else { "time" }
            );
        }
        if lost == 0 {
            return format!("{text}, none lost");
        }
        let lost_share = percent(share(lost, self.facts.samples.saturating_add(lost)));
        format!("{text}, {} lost ({lost_share})", grouped(lost))
    }

    /// How many samples have a stack, whole or not.
    pub fn stack_samples(&self) -> u64 {
        self.total().samples.saturating_sub(self.unattributed().samples)
    }

    pub fn complete_samples(&self) -> u64 {
        let complete = self.entries.iter().filter(|entry| entry.context.truncation.is_none());
        complete.map(|entry| entry.total.samples).sum()
    }

    /// The name of a function's file, or of its kernel module.
    pub fn library(&self, function: &Function) -> &str {
        function.image.map_or("", |image| self.facts.link_names.of(&self.images[image as usize]))
    }
}
