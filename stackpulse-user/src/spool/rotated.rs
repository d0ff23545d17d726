//! The names of rotated spools, from which a reader can tell which it needs without opening any.

use std::fmt;
use std::path::Path;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

const TIME: &str = "%Y%m%dT%H%M%SZ";

/// It displays as `stackpulse-00000042-20260314T031000Z.spool`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rotated {
    /// Only grows, whatever the wall clock does. A spool ends by the start of the one with the next
    /// number; after a restart or a step of the clock, a number is left out.
    pub number: u64,
    /// The start, rounded down.
    pub unix_seconds: u64,
}

impl Rotated {
    /// `None` unless the file has exactly such a name.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let (number, time) =
            name.strip_prefix("stackpulse-")?.strip_suffix(".spool")?.split_once('-')?;
        let time = TimeZone::UTC.to_timestamp(DateTime::strptime(TIME, time).ok()?).ok()?;
        let number = number.parse().ok().filter(|&number| number < 1 << 62)?;
        let found = Self { number, unix_seconds: time.as_second().try_into().ok()? };
        (found.to_string() == name).then_some(found)
    }
}

impl fmt::Display for Rotated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = Timestamp::from_second(self.unix_seconds as i64).unwrap_or_default();
        write!(f, "stackpulse-{:08}-{}.spool", self.number, time.strftime(TIME))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_names_are_ours() {
        let (name, number) = ("stackpulse-00000042-20260314T030000Z.spool", 42);
        assert_eq!(
            Rotated::of(name.as_ref()),
            Some(Rotated { number, unix_seconds: 1_773_457_200 })
        );
        for (old, new) in
            [("00000042", "42"), ("-0", "-+"), ("Z", "Z copy"), ("03", "13"), ("st", "")]
        {
            assert_eq!(Rotated::of(name.replacen(old, new, 1).as_ref()), None, "{new}");
        }
    }
}
