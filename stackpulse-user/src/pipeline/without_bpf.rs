//! Marks the stacks that lack what only BPF collects of a runtime.

use stackpulse_common::runtime::Kinds;

use super::interner::Interner;
use super::program::Process;
use crate::model::Truncation;
use crate::runtime::interface::{BpfSettings, Outcome};

#[derive(Default)]
pub struct WithoutBpf {
    /// The interpreters that the user knows of.
    told: Kinds,
    has_told_of_labels: bool,
}

impl WithoutBpf {
    /// Without its interpreter's frames, not even a stack that reaches its root is whole. Go's ends
    /// where its runtime has switched stacks.
    pub fn outcome(
        &mut self,
        unwound: Outcome,
        process: &Process,
        interner: &mut Interner,
    ) -> Outcome {
        let runtimes = &process.state.runtimes;
        let settings = (!runtimes.is_empty()).then(|| runtimes.bpf_settings()).flatten();
        let Some(BpfSettings { kinds, go, .. }) = settings else { return unwound };
        if (go.labels != 0 || kinds.contains(Kinds::OTEL)) && !self.has_told_of_labels {
            self.has_told_of_labels = true;
            interner.note_on_recording(format!(
                "only BPF can read the labels or spans that {} may set, so its samples have none",
                process.name
            ));
        }
        let interpreters = kinds & Kinds::INTERPRETERS;
        for (name, _) in (interpreters - self.told).iter_names() {
            interner.note_on_recording(format!(
                "only BPF can collect {}'s frames, so {} shows native ones, marked as truncated; \
                 `stackpulse-user doctor` tells how to get BPF",
                spelled(name),
                process.name
            ));
        }
        self.told |= interpreters;
        match unwound {
            Ok(()) if !interpreters.is_empty() => Err(Truncation::NeedsBpf),
            Err(Truncation::NoRule) if kinds.contains(Kinds::GO) => Err(Truncation::NeedsBpf),
            _ => unwound,
        }
    }
}

/// From `PYTHON` to `Python`, while `PHP` stays.
fn spelled(name: &str) -> String {
    let (head, rest) = name.split_at(if name.len() > 3 { 1 } else { name.len() });
    head.to_owned() + &rest.to_lowercase()
}
