//! What a filter is given: a name as a report prints it, or else a part of one, or a regex.

use std::sync::{Arc, Mutex, MutexGuard};

use regex::Regex;

use super::code::Kind;
use super::short::shorten;
use super::tables::Profile;
use crate::model::printable;
use crate::sys::sync::lock;

/// The ways to read a pattern, the best first. Only the best that matches anything counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reading {
    Name,
    /// A library, a source file or a line of one.
    Place,
    /// Such as `operator[]`, or a name as a flame graph shortens it.
    NamePart,
    NameRegex,
    PlaceRegex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scope {
    Anything,
    File,
    Library,
}

/// A frame, or anything that has a name. What it lacks is empty.
#[derive(Clone, Copy, Default)]
pub(super) struct Subject<'a> {
    pub name: &'a str,
    pub offset: Option<u32>,
    pub file: &'a str,
    pub line: u32,
    pub library: &'a str,
    pub library_path: &'a str,
}

impl<'a> Subject<'a> {
    pub fn named(name: &'a str) -> Self {
        Self { name, ..Self::default() }
    }
}

/// Clones share what they have seen, so that a pattern means the same in every recording and stream,
/// and on both sides of a comparison.
#[derive(Clone, Debug)]
pub struct Pattern {
    typed: String,
    scope: Scope,
    /// Without the prefix that gave the scope.
    text: String,
    regex: Option<Regex>,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Debug, Default)]
struct Seen {
    best: Option<Reading>,
    has_selected: bool,
    revisions: u32,
}

impl From<&str> for Pattern {
    fn from(typed: &str) -> Self {
        let after =
            |prefix| typed.strip_prefix(prefix).filter(|rest: &&str| !rest.starts_with(':'));
        let (scope, text) = (after("file:").map(|rest| (Scope::File, rest)))
            .or_else(|| after("lib:").map(|rest| (Scope::Library, rest)))
            .unwrap_or((Scope::Anything, typed));
        // As a regex, `[sleeping]` or `[kernel]` would match nearly every name.
        let word = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let is_bracketed = word.is_some_and(|word| {
            word.split(['-', '.', '_']).all(|part| part.chars().all(char::is_alphanumeric))
                && word.chars().take(2).all(|c| c.is_ascii_lowercase())
        });
        let regex = Regex::new(text).ok().filter(|_| !is_bracketed);
        Self { typed: typed.into(), scope, text: text.into(), regex, seen: Arc::default() }
    }
}

/// Whether `typed` is `name` as a table, or a folded line, prints it.
pub fn is_spelling_of(typed: &str, name: &str) -> bool {
    let typed = typed.strip_suffix("_[k]").unwrap_or(typed);
    typed == name || (typed.contains('?') && typed == printable(name))
}

