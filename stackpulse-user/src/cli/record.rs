//! `record`, which is also what runs when no command is named.

use std::io::{BufWriter, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;

use super::ending::Ending;
use super::output_file::OutputFile;
use super::signals::Signals;
use super::values::duration;
use super::{messages, target, view};
use crate::export::Format;
use crate::model::Mode;
use crate::record::{self, Options, Progress, Recording, Status, User};
use crate::spool;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Stop after this long, such as 30s or 5m [default: at the target's exit, or Ctrl-C]
    #[arg(short, long, value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,
    /// Where to write; an extension such as .html, .svg, .folded or .pb.gz picks that format
    #[arg(short, long, value_name = "FILE", default_value = "stackpulse.spool")]
    output: PathBuf,
    /// Print no progress and no summary
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    target: target::ArgsWithMode,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (options, signals) = (self.target.options(), Signals::catch()?);
        crate::source::bpf::check_privileges()?;
        // Another format is made from a spool, which must survive if that fails.
        let format = Format::of(&self.output);
        let create = if format.is_some() { OutputFile::create } else { OutputFile::create_spool };
        let mut output = create(&self.output)?;
        let scratch = format
            .map(|_| tempfile::Builder::new().prefix("stackpulse-").suffix(".spool").tempfile());
        let mut scratch =
            scratch.transpose().context("cannot make a temporary file; set TMPDIR")?;
        let (file, spool) = scratch
            .as_ref()
            .map_or((&output.file, &*self.output), |scratch| (scratch.as_file(), scratch.path()));
        let (can_read_back, spool) = (format.is_some() || output.is_regular(), spool.to_owned());

        let explain = |error: record::Error| explain(error, &spool, format.is_some());
        let mut recording =
            Recording::start(&options, |header| spool::Writer::new(file.try_clone()?, header))
                .map_err(explain)?;
        crate::sys::heap::trim();
        let launched = recording.take_launched();
        match &mut scratch {
            Some(scratch) => {
                scratch.disable_cleanup(true);
                User::give(scratch.as_file());
            }
            None => output.commit()?,
        }
        let (followed, elapsed) = (self.follow(&mut recording, &signals), recording.elapsed());
        let mut ending = launched.map(|launched| Ending { launched, signal: signals.received() });
        signals.allow_abort();
        let stopped = recording.stop();
        // The JVM names its code as it exits.
        let early_code = ending.take_if(|_| options.jit_flags).map(Ending::code);
        let progress = recording.finish().map_err(explain)?;
        let kept = || format!("the samples are kept in {}", spool.display());
        followed.and(stopped).with_context(kept)?;

        if let (Some(format), Some(scratch)) = (format, &mut scratch) {
            let mut out = BufWriter::new(&output.file);
            let written =
                view::export_spool(&spool, format, &mut out).and_then(|()| Ok(out.flush()?));
            drop(out);
            written.and_then(|()| output.commit()).with_context(kept)?;
            scratch.disable_cleanup(false);
        }
        let code =
            early_code.or_else(|| ending.map(Ending::code)).unwrap_or(Ok(ExitCode::SUCCESS))?;
        if progress.samples == 0 {
            log::warn!("{}", why_empty(&options, elapsed));
        } else if !self.quiet && can_read_back {
            // The recording is whole, whatever has become of stderr.
            let _ = view::print_summary(&spool);
            let next = if format.is_some() { "open it".into() } else { view::next_step(&spool) };
            log::info!("Wrote {}. Next: {next}", self.output.display());
        }
        Ok(code)
    }

    fn follow(&self, recording: &mut Recording, signals: &Signals) -> Result<(), record::Error> {
        recording.wake_on(signals.as_fd())?;
        let shows_progress = !self.quiet && std::io::stderr().is_terminal();
        let interval = if shows_progress { Duration::from_millis(250) } else { Duration::MAX };
        let mut next_line = Duration::ZERO;
        loop {
            let left = self
                .duration
                .map_or(Duration::MAX, |duration| duration.saturating_sub(recording.elapsed()));
            if left.is_zero()
                || signals.received().is_some()
                || recording.poll(left.min(interval))? == Status::Ended
            {
                break;
            }
            if shows_progress && recording.elapsed() >= next_line {
                let (Progress { samples, complete, lost }, elapsed) =
                    (recording.progress(), recording.elapsed());
                let share = 100.0 * complete as f64 / samples.max(1) as f64;
                messages::progress(&format!(
                    "{} s: {samples} samples, {share:.1}% complete, {lost} lost. Ctrl-C stops.",
                    elapsed.as_secs()
                ));
                next_line = elapsed + interval;
            }
        }
        messages::progress("");
        Ok(())
    }
}

fn explain(error: record::Error, spool: &Path, is_scratch: bool) -> anyhow::Error {
    match error {
        record::Error::Output(error) => {
            let is_full = matches!(
                error.kind(),
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge
            );
            let cure = if is_full { "free some space, or choose" } else { "choose" };
            let way = if is_scratch { "TMPDIR" } else { "-o" };
            anyhow::anyhow!(
                "cannot write {}: {error}; {cure} another place with {way}",
                spool.display()
            )
        }
        other => other.into(),
    }
}

fn why_empty(options: &Options, elapsed: Duration) -> String {
    let (frequency, seconds) = (options.frequency, elapsed.as_secs_f64());
    let place = if options.max_stack == 0 { "in the kernel" } else { "on a CPU" };
    if options.modes == [Mode::OffCpu] {
        format!("no samples: the target never waited during those {seconds:.1} s; try --mode cpu")
    } else if seconds * f64::from(frequency) < 10.0 {
        format!(
            "no samples: {seconds:.3} s is too short for {frequency} samples a second; raise -F, or record for longer"
        )
    } else {
        format!(
            "no samples: the target was hardly {place} during those {seconds:.1} s; record it under load, or see where it waits with --mode wall"
        )
    }
}
