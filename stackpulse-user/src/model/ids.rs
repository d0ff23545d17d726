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
