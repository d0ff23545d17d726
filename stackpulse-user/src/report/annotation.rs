//! A function's instructions, each with its share.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_json::{Value, json};

use super::function::NamedFunction;
use super::table::{Colour, Style};
use super::view::View;
use crate::annotate::{Annotator, Extent, Listing, RowKind, SourceText, Unlisted};
use crate::profile::{Line, Profile, Total, percent};

/// An instruction with so much of its function's time is marked.
const HOT: f64 = 0.05;

pub struct Annotation<'a> {
    profile: &'a Profile,
    name: String,
    parts: Vec<Part>,
    /// How many more there are.
    left_out: usize,
    problems: Vec<Unlisted>,
    is_full: bool,
}

struct Part {
    listing: Listing,
    sources: BTreeMap<Arc<str>, SourceText>,
}

impl<'a> Annotation<'a> {
    /// Of up to `limit` pieces of code. With `is_full` it also lists the stretches without samples.
    pub fn new(
        profile: &'a Profile,
        function: &NamedFunction,
        annotator: &mut Annotator,
        (limit, is_full): (usize, bool),
    ) -> Result<Self, Unlisted> {
        let is_wanted = |line: &Line| function.ids.contains(&line.function);
        let (listings, left_out, problems) = annotator.listings(profile, is_wanted, limit);
        if listings.is_empty() {
            return Err(problems.into_iter().next().unwrap_or(Unlisted::Generated));
        }
        let part =
            |listing: Listing| Part { sources: listing.sources(profile, annotator), listing };
        let parts = listings.into_iter().map(part).collect();
        Ok(Self { profile, name: function.name.clone(), parts, left_out, problems, is_full })
    }

    /// The text, each line with its colour.
    pub fn lines(&self) -> Vec<(Colour, String)> {
        let mut lines = Vec::new();
        for part in &self.parts {
            self.add_part(part, &mut lines);
        }
        let more = (self.left_out > 0)
            .then(|| format!("Its code is in {} more places; -n 0 lists all.", self.left_out));
        let problems = self.problems.iter().map(|it| format!("Not listed: {it}"));
        lines.extend(more.into_iter().chain(problems).map(|note| (Colour::Plain, note)));
        lines.pop_if(|(_, line)| line.is_empty());
        lines
    }

    fn add_part(&self, part @ Part { listing, sources }: &Part, lines: &mut Vec<(Colour, String)>) {
        let (whole, image) = (self.profile.total(), &self.profile.images[listing.image as usize]);
        let [own, total] = [listing.own, listing.total].map(|it| percent(it.share_of(whole)));
        let host = if *listing.name == self.name {
            String::new()
        } else {
            format!(", inlined into {}", listing.name)
        };
        let library = self.profile.facts.link_names.of(image);
        lines.push((
            Colour::Bold,
            format!("{}{host} ({library}): {own} self, {total} total", self.name),
        ));
        lines.push((Colour::Faint, "The shares below are parts of those two.".into()));
        lines.extend(
            listing.caveat(sources).map(|(file, it)| (Colour::Faint, format!("{file}: {it}"))),
        );
        let all = if self.is_full { Extent::All } else { Extent::Sampled(listing.whole()) };
        if let Some(span) = listing.hottest_loop() {
            // In a recursive function, a sample may count at several calls.
            let share = listing.sum(span.clone()).share_of(listing.total).min(1.0);
            let title = format!("The hottest loop has {} of it:", percent(share));
            part.add_rows(&title, &Extent::Sampled(span), lines);
        }
        part.add_rows("The function:", &all, lines);
        lines.push((Colour::Plain, String::new()));
    }
}

impl Part {
    fn add_rows(&self, title: &str, extent: &Extent, lines: &mut Vec<(Colour, String)>) {
        let Listing { code, shares, own, total, .. } = &self.listing;
        let width =
            code.instructions.last().map_or(0, |it| format!("{:x}", it.address.0).len()).max(7);
        let cells =
            |[own, total, address]: [&str; 3]| format!("  {own:>6}  {total:>6}  {address:>width$}");
        lines.push((Colour::Plain, String::new()));
        lines.push((Colour::Bold, title.into()));
        lines.push((Colour::Bold, cells(["Self", "Total", "Address"])));
        for row in self.listing.rows(extent, &self.sources) {
            let (colour, numbers, indent) = match row.kind {
                RowKind::Instruction(index) => {
                    let [at, below] = shares[index];
                    let cell = |part: Total, of| {
                        if part.samples == 0 { String::new() } else { percent(part.share_of(of)) }
                    };
                    let address = format!("{:x}", code.instructions[index].address.0);
                    let colour = match at.share_of(*own).max(below.share_of(*total)) {
                        _ if below.samples == 0 => Colour::Faint,
                        HOT.. => Colour::Red,
                        _ => Colour::Plain,
                    };
                    (colour, cells([&cell(at, *own), &cell(below, *total), &address]), "  ")
                }
                RowKind::Source => (Colour::Cyan, cells([""; 3]), ""),
                RowKind::Gap => (Colour::Faint, cells([""; 3]), "  "),
            };
            lines.push((colour, format!("{numbers}  {} {indent}{}", row.arrows, row.text)));
        }
    }

    fn to_json(&self, profile: &Profile) -> Value {
        let Self { listing, sources } = self;
        let Listing { code, shares, .. } = listing;
        let instructions = code.instructions.iter().enumerate().map(|(index, it)| {
            let lines = code.symbols[index].iter().map(|symbol| {
                let text = symbol.file.as_ref().and_then(|file| sources.get(file)?.line(symbol.line));
                json!({ "function": symbol.function, "file": symbol.file, "line": symbol.line, "text": text })
            });
            json!({
                "address": hex(it.address.0), "text": it.text, "target": it.target.map(|it| hex(it.0)),
                "target_name": code.labels[index], "lines": lines.collect::<Value>(),
                "self": shares[index][0], "total": shares[index][1],
            })
        });
        let ends = |span: RangeInclusive<usize>| {
            let [first, last] =
                [span.start(), span.end()].map(|&it| hex(code.instructions[it].address.0));
            json!({ "first": first, "last": last })
        };
        let caveats = sources
            .iter()
            .filter_map(|(file, it)| Some((&**file, it.caveat.as_ref()?.to_string())));
        let image = &profile.images[listing.image as usize];
        json!({
            "function": listing.name, "file": image.path,
            "build_id": image.build_id.as_ref().map(ToString::to_string),
            "self": listing.own, "total": listing.total, "hottest_loop": listing.hottest_loop().map(ends),
            "caveats": caveats.collect::<Value>(), "instructions": instructions.collect::<Value>(),
        })
    }
}

/// JSON's numbers cannot hold a kernel's addresses.
fn hex(address: u64) -> String {
    format!("{address:#x}")
}

impl View for Annotation<'_> {
    fn profile(&self) -> &Profile {
        self.profile
    }

    fn write_body(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        self.lines().iter().try_for_each(|(colour, line)| {
            writeln!(out, "{}", style.paint(*colour, line.trim_end()))
        })
    }

    fn json_body(&self) -> Value {
        let listings: Value = self.parts.iter().map(|part| part.to_json(self.profile)).collect();
        let problems: Value = self.problems.iter().map(ToString::to_string).collect();
        json!({ "name": self.name, "listings": listings, "not_listed": problems })
    }
}
