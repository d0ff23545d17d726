//! Functions, and places in them.

use std::sync::Arc;

use crate::model::{FrameKind, Tier};

/// What a view needs to know about a function's origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Native,
    Kernel,
    Jit,
    Interpreted,
    /// Not code: `[truncated]`, `[sleeping]` and the like.
    Marker,
    /// Code of a kind that a later release knows.
    Unknown(u8),
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Kernel => "kernel",
            Self::Jit => "jit",
            Self::Interpreted => "interpreted",
            Self::Marker => "marker",
            Self::Unknown(code) => FrameKind::Unknown(code).name(),
        }
    }
}

impl From<FrameKind> for Kind {
    fn from(kind: FrameKind) -> Self {
        match kind {
            FrameKind::Native | FrameKind::Evaluator => Self::Native,
            FrameKind::Kernel => Self::Kernel,
            FrameKind::Jit => Self::Jit,
            FrameKind::Interpreted => Self::Interpreted,
            FrameKind::Unknown(code) => Self::Unknown(code),
        }
    }
}

/// All of its fields are its identity, so two functions can have one name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// As it is shown. Code without a name is `file+0xADDRESS`, by its function's start if known.
    pub name: Arc<str>,
    pub kind: Kind,
    /// Indexes the profile's images. Markers have none.
    pub image: Option<u32>,
    /// Where it is declared. The line is 0 if unknown.
    pub file: Option<Arc<str>>,
    pub start_line: u32,
    /// The mangled name, if that tells more than `name`.
    pub linkage_name: Option<Arc<str>>,
}

impl Function {
    /// How the name of the marker between a waiter's stack and its waker's starts.
    pub const WAKER_PREFIX: &str = "[woken by ";

    pub(super) fn new(name: Arc<str>, kind: Kind, image: Option<u32>) -> Self {
        Self { name, kind, image, file: None, start_line: 0, linkage_name: None }
    }
}

/// A function's part in a location.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    /// Indexes the profile's functions.
    pub function: u32,
    pub file: Option<Arc<str>>,
    /// 0 if unknown.
    pub number: u32,
    pub inlined: bool,
}

impl Line {
    /// `file:line`, as far as it is known.
    pub fn source(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        Some(if self.number == 0 { file.to_string() } else { format!("{file}:{}", self.number) })
    }
}

/// One frame of a stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub image: Option<u32>,
    /// Within the instruction that was running: for a caller, within its call.
    pub address: u64,
    /// The frame is at a return address, which is the one after `address`.
    pub is_return: bool,
    /// The frame's distance from the start of its function.
    pub offset: Option<u32>,
    pub named: bool,
    pub tier: Option<Tier>,
    /// The outermost function first. Never empty.
    pub lines: Vec<Line>,
}

impl Location {
    /// That of a function of [`Kind::Marker`], which is in no image.
    pub(super) fn marker(function: u32) -> Self {
        let lines = vec![Line { function, file: None, number: 0, inlined: false }];
        let (image, address, is_return, offset, tier) = Default::default();
        Self { image, address, is_return, offset, named: true, tier, lines }
    }
}
