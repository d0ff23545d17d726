//! `record`, which is also what runs when no command is named.

use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::destination::Destination;
use super::output_format::OutputFormat;
use super::signals::Signals;
use super::values::duration;
use super::{ending, messages, target};
use crate::model::Mode;
use crate::profile::listed;
use crate::record::{self, FollowDaemons, Launched, Options, Progress, Recording, Status};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Stop after this long, such as 30s or 5m [default: at the target's exit, or Ctrl-C]
    #[arg(short, long, value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,
    /// Where to write; an extension such as .html, .svg, .folded or .pb.gz picks that format
    /// [default: stackpulse.spool]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The format, whatever the name of FILE; without -o, that name gets the format's extension
    #[arg(short, long)]
    format: Option<OutputFormat>,
    /// Print no progress and no summary
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    target: target::PerfLikeArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let options = self.target.options()?;
        record::check(&options)?;
        // A FIFO blocks here until it has a reader, so signals must still end us.
        let mut destination = Destination::open(self.output.as_deref(), self.format)?;
        let signals = Signals::catch()?;
        let options = Options { command_io: destination.command_io(), ..options };
        let mut recording = Recording::start(&options, |header| destination.sink(header, &signals))
            .map_err(|error| destination.explain(error))?;
        crate::sys::heap::trim();
        destination.begin()?;
        let mut launched = recording.take_launched();

        let followed = self.follow(&mut recording, &mut launched, &signals);
        let elapsed = recording.elapsed();
        let stopped = followed.and(recording.stop());
        let has_failed = stopped.is_err() || recording.has_sink_failed();
        // The JVM names its code as it exits.
        let early_code =
            (options.jit_flags && !has_failed).then(|| ending::end(launched.take(), &signals));
        signals.allow_abort();
        let finished = recording.finish().and_then(|progress| stopped.map(|()| progress));
        let written = finished
            .map_err(|error| destination.explain(error))
            .and_then(|progress| destination.finish(signals.next_interrupt()).map(|()| progress));
        let progress = match written {
            Ok(progress) => progress,
            Err(error) => return ending::outlast(error, launched, self.left(elapsed), &signals),
        };
        let code = early_code.unwrap_or_else(|| ending::end(launched, &signals));
        if progress.samples == 0 {
            log::warn!("{}", why_empty(&options, elapsed));
        } else if !self.quiet {
            destination.print_summary(progress, signals.next_interrupt());
        }
        code
    }

    fn left(&self, elapsed: Duration) -> Duration {
        self.duration.map_or(Duration::MAX, |duration| duration.saturating_sub(elapsed))
    }

    fn follow(
        &self,
        recording: &mut Recording,
        launched: &mut Option<Launched>,
        signals: &Signals,
    ) -> Result<(), record::Error> {
        recording.wake_on(signals.as_fd())?;
        let shows_progress = !self.quiet && std::io::stderr().is_terminal();
        let interval = if shows_progress { Duration::from_millis(250) } else { Duration::MAX };
        let daemons = if self.duration.is_some() {
            FollowDaemons::UnlessLeftOver
        } else {
            FollowDaemons::Never
        };
        let (mut next_line, mut status) = (Duration::ZERO, Status::Running);
        loop {
            let (left, is_signalled) =
                (self.left(recording.elapsed()), signals.received().is_some());
            if !is_signalled && recording.is_over(status, launched, daemons) {
                break;
            }
            if is_signalled || left.is_zero() {
                launched.iter().for_each(|_| recording.mark_as_stopped());
                break;
            }
            // Nothing wakes us when the last daemon exits.
            let most = if status == Status::Ended { Duration::from_millis(100) } else { interval };
            status = recording.poll(left.min(most))?;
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

fn why_empty(options: &Options, elapsed: Duration) -> String {
    let (frequency, seconds) = (options.frequency, elapsed.as_secs_f64());
    let place = if options.max_stack == 0 { "in the kernel" } else { "on a CPU" };
    if options.modes.is_empty() {
        let events = listed(options.streams().into_iter().map(|stream| stream.name));
        let cure = if options.events.iter().any(|event| event.one_in > Some(1)) {
            ", or lower -c"
        } else {
            ""
        };
        format!(
            "no samples: the target had no {events} during those {seconds:.1} s; record it under load{cure}"
        )
    } else if options.modes == [Mode::OffCpu] {
        format!("no samples: the target never waited during those {seconds:.1} s; try --mode cpu")
    } else if options.modes == [Mode::Resident] {
        format!("no samples: the target touched next to no new memory during those {seconds:.1} s")
    } else if options.modes == [Mode::Heap] {
        format!("no samples: the target allocated next to nothing during those {seconds:.1} s")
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
