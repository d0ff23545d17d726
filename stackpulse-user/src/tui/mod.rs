//! The live terminal view.

mod app;
mod draw;
mod terminal;
mod window;

use std::io;
use std::time::{Duration, Instant};

use ratatui::crossterm::event::{self, Event};

use app::App;
use terminal::Screen;
pub use window::SharedWindow;

use crate::profile::Filter;

const REFRESH: Duration = Duration::from_secs(1);
/// How long a key is waited for, and so how soon the end of the recording is seen.
const TICK: Duration = Duration::from_millis(100);

/// Shows the window that `current` returns, until it returns none or the user quits.
pub fn run(filter: &Filter, current: impl Fn() -> Option<SharedWindow>) -> io::Result<()> {
    let Some(first) = current() else { return Ok(()) };
    let mut screen = Screen::enter()?;
    let (mut app, mut refreshed) =
        (App::new(first.profiles(filter), filter.stream.as_deref()), Instant::now());
    drop(first);
    while let Some(window) = current() {
        if !app.is_paused && (refreshed.elapsed() >= REFRESH || app.has_no_samples()) {
            app.show(window.profiles(filter));
            refreshed = Instant::now();
        }
        screen.draw(|frame| draw::draw(&mut app, frame))?;
        if event::poll(TICK)?
            && let Event::Key(key) = event::read()?
            && app.on_key(key).is_break()
        {
            break;
        }
    }
    Ok(())
}
