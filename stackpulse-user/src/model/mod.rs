//! The vocabulary of a recording. Plain data: nothing here touches the system.

mod address;
mod batch;
mod call;
mod change;
mod coded;
mod event;
mod frame;
mod gil;
mod header;
mod ids;
mod label;
mod language;
pub mod lock;
mod page_numbers;
mod sample;
mod span;
mod stream;
mod summary;
mod tables;
pub mod task;
mod text;
mod times;
mod wake;

pub use address::{ElfAddress, FileOffset, LoadBias, RuntimeAddress};
pub use batch::Batch;
pub use call::{CALL_LABEL, CallEvent, Runner};
pub use change::{Change, Inventory};
pub use event::{
    Abi, Consumer, Detail, Event, FileId, Leaf, REGISTERS, RawSample, Region, Span, StackUse,
    UserContext, UserStack,
};
pub use frame::{BuildId, Frame, FrameKind, Image, Naming, Symbol, Truncation};
pub use gil::Gil;
pub use header::{Arch, Header, RecordingId};
pub use ids::{FrameId, ImageId, LabelSetId, LinkId, StackId, StreamId, ThreadId};
pub use label::LabelSet;
pub use language::{Language, Tier};
pub use page_numbers::PageNumbers;
pub use sample::{
    Link, LinkRole, Loss, LossReason, PeriodChange, Sample, StackNode, State, Thread,
};
pub use span::SpanIds;
pub use stream::{Mode, Stream};
pub use summary::Summary;
pub use tables::Tables;
pub use text::{printable, until_nul};
pub use times::{Occasion, Times, Wait};
pub use wake::{Futex, Release, Wake, WakeCause};
