//! The phrases with which every view describes a profile.

use std::time::Duration;

use super::code::Function;
use super::facts::date;
use super::measure::share;
use super::tables::Profile;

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
        match &self.sum_by(|entry| Some(&self.thread(entry).process))[..] {
            [] => self.facts.label("target").unwrap_or("Empty profile").to_owned(),
            [(only, _)] => only.to_string(),
            [(first, _), (second, _)] => format!("{first} and {second}"),
            [(first, _), rest @ ..] => format!("{first} and {} other programs", rest.len()),
        }
    }

    /// Why there are no entries.
    pub fn why_empty(&self) -> String {
        let reason = match (self.facts.samples, self.facts.narrowed_from_unix_ns) {
            (0, None) => "no sample was recorded".into(),
            (0, Some(start)) => format!(
                "no sample is in that time range; the recording starts at {}, and `info` tells its length",
                date(start)
            ),
            (samples, _) => format!("none of its {} samples passes the filters", grouped(samples)),
        };
        format!("the profile is empty: {reason}")
    }

    /// `990 samples, 10.0 s of CPU time in 10.1 s`.
    pub fn extent(&self) -> String {
        let total = self.total();
        let (samples, amount) = (grouped(total.samples), self.measure.amount(total.weight));
        let plural = if total.samples == 1 { "" } else { "s" };
        let duration = span(self.facts.duration_ns);
        format!("{samples} sample{plural}, {amount} of {} in {duration}", self.measure)
    }

    /// `99.8% complete stacks, none lost`.
    pub fn quality(&self) -> String {
        let (samples, lost) = (self.total().samples, self.facts.lost_samples());
        let complete = percent(share(self.complete_samples(), samples));
        if lost == 0 {
            return format!("{complete} complete stacks, none lost");
        }
        let lost_share = percent(share(lost, self.facts.samples.saturating_add(lost)));
        format!("{complete} complete stacks, {} lost ({lost_share})", grouped(lost))
    }

    pub fn complete_samples(&self) -> u64 {
        let complete = self.entries.iter().filter(|entry| entry.context.truncation.is_none());
        complete.map(|entry| entry.total.samples).sum()
    }

    /// The name of a function's file, or of its kernel module.
    pub fn library(&self, function: &Function) -> &str {
        function.image.map_or("", |image| self.images[image as usize].name())
    }
}
