//! `top`: a recording on one thread, and its latest seconds on the terminal.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::command_log::CommandLog;
use super::signals::Signals;
use super::{ending, messages, target, values, view};
use crate::annotate;
use crate::model::Header;
use crate::profile::{Filter, listed};
use crate::record::{CommandIo, FollowDaemons, Launched, Options, Recording, Status};
use crate::report::By;
use crate::symbolize::Debuginfod;
use crate::sys::sync::lock;
use crate::tui::{self, SharedWindow};

/// How long the view has to end. It takes longer only if the terminal has stalled.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// How far back the view reaches
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = values::duration)]
    window: Duration,
    /// What the rows are at first; the key v changes that
    #[arg(long, value_name = "KEY", default_value = "function", value_parser = view_parser())]
    by: By,
    #[command(flatten)]
    target: target::PerfLikeArgs,
    #[command(flatten)]
    filter: view::StackArgs,
    #[command(flatten)]
    sources: view::SourceArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        ensure!(
            io::stdin().is_terminal() && io::stdout().is_terminal(),
            "top needs a terminal; elsewhere, use `record` and then `report`"
        );
        let (mut options, mut filter) = (self.target.options()?, Filter::from(self.filter));
        let suitable = options.streams().into_iter().find(|stream| filter.suits(stream));
        let suitable = suitable
            .context("--at and --growth need --mode resident or heap, and --objects needs heap")?;
        filter.stream.get_or_insert(suitable.name);
        let streams: Vec<_> = options.streams().into_iter().map(|stream| stream.name).collect();
        if let Some(wanted) = filter.stream.as_deref() {
            ensure!(
                streams.iter().any(|name| name == wanted),
                "there is no stream '{wanted}'; add it to --mode or -e, or choose {}",
                listed(streams)
            );
        }
        let signals = Signals::catch()?;
        let has_command = options.command().is_some();
        let log = has_command.then(CommandLog::create).transpose()?;
        if let Some(log) = &log {
            options.command_io = CommandIo::Logged(log.file.clone());
        }

        let code = annotate::Settings {
            symbol_dirs: options.symbols.symbol_dirs.clone(),
            debuginfod: options.symbols.debuginfod != Debuginfod::Off,
            ..self.sources.settings()
        };
        let mut launched = None;
        let watched =
            watch(&options, self.window, (filter.clone(), self.by, code), &signals, &mut launched);
        if watched.is_ok() {
            filter.unmatched().for_each(|sentence| log::warn!("{sentence}"));
        }
        let has_exited = matches!(watched, Ok(Status::Ended));
        let code = match watched {
            Ok(_) => ending::end(launched, &signals),
            Err(error) if launched.is_some() => {
                ending::outlast(error, launched, Duration::MAX, &signals)
            }
            Err(error) => {
                log.into_iter().for_each(|log| log.show(true));
                return Err(error);
            }
        };
        // A command that could not be ended goes on writing.
        log.into_iter().for_each(|log| log.show(code.is_ok()));
        if has_exited {
            let what = if has_command { "command" } else { "target" };
            log::info!(
                "The {} has exited.",
                if options.companion.is_some() { "target or the command" } else { what }
            );
        }
        code
    }
}

fn view_parser() -> impl TypedValueParser<Value = By> {
    PossibleValuesParser::new(tui::VIEWS.iter().map(|by| by.words()[0]))
        .try_map(|name| name.parse::<By>())
}

/// Where the recording goes. It is replaced when it is full, and taken away to end the view.
#[derive(Clone, Default)]
struct CurrentWindow(Arc<Mutex<Option<SharedWindow>>>);

impl CurrentWindow {
    fn lock(&self) -> MutexGuard<'_, Option<SharedWindow>> {
        lock(&self.0)
    }
}

/// Records until the view quits, the target exits or a signal comes. The view has its own thread,
/// since a terminal can block it for good.
fn watch(
    options: &Options,
    length: Duration,
    (filter, by, code): (Filter, By, annotate::Settings),
    signals: &Signals,
    launched: &mut Option<Launched>,
) -> anyhow::Result<Status> {
    let current = CurrentWindow::default();
    let open = |header: &Header| {
        Ok(current.lock().insert(SharedWindow::new(header.clone(), length)).clone())
    };
    // It starts first, or it would inherit the recording's priority.
    let ((start, started), shown) = (std::sync::mpsc::channel(), current.clone());
    let show = move || {
        started.recv().map_or(Ok(()), |()| tui::run(&filter, by, &code, || shown.lock().clone()))
    };
    let view = std::thread::Builder::new().name("view".into()).spawn(show);
    let view = view.context("cannot start a thread")?;
    let mut recording = Recording::start(options, open)?;
    crate::sys::heap::trim();
    *launched = recording.take_launched();

    let _held = messages::hold();
    let _ = start.send(());
    let record = || -> anyhow::Result<Status> {
        while !view.is_finished() && signals.received().is_none() {
            let status = recording.poll(Duration::from_millis(100))?;
            if signals.received().is_none()
                && recording.is_over(status, launched, FollowDaemons::UnlessLeftOver)
            {
                return Ok(Status::Ended);
            }
            if current.lock().as_ref().is_some_and(SharedWindow::is_full) {
                recording = recording.renew(options, open)?;
            }
        }
        Ok(Status::Running)
    };
    let status = record();
    *current.lock() = None;
    join(view).context("cannot use the terminal")?;
    status
}

fn join(view: JoinHandle<io::Result<()>>) -> io::Result<()> {
    let start = Instant::now();
    while !view.is_finished() {
        if start.elapsed() > PATIENCE {
            tui::abandon_terminal();
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let shown = view.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    // That the terminal has closed is no failure.
    shown.or_else(|error| if io::stdout().is_terminal() { Err(error) } else { Ok(()) })
}
