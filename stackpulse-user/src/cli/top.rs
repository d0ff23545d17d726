//! `top`: a recording on one thread, and its latest seconds on the terminal.

use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use anyhow::{Context, ensure};

use super::signals::Signals;
use super::{record, target, view};
use crate::model::{Batch, Header};
use crate::record::{Options, Recording, Status};
use crate::tui::{self, Window};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// How far back the view reaches
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = record::duration)]
    window: Duration,
    #[command(flatten)]
    target: target::Args,
    #[command(flatten)]
    filter: view::StackArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        ensure!(
            io::stdin().is_terminal() && io::stdout().is_terminal(),
            "top needs a terminal; elsewhere, use `record` and then `report`"
        );
        let options = Options { silences_command: true, ..self.target.options() };
        let (signals, has_quit) = (Signals::catch()?, AtomicBool::new(false));
        let ((to_view, batches), (started, header)) = (channel(), channel());
        std::thread::scope(|scope| {
            let recorder = scope.spawn(|| record_until(&has_quit, &options, to_view, started));
            if let Ok(header) = header.recv() {
                let mut window = Window::new(header, self.window);
                // A message would tear the screen. The view shows the notes, and we repeat them.
                let level = log::max_level();
                log::set_max_level(log::LevelFilter::Off);
                let shown = tui::run(&mut window, &self.filter.into(), |window| {
                    batches.try_iter().for_each(|batch| window.add(batch));
                    let has_ended = recorder.is_finished() || signals.received().is_some();
                    if has_ended { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                });
                has_quit.store(true, Ordering::Relaxed);
                signals.allow_abort();
                log::set_max_level(level);
                window.notes().iter().for_each(|note| log::warn!("{note}"));
                shown.context("cannot use the terminal")?;
            }
            recorder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

fn record_until(
    has_quit: &AtomicBool,
    options: &Options,
    batches: Sender<Batch>,
    started: Sender<Header>,
) -> anyhow::Result<()> {
    let mut recording = Recording::start(options, move |header| {
        let _ = started.send(header.clone());
        Ok(batches)
    })?;
    while !has_quit.load(Ordering::Relaxed)
        && recording.poll(Duration::from_millis(100))? == Status::Running
    {}
    Ok(())
}
