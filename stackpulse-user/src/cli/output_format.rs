//! What `--format`, or else the name after `-o`, asks for.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::bail;
use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::export::Format;

/// The extensions of what other profilers write. Nobody who types one wants a spool.
const FOREIGN: [&str; 17] = [
    "cpuprofile",
    "csv",
    "gz",
    "jfr",
    "jpeg",
    "jpg",
    "log",
    "md",
    "nettrace",
    "pb",
    "pdf",
    "pftrace",
    "png",
    "prof",
    "text",
    "txt",
    "xml",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputFormat {
    Spool,
    Export(Format),
}

impl ValueEnum for OutputFormat {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<OutputFormat>> = LazyLock::new(|| {
            let exports = Format::value_variants().iter().map(|&it| OutputFormat::Export(it));
            exports.chain([OutputFormat::Spool]).collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::Spool => Some(PossibleValue::new("spool").help("A recording (.spool)")),
            Self::Export(format) => format.to_possible_value(),
        }
    }
}

fn extension(path: &Path) -> Option<String> {
    Some(path.extension()?.to_string_lossy().to_ascii_lowercase())
}

impl OutputFormat {
    /// `None` if neither tells.
    pub fn of(asked: Option<Self>, path: Option<&Path>) -> Option<Self> {
        let is_spool = path.and_then(extension).is_some_and(|it| it == "spool");
        let named = path.and_then(Format::of).map(Self::Export).or(is_spool.then_some(Self::Spool));
        match (asked, named) {
            (Some(Self::Export(Format::Flamegraph)), Some(Self::Export(Format::Svg))) => named,
            _ => asked.or(named),
        }
    }

    pub fn default_name(self) -> String {
        match self {
            Self::Spool => "stackpulse.spool".into(),
            Self::Export(format) => format!("stackpulse{}", format.ending()),
        }
    }
}

/// For a spool that is written without `--format`: refuses a name that promises another format, and
/// warns of an extension that tells none.
pub fn check_spool_name(path: &Path) -> anyhow::Result<()> {
    let name = path.display();
    match extension(path).as_deref() {
        _ if Format::of(path).is_some() => {
            bail!("this command writes a spool; for {name}, run `stackpulse-user export`")
        }
        None | Some("spool") => {}
        Some(foreign) if FOREIGN.contains(&foreign) => bail!(
            "no .{foreign} file can be written; end the name in .spool, or for `record` and `export` in one of {}, or give them --format",
            Format::endings()
        ),
        Some(other) => log::warn!(".{other} names no format, so {name} will be a spool"),
    }
    Ok(())
}
