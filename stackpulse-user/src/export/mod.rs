//! Profiles in the formats of other tools, and as flame graphs.

mod code;
mod firefox;
pub mod flame;
mod folded;
mod frame_type;
pub mod otlp;
mod pgo;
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
pub use pgo::Unfit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One line for each stack (.folded)
    #[value(alias = "raw", alias = "collapsed")]
    Folded,
    /// The same, with each native function after the name of its library
    FoldedLibraries,
    /// An interactive flame graph in one page (.html)
    #[value(alias = "html")]
    Flamegraph,
    /// A static flame graph (.svg)
    Svg,
    /// For `go tool pprof`, Pyroscope and Parca (.pb.gz, .pprof)
    Pprof,
    /// For Go's compiler, as `default.pgo` (.pgo)
    Pgo,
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
    (".pgo", Format::Pgo),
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

    /// The usual ending of its files.
    pub fn ending(self) -> &'static str {
        let plain = if self == Self::FoldedLibraries { Self::Folded } else { self };
        ENDINGS.iter().find(|(_, format)| *format == plain).map_or("", |&(ending, _)| ending)
    }

    /// The endings that [`Self::of`] knows, for a message.
    pub fn endings() -> String {
        ENDINGS.iter().map(|&(ending, _)| ending).collect::<Vec<&str>>().join(" ")
    }

    /// What a profile must remember to be written in this format.
    pub fn detail(self) -> Detail {
        match self {
            Self::Folded
            | Self::FoldedLibraries
            | Self::Svg
            | Self::Pprof
            | Self::Pgo
            | Self::Otlp => Detail::Totals,
            Self::Flamegraph => Detail::Slices,
            Self::Firefox | Self::Speedscope => Detail::Samples,
        }
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Pprof | Self::Pgo | Self::Otlp)
    }

    /// Whether it has room for more than one stream.
    pub fn holds_streams(self) -> bool {
        !matches!(self, Self::Folded | Self::FoldedLibraries | Self::Svg)
    }

    /// `streams` has a profile for each, at least one. The first is the one that a reader opens on,
    /// and the only one that is written unless the format [holds streams](Self::holds_streams).
    pub fn prepare(self, streams: &[Profile]) -> Result<Export<'_>, Unfit> {
        let go = (self == Self::Pgo).then(|| pgo::go_profile(streams)).transpose()?;
        Ok(Export { format: self, streams, go })
    }
}

/// Streams that their format has accepted, so no file is made only to be refused.
pub struct Export<'a> {
    format: Format,
    streams: &'a [Profile],
    /// What is written in their place, for Go's compiler.
    go: Option<Profile>,
}

impl Export<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let streams = self.go.as_ref().map_or(self.streams, std::slice::from_ref);
        let out = &mut io::BufWriter::with_capacity(1 << 16, out);
        match self.format {
            Format::Folded => folded::write(&streams[0], false, out)?,
            Format::FoldedLibraries => folded::write(&streams[0], true, out)?,
            Format::Flamegraph => flame::write_page(streams.iter().map(Flame::new), out)?,
            Format::Svg => Flame::new(&streams[0]).write_svg(out)?,
            Format::Pprof | Format::Pgo => write_pprof(streams, out)?,
            Format::Firefox => firefox::write(streams, out)?,
            Format::Speedscope => speedscope::write(streams, out)?,
            Format::Otlp => out.write_all(&otlp::encode(streams, None))?,
        }
        out.flush()
    }
}

fn write_pprof(streams: &[Profile], out: &mut dyn Write) -> io::Result<()> {
    let mut gzip = GzEncoder::new(out, Compression::fast());
    gzip.write_all(&pprof::encode(streams, None))?;
    gzip.finish().map(drop)
}
