//! A function's source, with each line's share.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use serde_json::{Value, json};

use super::function::NamedFunction;
use super::table::{Colour, Style, Table};
use super::view::View;
use crate::annotate::{Annotator, Caveat};
use crate::profile::{Kind, Profile, Total, percent};

pub struct SourceListing<'a> {
    profile: &'a Profile,
    name: String,
    files: BTreeMap<Arc<str>, BTreeMap<u32, SourceLine>>,
    /// Why a file's text is missing, or may not be what ran.
    caveats: BTreeMap<Arc<str>, Caveat>,
}

#[derive(Default)]
struct SourceLine {
    own: Total,
    total: Total,
    text: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{name} has no line numbers; {cure}")]
pub struct NoLines {
    name: String,
    cure: &'static str,
}

impl<'a> SourceListing<'a> {
    pub fn new(
        profile: &'a Profile,
        function: &NamedFunction,
        annotator: &mut Annotator,
    ) -> Result<Self, NoLines> {
        let mut files = BTreeMap::<Arc<str>, BTreeMap<u32, SourceLine>>::new();
        // Every frame needs a key, or the time in callees would count as the caller's own.
        for row in profile.rank(|_, line| {
            let is_listed = function.ids.contains(&line.function) && line.number > 0;
            Some(line.file.clone().filter(|_| is_listed).map(|file| (file, line.number)))
        }) {
            if let Some((file, number)) = row.key {
                let line = SourceLine { own: row.own, total: row.total, text: None };
                files.entry(file).or_default().insert(number, line);
            }
        }
        let name = function.name.clone();
        let cure =
            if function.ids.iter().any(|&id| profile.functions[id as usize].kind == Kind::Jit) {
                "generated code has them only from a jitdump, such as that of node --perf-prof"
            } else {
                "build it with -g, or install its debug file"
            };
        if files.is_empty() {
            return Err(NoLines { name, cure });
        }
        let image = function.ids.iter().find_map(|&id| profile.functions[id as usize].image);
        let mut caveats = BTreeMap::new();
        for (path, lines) in &mut files {
            let sampled: Vec<u32> = lines.keys().copied().collect();
            let text = annotator.source(profile, image, path, sampled[sampled.len() - 1]);
            for (number, line) in text.around(sampled) {
                lines.entry(number).or_default().text = Some(line.into());
            }
            caveats.extend(text.caveat.map(|caveat| (path.clone(), caveat)));
        }
        Ok(Self { profile, name, files, caveats })
    }
}

impl View for SourceListing<'_> {
    fn profile(&self) -> &Profile {
        self.profile
    }

    fn write_body(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", style.paint(Colour::Bold, &self.name))?;
        let whole = self.profile.total();
        for (path, lines) in &self.files {
            let is_missing = lines.values().all(|line| line.text.is_none());
            let hint = self.caveats.get(path).map(|it| format!(" ({it})")).unwrap_or_default();
            let mut table = Table::new(&["Self", "Total", "Line"], &[&format!("{path}{hint}")]);
            let mut previous = None;
            for (&number, line) in lines {
                if !is_missing && previous.replace(number).is_some_and(|it| it + 1 < number) {
                    table.row(["", "", "⋮"].map(String::from), []);
                }
                let [own, total] = [line.own, line.total].map(|part| match part.samples {
                    0 => String::new(),
                    _ => percent(part.share_of(whole)),
                });
                let colour = if line.total.samples > 0 { Colour::Plain } else { Colour::Faint };
                table.row(
                    [own, total, number.to_string()],
                    [(colour, line.text.clone().unwrap_or_default())],
                );
            }
            writeln!(out)?;
            table.write(style, out)?;
        }
        Ok(())
    }

    fn json_body(&self) -> Value {
        let lines = self.files.iter().flat_map(|(file, lines)| {
            lines.iter().map(move |(number, SourceLine { own, total, text })| {
                json!({ "file": file, "line": number, "text": text, "self": own, "total": total })
            })
        });
        let caveats: Value =
            self.caveats.iter().map(|(file, it)| (&**file, it.to_string())).collect();
        json!({ "name": self.name, "lines": lines.collect::<Value>(), "caveats": caveats })
    }
}
