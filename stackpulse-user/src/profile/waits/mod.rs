//! Waits one by one: how long they were, which locks they were for, and who caused them.
//! `docs/locks.md` has the rules.

mod blame;
mod deadlock;
mod distribution;
mod holders;
mod intervals;
mod kind;
mod late_wakers;
mod locks;
mod refill;
mod releases;
mod site;
mod wakers;

pub use blame::{Blame, Charge};
pub use deadlock::Deadlock;
pub use distribution::Distribution;
pub(super) use intervals::{Gatherer, Piece};
pub use intervals::{Interval, Intervals};
pub use kind::Primitive;
pub(super) use late_wakers::LateWakers;
pub use locks::{Lock, Locks};
pub use releases::{Releases, Turn};
pub use site::{OwnLine, OwnLines};
