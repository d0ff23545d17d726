//! Imports of what the real perf records. `tests/tests/tools/import.rs` tests the command line.

mod address_spaces;
mod against_perf;
mod mutations;

use std::fs::File;
use std::sync::mpsc::channel;

use stackpulse_tests::Session;

use super::{Error, Options, import};
use crate::model::{Sample, Tables};
use crate::source::perf_data::Reader;

fn imported(session: &Session, event: Option<&str>) -> Result<(Tables, Vec<Sample>), Error> {
    let file = File::open(session.path("perf.data")).unwrap();
    let (mut options, (sender, batches)) = (Options::default(), channel());
    options.symbols.no_lines = true;
    import(Reader::open(&[], file, event).map_err(Error::Input)?, &options, |_| Ok(sender))?;
    let (mut tables, mut samples) = (Tables::default(), Vec::new());
    for mut batch in batches {
        tables.absorb(&mut batch);
        samples.append(&mut batch.samples);
    }
    Ok((tables, samples))
}
