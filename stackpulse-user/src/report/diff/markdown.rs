//! A comparison for a pull request, in GitHub's Markdown: <https://github.github.com/gfm/>.

use std::io::{self, Write};

use super::changes::{Changes, Listing, TITLES};
use super::gate::Gate;
use crate::model::printable;

impl Changes<'_> {
    pub fn write_markdown(
        &self,
        listing: Listing,
        gate: Option<&Gate>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let comparison = self.comparison;
        writeln!(out, "**{}**\n", text(&comparison.headline()))?;
        for sentence in gate.into_iter().flat_map(|gate| gate.sentences(comparison, code)) {
            writeln!(out, "{sentence}\n")?;
        }
        let rows = self.listed(listing);
        if !rows.is_empty() {
            writeln!(out, "| {} | {} | |", text(self.by.words()[1]), TITLES.join(" | "))?;
            writeln!(out, "|---|{}---|", "--:|".repeat(TITLES.len()))?;
            for (row, change) in rows {
                // A bar ends a cell even inside a code span, unless it alone is escaped.
                let name = code(&row.label()).replace(r"\|", r"\ |").replace('|', r"\|");
                let cells = comparison.cells(*change, comparison.basis).join(" | ");
                writeln!(out, "| {name} | {cells} | {} |", change.verdict().name())?;
            }
            writeln!(out)?;
        }
        writeln!(out, "{}\n", self.notes().join(" "))?;
        let mut sides = ["Before", "After"].into_iter().zip(comparison.captions());
        sides.try_for_each(|(title, caption)| writeln!(out, "- {title}: {}", text(&caption)))
    }
}

/// A code span, in which nothing is markup, a link or a mention.
fn code(name: &str) -> String {
    let longest_run = name.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{space}{}{space}{fence}", printable(name))
}

/// For our own sentences, which hold the name of a stream.
fn text(sentence: &str) -> String {
    let mut escaped = String::new();
    for c in printable(sentence).chars() {
        escaped.extend(r"\`*_~[]<>&|$".contains(c).then_some('\\'));
        escaped.push(c);
    }
    escaped
}
