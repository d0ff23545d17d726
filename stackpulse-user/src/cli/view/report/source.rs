//! A function's source, with each line's share.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use serde_json::{Value, json};

use super::{Found, View};
use crate::cli::view::table::{Ink, Style, Table};
use crate::profile::{Kind, Profile, Total, percent};

/// The lines shown on each side of one with samples.
const CONTEXT: u32 = 3;
const MAX_FILE_LEN: u64 = 64 << 20;

pub struct Listing {
    name: String,
    whole: Total,
    files: BTreeMap<Arc<str>, BTreeMap<u32, SourceLine>>,
}

#[derive(Default)]
struct SourceLine {
    own: Total,
    total: Total,
    text: Option<String>,
}

impl Listing {
    pub fn new(profile: &Profile, function: &Found, folders: &[PathBuf]) -> anyhow::Result<Self> {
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
        ensure!(!files.is_empty(), "{name} has no line numbers; {cure}");
        for (path, lines) in &mut files {
            let text = read(Path::new(&**path), folders).unwrap_or_default();
            let sampled: Vec<u32> = lines.keys().copied().collect();
            for (number, text) in (1_u32..).zip(text.lines()) {
                let next = sampled.partition_point(|&it| it < number.saturating_sub(CONTEXT));
                if sampled.get(next).is_some_and(|it| it.abs_diff(number) <= CONTEXT) {
                    lines.entry(number).or_default().text = Some(text.replace('\t', "    "));
                }
            }
        }
        Ok(Self { name, whole: profile.total(), files })
    }
}

/// Tries ever shorter tails of `path` in each of the `folders`, and then `path` itself.
fn read(path: &Path, folders: &[PathBuf]) -> Option<String> {
    let parts: Vec<_> = path.iter().filter(|&part| part != "/").collect();
    let tails = (0..parts.len()).map(|skipped| parts[skipped..].iter().collect::<PathBuf>());
    let moved = tails.flat_map(|tail| folders.iter().map(move |folder| folder.join(&tail)));
    // A spool can name anything. Devices, pipes and the files of /proc have no length.
    let is_source = |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
    let (found, mut bytes) = (moved.chain([path.into()]).find(is_source)?, Vec::new());
    File::open(found).ok()?.take(MAX_FILE_LEN).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

impl View for Listing {
    fn write(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", style.paint(Ink::Bold, &self.name))?;
        for (path, lines) in &self.files {
            let is_missing = lines.values().all(|line| line.text.is_none());
            let hint = if is_missing { " (not found here; see --source-dir)" } else { "" };
            let mut table = Table::new(&["Self", "Total", "Line"], &[&format!("{path}{hint}")]);
            let mut previous = None;
            for (&number, line) in lines {
                if !is_missing && previous.replace(number).is_some_and(|it| it + 1 < number) {
                    table.row(["", "", "⋮"].map(String::from), []);
                }
                let [own, total] = [line.own, line.total].map(|part| match part.samples {
                    0 => String::new(),
                    _ => percent(part.share_of(self.whole)),
                });
                let ink = if line.total.samples > 0 { Ink::Plain } else { Ink::Faint };
                table.row(
                    [own, total, number.to_string()],
                    [(ink, line.text.clone().unwrap_or_default())],
                );
            }
            writeln!(out)?;
            table.write(style, out)?;
        }
        Ok(())
    }

    fn to_json(&self) -> Value {
        let lines = self.files.iter().flat_map(|(file, lines)| {
            lines.iter().map(move |(number, SourceLine { own, total, text })| {
                json!({ "file": file, "line": number, "text": text, "self": own, "total": total })
            })
        });
        json!({ "name": self.name, "lines": lines.collect::<Value>() })
    }
}
