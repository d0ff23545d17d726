//! Profiles in the formats of other tools, and as flame graphs.

mod folded;

use std::io::{self, Write};
use std::path::Path;

use crate::profile::{Detail, Profile};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One line for each stack (.folded)
    Folded,
}

/// File name endings. The first that fits decides.
const ENDINGS: &[(&str, Format)] = &[(".folded", Format::Folded), (".collapsed", Format::Folded)];

impl Format {
    /// The format that a file's name asks for.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)).map(|&(_, format)| format)
    }

    /// What a profile must remember to be written in this format.
    pub fn detail(self) -> Detail {
        match self {
            Self::Folded => Detail::Totals,
        }
    }

    pub fn write(self, profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
        let mut out = io::BufWriter::with_capacity(1 << 16, out);
        match self {
            Self::Folded => folded::write(profile, &mut out)?,
        }
        out.flush()
    }
}
