//! Self time and total time, by either of which rows are sorted.

use std::cmp::Reverse;

use crate::profile::{Row, Total};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    /// The function itself.
    Own,
    /// The function and all that it calls.
    Total,
}

impl Column {
    pub fn of<K>(self, row: &Row<K>) -> Total {
        match self {
            Self::Own => row.own,
            Self::Total => row.total,
        }
    }

    /// Puts the heaviest rows first. Ties keep their order.
    pub fn sort<K>(self, rows: &mut [Row<K>]) {
        rows.sort_by_key(|row| Reverse(self.of(row).weight));
    }
}
