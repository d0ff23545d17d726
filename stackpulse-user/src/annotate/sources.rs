//! The text of source files, as it was when the code was built.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;

use super::source_files::{self, Refusal};
use crate::model::Image;
use crate::profile::Profile;
use crate::symbolize::debuginfod::Client;

/// The lines shown on each side of one with samples.
const CONTEXT: u32 = 3;
const MAX_FILE_LEN: u64 = 64 << 20;
const MAX_LINES: usize = 2 << 20;
/// Minified code has lines of megabytes.
const MAX_LINE_CHARS: usize = 500;
/// Beyond this, the files that were read are forgotten.
const MAX_HELD_LEN: usize = 128 << 20;

/// `FROM=TO`: what was built in the folder `FROM` is now in `TO`.
#[derive(Clone, Debug)]
pub struct PathMapping(PathBuf, PathBuf);

impl FromStr for PathMapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (from, to) = text.split_once('=').ok_or("write it as FROM=TO, such as /build/app=.")?;
        // A shell leaves a `~` after `=` alone.
        let at_home = Path::new(to).strip_prefix("~").ok().zip(std::env::home_dir());
        let to = at_home.map_or(to.into(), |(rest, home)| home.join(rest));
        if to.is_dir() {
            Ok(Self(from.into(), to))
        } else {
            Err(format!("{} is no folder", to.display()))
        }
    }
}

/// Why a file's text is missing, or may not be what ran.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Caveat {
    #[error(transparent)]
    Refused(#[from] Arc<Refusal>),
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

/// A file's lines. It has none if the caveat says so.
#[derive(Clone, Default)]
pub struct SourceText {
    lines: Arc<[Box<str>]>,
    pub caveat: Option<Caveat>,
}

impl SourceText {
    /// Lines count from 1.
    pub fn line(&self, number: u32) -> Option<&str> {
        self.lines.get(number.checked_sub(1)? as usize).map(|line| &**line)
    }

    /// The lines near those `sampled`, in order.
    pub fn around(
        &self,
        sampled: impl IntoIterator<Item = u32>,
    ) -> impl Iterator<Item = (u32, &str)> {
        let near = |line: u32| line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT);
        let numbers: BTreeSet<u32> = sampled.into_iter().flat_map(near).collect();
        numbers.into_iter().filter_map(|number| Some((number, self.line(number)?)))
    }

    fn missing(caveat: impl Into<Caveat>) -> Self {
        Self { lines: Arc::default(), caveat: Some(caveat.into()) }
    }

    fn read(file: File, caveat: Option<Caveat>) -> Self {
        let mut bytes = Vec::new();
        if let Err(error) = file.take(MAX_FILE_LEN).read_to_end(&mut bytes) {
            return Self::missing(Arc::new(Refusal::Unreadable(error)));
        }
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.trim_start_matches('\u{feff}').lines().take(MAX_LINES).map(|line| {
            let shown = line
                .char_indices()
                .nth(MAX_LINE_CHARS)
                .map(|(end, _)| format!("{}…", &line[..end]));
            shown.as_deref().unwrap_or(line).replace('\t', "    ").into()
        });
        Self { lines: lines.collect(), caveat }
    }
}

#[derive(Default)]
pub struct Sources {
    folders: Vec<PathBuf>,
    mappings: Vec<PathMapping>,
    known: FxHashMap<(Arc<str>, Option<Image>), SourceText>,
    held_len: usize,
}

impl Sources {
    pub fn new(folders: &[PathBuf], mappings: &[PathMapping]) -> Self {
        Self { folders: folders.into(), mappings: mappings.into(), ..Self::default() }
    }

    /// The file at `path`, of which `image` has code up to the line `last`.
    pub fn text(
        &mut self,
        profile: &Profile,
        image: Option<&Image>,
        (path, last): (&Arc<str>, u32),
        client: Option<&mut Client>,
    ) -> SourceText {
        let key = (path.clone(), image.cloned());
        let text = self.known.get(&key).cloned().unwrap_or_else(|| {
            let local = self.local(Path::new(&**path), latest_edit(profile, image));
            // A server has the very file that was built.
            let fetch = || fetch(client.filter(|_| local.caveat.is_some())?, image?, path);
            let text = fetch().map_or(local.clone(), |file| SourceText::read(file, None));
            self.remember(key, text.clone());
            text
        });
        let is_short = !text.lines.is_empty() && last as usize > text.lines.len();
        if is_short { SourceText::missing(Caveat::TooShort(last)) } else { text }
    }

    fn remember(&mut self, key: (Arc<str>, Option<Image>), text: SourceText) {
        if self.held_len > MAX_HELD_LEN {
            (self.known, self.held_len) = Default::default();
        }
        self.held_len +=
            text.lines.iter().map(|line| line.len() + size_of_val(line)).sum::<usize>();
        self.known.insert(key, text);
    }

    fn local(&self, path: &Path, latest_edit: SystemTime) -> SourceText {
        let mapped = self.mappings.iter().find_map(|PathMapping(from, to)| {
            source_files::open_below(to, &to.join(path.strip_prefix(from).ok()?)).ok()
        });
        let chosen = mapped.or_else(|| source_files::find_in(&self.folders, path));
        let is_chosen = chosen.is_some();
        let file = match chosen.map_or_else(|| source_files::open(&self.folders, path), Ok) {
            Ok(file) => file,
            Err(refusal) => return SourceText::missing(Arc::new(refusal)),
        };
        let is_newer =
            file.metadata().and_then(|it| it.modified()).is_ok_and(|it| it > latest_edit);
        if is_newer && !is_chosen {
            return SourceText::missing(Caveat::Changed);
        }
        SourceText::read(file, is_newer.then_some(Caveat::Newer))
    }
}

/// The last moment at which an edit could have got into the code that ran: when its file was built,
/// if that is still here, or else the start of the recording. A spool has no checksums of sources.
fn latest_edit(profile: &Profile, image: Option<&Image>) -> SystemTime {
    let start = profile.facts.narrowed_from_unix_ns.unwrap_or(profile.facts.start_unix_ns);
    let built = image.and_then(|it| Path::new(&*it.path).metadata().ok()?.modified().ok());
    built.into_iter().fold(SystemTime::UNIX_EPOCH + Duration::from_nanos(start), SystemTime::min)
}

fn fetch(client: &mut Client, image: &Image, path: &str) -> Option<File> {
    // A server does the same, but a `file://` URL would lead out of its folder.
    let mut plain = PathBuf::from("/");
    for part in Path::new(path).components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            Component::Normal(name) => plain.push(name),
            _ => {}
        }
    }
    let mut notes = Vec::new();
    let file = client.fetch_source(image.build_id.as_ref()?, plain.to_str()?, &mut notes);
    notes.iter().for_each(|note| log::warn!("{note}"));
    file
}
