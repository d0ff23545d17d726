//! Keys and values that tell samples apart beyond their thread and stack: an endpoint, a lock.

use std::collections::BTreeMap;
use std::sync::Arc;

/// Labels in the order of their keys, each key once. A clone is cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LabelSet(Arc<[(Arc<str>, Arc<str>)]>);

impl LabelSet {
    /// Stands for the values that a limit has left out.
    pub const OTHER: &str = "[other]";

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(own, _)| **own == *key).map(|(_, value)| &**value)
    }

    #[must_use]
    pub fn with(&self, key: &str, value: &str) -> Self {
        self.0.iter().cloned().chain([(key.into(), value.into())]).collect()
    }

    pub fn pairs(&self) -> &[(Arc<str>, Arc<str>)] {
        &self.0
    }
}

/// Of two labels with one key, the later stays.
impl<K: Into<Arc<str>>, V: Into<Arc<str>>> FromIterator<(K, V)> for LabelSet {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(labels: I) -> Self {
        let mut sorted = BTreeMap::new();
        sorted.extend(labels.into_iter().map(|(key, value)| (key.into(), value.into())));
        Self(sorted.into_iter().collect())
    }
}
