//! What tells a box from its siblings.

use rustc_hash::FxHashSet;

use super::subject::Flame;
use crate::model::State;
use crate::profile::{Function, Kind, Profile};

/// A function, as a row of `report` has it: the same whether it is inlined or not.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Label<'a> {
    pub name: &'a str,
    kind: Kind,
    /// In a comparison, as both sides call it, so that two builds line up.
    library: &'a str,
    /// Whether it is named as the marker that ends a waiting thread's stack, or that of its waker.
    is_wait: bool,
}

impl Label<'_> {
    /// The name of its colour.
    pub fn paint(&self) -> &'static str {
        match self.kind {
            Kind::Marker if self.is_wait => "wait",
            Kind::Unknown(_) => Kind::Native.name(),
            kind => kind.name(),
        }
    }
}

impl<'a> Flame<'a> {
    /// The label of each function of one of the profiles.
    pub(super) fn labels(&self, profile: &'a Profile) -> Vec<Label<'a>> {
        let common_name = |name| self.comparison.map_or(name, |it| it.libraries.common_name(name));
        let states: FxHashSet<State> = profile.entries.iter().map(|it| it.context.state).collect();
        let states: FxHashSet<_> = states.iter().map(|it| format!("[{}]", it.name())).collect();
        let labels = profile.functions.iter().map(|function| Label {
            name: &function.name,
            kind: function.kind,
            library: common_name(profile.library(function)),
            is_wait: states.contains(&*function.name)
                || function.name.starts_with(Function::WAKER_PREFIX),
        });
        labels.collect()
    }
}
