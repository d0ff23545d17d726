//! A function's source, with each line's share.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::function::NamedFunction;
use super::table::{Colour, Style, Table};
use super::view::View;
use crate::profile::{Kind, Profile, Total, percent};

/// The lines shown on each side of one with samples.
const CONTEXT: u32 = 3;
const MAX_FILE_LEN: u64 = 64 << 20;

pub struct SourceListing<'a> {
    profile: &'a Profile,
    name: String,
    files: BTreeMap<Arc<str>, BTreeMap<u32, SourceLine>>,
    /// The files that were found and could not be read.
    unread: BTreeMap<Arc<str>, io::Error>,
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
        folders: &[PathBuf],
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
        let mut unread = BTreeMap::new();
        for (path, lines) in &mut files {
            let Some(found) = find(Path::new(&**path), folders) else { continue };
            let text = read(&found).unwrap_or_else(|error| {
                unread.insert(path.clone(), error);
                String::new()
            });
            let sampled: Vec<u32> = lines.keys().copied().collect();
            for (number, text) in (1_u32..).zip(text.lines()) {
                let next = sampled.partition_point(|&it| it < number.saturating_sub(CONTEXT));
                if sampled.get(next).is_some_and(|it| it.abs_diff(number) <= CONTEXT) {
                    lines.entry(number).or_default().text = Some(text.replace('\t', "    "));
                }
            }
        }
        Ok(Self { profile, name, files, unread })
    }
}

/// Tries ever shorter tails of `path` in each of the `folders`, and then `path` itself.
fn find(path: &Path, folders: &[PathBuf]) -> Option<PathBuf> {
    let parts: Vec<_> = path.iter().filter(|&part| part != "/").collect();
    let tails = (0..parts.len()).map(|skipped| parts[skipped..].iter().collect::<PathBuf>());
    let moved = tails.flat_map(|tail| folders.iter().map(move |folder| folder.join(&tail)));
    // A spool can name anything. Devices, pipes and the files of /proc have no length.
    let is_source = |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
    moved.chain([path.into()]).find(is_source)
}

fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_LEN).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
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
            let hint = match self.unread.get(path) {
                Some(error) => format!(" (cannot be read: {error})"),
                None if is_missing => " (not found here; see --source-dir)".into(),
                None => String::new(),
            };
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
        json!({ "name": self.name, "lines": lines.collect::<Value>() })
    }
}
