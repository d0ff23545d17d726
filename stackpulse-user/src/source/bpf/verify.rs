//! Shows the verifier the largest programs that a recording can need.

use std::path::Path;

use stackpulse_common::runtime::Kinds;

use super::capture::Capture;
use super::error::Error;
use super::kernel_types::KernelTypes;
use super::settings::Settings;
use super::targets::Scope;
use super::triggers::{Choice, Counting, PerfEvent, Scheduler, Timer, Trigger};

/// Loads every sampler with the code of every runtime. Nothing is sampled.
pub fn verify_all(btf_file: Option<&Path>) -> Result<(), Error> {
    let frequency = 1;
    let mut triggers: Vec<Box<dyn Trigger>> = vec![Box::new(Timer { frequency })];
    if KernelTypes::find(btf_file)?.file.is_none() {
        triggers.push(Box::new(Scheduler::new(frequency)));
    }
    let choice = Choice::Bpf(Counting::default());
    triggers.push(Box::new(PerfEvent { name: String::new(), counters: Vec::new(), choice }));
    let settings = Settings {
        scope: Scope::Processes { descendants: false },
        triggers,
        max_stack: 1 << 20,
        kernel_stacks: true,
        btf: btf_file.map(Into::into),
        verbose: false,
    };
    Capture::open_on(&[], &settings)?.0.load_samplers(Kinds::all())
}
