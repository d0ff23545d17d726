//! Taking over the terminal, and giving it back.

use std::io::{self, Stdout};
use std::mem::ManuallyDrop;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::{Frame, Terminal};

/// The alternate screen, in raw mode, until this is dropped or any thread panics. The
/// terminal's own `drop` is left out, since it panics if the terminal is gone.
pub struct Screen(ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>);

impl Screen {
    pub fn enter() -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
        }));
        let screen = Self(ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?));
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen)?;
        Ok(screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        self.0.draw(draw).map(drop)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

/// Reads on a thread of its own, since crossterm never returns from a terminal that has hung up. A
/// `tick` without an event gives `None`, by which the thread learns that nobody listens any more.
pub fn read_events(tick: Duration) -> io::Result<Receiver<io::Result<Option<Event>>>> {
    let (sender, events) = sync_channel(0);
    let next = move || event::poll(tick)?.then(event::read).transpose();
    let forward = move || while sender.send(next()).is_ok() {};
    std::thread::Builder::new().name("keys".into()).spawn(forward)?;
    Ok(events)
}

/// Restores the modes of a terminal that takes no output, while the view still waits for it.
pub fn abandon_terminal() {
    let _ = terminal::disable_raw_mode();
}

/// Errors are ignored: they mean that the terminal is gone.
fn restore() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        let _ = terminal::disable_raw_mode();
        let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
    }
}
