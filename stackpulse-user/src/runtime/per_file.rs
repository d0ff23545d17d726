//! What was learned from a file, for all the processes that map it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use crate::symbolize::CodeFile;

/// By the file's address, which the weak reference keeps from being used again.
type Entries<T> = FxHashMap<usize, (Weak<CodeFile>, T)>;

/// Clones share their entries. An entry lasts about as long as its file.
#[derive(Clone)]
pub struct PerFile<T>(Rc<RefCell<Entries<T>>>);

impl<T> Default for PerFile<T> {
    fn default() -> Self {
        Self(Rc::default())
    }
}

impl<T: Clone> PerFile<T> {
    pub fn get(&self, file: &Arc<CodeFile>, learn: impl FnOnce() -> T) -> T {
        let mut entries = self.0.borrow_mut();
        if entries.len() == entries.capacity() {
            entries.retain(|_, (file, _)| file.strong_count() > 0);
        }
        let entry = entries.entry(Arc::as_ptr(file) as usize);
        entry.or_insert_with(|| (Arc::downgrade(file), learn())).1.clone()
    }
}
