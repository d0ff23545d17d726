//! How many objects each row of a ranking by bytes has.

use rustc_hash::FxHashMap;

use super::by::By;
use super::rows::{Name, Places, rows};
use crate::profile::{Entry, Profile, Total};

pub struct Objects(FxHashMap<Vec<Name>, [u64; 2]>);

impl Objects {
    /// `None` unless the stream counts them.
    pub fn new(profile: &Profile, by: &By) -> Option<Self> {
        profile.measure.has_objects().then(|| {
            let counted =
                |it: &Entry| Entry { total: Total { weight: it.count, ..it.total }, ..*it };
            let entries: Vec<_> = profile.entries.iter().map(counted).collect();
            let rows = rows(&profile.part(&entries, Clone::clone), by, Places::All).into_iter();
            Self(rows.map(|row| (row.key, [row.own.weight, row.total.weight])).collect())
        })
    }

    /// The row's own, and those with its callees'.
    pub fn of(&self, names: &[Name]) -> [u64; 2] {
        self.0.get(names).copied().unwrap_or_default()
    }
}
