//! What a ranking groups samples by.

use std::fmt;
use std::str::FromStr;

use crate::profile::{Filter, Frames, listed};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum By {
    Function,
    Line,
    File,
    Library,
    Address,
    /// How a runtime ran the function.
    Tier,
    /// The innermost line of the program's own code.
    Site,
    Thread,
    Process,
    /// All processes of one name.
    Program,
    /// Their command lines.
    Command,
    Cgroup,
    Container,
    State,
    /// The value of this key, as `--where` finds it.
    Label(String),
    /// Each combination of two or more of the others.
    Several(Vec<By>),
}

const LABEL_PREFIX: &str = "label:";
static PLAIN: [By; 14] = [
    By::Function,
    By::Line,
    By::File,
    By::Library,
    By::Address,
    By::Tier,
    By::Site,
    By::Thread,
    By::Process,
    By::Program,
    By::Command,
    By::Cgroup,
    By::Container,
    By::State,
];

/// The names that `perf report --sort` has for them.
const PERF_NAMES: [(&str, By); 7] = [
    ("sym", By::Function),
    ("symbol", By::Function),
    ("srcline", By::Line),
    ("dso", By::Library),
    ("comm", By::Program),
    ("pid", By::Process),
    ("tid", By::Thread),
];

impl By {
    pub fn keys(&self) -> &[Self] {
        if let Self::Several(keys) = self { keys } else { std::slice::from_ref(self) }
    }

    /// Whether each frame has a value, and not just each sample.
    pub(super) fn is_of_frames(&self) -> bool {
        matches!(
            self,
            Self::Function | Self::Line | Self::File | Self::Library | Self::Address | Self::Tier
        )
    }

    /// What can be parsed, for help and messages.
    pub fn spellings() -> impl Iterator<Item = &'static str> {
        PLAIN.iter().map(|by| by.words()[0]).chain(["label:KEY"])
    }

    /// The filter to load a profile with. Interpreted code runs in the interpreter's library, so a
    /// ranking of libraries needs that library's frames.
    pub fn adapt(&self, filter: Filter) -> Filter {
        let of_code = self.keys().iter().filter(|it| it.is_of_frames() || **it == Self::Site);
        let is_native = of_code.eq([&Self::Library]) && filter.frames != Frames::Interpreted;
        Filter { frames: if is_native { Frames::Native } else { filter.frames }, ..filter }
    }

    /// Its name, and the titles of a row's name and of its place.
    pub fn words(&self) -> [&str; 3] {
        match self {
            Self::Function => ["function", "Function", "Library"],
            Self::Line => ["line", "Line", "Function"],
            Self::File => ["file", "File", "Library"],
            Self::Library => ["library", "Library", "Path"],
            Self::Address => ["address", "Address", "Library"],
            Self::Tier => ["tier", "Tier", ""],
            Self::Site => ["site", "Line", "Function"],
            Self::Thread => ["thread", "Thread", "PID/TID"],
            Self::Process => ["process", "Process", "PID"],
            Self::Program => ["program", "Program", "Processes"],
            Self::Command => ["command", "Command", ""],
            Self::Cgroup => ["cgroup", "Cgroup", ""],
            Self::Container => ["container", "Container", ""],
            Self::State => ["state", "State", ""],
            Self::Label(key) => [key, key, ""],
            Self::Several(_) => ["row", "Row", ""],
        }
    }
}

impl fmt::Display for By {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, key) in self.keys().iter().enumerate() {
            let comma = if index > 0 { "," } else { "" };
            let prefix = if matches!(key, Self::Label(_)) { LABEL_PREFIX } else { "" };
            write!(f, "{comma}{prefix}{}", key.words()[0])?;
        }
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("write one of {}, or several with commas between them", listed(By::spellings()))]
pub struct UnknownBy;

impl FromStr for By {
    type Err = UnknownBy;

    fn from_str(text: &str) -> Result<Self, UnknownBy> {
        let mut keys = Vec::new();
        for word in text.split(',').map(str::trim) {
            let plain = PLAIN.iter().map(|by| (by.words()[0], by.clone()));
            let key = match word.strip_prefix(LABEL_PREFIX) {
                Some("") => None,
                Some(key) => Some(Self::Label(key.into())),
                None => plain
                    .chain(PERF_NAMES)
                    .find(|it| it.0.eq_ignore_ascii_case(word))
                    .map(|it| it.1),
            };
            let key = key.ok_or(UnknownBy)?;
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        Ok(if keys.len() == 1 { keys.swap_remove(0) } else { Self::Several(keys) })
    }
}
