//! The string table of a pprof or OTLP profile.

use crate::model::printable;
use crate::profile::Interner;

/// The empty string is number 0. Texts are made printable, since `pprof` prints them as they are.
pub struct Strings(Interner<String>);

impl Strings {
    pub fn new() -> Self {
        let mut strings = Self(Interner::default());
        strings.add("");
        strings
    }

    pub fn add(&mut self, text: &str) -> u32 {
        self.0.intern(printable(text).into_owned())
    }

    pub fn into_vec(self) -> Vec<String> {
        self.0.into_vec()
    }
}
