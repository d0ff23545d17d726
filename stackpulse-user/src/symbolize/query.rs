//! A request for the names of one frame.

use crate::model::{ElfAddress, FrameId};

/// A frame that needs names.
#[derive(Clone, Copy, Debug)]
pub struct Query {
    pub frame: FrameId,
    /// The kernel and its modules count as linked at 0, so there it is an offset.
    pub address: ElfAddress,
    pub is_return: bool,
    /// Where unwind tables say that the function starts.
    pub function: Option<ElfAddress>,
}

impl Query {
    /// An address within the instruction. A return address may lie in the next line or function.
    pub(super) fn instruction(&self) -> ElfAddress {
        self.address.instruction(self.is_return)
    }
}
