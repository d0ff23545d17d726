//! `export`: a profile in another format.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::bail;

use super::filter::SampleArgs;
use super::load::{load, load_all};
use super::output;
use crate::export::Format;
use crate::profile::{self, Filter, Source, listed};

#[derive(clap::Args)]
#[group(id = "export")]
pub struct Args {
    /// Spools, folders of them or perf.data files, to merge
    #[arg(value_name = "SPOOL", default_value = "stackpulse.spool")]
    spools: Vec<PathBuf>,
    /// The format [default: what the extension of FILE asks for]
    #[arg(short, long, required_unless_present = "output")]
    format: Option<Format>,
    /// Write here instead of to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    filter: SampleArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let format = match (self.format, self.output.as_deref().and_then(Format::of)) {
            (Some(Format::Flamegraph), Some(Format::Svg)) => Format::Svg,
            (Some(format), _) | (None, Some(format)) => format,
            (None, None) => bail!(
                "the name after -o does not tell the format; add --format, or end it in one of {}",
                Format::endings()
            ),
        };
        if format.is_binary() && self.output.is_none() && io::stdout().is_terminal() {
            bail!("this format is binary; name a file with -o, or redirect the output");
        }
        let filter = Filter::from(self.filter);
        let streams = if format.holds_streams() && filter.stream.is_none() {
            load_all(&self.spools, &filter, format.detail())?
        } else {
            vec![load(&self.spools, &filter, format.detail())?]
        };
        if streams.iter().all(|profile| profile.entries.is_empty()) {
            log::warn!("{}", streams[0].why_empty());
        }
        output::write_to(self.output.as_deref(), |out| format.write(&streams, out))
    }
}

/// Exports the whole of a spool that `record` is about to delete.
pub fn export_spool(spool: &Path, format: Format, out: &mut dyn Write) -> anyhow::Result<()> {
    let sources = Source::of_paths(&[spool.into()]);
    let streams = profile::load_streams(sources, &Filter::default(), format.detail())?;
    if let [first, others @ ..] = &streams[..]
        && !(others.is_empty() || format.holds_streams())
    {
        log::warn!(
            "this format holds one stream, {}; to keep {} too, record into a .spool or an .html",
            first.measure.name,
            listed(others.iter().map(|profile| &profile.measure.name))
        );
    }
    Ok(format.write(&streams, out)?)
}
