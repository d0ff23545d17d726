//! Imports of what the real perf records. `tests/tests/tools/import.rs` tests the command line.

mod address_spaces;
mod privileged;
mod synthetic;

use stackpulse_tests::Session;

use super::{Error, Options, import};
use crate::model::{Sample, Stream, Tables};
use crate::pipeline::MemorySink;
use crate::source::perf_data::Reader;

struct Imported {
    streams: Vec<Stream>,
    tables: Tables,
    samples: Vec<Sample>,
}

fn imported(session: &Session, event: Option<&str>) -> Result<Imported, Error> {
    let reader = Reader::open(&session.path("perf.data"), event).map_err(Error::Input)?;
    let (mut options, sink, streams) =
        (Options::default(), MemorySink::default(), reader.streams());
    options.symbols.no_lines = true;
    import(reader, &options, |_| Ok(sink.clone()))?;
    let (mut all, mut tables) = (sink.take(), Tables::default());
    tables.absorb(&mut all);
    Ok(Imported { streams, tables, samples: all.samples })
}
