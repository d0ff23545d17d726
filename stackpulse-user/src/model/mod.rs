//! The vocabulary of a recording. Plain data: nothing here touches the system.

mod address;
mod batch;
mod event;
mod frame;
mod header;
mod ids;
mod sample;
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
pub use header::{Arch, Header, Mode};
pub use ids::{FrameId, ImageId, StackId, ThreadId};
pub use sample::{Loss, LossReason, Sample, StackNode, State, Thread};
pub use summary::Summary;
pub use tables::Tables;
pub use text::{printable, until_nul};
pub use times::{Occasion, Times, Wait};

/// Defines an enum whose variants have a stable number, for the spool, and a stable name, for JSON.
macro_rules! coded_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $code:literal, $label:literal;)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$about])* $variant = $code,)+
        }

        impl $name {
            pub(crate) fn from_code(code: u64) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)+
                    _ => None,
                }
            }

            /// The name that JSON output uses.
            #[allow(dead_code, reason = "not every enum appears there")]
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $label,)+
                }
            }
        }
    };
}
use coded_enum;
