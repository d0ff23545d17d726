//! Opens the recordings that the user names, so that each reader also takes a perf.data or a pipe.

use std::fs::{File, Metadata};
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use flate2::read::MultiGzDecoder;

use super::output_file::unwritable;
use crate::import::{self, Options};
use crate::profile::Source;
use crate::record::Progress;
use crate::source::perf_data::{Reader, is_perf_data, is_perf_folder};
use crate::spool;
use crate::sys::limits::FileLimit;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// What a reader reads for `path`. A perf.data becomes a spool without a name. Also returns whether
/// it was one.
pub fn source(path: &Path) -> anyhow::Result<(Source, bool)> {
    let source = |file| Source { path: path.into(), file };
    let imported = |reader: Reader| -> anyhow::Result<File> {
        let mut spool = tempfile::tempfile().map_err(no_room)?;
        convert(reader, &Options { path: path.into(), ..Options::default() }, &spool, no_room)?;
        spool.rewind()?;
        Ok(spool)
    };
    if path.is_dir() {
        let is_perf = is_perf_folder(path);
        return Ok((source(is_perf.then(|| imported(read(path, None)?)).transpose()?), is_perf));
    }
    let Opened { head, input, is_unpacked } = open(path)?;
    let is_perf = is_perf_data(&head);
    let mut spool = if is_perf {
        imported(Reader::of_file(&head, input, None).with_context(|| unreadable(path))?)?
    } else if path != "-" && path.is_file() && !is_unpacked {
        // There may be more spools than descriptors, so each is opened again in its turn.
        return Ok((source(None), false));
    } else if input.metadata()?.is_file() {
        input
    } else {
        // A pipe cannot take its first bytes back. What is no spool may never end.
        let len = if spool::is_spool(&head) { u64::MAX } else { 64 };
        let mut spool = tempfile::tempfile().map_err(no_room)?;
        io::copy(&mut head.chain(input).take(len), &mut spool).map_err(no_room)?;
        spool
    };
    spool.rewind()?;
    Ok((source(Some(spool)), is_perf))
}

#[expect(clippy::needless_pass_by_value, reason = "it is for `map_err`")]
fn no_room(error: io::Error) -> anyhow::Error {
    unwritable(&std::env::temp_dir(), &error, "TMPDIR")
}

fn unreadable(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

struct Opened {
    /// What has been read from `input` already.
    head: Vec<u8>,
    input: File,
    is_unpacked: bool,
}

fn read_head(input: impl Read, path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut head = Vec::new();
    input.take(8).read_to_end(&mut head).with_context(|| unreadable(path))?;
    Ok(head)
}

/// What gzip has packed goes into a temporary file, since a perf.data is not read in order.
fn open(path: &Path) -> anyhow::Result<Opened> {
    let input = open_file(path)?;
    let head = read_head(&input, path)?;
    if !head.starts_with(GZIP_MAGIC) {
        return Ok(Opened { head, input, is_unpacked: false });
    }
    let mut contents = MultiGzDecoder::new(head.chain(&input));
    let head = read_head(&mut contents, path)?;
    if !is_perf_data(&head) && !spool::is_spool(&head) {
        bail!("{}: it is packed with gzip, but holds no spool and no perf.data", unreadable(path));
    }
    let (mut copy, mut buffer) = (tempfile::tempfile().map_err(no_room)?, vec![0; 1 << 16]);
    copy.write_all(&head).map_err(no_room)?;
    loop {
        match contents.read(&mut buffer) {
            Ok(0) => break,
            Ok(len) => copy.write_all(&buffer[..len]).map_err(no_room)?,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                log::warn!("{} is cut; what comes before the cut is read", path.display());
                break;
            }
            Err(error) => return Err(error).with_context(|| unreadable(path)),
        }
    }
    // The time of a perf.data tells when it was recorded, and gzip keeps that.
    if let Some(packed) = input.metadata().ok().filter(Metadata::is_file) {
        copy.set_modified(packed.modified()?).map_err(no_room)?;
    }
    copy.seek(SeekFrom::Start(head.len() as u64))?;
    Ok(Opened { head, input: copy, is_unpacked: true })
}

fn open_file(path: &Path) -> anyhow::Result<File> {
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
        let Opened { head, input, .. } = open(path)?;
        Reader::of_file(&head, input, event)
    };
    reader.with_context(|| unreadable(path))
}

pub fn convert(
    reader: Reader,
    options: &Options,
    spool: &File,
    unwritable: impl FnOnce(io::Error) -> anyhow::Error,
) -> anyhow::Result<Progress> {
    // Each mapped file stays open.
    FileLimit::raise();
    let open_spool = |header: &_| spool::Writer::new(spool.try_clone()?, header);
    import::import(reader, options, open_spool).map_err(|error| match error {
        import::Error::Input(error) => anyhow!(error).context(unreadable(&options.path)),
        import::Error::Output(error) => unwritable(error),
    })
}
