//! Imports of what the real perf records. `tests/tests/tools/import.rs` tests the command line.

mod address_spaces;
mod privileged;

use std::fs::File;

use stackpulse_tests::Session;

use super::{Error, Options, import};
use crate::model::{Sample, Tables};
use crate::pipeline::MemorySink;
use crate::source::perf_data::Reader;

fn imported(session: &Session, event: Option<&str>) -> Result<(Tables, Vec<Sample>), Error> {
    let file = File::open(session.path("perf.data")).unwrap();
    let (mut options, sink) = (Options::default(), MemorySink::default());
    options.symbols.no_lines = true;
    import(Reader::open(&[], file, event).map_err(Error::Input)?, &options, |_| Ok(sink.clone()))?;
    let (mut all, mut tables) = (sink.take(), Tables::default());
    tables.absorb(&mut all);
    Ok((tables, all.samples))
}
