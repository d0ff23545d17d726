//! Indices into a recording's tables. Each counts from 0, in the order of definition.

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

id!(
    /// An [`Image`](super::Image).
    ImageId
);
id!(
    /// A [`Frame`](super::Frame).
    FrameId
);
id!(
    /// The innermost [`StackNode`](super::StackNode) of a stack.
    StackId
);
id!(
    /// A [`Thread`](super::Thread).
    ThreadId
);

/// An id that most samples lack. In an `Option` it takes no more room than alone.
macro_rules! optional_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(std::num::NonZeroU32);

        impl $name {
            pub fn new(index: u32) -> Self {
                Self(std::num::NonZeroU32::MIN.saturating_add(index))
            }

            pub fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    };
}

optional_id!(
    /// A [`LabelSet`](super::LabelSet).
    LabelSetId
);
optional_id!(
    /// A [`Link`](super::Link).
    LinkId
);

/// One of the header's [`Stream`](super::Stream)s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StreamId(pub u16);

impl StreamId {
    pub const FIRST: Self = Self(0);

    pub fn index(self) -> usize {
        self.0.into()
    }
}
