//! A value for each node of a tree. Deep stacks have hundreds of nodes for each sample, so most
//! nodes have no value of their own, and take four bytes.

use std::ops::Index;

use super::measure::Total;

#[derive(Clone)]
pub struct Sparse<T> {
    /// For each node, an index into `values`. The first of those is the default.
    places: Vec<u32>,
    values: Vec<T>,
}

pub type Totals = Sparse<Total>;

impl<T: Default> Sparse<T> {
    /// Each of the `len` nodes has the default.
    pub fn new(len: usize) -> Self {
        Self { places: vec![0; len], values: vec![T::default()] }
    }

    pub fn set(&mut self, node: usize, value: T) {
        self.places[node] = self.values.len() as u32;
        self.values.push(value);
    }

    pub fn push(&mut self, value: T) {
        self.places.push(0);
        self.set(self.places.len() - 1, value);
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.places.iter().map(|&place| &self.values[place as usize])
    }
}

impl<T> Index<usize> for Sparse<T> {
    type Output = T;

    #[inline]
    fn index(&self, node: usize) -> &T {
        &self.values[self.places[node] as usize]
    }
}

impl Totals {
    /// Sums `parts` by their nodes, of which there are `len`.
    pub fn of(len: usize, parts: impl Iterator<Item = (u32, Total)>) -> Self {
        let mut totals = Self::new(len);
        for (node, part) in parts.filter(|it| it.1 != Total::default()) {
            match totals.places[node as usize] {
                0 => totals.set(node as usize, part),
                place => totals.values[place as usize] += part,
            }
        }
        totals
    }

    /// Adds one node's total to another's. A caller with nothing else shares its callee's value.
    #[inline]
    pub(super) fn carry(&mut self, from: usize, to: usize) {
        match (self.places[from], self.places[to]) {
            (0, _) => {}
            (place, 0) => self.places[to] = place,
            _ => self.set(to, [self[to], self[from]].into_iter().sum()),
        }
    }
}
