//! Opens the recordings that the user names, so that each reader also takes a perf.data or a pipe.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, anyhow, bail};

use crate::import::{self, Options};
use crate::profile::Source;
use crate::record::Progress;
use crate::source::perf_data::{Reader, is_perf_data, is_perf_folder};
use crate::spool;
use crate::sys::limits::FileLimit;

/// What a reader reads for `path`. A perf.data becomes a spool without a name.
pub fn source(path: &Path) -> anyhow::Result<Source> {
    const NO_ROOM: &str = "cannot write a temporary file; set TMPDIR";
    let source = |file| Source { path: path.into(), file };
    let imported = |reader: Reader| -> anyhow::Result<File> {
        let mut spool = tempfile::tempfile().context(NO_ROOM)?;
        convert(reader, &Options { path: path.into(), ..Options::default() }, &spool, NO_ROOM)?;
        spool.rewind()?;
        Ok(spool)
    };
    if path.is_dir() {
        return Ok(source(is_perf_folder(path).then(|| imported(read(path, None)?)).transpose()?));
    }
    let (input, mut head) = (open(path)?, Vec::new());
    (&input).take(8).read_to_end(&mut head).with_context(|| unreadable(path))?;
    let mut spool = if is_perf_data(&head) {
        imported(Reader::of_file(&head, input, None).with_context(|| unreadable(path))?)?
    } else if path != "-" && path.is_file() {
        // There may be more spools than descriptors, so each is opened again in its turn.
        return Ok(source(None));
    } else if input.metadata()?.is_file() {
        input
    } else {
        // A pipe cannot take its first bytes back. What is no spool may never end.
        let len = if spool::is_spool(&head) { u64::MAX } else { 64 };
        let mut spool = tempfile::tempfile().context(NO_ROOM)?;
        io::copy(&mut head.chain(input).take(len), &mut spool).context(NO_ROOM)?;
        spool
    };
    spool.rewind()?;
    Ok(source(Some(spool)))
}

fn unreadable(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

fn open(path: &Path) -> anyhow::Result<File> {
    if path != Path::new("-") {
        return File::open(path).with_context(|| unreadable(path));
    }
    if io::stdin().is_terminal() {
        bail!("standard input is a terminal; pipe a recording into it, or name a file");
    }
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// A perf.data in any form, or standard input.
pub fn read(path: &Path, event: Option<&str>) -> anyhow::Result<Reader> {
    let reader = if path.is_dir() {
        // It has a file for each CPU.
        FileLimit::raise();
        Reader::open(path, event)
    } else {
        Reader::of_file(&[], open(path)?, event)
    };
    reader.with_context(|| unreadable(path))
}

pub fn convert(
    reader: Reader,
    options: &Options,
    spool: &File,
    unwritable: &str,
) -> anyhow::Result<Progress> {
    // Each mapped file stays open.
    FileLimit::raise();
    let open_spool = |header: &_| spool::Writer::new(spool.try_clone()?, header);
    import::import(reader, options, open_spool).map_err(|error| match error {
        import::Error::Input(error) => anyhow!(error).context(unreadable(&options.path)),
        import::Error::Output(error) => anyhow!(error).context(unwritable.to_owned()),
    })
}
