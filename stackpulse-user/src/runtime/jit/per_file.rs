//! What was learned from a file when it was first needed, for all the processes that map it.

use std::sync::{Arc, Mutex, Weak};

use rustc_hash::FxHashMap;

use crate::symbolize::CodeFile;
use crate::sys::sync::lock;

/// By the file's address, which the weak reference keeps from being used again.
type Entries<T> = FxHashMap<usize, (Weak<CodeFile>, T)>;

/// Clones share their entries. An entry lasts about as long as its file.
#[derive(Clone, Default)]
pub struct PerFile<T>(Arc<Mutex<Entries<T>>>);

impl<T: Clone> PerFile<T> {
    /// `learn` may block, so it runs without the lock.
    pub fn get(&self, file: &Arc<CodeFile>, learn: impl FnOnce() -> T) -> T {
        let key = Arc::as_ptr(file) as usize;
        if let Some((_, known)) = lock(&self.0).get(&key) {
            return known.clone();
        }
        let (learned, mut entries) = (learn(), lock(&self.0));
        if entries.len() == entries.capacity() {
            entries.retain(|_, (file, _)| file.strong_count() > 0);
        }
        entries.insert(key, (Arc::downgrade(file), learned.clone()));
        learned
    }
}
