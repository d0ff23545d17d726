//! The load over time, with its gaps and its spikes.

mod levels;
mod periods;
mod spikes;
mod view;

pub use levels::Levels;
pub use view::OverTime;
