//! Profiles in the formats of other tools, and as flame graphs.

mod code;
mod firefox;
pub mod flame;
mod folded;
pub mod otlp;
pub mod pprof;
mod speedscope;
mod strings;
mod title;
mod values;

use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::profile::{Detail, Profile};
use flame::Flame;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One line for each stack (.folded)
    Folded,
    /// An interactive flame graph in one page (.html)
    #[value(alias = "html")]
    Flamegraph,
    /// A static flame graph (.svg)
    Svg,
    /// For `go tool pprof`, Pyroscope and Parca (.pb.gz, .pprof)
    Pprof,
    /// For the Firefox Profiler (.json)
    Firefox,
    /// For speedscope (.speedscope.json)
    Speedscope,
    /// An OpenTelemetry export request (.otlp)
    Otlp,
}

/// File name endings. The first that fits decides.
const ENDINGS: &[(&str, Format)] = &[
    (".folded", Format::Folded),
    (".collapsed", Format::Folded),
    (".html", Format::Flamegraph),
    (".htm", Format::Flamegraph),
    (".svg", Format::Svg),
    (".pb.gz", Format::Pprof),
    (".pprof", Format::Pprof),
    (".speedscope.json", Format::Speedscope),
    (".speedscope", Format::Speedscope),
    (".json", Format::Firefox),
    (".otlp", Format::Otlp),
];

impl Format {
    /// The format that a file's name asks for.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)).map(|&(_, format)| format)
    }

    /// The endings that [`Self::of`] knows, for a message.
    pub fn endings() -> String {
        ENDINGS.iter().map(|&(ending, _)| ending).collect::<Vec<&str>>().join(" ")
    }

    /// What a profile must remember to be written in this format.
    pub fn detail(self) -> Detail {
        match self {
            Self::Folded | Self::Svg | Self::Pprof | Self::Otlp => Detail::Totals,
            Self::Flamegraph => Detail::Slices,
            Self::Firefox | Self::Speedscope => Detail::Samples,
        }
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Pprof | Self::Otlp)
    }

    /// Whether it has room for more than one stream.
    pub fn holds_streams(self) -> bool {
        !matches!(self, Self::Folded | Self::Svg)
    }

    /// `streams` has a profile for each, at least one. The first is the one that a reader opens on,
    /// and the only one that is written unless the format [holds streams](Self::holds_streams).
    pub fn write(self, streams: &[Profile], out: &mut dyn Write) -> io::Result<()> {
        let out = &mut io::BufWriter::with_capacity(1 << 16, out);
        match self {
            Self::Folded => folded::write(&streams[0], out)?,
            Self::Flamegraph => flame::write_page(streams.iter().map(Flame::new), out)?,
            Self::Svg => Flame::new(&streams[0]).write_svg(out)?,
            Self::Pprof => {
                let mut gzip = GzEncoder::new(&mut *out, Compression::fast());
                gzip.write_all(&pprof::encode(streams))?;
                gzip.finish()?;
            }
            Self::Firefox => firefox::write(streams, out)?,
            Self::Speedscope => speedscope::write(streams, out)?,
            Self::Otlp => out.write_all(&otlp::encode(streams))?,
        }
        out.flush()
    }
}
