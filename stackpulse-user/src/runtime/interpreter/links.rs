//! Parses what BPF wrote: see [`stackpulse_common::runtime::interpreter`].

use stackpulse_common::FromBytes;
use stackpulse_common::runtime::Kinds;
use stackpulse_common::runtime::interpreter::{self, ChainHead, Link, LinkFlags};

/// The part of a chain that is yet to be read.
pub struct Links<'a> {
    /// [`ChainHead::state`].
    pub state: u32,
    bytes: &'a [u8],
}

/// A name, a path or a table, as BPF copied it.
#[derive(Clone, Copy, Default)]
pub struct Text<'a> {
    /// The size of a character; 0 if the text could not be read.
    pub unit: u32,
    pub bytes: &'a [u8],
}

impl<'a> Links<'a> {
    /// `None` if the chain is another runtime's.
    pub fn of(runtime: Kinds, mut bytes: &'a [u8]) -> Option<Self> {
        let head = ChainHead::take(&mut bytes).filter(|head| head.runtime == runtime)?;
        Some(Self { state: head.state, bytes })
    }

    /// Passes over the next frame and its `N` texts, if `is_unwanted` says so.
    pub fn skip_frame_if<const N: usize>(&mut self, is_unwanted: impl FnOnce(&Link) -> bool) {
        let mut rest = Self { ..*self };
        if let Some(link) = rest.link().filter(|it| it.flags != LinkFlags::END && is_unwanted(it))
            && (!link.flags.contains(LinkFlags::DESCRIBED) || rest.texts::<N>().is_some())
        {
            *self = rest;
        }
    }

    pub(super) fn link(&mut self) -> Option<Link> {
        Link::take(&mut self.bytes)
    }

    pub(super) fn texts<const N: usize>(&mut self) -> Option<[Text<'a>; N]> {
        let mut texts = [Text::default(); N];
        for text in &mut texts {
            let interpreter::Text { len, unit } = interpreter::Text::take(&mut self.bytes)?;
            let padded = self.bytes.split_off(..(len as usize).next_multiple_of(8))?;
            *text = Text { unit, bytes: &padded[..len as usize] };
        }
        Some(texts)
    }
}
