//! The executable part of an address space.

use std::ops::Range;

use crate::model::RuntimeAddress;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping<T> {
    pub start: RuntimeAddress,
    pub end: RuntimeAddress,
    /// Samples from before this time must not use it.
    pub since_ns: u64,
    /// It must not depend on `start`, which changes when the mapping is split.
    pub content: T,
}

/// Sorted, and without overlaps.
#[derive(Clone, Debug)]
pub struct Mappings<T>(Vec<Mapping<T>>);

impl<T> Default for Mappings<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone + PartialEq> Mappings<T> {
    /// The kernel reports no unmapping, so a new mapping takes its range from whatever was there.
    pub fn insert(&mut self, mut new: Mapping<T>) {
        if new.start >= new.end {
            return;
        }
        let first = self.0.partition_point(|old| old.end < new.start);
        let touched = first..self.0.partition_point(|old| old.start <= new.end);
        let ends = &self.0[touched.clone()];
        let mut before = ends
            .first()
            .filter(|old| old.start < new.start)
            .map(|old| Mapping { end: new.start, ..old.clone() });
        let mut after = ends
            .last()
            .filter(|old| old.end > new.end)
            .map(|old| Mapping { start: new.end, ..old.clone() });
        // A JIT changes the protection of its pages all the time. Joining keeps the list short.
        let (content, since_ns) = (&new.content, new.since_ns);
        let joins = |old: &mut Mapping<T>| old.content == *content && old.since_ns == since_ns;
        new.start = before.take_if(joins).map_or(new.start, |old| old.start);
        new.end = after.take_if(joins).map_or(new.end, |old| old.end);
        self.0.splice(touched, before.into_iter().chain([new]).chain(after));
    }

    pub fn find(&self, address: RuntimeAddress) -> Option<&Mapping<T>> {
        self.0
            .get(self.0.partition_point(|mapping| mapping.end <= address))
            .filter(|mapping| mapping.start <= address)
    }

    /// The parts of mappings that lie in `range`.
    pub fn within(&self, range: Range<RuntimeAddress>) -> impl Iterator<Item = Mapping<T>> {
        let later = &self.0[self.0.partition_point(|mapping| mapping.end <= range.start)..];
        later.iter().take_while(move |mapping| mapping.start < range.end).map(move |mapping| {
            let (start, end) = (mapping.start.max(range.start), mapping.end.min(range.end));
            Mapping { start, end, ..mapping.clone() }
        })
    }

    pub fn contents(&self) -> impl Iterator<Item = &T> + Clone {
        self.0.iter().map(|mapping| &mapping.content)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mapping<T>> {
        self.0.iter()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_mapping_owns_each_address() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut mappings, mut owners) = (Mappings::default(), [None; 40]);
            for _ in 0..20 {
                let (start, content) = (rng.usize(..30), rng.u8(..3));
                let end = start + rng.usize(..10);
                mappings.insert(Mapping {
                    start: RuntimeAddress(start as u64),
                    end: RuntimeAddress(end as u64),
                    since_ns: 0,
                    content,
                });
                owners[start..end].fill(Some(content));
                assert_eq!(
                    std::array::from_fn(|at| mappings
                        .find(RuntimeAddress(at as u64))
                        .map(|found| found.content)),
                    owners
                );
                assert_eq!(
                    mappings.len(),
                    owners.chunk_by(|a, b| a == b).filter(|run| run[0].is_some()).count()
                );
            }
        }
    }
}
