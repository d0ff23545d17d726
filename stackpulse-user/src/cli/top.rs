//! `top`: a recording on one thread, and its latest seconds on the terminal.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::ending::Ending;
use super::signals::Signals;
use super::{target, values, view};
use crate::model::Header;
use crate::profile::{Filter, listed};
use crate::record::{Launched, Options, Recording, Status};
use crate::tui::{self, SharedWindow};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// How far back the view reaches
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = values::duration)]
    window: Duration,
    #[command(flatten)]
    target: target::ArgsWithMode,
    #[command(flatten)]
    filter: view::StackArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        ensure!(
            io::stdin().is_terminal() && io::stdout().is_terminal(),
            "top needs a terminal; elsewhere, use `record` and then `report`"
        );
        let options = Options { silences_command: true, ..self.target.options() };
        let (signals, shared) = (Signals::catch()?, Shared::default());
        let (started, start) = sync_channel(1);
        let (status, launched) = std::thread::scope(|scope| {
            let recorder = scope.spawn(|| record(&options, self.window, &shared, started));
            if let Ok(streams) = start.recv() {
                let (quit, filter) = (SetOnDrop(&shared.quit), Filter::from(self.filter));
                if let Some(wanted) = filter.stream.as_ref().filter(|it| !streams.contains(it)) {
                    bail!(
                        "there is no stream '{wanted}'; add it to --mode, or choose {}",
                        listed(streams)
                    );
                }
                // A message would tear the screen. The view shows the notes, and we repeat them.
                let level = log::max_level();
                log::set_max_level(log::LevelFilter::Off);
                let shown = tui::run(&filter, || {
                    let has_ended = recorder.is_finished() || signals.received().is_some();
                    shared.window().filter(|_| !has_ended)
                });
                drop(quit);
                signals.allow_abort();
                log::set_max_level(level);
                let notes = shared.window().map(|window| window.notes()).unwrap_or_default();
                notes.iter().for_each(|note| log::warn!("{note}"));
                shown.context("cannot use the terminal")?;
            }
            recorder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        match (status, &launched) {
            (Status::Running, _) => {}
            (_, None) => log::info!("The target has exited."),
            (_, Some(_)) => {
                log::info!("The command has exited. top hides its output; record does not.")
            }
        }
        let ending = launched.map(|launched| Ending { launched, signal: signals.received() });
        ending.map_or(Ok(ExitCode::SUCCESS), Ending::code)
    }
}

/// What the view and the recording's thread share.
#[derive(Default)]
struct Shared {
    quit: AtomicBool,
    /// Where the recording goes. It is replaced when it is full.
    window: Mutex<Option<SharedWindow>>,
}

impl Shared {
    fn window(&self) -> Option<SharedWindow> {
        self.window.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// So that the recording also ends if the view panics.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Records until the view quits or the target exits. `started` gets the names of the streams.
fn record(
    options: &Options,
    length: Duration,
    shared: &Shared,
    started: SyncSender<Vec<String>>,
) -> anyhow::Result<(Status, Option<Launched>)> {
    let open = |header: &Header| {
        let window = SharedWindow::new(header.clone(), length);
        *shared.window.lock().unwrap_or_else(PoisonError::into_inner) = Some(window.clone());
        Ok(window)
    };
    let open_first = move |header: &Header| {
        open(header).inspect(|window| _ = started.send(window.stream_names()))
    };
    let (mut recording, mut status) = (Recording::start(options, open_first)?, Status::Running);
    while !shared.quit.load(Relaxed) && status == Status::Running {
        status = recording.poll(Duration::from_millis(100))?;
        if shared.window().is_some_and(|window| window.is_full()) {
            recording = recording.renew(options, open)?;
        }
    }
    Ok((status, recording.take_launched()))
}
