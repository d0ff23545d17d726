//! How far this process has come with its spools, for another thread to tell.

use std::sync::Mutex;

use crate::sys::sync::lock;

static CURRENT: Mutex<Progress> = Mutex::new(Progress { stage: Stage::Waiting, done: 0, total: 0 });

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    #[default]
    Waiting,
    Indexing,
    Reading,
}

/// In spools.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Progress {
    pub stage: Stage,
    pub done: usize,
    pub total: usize,
}

impl Progress {
    pub fn current() -> Self {
        *lock(&CURRENT)
    }

    pub(super) fn begin(stage: Stage, total: usize) {
        *lock(&CURRENT) = Self { stage, done: 0, total };
    }

    pub(super) fn advance(spools: usize) {
        let mut current = lock(&CURRENT);
        current.done = current.total.min(current.done + spools);
    }
}
