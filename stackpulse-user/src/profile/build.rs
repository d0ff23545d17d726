//! Choosing one build of a program or a library.

use std::str::FromStr;

use crate::elf::Elf;
use crate::model::Image;
use crate::sys::root::open_regular;

/// Fewer digits would fit by chance.
const MIN_DIGITS: usize = 6;

/// The start of a build ID, in lower case.
#[derive(Clone, Debug)]
pub struct Build(String);

impl Build {
    pub fn is_that_of(&self, image: &Image) -> bool {
        image.build_id.as_ref().is_some_and(|id| id.to_string().starts_with(&self.0))
    }
}

/// From hex digits, or from the path of a file that has the ID.
impl FromStr for Build {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_ascii_lowercase();
        let digits = lower.strip_prefix("0x").unwrap_or(&lower);
        if digits.len() >= MIN_DIGITS && digits.bytes().all(|it| it.is_ascii_hexdigit()) {
            return Ok(Self(digits.into()));
        }
        let file = open_regular(text).map_err(|error| {
            format!("give {MIN_DIGITS} or more hex digits of an ID that `info` lists, or a program's path ({error})")
        })?;
        let id = Elf::open(file).map_err(|error| error.to_string())?.build_id.clone();
        id.map(|id| Self(id.to_string()))
            .ok_or("that file has no build ID; choose by --process".into())
    }
}
