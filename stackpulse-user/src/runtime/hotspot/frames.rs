//! Gives one frame to all places that look the same, in whichever compilation or process.

use rustc_hash::FxHashMap;

use super::method::Method;
use crate::model::{FrameId, FrameKind, Language, Symbol, Tier};
use crate::runtime::interface::FrameSink;

/// The image of the JVM's generated code that is no method.
const STUBS: &str = "[jvm]";
/// Beyond this many we start afresh.
const MAX_FRAMES: usize = 1 << 16;

/// Each method's identity and line.
type Lines = Box<[(u64, u16)]>;

#[derive(Default)]
pub struct Frames {
    methods: FxHashMap<(Lines, Option<Tier>), FrameId>,
    stubs: FxHashMap<String, FrameId>,
}

impl Frames {
    /// `methods` have their lines. The real one is first, and those inlined into it follow.
    pub fn java(
        &mut self,
        methods: &[(&Method, u16)],
        tier: Option<Tier>,
        sink: &mut dyn FrameSink,
    ) -> FrameId {
        self.bound();
        let lines = methods.iter().map(|(method, line)| (method.identity, *line)).collect();
        *self.methods.entry((lines, tier)).or_insert_with(|| {
            let line = methods.last().map_or(0, |&(_, line)| line.into());
            let frame = sink.add(FrameKind::Interpreted, Language::Java.image(), line, false);
            tier.inspect(|&tier| sink.set_tier(frame, tier));
            sink.set_names(frame, methods.iter().map(|(it, line)| it.symbol(*line)).collect());
            frame
        })
    }

    pub fn stub(&mut self, name: &str, sink: &mut dyn FrameSink) -> FrameId {
        if let Some(&frame) = self.stubs.get(name) {
            return frame;
        }
        self.bound();
        let frame = sink.add(FrameKind::Jit, STUBS, 0, false);
        sink.set_name(frame, Symbol::named(name), None);
        self.stubs.insert(name.into(), frame);
        frame
    }

    fn bound(&mut self) {
        if self.methods.len() + self.stubs.len() >= MAX_FRAMES {
            *self = Self::default();
        }
    }
}
