//! `top`: a recording on one thread, and its latest seconds on the terminal.

use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use anyhow::{Context, ensure};

use super::ending::Ending;
use super::signals::Signals;
use super::{target, values, view};
use crate::model::{Batch, Header};
use crate::record::{Launched, Options, Recording, Status};
use crate::tui::{self, Window};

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
        let (signals, wishes) = (Signals::catch()?, Wishes::default());
        let (started, feeds) = channel();
        let (status, launched) = std::thread::scope(|scope| {
            let recorder = scope.spawn(|| record(&options, &wishes, started));
            if let Ok((header, mut batches)) = feeds.recv() {
                let mut window = Window::new(header, self.window);
                // A message would tear the screen. The view shows the notes, and we repeat them.
                let (level, quit) = (log::max_level(), SetOnDrop(&wishes.quit));
                log::set_max_level(log::LevelFilter::Off);
                let shown = tui::run(&mut window, &self.filter.into(), |window| {
                    if let Ok((header, next)) = feeds.try_recv() {
                        (*window, batches) = (Window::new(header, self.window), next);
                    }
                    let was_full = window.is_full();
                    batches.try_iter().for_each(|batch| window.add(batch));
                    wishes.renew.fetch_or(window.is_full() && !was_full, Relaxed);
                    let has_ended = recorder.is_finished() || signals.received().is_some();
                    if has_ended { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                });
                drop(quit);
                signals.allow_abort();
                log::set_max_level(level);
                window.notes().iter().for_each(|note| log::warn!("{note}"));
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

/// What the view asks of the recording.
#[derive(Default)]
struct Wishes {
    quit: AtomicBool,
    renew: AtomicBool,
}

/// So that the recording also ends if the view panics.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Sends a header and a source of batches at the start, and at each renewal.
fn record(
    options: &Options,
    wishes: &Wishes,
    started: Sender<(Header, Receiver<Batch>)>,
) -> anyhow::Result<(Status, Option<Launched>)> {
    let open = move |header: &Header| {
        let (sink, batches) = channel();
        let _ = started.send((header.clone(), batches));
        Ok(sink)
    };
    let (mut recording, mut status) = (Recording::start(options, &open)?, Status::Running);
    while !wishes.quit.load(Relaxed) && status == Status::Running {
        status = recording.poll(Duration::from_millis(100))?;
        if wishes.renew.swap(false, Relaxed) {
            recording = recording.renew(options, &open)?;
        }
    }
    // The view's end also fails the sink, which is no news.
    let status = if wishes.quit.load(Relaxed) { Status::Running } else { status };
    Ok((status, recording.take_launched()))
}
