//! The callers and callees of one function.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::function::NamedFunction;
use super::table::{Colour, Style, Table, colour_of};
use super::view::View;
use crate::profile::{Neighbours, Profile, Total, percent};

pub struct Callers<'a> {
    profile: &'a Profile,
    name: String,
    neighbours: Neighbours,
}

impl<'a> Callers<'a> {
    pub fn new(profile: &'a Profile, function: NamedFunction, limit: usize) -> Self {
        let mut neighbours = profile.neighbours(|id| function.ids.contains(&id));
        neighbours.callers.truncate(limit);
        neighbours.callees.truncate(limit);
        Self { profile, name: function.name, neighbours }
    }
}

impl View for Callers<'_> {
    fn profile(&self) -> &Profile {
        self.profile
    }

    fn write_body(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let (profile, whole) = (self.profile, self.profile.total());
        let Neighbours { own, total, callers, callees } = &self.neighbours;
        let [own_share, total_share] = [own, total].map(|part| percent(part.share_of(whole)));
        writeln!(
            out,
            "{}: {own_share} self, {total_share} total",
            style.paint(Colour::Bold, &self.name)
        )?;
        for (title, functions) in [("Called by", callers), ("Calls", callees)] {
            let mut table = Table::new(&["Of it", "Of all"], &[title, "Library"]);
            for &(id, part) in functions {
                let function = &profile.functions[id as usize];
                table.row(
                    [*total, whole].map(|whole| percent(part.share_of(whole))),
                    [
                        (colour_of(function.kind), function.name.to_string()),
                        (Colour::Faint, profile.library(function).into()),
                    ],
                );
            }
            if !functions.is_empty() {
                writeln!(out)?;
                table.write(style, out)?;
            }
        }
        Ok(())
    }

    fn json_body(&self) -> Value {
        let Neighbours { own, total, callers, callees } = &self.neighbours;
        let row = |&(id, total): &(u32, Total)| json!({ "name": self.profile.functions[id as usize].name, "total": total });
        let [above, below] = [callers, callees].map(|it| it.iter().map(row).collect::<Value>());
        json!({ "name": self.name, "self": own, "total": total, "callers": above, "callees": below })
    }
}
