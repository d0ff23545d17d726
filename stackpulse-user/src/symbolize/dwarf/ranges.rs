//! Values by address range.

/// Bounds the ranges of one index. Entries can share a list, so the file's size does not.
pub const MAX_RANGES: usize = 4 << 20;
/// How many ranges before the nearest one are tried, since a few may overlap.
const LOOK_BACK: usize = 32;

pub struct Ranges<T>(Vec<(gimli::Range, T)>);

impl<T> Ranges<T> {
    /// The linker leaves the ranges of code that it dropped at address 0 or 1.
    pub fn new(mut ranges: Vec<(gimli::Range, T)>) -> Self {
        ranges.retain(|(range, _)| 1 < range.begin && range.begin < range.end);
        ranges.sort_by_key(|(range, _)| range.begin);
        ranges.shrink_to_fit();
        Self(ranges)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    pub fn find(&self, address: u64) -> Option<&T> {
        let before = &self.0[..self.0.partition_point(|(range, _)| range.begin <= address)];
        before
            .iter()
            .rev()
            .take(LOOK_BACK)
            .find(|(range, _)| address < range.end)
            .map(|(_, value)| value)
    }
}
