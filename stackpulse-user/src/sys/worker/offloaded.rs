//! State that moves to a worker for each call that may block.

use super::caller::Caller;
use super::pool::Lane;
use super::task::{Task, Unready};

/// While a worker has the value, its owner has none, and so needs no lock that could block it.
pub struct Offloaded<T> {
    caller: Caller,
    lane: Lane,
    value: Option<Box<T>>,
    task: Option<Task<Box<T>>>,
}

impl<T: Send + 'static> Offloaded<T> {
    pub fn new(value: T, caller: Caller, lane: Lane) -> Self {
        Self { caller, lane, value: Some(Box::new(value)), task: None }
    }

    /// The value, unless a worker still has it.
    #[inline]
    pub fn get(&mut self) -> Result<&mut T, Unready> {
        if self.value.is_none() {
            self.value = Caller::collect(&mut self.task)?;
        }
        self.value.as_deref_mut().ok_or(Unready::Stalled)
    }

    /// Has a worker change the value. `job` is dropped if an earlier one is still at work.
    pub fn run(&mut self, job: impl FnOnce(&mut T) + Send + 'static) -> Result<&mut T, Unready> {
        self.get()?;
        let mut value = self.value.take().ok_or(Unready::Stalled)?;
        let changed = self.caller.call(&mut self.task, self.lane, move || {
            job(&mut value);
            value
        })?;
        Ok(self.value.insert(changed))
    }
}
