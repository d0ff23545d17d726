//! `import`: a perf.data to a spool.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;

use super::input::{convert, read};
use super::output_file::{OutputFile, unwritable};
use super::output_format::check_spool_name;
use super::target::SymbolArgs;
use super::{isolated, view};
use crate::export::Format;
use crate::import::Options;
use crate::symbolize::kernel::KernelFile;
use crate::sys::root::Root;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// What `perf record` wrote; - is standard input
    #[arg(value_name = "PERF_DATA", default_value = "perf.data")]
    input: PathBuf,
    /// The same, as perf takes it
    #[arg(short = 'i', long = "input", value_name = "FILE", conflicts_with = "input")]
    named_input: Option<PathBuf>,
    /// Where to write the spool
    #[arg(short, long, value_name = "FILE", default_value = "stackpulse.spool")]
    output: PathBuf,
    /// Take only this event, as `perf evlist` names it [default: all, each as a stream]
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
    pub fn run(mut self) -> anyhow::Result<()> {
        self.input = self.named_input.unwrap_or(self.input);
        let (input, output) = (self.input.display(), self.output.display());
        if Format::of(&self.output).is_some() {
            bail!(
                "import writes a spool; for that format, run: stackpulse-user export {input} -o {output}"
            );
        }
        let same = |path: &PathBuf| std::fs::canonicalize(path).ok();
        let is_input = |(input, output): (PathBuf, PathBuf)| {
            input == output || input.join("data") == output.with_extension("")
        };
        if same(&self.input).zip(same(&self.output)).is_some_and(is_input) {
            bail!("{output} is the input; choose another name for -o");
        }
        check_spool_name(&self.output)?;
        let reader = read(&self.input, self.event.as_deref())?;
        let list = self.kallsyms.or(self.system_map).map(KernelFile::List);
        let options = Options {
            path: self.input.clone(),
            sysroot: self.sysroot,
            kernel_file: list.or(self.vmlinux.map(KernelFile::Vmlinux)),
            symbols: self.symbols.settings(),
        };
        let mut spool = OutputFile::create_spool(&self.output)?.made_from(&self.input);
        let explain = |error| unwritable(&self.output, &error, "-o");
        let progress = convert(reader, &options, &spool.file, explain)?;
        spool.commit()?;
        if progress.samples == 0 {
            log::warn!(
                "{input} has no samples{}",
                if self.event.is_some() { " of this event" } else { "" }
            );
        } else if !self.quiet && spool.is_regular() {
            isolated::print_summary(&spool.file, &self.output, progress, || false);
            log::info!("Wrote {output}. Next: {}", view::next_step(&self.output));
        }
        Ok(())
    }
}
