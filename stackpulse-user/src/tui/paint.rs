//! Text in the terminal's own palette.

use ratatui::style::Stylize;
use ratatui::text::Span;

use crate::model::printable;
use crate::report::Colour;

pub fn text(text: &str) -> Span<'static> {
    printable(text).into_owned().into()
}

pub fn coloured(plain: &str, colour: Colour) -> Span<'static> {
    let span = text(plain);
    match colour {
        Colour::Plain => span,
        Colour::Bold => span.bold(),
        Colour::Faint => span.dim(),
        Colour::Red => span.red(),
        Colour::Yellow => span.yellow(),
        Colour::Blue => span.blue(),
        Colour::Cyan => span.cyan(),
    }
}
