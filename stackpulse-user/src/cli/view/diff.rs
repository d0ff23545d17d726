//! `diff`: what grew and what shrank.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::filter::SampleArgs;
use super::output;
use super::report::{ByParser, column_parser, row_limit};
use super::sides::SideArgs;
use crate::export::Format;
use crate::export::flame::{Flame, write_page};
use crate::profile::{Basis, Comparison};
use crate::report::{By, Changes, Column, Gate, Listing, Style};

/// 1 is an error, and 2 a wrong command line.
const GATE_FAILED: u8 = 3;

#[derive(clap::Args)]
#[group(id = "diff")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Args {
    #[command(flatten)]
    sides: SideArgs,
    /// Write here: a red and blue flame graph (.html, .svg), JSON (.json), Markdown (.md), or else
    /// the table
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// What to compare
    #[arg(long, default_value = "function", value_parser = ByParser)]
    by: By,
    /// The column to compare
    #[arg(long, default_value = "self", value_parser = column_parser())]
    sort: Column,
    /// Compare amounts per run or per second [default: per second if recordings of a service differ
    /// in length]
    #[arg(long, value_parser = basis_parser())]
    per: Option<Basis>,
    /// Compare shares of each profile, not amounts
    #[arg(long, conflicts_with = "per")]
    shares: bool,
    /// Exit with 3 if the total grew by more than this, and beyond noise
    #[arg(long, value_name = "PERCENT", value_parser = growth)]
    fail_over: Option<f64>,
    /// Judge each function with this name or regex, callees included, in place of the total
    #[arg(long, value_name = "FUNCTION", requires = "fail_over")]
    fail_on: Option<String>,
    /// Also list the changes that noise explains
    #[arg(long)]
    noise: bool,
    /// Show this many rows; 0 shows all [default: 30, and all in JSON]
    #[arg(short = 'n', long, value_name = "ROWS")]
    limit: Option<usize>,
    /// Write JSON, with every function
    #[arg(long)]
    json: bool,
    /// Write Markdown, as for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    filter: SampleArgs,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Text,
    Markdown,
    Json,
    Page,
    Svg,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (form, path) = (self.form()?, self.output.as_deref());
        let filter = self.by.adapt(self.filter.into());
        let sides = self.sides.load(&filter, form == Form::Page && filter.stream.is_none())?;
        let basis = if self.shares { Some(Basis::Share) } else { self.per };
        let streams: Vec<_> =
            sides.streams()?.into_iter().map(|it| Comparison::new(it, basis)).collect();
        let comparison = &streams[0];
        let changes = Changes::new(comparison, self.by, self.sort);
        let gate = self.fail_over.map(|limit| match &self.fail_on {
            Some(pattern) => Gate::on_rows(&changes, pattern, limit),
            None => Ok(Gate::on_total(comparison, limit)),
        });
        let gate = gate.transpose()?;
        let gate = gate.as_ref();

        let limit = row_limit(self.limit, form == Form::Json);
        let listing = Listing { with_noise: self.noise, limit };
        let style = if path.is_some() { Style::PLAIN } else { Style::of(&io::stdout()) };
        let written = output::write_to(path, |out| match form {
            Form::Text => changes.write_text(listing, gate, style, out),
            Form::Markdown => changes.write_markdown(listing, gate, out),
            Form::Json => output::json(&changes.to_json(limit, gate), out),
            Form::Page => write_page(streams.iter().map(Flame::compared), out),
            Form::Svg => Flame::compared(comparison).write_svg(out),
        });
        // A reader that leaves early must not turn a failure into a pass.
        output::unless_pipe_closed(written)?;
        let Some(gate) = gate else { return Ok(ExitCode::SUCCESS) };
        if path.is_some() || form != Form::Text {
            gate.sentences(comparison, str::to_owned).iter().for_each(|it| log::info!("{it}"));
        }
        Ok(if gate.has_failed() { GATE_FAILED.into() } else { ExitCode::SUCCESS })
    }

    fn form(&self) -> anyhow::Result<Form> {
        const OTHER: &str = "the name after -o asks for another format; diff writes .html, .svg, .json, .md or text";
        let path = self.output.as_deref();
        let is_md =
            path.and_then(|it| it.extension()).is_some_and(|it| it.eq_ignore_ascii_case("md"));
        let named = match path.and_then(Format::of) {
            None => is_md.then_some(Form::Markdown),
            Some(Format::Firefox) => Some(Form::Json),
            Some(Format::Flamegraph) => Some(Form::Page),
            Some(Format::Svg) => Some(Form::Svg),
            Some(_) => anyhow::bail!(OTHER),
        };
        let asked = self.json.then_some(Form::Json).or(self.markdown.then_some(Form::Markdown));
        ensure!(named.zip(asked).is_none_or(|(named, asked)| named == asked), OTHER);
        Ok(named.or(asked).unwrap_or(Form::Text))
    }
}

fn basis_parser() -> impl TypedValueParser<Value = Basis> {
    PossibleValuesParser::new([
        PossibleValue::new("run").help("For a job that runs to its end"),
        PossibleValue::new("second").help("For a service"),
    ])
    .map(|name| if name == "run" { Basis::PerRun } else { Basis::PerSecond })
}

/// The sign is required, because 0.5 could as well mean a half.
fn growth(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let number = number.filter(|number| number.is_finite() && *number >= 0.0);
    number.map(|number| number / 100.0).ok_or("write a percentage, such as 10% or 2.5%")
}
