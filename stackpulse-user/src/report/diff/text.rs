//! A comparison for the terminal.

use std::io::{self, Write};

use super::changes::{Changes, Listing, TITLES};
use super::gate::Gate;
use crate::profile::{Change, Verdict};
use crate::report::table::{Colour, Style, Table};

impl Changes<'_> {
    pub fn write_text(
        &self,
        listing: Listing,
        gate: Option<&Gate>,
        style: Style,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let comparison = self.comparison;
        for (title, caption) in ["Before:", "After: "].into_iter().zip(comparison.captions()) {
            let caption = style.paint(Colour::Plain, &caption);
            writeln!(out, "{} {caption}", style.paint(Colour::Bold, title))?;
        }
        writeln!(out, "\n{}\n", style.paint(Colour::Bold, &comparison.headline()))?;
        let (rows, mut table) =
            (self.listed(listing), Table::new(&TITLES, &["", self.by.words()[1]]));
        for (row, change) in rows {
            table.row(
                comparison.cells(*change, comparison.basis),
                [(colour(*change), change.verdict().name().into()), (row.name.colour, row.label())],
            );
        }
        if !rows.is_empty() {
            table.write(style, out)?;
            writeln!(out)?;
        }
        let verdicts = gate.into_iter().flat_map(|gate| gate.sentences(comparison, str::to_owned));
        let mut lines = self.notes().into_iter().chain(verdicts);
        lines.try_for_each(|line| writeln!(out, "{}", style.paint(Colour::Plain, &line)))
    }
}

fn colour(change: Change) -> Colour {
    match change.verdict() {
        Verdict::Grew => Colour::Red,
        Verdict::Shrank => Colour::Blue,
        Verdict::Noise => Colour::Faint,
    }
}
