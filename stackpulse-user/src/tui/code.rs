//! The view of one function's instructions, or of its lines.

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::text::{Line, Text};

use super::paint::coloured;
use crate::annotate::{Annotator, Unlisted};
use crate::profile::Profile;
use crate::report::{Annotation, Colour, NamedFunction, SourceListing, Style, View};

const PAGE: isize = 20;
const COPIES: usize = 3;

pub struct CodeView {
    name: String,
    lines: Vec<(Colour, String)>,
    /// The first line in sight.
    scroll: usize,
}

impl CodeView {
    pub fn open(name: &str, profile: &Profile, annotator: &mut Annotator) -> Self {
        let mut view = Self { name: name.into(), lines: Vec::new(), scroll: 0 };
        view.refresh(profile, annotator);
        view
    }

    pub fn refresh(&mut self, profile: &Profile, annotator: &mut Annotator) {
        let function = NamedFunction::named(profile, &self.name);
        let text = match Annotation::new(profile, &function, annotator, (COPIES, false)) {
            Ok(annotation) => return self.lines = annotation.lines(),
            Err(_) if function.ids.is_empty() => format!("{} has no samples now.", self.name),
            Err(Unlisted::Generated) => match SourceListing::new(profile, &function, annotator) {
                Ok(listing) => {
                    let mut text = Vec::new();
                    let _ = listing.write_body(Style::PLAIN, &mut text);
                    String::from_utf8_lossy(&text).into()
                }
                Err(problem) => problem.to_string(),
            },
            Err(problem) => problem.to_string().replace("; ", ";\n").replace(", /", ",\n/"),
        };
        self.lines = text.lines().map(|line| (Colour::Plain, line.into())).collect();
    }

    /// Returns whether the key is one that scrolls.
    pub fn on_key(&mut self, code: KeyCode) -> bool {
        let distance = match code {
            KeyCode::Up | KeyCode::Char('k') => -1,
            KeyCode::Down | KeyCode::Char('j') => 1,
            KeyCode::PageUp => -PAGE,
            KeyCode::PageDown => PAGE,
            KeyCode::Home => isize::MIN,
            KeyCode::End => isize::MAX,
            _ => return false,
        };
        self.scroll = self.scroll.saturating_add_signed(distance);
        true
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>, area: Rect) {
        self.scroll = self.scroll.min(self.lines.len().saturating_sub(area.height.into()));
        let lines = self.lines[self.scroll..].iter().take(area.height.into());
        let text: Text<'_> =
            lines.map(|(colour, line)| Line::from(coloured(line, *colour))).collect();
        frame.render_widget(text, area);
    }
}
