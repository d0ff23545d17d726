//! The vocabulary of a recording. Plain data: nothing here touches the system.

mod address;
mod batch;
mod coded;
mod event;
mod frame;
mod header;
mod ids;
mod label;
mod sample;
mod stream;
mod summary;
mod tables;
mod text;
mod times;

pub use address::{ElfAddress, FileOffset, LoadBias, RuntimeAddress};
pub use batch::Batch;
pub use event::{
    Abi, Consumer, Event, FileId, REGISTERS, RawSample, Region, Span, StackUse, UserContext,
    UserStack,
};
pub use frame::{BuildId, Frame, FrameKind, Image, Naming, Symbol, Truncation};
pub use header::{Arch, Header, RecordingId};
pub use ids::{FrameId, ImageId, LabelSetId, LinkId, StackId, StreamId, ThreadId};
pub use label::LabelSet;
pub use sample::{
    Link, LinkRole, Loss, LossReason, PeriodChange, Sample, StackNode, State, Thread,
};
pub use stream::{Mode, Stream};
pub use summary::Summary;
pub use tables::Tables;
pub use text::{printable, until_nul};
pub use times::{Occasion, Times, Wait};
