//! A function's source, with each line's share.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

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
    /// Why a file's text is missing, or may not be what ran.
    caveats: BTreeMap<Arc<str>, Caveat>,
}

#[derive(Debug, thiserror::Error)]
enum Caveat {
    #[error("not found here; see --source-dir")]
    Missing,
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error(
        "changed since this code was built or recorded, so its text is left out; --source-dir takes the version that ran"
    )]
    Changed,
    /// A checkout or a copy is new too, and the user chose this one.
    #[error("newer than the code that ran; if it was edited, the numbers are on the wrong lines")]
    Newer,
    #[error("changed: it has no line {0}, so its text is left out")]
    TooShort(u32),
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
        let (latest_edit, mut caveats) = (latest_edit(profile, function), BTreeMap::new());
        for (path, lines) in &mut files {
            let outcome = add_text(Path::new(&**path), folders, latest_edit, lines);
            caveats.extend(outcome.err().map(|caveat| (path.clone(), caveat)));
        }
        Ok(Self { profile, name, files, caveats })
    }
}

/// The last moment at which an edit could have got into the code that ran: when its file was built,
/// if that is still here, or else the start of the recording. A spool has no checksums of sources.
fn latest_edit(profile: &Profile, function: &NamedFunction) -> SystemTime {
    let start = profile.facts.narrowed_from_unix_ns.unwrap_or(profile.facts.start_unix_ns);
    let functions = function.ids.iter().map(|&id| &profile.functions[id as usize]);
    let images = functions.filter(|it| it.kind == Kind::Native).filter_map(|it| it.image);
    let builds = images.filter_map(|it| modified(Path::new(&*profile.images[it as usize].path)));
    builds.fold(SystemTime::UNIX_EPOCH + Duration::from_nanos(start), SystemTime::min)
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|it| it.modified()).ok()
}

/// Gives the sampled `lines` their text, and adds those around them.
fn add_text(
    path: &Path,
    folders: &[PathBuf],
    latest_edit: SystemTime,
    lines: &mut BTreeMap<u32, SourceLine>,
) -> Result<(), Caveat> {
    let chosen = find(path, folders);
    let found = chosen.as_deref().or(is_source(path).then_some(path)).ok_or(Caveat::Missing)?;
    let is_newer = modified(found).is_some_and(|time| time > latest_edit);
    if is_newer && chosen.is_none() {
        return Err(Caveat::Changed);
    }
    let text = read(found).map_err(Caveat::Unreadable)?;
    let sampled: Vec<u32> = lines.keys().copied().collect();
    if let Some(&last) = sampled.last().filter(|&&last| last as usize > text.lines().count()) {
        return Err(Caveat::TooShort(last));
    }
    for (number, text) in (1_u32..).zip(text.lines()) {
        let next = sampled.partition_point(|&it| it < number.saturating_sub(CONTEXT));
        if sampled.get(next).is_some_and(|it| it.abs_diff(number) <= CONTEXT) {
            lines.entry(number).or_default().text = Some(text.replace('\t', "    "));
        }
    }
    if is_newer { Err(Caveat::Newer) } else { Ok(()) }
}

/// Tries ever shorter tails of `path` in each of the `folders`.
fn find(path: &Path, folders: &[PathBuf]) -> Option<PathBuf> {
    let parts: Vec<_> = path.iter().filter(|&part| part != "/").collect();
    let tails = (0..parts.len()).map(|skipped| parts[skipped..].iter().collect::<PathBuf>());
    let mut moved = tails.flat_map(|tail| folders.iter().map(move |folder| folder.join(&tail)));
    moved.find(|path| is_source(path))
}

/// A spool can name anything. Devices, pipes and the files of /proc have no length.
fn is_source(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0)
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
