//! The live terminal view.

mod app;
mod code;
mod draw;
mod paint;
mod terminal;
mod window;

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use ratatui::crossterm::event::Event;

use app::App;
pub use app::VIEWS;
pub use terminal::abandon_terminal;
use terminal::{Screen, read_events};
pub use window::SharedWindow;

use crate::annotate::{Annotator, Settings};
use crate::profile::Filter;
use crate::report::By;

const REFRESH: Duration = Duration::from_secs(1);
/// How long a key is waited for, and so how soon the end of the recording is seen.
const TICK: Duration = Duration::from_millis(100);

/// Shows the window that `current` returns, until it returns none, the user quits or the terminal closes.
pub fn run(
    filter: &Filter,
    by: By,
    code: &Settings,
    current: impl Fn() -> Option<SharedWindow>,
) -> io::Result<()> {
    let Some(first) = current() else { return Ok(()) };
    let mut screen = Screen::enter()?;
    let (mut app, mut refreshed) = (
        App::new(first.profiles(filter), filter.stream.as_deref(), by, Annotator::new(code)),
        Instant::now(),
    );
    drop(first);
    let events = read_events(TICK)?;
    // One that has hung up is no terminal any more.
    while let Some(window) = current().filter(|_| io::stdin().is_terminal()) {
        if !app.is_paused && (refreshed.elapsed() >= REFRESH || app.has_no_samples()) {
            app.show(window.profiles(filter));
            refreshed = Instant::now();
        }
        screen.draw(|frame| draw::draw(&mut app, frame))?;
        if let Some(Event::Key(key)) = events.recv_timeout(TICK).unwrap_or(Ok(None))?
            && app.on_key(key).is_break()
        {
            break;
        }
    }
    Ok(())
}
