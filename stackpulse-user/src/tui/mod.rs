//! The live terminal view.

mod app;
mod draw;
mod terminal;
mod window;

use std::io;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use ratatui::crossterm::event::{self, Event};

use app::App;
use terminal::Screen;
pub use window::Window;

use crate::profile::Filter;

const REFRESH: Duration = Duration::from_secs(1);
/// How long a key is waited for, and so how soon the end of the recording is seen.
const TICK: Duration = Duration::from_millis(100);

/// Shows `window` until the user quits or `feed`, which adds the new batches to it, breaks.
pub fn run(
    window: &mut Window,
    filter: &Filter,
    mut feed: impl FnMut(&mut Window) -> ControlFlow<()>,
) -> io::Result<()> {
    let mut screen = Screen::enter()?;
    let (mut app, mut refreshed) = (App::new(window.profile(filter)), Instant::now());
    while feed(window).is_continue() {
        if !app.is_paused && (refreshed.elapsed() >= REFRESH || app.profile.entries.is_empty()) {
            app.show(window.profile(filter));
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
