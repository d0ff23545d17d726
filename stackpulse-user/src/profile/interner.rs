//! Dense numbers for distinct values.

use std::hash::{BuildHasher, Hash};
use std::ops::Deref;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// Numbers values from 0, in the order in which they first come. It dereferences to the values.
#[derive(Clone)]
pub struct Interner<T> {
    /// The hash and the number of each value. A map would hold the values a second time.
    ids: HashTable<(u32, u32)>,
    values: Vec<T>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { ids: HashTable::new(), values: Vec::new() }
    }
}

/// The table uses both ends of a 64-bit hash.
#[inline]
fn wide(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<T: Eq + Hash> Interner<T> {
    #[inline]
    pub fn intern(&mut self, value: T) -> u32 {
        let hash = FxBuildHasher.hash_one(&value) as u32;
        let is_same =
            |&(other, id): &(u32, u32)| other == hash && self.values[id as usize] == value;
        let entry = self.ids.entry(wide(hash), is_same, |&(hash, _)| wide(hash));
        let entry = entry.or_insert_with(|| {
            self.values.push(value);
            (hash, self.values.len() as u32 - 1)
        });
        entry.get().1
    }

    pub fn find(&self, value: &T) -> Option<u32> {
        let hash = wide(FxBuildHasher.hash_one(value) as u32);
        self.ids.find(hash, |&(_, id)| self.values[id as usize] == *value).map(|it| it.1)
    }

    pub fn into_vec(self) -> Vec<T> {
        self.values
    }
}

impl<T> Deref for Interner<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values
    }
}
