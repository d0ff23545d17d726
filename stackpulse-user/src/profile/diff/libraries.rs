//! Which library of one side is which of the other, though a deploy may move or rename them.

use rustc_hash::FxHashSet;

use crate::model::Image;
use crate::profile::tables::Profile;

/// The files' names, and their [`stem`]s, that both sides have.
pub struct Libraries<'a> {
    shared: FxHashSet<&'a str>,
    /// Whether each side has a file that the other lacks, so that one may have been renamed.
    has_renamed: bool,
}

impl<'a> Libraries<'a> {
    pub fn new(sides: &[Vec<&'a Profile>; 2]) -> Self {
        let mut names: [FxHashSet<&str>; 2] = sides
            .each_ref()
            .map(|side| side.iter().flat_map(|profile| &profile.images).map(Image::name).collect());
        let mut shared = FxHashSet::default();
        for _ in 0..2 {
            shared.extend(names[0].intersection(&names[1]));
            let rest =
                |side: FxHashSet<&'a str>| side.difference(&shared).map(|it| stem(it)).collect();
            names = names.map(rest);
        }
        Self { shared, has_renamed: names.iter().all(|side| !side.is_empty()) }
    }

    /// What both sides call the file `name`. Those that may have been renamed share the empty name.
    pub fn common_name<'n>(&self, name: &'n str) -> &'n str {
        let shared = [name, stem(name)].into_iter().find(|it| self.shared.contains(it));
        shared.unwrap_or(if self.has_renamed { "" } else { name })
    }
}

/// A file's name up to its version or hash: `libssl` of `libssl.so.3`, and `libstd` of `libstd-7c1a.so`.
fn stem(name: &str) -> &str {
    let name = name.split('.').next().unwrap_or(name);
    let is_version = |part: &str| {
        part.bytes().all(|it| it.is_ascii_hexdigit()) && part.bytes().any(|it| it.is_ascii_digit())
    };
    name.rsplit_once('-').filter(|(_, last)| is_version(last)).map_or(name, |(stem, _)| stem)
}
