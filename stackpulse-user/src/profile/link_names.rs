//! A program that is started through a link is known by the link's name, as Debian's `redis-server`
//! is, whose file is `redis-check-rdb`.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Image, Thread};

/// By the path of the executable. One that runs under several names, as `busybox` does, has `None`.
#[derive(Clone, Debug, Default)]
pub struct LinkNames(FxHashMap<Arc<str>, Option<Arc<str>>>);

impl LinkNames {
    pub(super) fn add(&mut self, threads: &[Thread]) {
        for Thread { executable, link, .. } in threads.iter().filter(|it| !it.link.is_empty()) {
            self.0.entry(executable.clone()).or_insert_with(|| Some(link.clone()));
        }
        for thread in threads {
            // A process's link is not known if it was gone too soon, but its name is.
            let differs = |link: &mut Arc<str>| !link.starts_with(&*thread.process);
            self.0.get_mut(&thread.executable).map(|link| link.take_if(differs));
        }
    }

    /// As it is shown.
    pub fn of<'a>(&'a self, image: &'a Image) -> &'a str {
        self.0.get(&image.path).and_then(Option::as_deref).unwrap_or_else(|| image.name())
    }
}
