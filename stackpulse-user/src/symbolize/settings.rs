//! What the user can choose about names.

use std::path::PathBuf;

/// Where names come from.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Folders with debug files, or with unstripped copies.
    pub symbol_dirs: Vec<PathBuf>,
    /// Use symbol tables alone, which takes little memory, and go without lines and inlined frames.
    pub no_lines: bool,
    pub debuginfod: Debuginfod,
}

/// Whether the servers in `DEBUGINFOD_URLS` are asked. Distributions preset that variable, so it is no
/// sign that the user wants a server to learn which programs run here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Debuginfod {
    #[default]
    Off,
    /// What has not come by the end is done without.
    WhileRecording,
    Awaited,
}
