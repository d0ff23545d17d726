//! What the names in a folder tell of its spools.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::interval::MAX_SPREAD_NS;
use crate::spool::Rotated;

#[derive(Clone)]
pub struct Listed {
    pub path: PathBuf,
    /// Its samples are within this, in nanoseconds since 1970.
    pub span: Range<u64>,
}

/// The rotated spools, the earliest first, and the others.
pub fn list(folder: &Path) -> io::Result<(VecDeque<Listed>, Vec<Listed>)> {
    let (mut named, mut others) = (Vec::new(), Vec::new());
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let is_file = || entry.file_type().is_ok_and(|it| it.is_file()) || path.is_file();
        if path.extension().is_some_and(|it| it == "spool") && is_file() {
            match Rotated::of(&path) {
                Some(name) => named.push((name, path)),
                None => others.push(Listed { path, span: 0..u64::MAX }),
            }
        }
    }
    others.sort_by(|one, other| one.path.cmp(&other.path));
    named.sort();
    let span = |index: usize| {
        let (own, nanoseconds) = (named[index].0, |it: u64| it.saturating_mul(1_000_000_000));
        // Where the spools of several hosts were copied together, a number says nothing.
        let with = |number: u64| {
            let first = named.partition_point(|(name, _)| name.number < number);
            named[first..].iter().map(|it| it.0).take_while(move |name| name.number == number)
        };
        let next = with(own.number + 1).next().filter(|next| next.unix_seconds >= own.unix_seconds);
        let next = next.filter(|next| with(own.number).chain(with(next.number)).nth(2).is_none());
        // A name's time is rounded down.
        let end = next.map_or(u64::MAX, |it| nanoseconds(it.unix_seconds + 1));
        nanoseconds(own.unix_seconds)..end.saturating_add(MAX_SPREAD_NS)
    };
    let spans: Vec<_> = (0..named.len()).map(span).collect();
    let mut rotated: Vec<_> =
        named.into_iter().zip(spans).map(|((_, path), span)| Listed { path, span }).collect();
    rotated.sort_by_key(|listed| listed.span.start);
    Ok((rotated.into(), others))
}
