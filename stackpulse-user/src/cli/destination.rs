//! Where `record` writes: to a spool, or by way of a temporary spool to another format.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::anyhow;
use tempfile::NamedTempFile;

use super::output_file::{OutputFile, unwritable};
use super::output_format::{OutputFormat, check_spool_name};
use super::signals::Signals;
use super::{isolated, messages, view};
use crate::export::Format;
use crate::model::{Batch, Header};
use crate::profile::Source;
use crate::record::{self, CommandIo, Progress, Sink};
use crate::spool;
use crate::sys::pipe;
use crate::sys::user::User;

pub struct Destination {
    path: PathBuf,
    output: OutputFile,
    /// From the recording's start until the export is written, this spool survives us.
    export: Option<(Format, NamedTempFile)>,
    has_begun: bool,
    /// The export lacks a stream, or names that `symbolize` could add to the spool.
    needs_spool: Arc<AtomicBool>,
}

impl Destination {
    pub fn open(path: Option<&Path>, format: Option<OutputFormat>) -> anyhow::Result<Self> {
        let default = format.unwrap_or(OutputFormat::Spool).default_name();
        let path = path.unwrap_or(default.as_ref());
        let (output, export) = match OutputFormat::of(format, Some(path)) {
            Some(OutputFormat::Export(format)) => {
                (OutputFile::create(path)?, Some((format, temporary_spool()?)))
            }
            Some(OutputFormat::Spool) => (OutputFile::create_spool(path)?, None),
            None => (check_spool_name(path).and_then(|()| OutputFile::create_spool(path))?, None),
        };
        Ok(Self {
            path: path.into(),
            output,
            export,
            has_begun: false,
            needs_spool: Arc::default(),
        })
    }

    pub fn command_io(&self) -> CommandIo {
        if self.output.is_stdout() { CommandIo::StdoutToStderr } else { CommandIo::Inherited }
    }

    fn spool(&self) -> (&File, &Path) {
        match &self.export {
            Some((_, spool)) => (spool.as_file(), spool.path()),
            None => (&self.output.file, &self.path),
        }
    }

    fn can_read_back(&self) -> bool {
        self.export.is_some() || self.output.is_regular()
    }

    pub fn sink(&self, header: &Header, signals: &Signals) -> io::Result<SpoolSink> {
        let holds_one = self.export.as_ref().is_some_and(|(format, _)| !format.holds_streams());
        self.needs_spool.store(holds_one && header.streams.len() > 1, Relaxed);
        let file = self.spool().0.try_clone()?;
        let output: Box<dyn Write + Send> = if self.can_read_back() {
            Box::new(file)
        } else {
            Box::new(Pipe { file, signals: signals.clone() })
        };
        let writer = spool::Writer::new(output, header)?;
        Ok(SpoolSink { writer, needs_spool: self.needs_spool.clone() })
    }

    /// The recording has started, so from now on its spool is worth keeping.
    pub fn begin(&mut self) -> anyhow::Result<()> {
        match &mut self.export {
            Some((_, spool)) => spool.disable_cleanup(true),
            None => _ = self.output.commit()?,
        }
        self.has_begun = true;
        messages::set_abort_note(self.kept().as_deref());
        Ok(())
    }

    fn kept(&self) -> Option<String> {
        let is_kept = self.has_begun && self.can_read_back();
        is_kept.then(|| format!("the samples are kept in {}", self.spool().1.display()))
    }

    pub fn explain(&self, error: record::Error) -> anyhow::Error {
        let setting = if self.export.is_some() { "TMPDIR" } else { "-o" };
        self.with_kept(match error {
            record::Error::Output(error) => unwritable(self.spool().1, &error, setting),
            other => other.into(),
        })
    }

    fn with_kept(&self, error: anyhow::Error) -> anyhow::Error {
        match self.kept() {
            Some(kept) => anyhow!("{error:#}; {kept}"),
            None => error,
        }
    }

