//! The options that say where code and sources are.

use std::path::PathBuf;

use crate::annotate::{PathMapping, Settings};
use crate::cli::values::folder;
use crate::symbolize::debuginfod::Environment;

#[derive(clap::Args)]
#[command(next_help_heading = "Code and sources")]
pub struct SourceArgs {
    /// Also look for source files in this folder
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    /// Read the sources that were built in FROM from the folder TO; may be repeated
    #[arg(long, value_name = "FROM=TO")]
    map_source: Vec<PathMapping>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Code and sources")]
#[group(id = "code", multiple = true, args = ["source_dir", "map_source", "symbol_dir", "debuginfod", "intel"])]
pub struct CodeArgs {
    #[command(flatten)]
    sources: SourceArgs,
    /// Also look here for programs, libraries and their debug files; may be repeated
    #[arg(long, value_name = "DIR", value_parser = folder)]
    symbol_dir: Vec<PathBuf>,
    /// Fetch missing code, debug files and sources from the servers in `DEBUGINFOD_URLS`
    #[arg(long)]
    debuginfod: bool,
    /// Write x86 code in Intel's syntax
    #[arg(long)]
    intel: bool,
}

impl SourceArgs {
    pub fn settings(&self) -> Settings {
        let (source_dirs, mappings) = (self.source_dir.clone(), self.map_source.clone());
        Settings { source_dirs, mappings, ..Settings::default() }
    }
}

impl CodeArgs {
    pub fn settings(&self) -> Settings {
        if self.debuginfod && Environment::read().servers.is_empty() {
            log::warn!("--debuginfod has no server; set DEBUGINFOD_URLS");
        }
        let Self { debuginfod, intel: is_intel, .. } = *self;
        Settings {
            symbol_dirs: self.symbol_dir.clone(),
            debuginfod,
            is_intel,
            ..self.sources.settings()
        }
    }
}
