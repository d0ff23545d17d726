//! A set of numbers, such as those of spools.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// In order, and with a gap between any two.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Range<u64>>")]
pub struct Ranges(Vec<Range<u64>>);

impl Ranges {
    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }

    /// The range that `number` is in.
    pub fn around(&self, number: u64) -> Option<Range<u64>> {
        self.iter().find(|range| range.contains(&number))
    }

    pub fn contains(&self, number: u64) -> bool {
        self.around(number).is_some()
    }

    pub fn insert(&mut self, new: Range<u64>) {
        self.0.extend((!new.is_empty()).then_some(new));
        self.0.sort_by_key(|range| range.start);
        self.0.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
    }

    pub fn remove(&mut self, gone: Range<u64>) {
        let rest =
            |it: Range<u64>| [it.start..it.end.min(gone.start), it.start.max(gone.end)..it.end];
        if !gone.is_empty() {
            self.0 = self.iter().flat_map(rest).filter(|range| !range.is_empty()).collect();
        }
    }
}

impl From<Vec<Range<u64>>> for Ranges {
    fn from(ranges: Vec<Range<u64>>) -> Self {
        let mut set = Self::default();
        ranges.into_iter().for_each(|range| set.insert(range));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_set_of_bits() {
        let (mut rng, mut set, mut bits) =
            (fastrand::Rng::with_seed(16), Ranges::default(), [false; 24]);
        for _ in 0..2000 {
            let (range, is_added) = (rng.u64(..24)..rng.u64(..24), rng.bool());
            range.clone().for_each(|number| bits[number as usize] = is_added);
            if is_added {
                set.insert(range)
            } else {
                set.remove(range)
            }
            assert_eq!(std::array::from_fn(|number| set.contains(number as u64)), bits);
            assert!(set.0.is_sorted_by(|one, next| one.end < next.start), "{set:?}");
        }
    }
}