    /// Writes the other format, if one is wanted, unless `should_stop`.
    pub fn finish(&mut self, should_stop: impl Fn() -> bool) -> anyhow::Result<()> {
        messages::set_abort_note(None);
        let Some((format, spool)) = &self.export else { return Ok(()) };
        let export = || {
            let source =
                Source { path: spool.path().into(), file: Some(spool.as_file().try_clone()?) };
            let mut out = BufWriter::new(&self.output.file);
            view::export_spool(source, *format, &mut out)?;
            Ok(out.flush()?)
        };
        isolated::run(export, should_stop)
            .map_err(|error| error.context(format!("cannot write {}", self.path.display())))
            .and_then(|()| self.output.commit())
            .map_err(|error| self.with_kept(error))?;
        if let Some(kept) = self.settle_spool() {
            log::info!("The whole recording is kept in {}.", kept.display());
        }
        Ok(())
    }

    /// Deletes the temporary spool or, if it is still needed, returns where it is now. That is beside
    /// the export, where there is such a place.
    fn settle_spool(&self) -> Option<PathBuf> {
        let (mut file, path) = self.spool();
        let kept = self.needs_spool.load(Relaxed).then(|| {
            let saved = file.rewind().and_then(|()| self.output.save_beside("spool", file));
            saved.unwrap_or_else(|_| path.into())
        });
        if kept.as_deref() != Some(path) {
            // The summary reads it through its descriptor.
            let _ = std::fs::remove_file(path);
        }
        kept
    }

    pub fn print_summary(&self, progress: Progress, should_stop: impl Fn() -> bool) {
        if self.can_read_back() {
            let (file, spool) = self.spool();
            isolated::print_summary(file, spool, progress, should_stop);
            let next =
                if self.export.is_some() { "open it".into() } else { view::next_step(spool) };
            log::info!("Wrote {}. Next: {next}", self.path.display());
        }
    }
}

fn temporary_spool() -> anyhow::Result<NamedTempFile> {
    let made = tempfile::Builder::new().prefix("stackpulse-").suffix(".spool").tempfile();
    made.inspect(|spool| User::give(spool.as_file()))
        .map_err(|error| unwritable(&std::env::temp_dir(), &error, "TMPDIR"))
}

/// Writes the spool, and looks out for notes that send the user to it.
pub struct SpoolSink {
    writer: spool::Writer<Box<dyn Write + Send>>,
    needs_spool: Arc<AtomicBool>,
}

impl Sink for SpoolSink {
    fn write(&mut self, batch: Batch) -> io::Result<()> {
        self.needs_spool.fetch_or(batch.notes.iter().any(|it| it.contains("`symbolize`")), Relaxed);
        self.writer.write(&batch)
    }
}

/// Waits for its reader for as long as that takes, but not long after a signal.
struct Pipe {
    file: File,
    signals: Signals,
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        pipe::write_all(&self.file, bytes, || self.signals.received().is_some())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Arch, Mode, RecordingId, Stream};

    #[test]
    fn the_spool_of_an_export_is_kept_if_symbolize_could_add_to_it() {
        let (folder, signals) = (tempfile::tempdir().unwrap(), Signals::uncaught().unwrap().0);
        let (id, streams) = (RecordingId(1), vec![Stream::of_mode(Mode::Cpu, 1)]);
        let header = Header { id, arch: Arch::HOST, start_unix_ns: 0, streams, labels: Vec::new() };
        for (note, kept) in [("a mount hangs", None), ("run `symbolize`", Some("x.svg.spool"))] {
            let destination = Destination::open(Some(&folder.path().join("x.svg")), None).unwrap();
            let batch = Batch { notes: vec![note.into()], ..Batch::default() };
            destination.sink(&header, &signals).unwrap().write(batch).unwrap();
            let written = std::fs::read(destination.spool().1).unwrap();
            let path = destination.settle_spool();
            assert_eq!(path, kept.map(|name| folder.path().join(name)));
            assert!(path.is_none_or(|path| std::fs::read(path).unwrap() == written));
            assert!(!destination.spool().1.exists());
        }
    }
}
