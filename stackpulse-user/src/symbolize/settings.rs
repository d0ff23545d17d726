//! What the user can choose about names.

use std::path::PathBuf;

/// Where names come from.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Folders with debug files, or with unstripped copies.
    pub symbol_dirs: Vec<PathBuf>,
    /// Use symbol tables alone, which takes little memory, and go without lines and inlined frames.
    pub no_lines: bool,
}
