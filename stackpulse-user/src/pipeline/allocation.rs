//! Makes the code that asked for memory the leaf of an allocation's stack, as in other heap profilers.

use std::sync::Arc;

use super::program::Process;
use crate::model::{FrameId, Leaf, RawSample};
use crate::runtime::interface::Allocated;
use crate::sys::worker::Pending;

/// The label.
pub const CLASS: &str = "class";

/// `frames` are the sample's, from its leaf on. Returns the class of its object, if it has one.
pub fn strip_allocator(
    sample: &RawSample<'_>,
    process: &Process,
    frames: &mut Vec<FrameId>,
) -> Result<Option<Arc<str>>, Pending> {
    let (count, class) = match sample.detail.leaf {
        Leaf::Innermost => return Ok(None),
        Leaf::Caller(count) => (count.into(), None),
        Leaf::Allocating { class } => {
            // A sample that waits starts again from its kernel frames, of which these have none.
            let found = process.state.runtimes.allocated(class, sample.time_ns);
            let found = found.inspect_err(|Pending| frames.clear())?;
            found.map_or((0, None), |Allocated { own_frames, class }| (own_frames, class))
        }
    };
    frames.drain(..count.min(frames.len()));
    Ok(class)
}
