//! `export`: a profile in another format.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::filter::SampleArgs;
use super::summary::EMPTY;
use super::{Format, load, output, warn};
use crate::profile::{self, Filter};

#[derive(clap::Args)]
#[group(id = "export")]
pub struct Args {
    /// Spools, or folders of them, to merge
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
        let Some(format) = self.format.or(self.output.as_deref().and_then(Format::of)) else {
            anyhow::bail!("the name after -o does not tell the format; add --format");
        };
        let profile = load(&self.spools, &self.filter.into(), format.detail())?;
        if profile.entries.is_empty() {
            warn(EMPTY);
        }
        output::write_to(self.output.as_deref(), |out| format.write(&profile, out))
    }
}

/// The format that a file's name asks for. `None` means a spool.
pub fn format_of(path: &Path) -> Option<Format> {
    Format::of(path)
}

/// Exports the whole of a spool.
pub fn export_spool(spool: &Path, format: Format, out: &mut dyn Write) -> anyhow::Result<()> {
    let profile = profile::load(&[spool.into()], &Filter::default(), format.detail())?;
    Ok(format.write(&profile, out)?)
}
