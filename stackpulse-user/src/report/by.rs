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
    Thread,
    Process,
    Cgroup,
    Container,
    State,
    /// The value of this key, as `--where` finds it.
    Label(String),
}

const LABEL_PREFIX: &str = "label:";
static PLAIN: [By; 10] = [
    By::Function,
    By::Line,
    By::File,
    By::Library,
    By::Address,
    By::Thread,
    By::Process,
    By::Cgroup,
    By::Container,
    By::State,
];

impl By {
    /// What can be parsed, for help and messages.
    pub fn spellings() -> impl Iterator<Item = &'static str> {
        PLAIN.iter().map(|by| by.words()[0]).chain(["label:KEY"])
    }

    /// The filter to load a profile with. Interpreted code runs in the interpreter's library, so a
    /// ranking of libraries needs that library's frames.
    pub fn adapt(&self, filter: Filter) -> Filter {
        let is_native = *self == Self::Library && filter.frames != Frames::Interpreted;
        Filter { frames: if is_native { Frames::Native } else { filter.frames }, ..filter }
    }

    /// Its name, and the titles of a row's name and of its place.
    pub(super) fn words(&self) -> [&str; 3] {
        match self {
            Self::Function => ["function", "Function", "Library"],
            Self::Line => ["line", "Line", "Function"],
            Self::File => ["file", "File", "Library"],
            Self::Library => ["library", "Library", "Path"],
            Self::Address => ["address", "Address", "Library"],
            Self::Thread => ["thread", "Thread", "PID/TID"],
            Self::Process => ["process", "Process", "PID"],
            Self::Cgroup => ["cgroup", "Cgroup", ""],
            Self::Container => ["container", "Container", ""],
            Self::State => ["state", "State", ""],
            Self::Label(key) => [key, key, ""],
        }
    }
}

impl fmt::Display for By {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = if matches!(self, Self::Label(_)) { LABEL_PREFIX } else { "" };
        write!(f, "{prefix}{}", self.words()[0])
    }
}

#[derive(Debug, thiserror::Error)]
#[error("write one of {}", listed(By::spellings()))]
pub struct UnknownBy;

impl FromStr for By {
    type Err = UnknownBy;

    fn from_str(text: &str) -> Result<Self, UnknownBy> {
        match text.strip_prefix(LABEL_PREFIX) {
            Some("") => Err(UnknownBy),
            Some(key) => Ok(Self::Label(key.into())),
            None => PLAIN.iter().find(|by| by.words()[0] == text).cloned().ok_or(UnknownBy),
        }
    }
}
