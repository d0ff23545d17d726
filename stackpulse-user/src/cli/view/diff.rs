//! `diff`: what grew and what shrank.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::filter::SampleArgs;
use super::load::{load, load_all};
use super::output;
use super::report::{column_parser, row_limit};
use crate::export::Format;
use crate::export::flame::{Flame, write_page};
use crate::profile::{Detail, Filter, Measure, Profile, listed};
use crate::report::{Changes, Column, Style};

#[derive(clap::Args)]
#[group(id = "diff")]
pub struct Args {
    /// The earlier spool, or folder of spools
    before: PathBuf,
    /// The later one
    after: PathBuf,
    /// Write here: a red and blue flame graph (.html, .svg), JSON (.json), or else the table
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The shares to compare
    #[arg(long, default_value = "self", value_parser = column_parser())]
    sort: Column,
    /// Also list the changes that sampling noise explains
    #[arg(long)]
    noise: bool,
    /// Show this many rows; 0 shows all [default: 30, and all in JSON]
    #[arg(short = 'n', long, value_name = "ROWS")]
    limit: Option<usize>,
    /// Write JSON, with every function
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: SampleArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let format = self.output.as_deref().and_then(Format::of);
        let is_json = self.json || format == Some(Format::Firefox);
        ensure!(
            matches!(
                (format, is_json),
                (None | Some(Format::Firefox), _) | (Some(Format::Flamegraph | Format::Svg), false)
            ),
            "the name after -o asks for another format; diff writes .html, .svg, .json or text"
        );
        let mut filter = Filter::from(self.filter);
        if format == Some(Format::Flamegraph) && filter.stream.is_none() {
            let [before, after] = [&self.before, &self.after].map(|path| {
                load_all(std::slice::from_ref(path), &filter, Detail::Totals)
                    .with_context(|| format!("cannot compare {}", path.display()))
            });
            let (before, after) = (before?, after?);
            let flames = compare_streams(&before, &after);
            // If there are none, the comparison of one stream below tells why.
            if !flames.is_empty() {
                return output::write_to(self.output.as_deref(), |out| write_page(flames, out));
            }
        }
        let before = &load_side(&self.before, &filter)?;
        // The two may list their streams in different orders.
        filter.stream = Some(before.measure.name.clone());
        let (after, path) = (&load_side(&self.after, &filter)?, self.output.as_deref());
        before.measure.check_comparable(&after.measure, [&self.before, &self.after])?;
        let flame = || Flame::compared(Some(before), after);
        let changes = || Changes::new([before, after], self.sort, row_limit(self.limit, is_json));
        let style = if path.is_some() { Style::PLAIN } else { Style::of(&io::stdout()) };
        output::write_to(path, |out| match format {
            _ if is_json => output::json(&changes().to_json(), out),
            Some(Format::Flamegraph) => write_page([flame()], out),
            Some(Format::Svg) => flame().write_svg(out),
            _ => changes().write(self.noise, style, out),
        })
    }
}

/// A graph for each stream that has samples on both sides.
fn compare_streams<'a>(before: &'a [Profile], after: &'a [Profile]) -> Vec<Flame<'a>> {
    let sampled = |side: &'a [Profile]| side.iter().filter(|it| !it.entries.is_empty());
    let twin = |of: &Profile, side| {
        let is_same = |it: &Measure| (&it.name, &it.unit) == (&of.measure.name, &of.measure.unit);
        sampled(side).find(|it| is_same(&it.measure))
    };
    let flames = sampled(before).filter_map(|it| Some(Flame::compared(Some(it), twin(it, after)?)));
    let flames: Vec<_> = flames.collect();
    let alone = |side, other| sampled(side).filter(move |it| twin(it, other).is_none());
    let left_out =
        listed(alone(before, after).chain(alone(after, before)).map(|it| &it.measure.name));
    if !flames.is_empty() && !left_out.is_empty() {
        log::info!("Only one side has samples of {left_out}, so the page leaves that out.");
    }
    flames
}

fn load_side(path: &Path, filter: &Filter) -> anyhow::Result<Profile> {
    let failure = || format!("cannot compare {}", path.display());
    let profile = load(&[path.into()], filter, Detail::Totals).with_context(failure)?;
    ensure!(!profile.entries.is_empty(), "{}: {}", failure(), profile.why_empty());
    Ok(profile)
}
