//! `export`: a profile in another format, or a part of some recordings as a spool.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::code::CodeArgs;
use super::filter::SampleArgs;
use super::load::{InputArgs, load, load_all, sources, warn, warn_of_patterns};
use super::output;
use crate::annotate::{Annotator, Unlisted};
use crate::cli::output_format::OutputFormat;
use crate::export::Format;
use crate::export::flame::{Flame, PageCode, write_page};
use crate::profile::{self, Excerpt, Filter, Profile, Source, listed};

#[derive(clap::Args)]
#[group(id = "export")]
#[command(group(clap::ArgGroup::new("embedded").multiple(true)))]
#[command(mut_group("code", |group| group.requires("embedded")))]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// The format [default: what the extension of FILE asks for]
    #[arg(short, long, required_unless_present = "output")]
    format: Option<OutputFormat>,
    /// Write here instead of to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Put the source lines near each sample into the flame graph's page
    #[arg(long, group = "embedded")]
    with_source: bool,
    /// Put the instructions of the hottest functions into it
    #[arg(long, group = "embedded")]
    with_code: bool,
    #[command(flatten)]
    code: CodeArgs,
    #[command(flatten)]
    filter: SampleArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let (path, filter) = (self.output.as_deref(), Filter::from(self.filter));
        let format = OutputFormat::of(self.format, path).with_context(|| {
            format!(
                "the name after -o does not tell the format; add --format, or end it in one of {} .spool",
                Format::endings()
            )
        })?;
        let is_binary = !matches!(format, OutputFormat::Export(it) if !it.is_binary());
        if is_binary && path.is_none_or(|it| it == "-") && io::stdout().is_terminal() {
            bail!("this format is binary; name a file with -o, or redirect the output");
        }
        let embedded = [self.with_source, self.with_code];
        if embedded.contains(&true) && format != OutputFormat::Export(Format::Flamegraph) {
            bail!("only the flame graph's page can hold source or code; write an .html file");
        }
        let OutputFormat::Export(format) = format else {
            return export_excerpt(&self.input.paths(), &filter, path);
        };
        let streams = if format.holds_streams() && filter.stream.is_none() {
            let (streams, notes) = load_all(&self.input.paths(), &filter, format.detail())?;
            notes.tell("", &streams);
            streams
        } else {
            vec![load(&self.input.paths(), &filter, format.detail())?]
        };
        warn_if_empty(&streams);
        if embedded.contains(&true) {
            return export_with_code(
                &streams,
                Annotator::new(&self.code.settings()),
                embedded,
                path,
            );
        }
        let export = format.prepare(&streams)?;
        output::write_to(path, |out| export.write(out))
    }
}

fn export_with_code(
    streams: &[Profile],
    mut annotator: Annotator,
    embedded: [bool; 2],
    path: Option<&Path>,
) -> anyhow::Result<()> {
    let mut missing = BTreeSet::new();
    let flames = streams.iter().map(|profile| {
        let (code, problems) = PageCode::new(profile, &mut annotator, embedded);
        let with_file = problems.iter().filter(|it| !matches!(it, Unlisted::Generated));
        missing.extend(with_file.map(Unlisted::briefly));
        Flame::new(profile).with_code(code)
    });
    output::write_to(path, |out| write_page(flames, out))?;
    missing.iter().for_each(|problem| log::warn!("{problem}; `annotate` tells more"));
    Ok(())
}

fn warn_if_empty(streams: &[Profile]) {
    if streams.iter().all(|profile| profile.entries.is_empty()) {
        log::warn!("{}", streams[0].why_empty());
    }
}

fn export_excerpt(inputs: &[PathBuf], filter: &Filter, path: Option<&Path>) -> anyhow::Result<()> {
    if filter.changes_stacks() {
        bail!("a spool keeps whole stacks; give the options that hide frames when you read it");
    }
    if filter.needs_intervals() || filter.wakers {
        bail!(
            "a spool keeps waits as they were recorded; give --blame, --wakers or --min-wait when you read it"
        );
    }
    let (sources, notes) = sources(inputs)?;
    let excerpt = Excerpt::new(sources, filter)?;
    warn(&excerpt.profiles);
    notes.tell("", &excerpt.profiles[..1]);
    warn_of_patterns(filter);
    warn_if_empty(&excerpt.profiles);
    excerpt.caveat().inspect(|caveat| log::warn!("{caveat}"));
    output::write_to(path, |out| excerpt.write(out))
}

/// Exports the whole of a spool that `record` has just written.
pub fn export_spool(spool: Source, format: Format, out: &mut dyn Write) -> anyhow::Result<()> {
    let streams = profile::load_streams(vec![spool], &Filter::default(), format.detail())?;
    if let [first, others @ ..] = &streams[..]
        && !(others.is_empty() || format.holds_streams())
    {
        log::warn!(
            "this format holds one stream, {}; `export --stream` takes {} from the spool",
            first.measure.name,
            listed(others.iter().map(|profile| &profile.measure.name))
        );
    }
    Ok(format.prepare(&streams)?.write(out)?)
}
