//! Tables for a terminal. Every cell is made printable here.

use std::io::{self, IsTerminal, Write};

use crate::model::printable;
use crate::profile::Kind;

/// A column this wide is not padded further for the sake of one long name.
const MAX_PADDED: usize = 60;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Colour {
    Plain = 0,
    Bold = 1,
    Faint = 2,
    Red = 31,
    Yellow = 33,
    Blue = 34,
    Cyan = 36,
}

/// The colour of a function.
pub fn colour_of(kind: Kind) -> Colour {
    match kind {
        Kind::Native | Kind::Unknown(_) => Colour::Plain,
        Kind::Kernel => Colour::Yellow,
        Kind::Jit | Kind::Interpreted => Colour::Cyan,
        Kind::Marker => Colour::Faint,
    }
}

/// Whether the output gets colours.
#[derive(Clone, Copy)]
pub struct Style(bool);

impl Style {
    pub const PLAIN: Self = Self(false);

    pub fn of(stream: &impl IsTerminal) -> Self {
        let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self(stream.is_terminal() && !refused && !dumb)
    }

    pub fn paint(self, colour: Colour, text: &str) -> String {
        match (self.0, colour) {
            (false, _) | (_, Colour::Plain) => printable(text).into_owned(),
            _ => format!("\x1b[{}m{}\x1b[0m", colour as u8, printable(text)),
        }
    }
}

pub struct Table {
    /// How many columns, from the left, hold numbers.
    numbers: usize,
    rows: Vec<Vec<(Colour, String)>>,
    /// Lines outside the columns, each with the number of the row that it follows.
    details: Vec<(usize, String)>,
}

impl Table {
    pub fn new(numbers: &[&str], texts: &[&str]) -> Self {
        let titles = numbers.iter().chain(texts).map(|&title| (Colour::Bold, title.to_owned()));
        Self { numbers: numbers.len(), rows: vec![titles.collect()], details: Vec::new() }
    }

    pub fn row(
        &mut self,
        numbers: impl IntoIterator<Item = String>,
        texts: impl IntoIterator<Item = (Colour, String)>,
    ) {
        self.rows.push(numbers.into_iter().map(|it| (Colour::Plain, it)).chain(texts).collect());
    }

    /// Adds lines that tell more of the last row.
    pub fn below(&mut self, lines: impl IntoIterator<Item = String>) {
        self.details.extend(lines.into_iter().map(|line| (self.rows.len() - 1, line)));
    }

    pub fn write(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let mut widths = vec![0; self.rows[0].len()];
        for row in &self.rows {
            for (width, (_, text)) in widths.iter_mut().zip(row) {
                *width = text.chars().count().clamp(*width, MAX_PADDED);
            }
        }
        let mut details = self.details.iter().peekable();
        for (number, row) in self.rows.iter().enumerate() {
            let mut line = String::new();
            for (column, ((colour, text), width)) in row.iter().zip(&widths).enumerate() {
                let padding = " ".repeat(width.saturating_sub(text.chars().count()));
                let text = style.paint(*colour, text);
                let cell = if column < self.numbers { [padding, text] } else { [text, padding] };
                line.extend(["  ", &cell[0], &cell[1]]);
            }
            writeln!(out, "{}", line.trim_end())?;
            while let Some((_, text)) = details.next_if(|it| it.0 == number) {
                writeln!(out, "{}", style.paint(Colour::Faint, text))?;
            }
        }
        Ok(())
    }
}
