//! `import`, which also lets each reader take a perf.data.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};

use super::output_file::OutputFile;
use super::target::SymbolArgs;
use super::view;
use crate::perf_data::{Reader, is_perf_data};
use crate::profile::Source;
use crate::record::Progress;
use crate::record::import::{self, Options};
use crate::spool;
use crate::symbolize::kernel::KernelFile;
use crate::sys::limits::FileLimit;
use crate::sys::root::Root;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// What `perf record` wrote; - is standard input
    #[arg(value_name = "PERF_DATA", default_value = "perf.data")]
    input: PathBuf,
    /// Where to write the spool
    #[arg(short, long, value_name = "FILE", default_value = "stackpulse.spool")]
    output: PathBuf,
    /// Which of several events to take, as `perf evlist` names it [default: the first]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    symbols: SymbolArgs,
    /// Look for the recorded files below this copy of their host's root
    #[arg(long, value_name = "DIR", value_parser = root)]
    sysroot: Option<Arc<Root>>,
    /// Name kernel frames from this copy of the recorded host's /proc/kallsyms
    #[arg(long, value_name = "FILE", value_parser = existing, group = "kernel")]
    kallsyms: Option<PathBuf>,
    /// Name kernel frames from this System.map
    #[arg(long, value_name = "FILE", value_parser = existing, group = "kernel")]
    system_map: Option<PathBuf>,
    /// Name kernel frames from this image, with lines if it has DWARF
    #[arg(long, value_name = "FILE", value_parser = existing, group = "kernel")]
    vmlinux: Option<PathBuf>,
}

fn root(path: &str) -> io::Result<Arc<Root>> {
    Root::at(path).map(Arc::new)
}

fn existing(path: &str) -> io::Result<PathBuf> {
    std::fs::metadata(path).map(|_| path.into())
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let (input, output) = (self.input.display(), self.output.display());
        if view::format_of(&self.output).is_some() {
            bail!(
                "import writes a spool; for that format, run: stackpulse-user export {input} -o {output}"
            );
        }
        let reader = read(&self.input, &[], open(&self.input)?, self.event.as_deref())?;
        let list = self.kallsyms.or(self.system_map).map(KernelFile::List);
        let options = Options {
            path: self.input.clone(),
            sysroot: self.sysroot,
            kernel_file: list.or(self.vmlinux.map(KernelFile::Vmlinux)),
            symbols: self.symbols.settings(),
        };
        let mut spool = OutputFile::create(&self.output)?;
        let (can_read_back, unwritable) =
            (spool.is_regular(), format!("cannot write {output}; choose another place with -o"));
        let progress = convert(reader, &options, &spool.file, &unwritable)?;
        spool.commit()?;
        if progress.samples == 0 {
            log::warn!("{input} has no samples of this event");
        } else if !self.quiet && can_read_back {
            // The spool is whole, whatever has become of stderr.
            let _ = view::print_summary(&self.output);
            log::info!("Wrote {output}. Next: stackpulse-user report {output}");
        }
        Ok(())
    }
}

/// What a reader reads for `path`. A perf.data becomes a spool without a name.
pub fn source(path: &Path) -> anyhow::Result<Source> {
    const NO_ROOM: &str = "cannot write a temporary file; set TMPDIR";
    let source = |file| Source { path: path.into(), file };
    if path.is_dir() {
        return Ok(source(None));
    }
    let (input, mut head) = (open(path)?, Vec::new());
    (&input).take(8).read_to_end(&mut head).with_context(|| unreadable(path))?;
    let mut spool = if is_perf_data(&head) {
        let spool = tempfile::tempfile().context(NO_ROOM)?;
        let options = Options { path: path.into(), ..Options::default() };
        convert(read(path, &head, input, None)?, &options, &spool, NO_ROOM)?;
        spool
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

fn read(path: &Path, head: &[u8], input: File, event: Option<&str>) -> anyhow::Result<Reader> {
    let reader = Reader::open(head, input, event).with_context(|| unreadable(path))?;
    if let (None, [first, others @ ..]) = (event, &reader.choices()[..])
        && !others.is_empty()
    {
        let (path, others) = (path.display(), others.join(", "));
        log::warn!(
            "{path} has several events, and this is {first}; `import --event` can choose {others}"
        );
    }
    Ok(reader)
}

fn convert(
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
