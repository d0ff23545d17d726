//! What all views of one profile share: a heading in text, and the totals in JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::table::{Colour, Style};
use crate::profile::{Profile, Total};

/// One way to look at a profile.
pub trait View {
    fn profile(&self) -> &Profile;
    /// The text below the heading.
    fn write_body(&self, style: Style, out: &mut dyn Write) -> io::Result<()>;
    /// An object, to which the profile's totals are added.
    fn json_body(&self) -> Value;

    fn is_empty(&self) -> bool {
        self.profile().entries.is_empty()
    }

    fn write(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let profile = self.profile();
        if self.is_empty() {
            return writeln!(out, "Nothing to report: {}.", profile.why_empty());
        }
        let title = style.paint(Colour::Bold, &profile.title());
        writeln!(out, "{title}: {}\n", style.paint(Colour::Plain, &caption(profile)))?;
        self.write_body(style, out)
    }

    fn to_json(&self) -> Value {
        let mut json = self.json_body();
        json["profile"] = describe(&[self.profile()]);
        describe_memory(self.profile()).for_each(|(key, value)| json["profile"][key] = value);
        json
    }
}

/// How much a profile holds, and how much of it is whole.
fn caption(profile: &Profile) -> String {
    format!("{}; {}", profile.extent(), profile.quality())
}

/// The fields that only streams of memory have. Times are on the profile's clock.
pub fn describe_memory(profile: &Profile) -> impl Iterator<Item = (&'static str, Value)> {
    let of_held = profile.held.iter().flat_map(|held| {
        let (time_ns, weight) = held.peak();
        [
            ("moment_ns", held.moment_ns().into()),
            ("peak", json!({ "time_ns": time_ns, "weight": weight })),
            ("oom_kills_ns", held.kills().collect()),
        ]
    });
    of_held.chain(profile.objects().map(|count| ("objects", count.into())))
}

/// What the weights in a JSON report are parts of: one profile, or several runs together.
pub fn describe(profiles: &[&Profile]) -> Value {
    let sum =
        |of: fn(&Profile) -> u64| profiles.iter().map(|it| of(it)).fold(0, u64::saturating_add);
    let (measure, whole) =
        (&profiles[0].measure, profiles.iter().map(|it| it.total()).sum::<Total>());
    json!({
        "mode": measure.mode_name(),
        "stream": measure.name,
        "unit": measure.unit,
        "period": measure.period,
        "duration_ns": sum(|it| it.facts.duration_ns),
        "samples": whole.samples,
        "weight": whole.weight,
        "complete": sum(Profile::complete_samples),
        "lost": sum(|it| it.facts.lost_samples()),
    })
}