impl Pattern {
    fn seen(&self) -> MutexGuard<'_, Seen> {
        lock(&self.seen)
    }

    fn fits(&self, reading: Reading, subject: &Subject<'_>) -> bool {
        let found = |text: &str| self.regex.as_ref().is_some_and(|it| it.is_match(text));
        let in_path = |path: &str| path.contains(&self.text) || found(path);
        let has_file = self.scope != Scope::Library && !subject.file.is_empty();
        let has_library = self.scope != Scope::File && !subject.library.is_empty();
        let libraries = [subject.library, subject.library_path];
        match reading {
            Reading::Name | Reading::NamePart | Reading::NameRegex
                if self.scope != Scope::Anything =>
            {
                false
            }
            Reading::Name => is_spelling_of(&self.text, subject.name) || self.is_address(subject),
            Reading::NamePart => self.is_part_of(subject.name),
            Reading::NameRegex => found(subject.name),
            Reading::Place => {
                has_file && self.is_source(subject)
                    || has_library && libraries.contains(&&*self.text)
            }
            Reading::PlaceRegex => {
                has_file && in_path(subject.file)
                    || has_library && libraries.into_iter().any(in_path)
            }
        }
    }

    /// Signs alone, such as `.`, are a regex.
    fn is_part_of(&self, name: &str) -> bool {
        let is_short =
            || self.text.contains("::") && shorten(name).is_some_and(|it| it == self.text);
        self.text.contains(char::is_alphanumeric) && (name.contains(&self.text) || is_short())
    }

    /// `function+0xOFFSET`.
    fn is_address(&self, subject: &Subject<'_>) -> bool {
        self.text.rsplit_once("+0x").is_some_and(|(name, offset)| {
            is_spelling_of(name, subject.name)
                && u32::from_str_radix(offset, 16).is_ok_and(|it| Some(it) == subject.offset)
        })
    }

    /// The last components of a path, and perhaps `:LINE`.
    fn is_source(&self, subject: &Subject<'_>) -> bool {
        let with_line = self.text.rsplit_once(':').filter(|(_, it)| it.parse() == Ok(subject.line));
        let path = with_line.map_or(&*self.text, |(path, _)| path);
        subject.file.strip_suffix(path).is_some_and(|it| it.is_empty() || it.ends_with('/'))
    }

    /// Must be called for all subjects of a recording before [`Self::selects`] is for any.
    pub(super) fn observe(&self, subject: &Subject<'_>) {
        let mut seen = self.seen();
        let readings = [
            Reading::Name,
            Reading::Place,
            Reading::NamePart,
            Reading::NameRegex,
            Reading::PlaceRegex,
        ];
        let mut better = readings.into_iter().take_while(|&it| Some(it) != seen.best);
        if let Some(reading) = better.find(|&it| self.fits(it, subject)) {
            seen.best = Some(reading);
            seen.revisions += u32::from(seen.has_selected);
        }
    }

    pub(super) fn selects(&self, subject: &Subject<'_>) -> bool {
        let mut seen = self.seen();
        let fits = seen.best.is_some_and(|best| self.fits(best, subject));
        seen.has_selected |= fits;
        fits
    }

    /// Those of `items` that this selects by their names.
    pub fn among<'a, T>(
        &self,
        items: impl Iterator<Item = &'a T>,
        name: fn(&T) -> &str,
    ) -> Vec<&'a T> {
        let mut items: Vec<_> =
            items.inspect(|it| self.observe(&Subject::named(name(it)))).collect();
        items.retain(|it| self.selects(&Subject::named(name(it))));
        items
    }

    /// For each function of `profile`, whether it has a frame that this selects.
    pub fn functions_in(&self, profile: &Profile) -> Vec<bool> {
        let lines =
            profile.locations.iter().flat_map(|it| it.lines.iter().map(move |line| (it, line)));
        let code = lines.filter(|(_, line)| profile.function(line).kind != Kind::Marker);
        let subjects = code.map(|(location, line)| {
            let function = profile.function(line);
            let subject = Subject {
                name: &function.name,
                offset: location.offset,
                file: line.file.as_deref().unwrap_or_default(),
                line: line.number,
                library: profile.library(function),
                library_path: function.image.map_or("", |it| &profile.images[it as usize].path),
            };
            (line.function, subject)
        });
        subjects.clone().for_each(|(_, subject)| self.observe(&subject));
        let mut selected = vec![false; profile.functions.len()];
        subjects.for_each(|(id, subject)| selected[id as usize] |= self.selects(&subject));
        selected
    }

    /// For a path that stands for those below it too, so that a regex counts beside an exact name.
    pub(super) fn occurs_in(&self, path: &str) -> bool {
        path.contains(&self.text) || self.fits(Reading::NameRegex, &Subject::named(path))
    }

    /// A marker is no code, so only its own name selects it.
    pub(super) fn selects_marker(&self, name: &str) -> bool {
        let is_named =
            self.typed.strip_prefix('[').and_then(|it| it.strip_suffix(']')) == Some(name);
        if is_named {
            self.seen().best = Some(Reading::Name);
        }
        is_named
    }

    /// How often a better reading has outdated what was selected until then.
    pub(super) fn revisions(&self) -> u32 {
        self.seen().revisions
    }

    /// A sentence, if no subject has matched.
    pub(super) fn complaint(&self, option: &str, subjects: &str) -> Option<String> {
        let is_invalid = || Regex::new(&self.text).is_err();
        self.seen().best.is_none().then(|| {
            let invalid = if is_invalid() { ", and is not a valid regex" } else { "" };
            format!("{option} '{}' matches no {subjects}{invalid}", self.typed)
        })
    }
}
