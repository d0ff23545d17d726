//! The triggers and streams of probes in the targets' code.

use std::path::Path;
use std::sync::Arc;

use super::{Options, Target};
use crate::model::{Mode, Stream, StreamId};
use crate::pipeline::{SlowCalls, Streams};
use crate::probe::{NamedFinder, Subject};
use crate::source::bpf::triggers::{Calls, Counting, Trigger, Uprobe};
use crate::source::events::{Event, Origin};
use crate::symbolize::DebugFiles;

impl Options {
    pub(super) fn probe_trigger(
        &self,
        event: &Event,
        path: Option<String>,
        subject: Subject,
        argument: Option<usize>,
    ) -> Box<dyn Trigger> {
        let counting = Counting { one_in: event.one_in, field: None };
        let timed =
            if let Subject::Calls(function) = &subject { Some(function.clone()) } else { None };
        let finder = Arc::new(NamedFinder {
            event: event.stream.event().unwrap_or(&event.stream.name).into(),
            file: path.map(Into::into),
            subject,
            argument,
            debug_files: DebugFiles::new(&self.symbols.symbol_dirs).into(),
            expects_containers: matches!(self.target, Target::Cgroup(_) | Target::All),
            is_essential: self.events.len() == 1
                && (self.modes.is_empty()
                    || self.slow_call_us.is_some() && self.modes == [Mode::Wall]),
        });
        match timed {
            Some(function) => {
                Box::new(Calls { function, finder, counting, slow_us: self.slow_call_us })
            }
            None => Box::new(Uprobe { finder, counting, is_weighted: argument.is_some() }),
        }
    }

    /// The program whose probes must be in place before it starts.
    pub(super) fn launched_program(&self) -> Option<&Path> {
        if let Target::Command { words, .. } = &self.target {
            words.first().map(Path::new)
        } else {
            None
        }
    }

    /// Each stream of calls, and that of its slow ones, if those are wanted.
    pub(super) fn slow_streams(&self) -> impl Iterator<Item = (&Stream, Stream)> {
        let timed = self.events.iter().filter(|event| matches!(event.origin, Origin::Calls { .. }));
        timed
            .filter(|_| self.slow_call_us.is_some())
            .map(|event| (&event.stream, event.stream.of_slow_ones()))
    }

    pub(super) fn slow_calls(&self) -> Option<SlowCalls> {
        let streams = self.streams();
        let id = |stream: &Stream| Streams::id_of(&streams, &stream.name);
        let calls: Vec<[StreamId; 2]> =
            self.slow_streams().filter_map(|(all, slow)| Some([id(all)?, id(&slow)?])).collect();
        // What is held is released later, under the labels that it came with.
        let others = streams.iter().filter(|stream| !stream.is_live()).filter_map(id);
        let others = others.filter(|id| !calls.as_flattened().contains(id)).collect();
        Some(SlowCalls::new(1000 * u64::from(self.slow_call_us?), others, calls))
    }
}
