//! All events of this machine.

use std::io;

use super::counters;
use super::event::Counter;
use super::generic::Generic;
use super::machine::Machine;
use super::near::Pattern;
use super::weight::numbers;
use crate::sys::perf::event::Attributes;

const SOFTWARE: &str = "software";
const HARDWARE: &str = "hardware";
const PMU: &str = "pmu";
const TRACEPOINT: &str = "tracepoint";
const KPROBE: &str = "kprobe";

#[derive(Clone, Debug, serde::Serialize)]
pub struct Listed {
    /// As `-e` takes it.
    pub name: String,
    pub kind: &'static str,
    pub aliases: Vec<String>,
    /// What `--weight` can add up.
    pub fields: Vec<String>,
}

impl Listed {
    pub fn new(name: String, kind: &'static str) -> Self {
        Self { name, kind, aliases: Vec::new(), fields: Vec::new() }
    }
}

/// The events of the kind that `pattern` names, or else those with it in their names; and for each
/// kind that is missing, why. The kernel's functions come only with a pattern.
pub fn catalog(pattern: Option<&str>) -> (Vec<Listed>, Vec<String>) {
    let machine = Machine::this();
    let kind = pattern.and_then(|pattern| match &*pattern.to_lowercase() {
        "sw" => Some(SOFTWARE),
        "hw" => Some(HARDWARE),
        word => [SOFTWARE, HARDWARE, PMU, TRACEPOINT, KPROBE].into_iter().find(|&it| it == word),
    });
    let wants = |own| kind.is_none_or(|kind| kind == own);
    let part = Pattern::part(pattern.filter(|_| kind.is_none()).unwrap_or_default());

    let (mut all, mut notes) = (perf_events(&machine), Vec::new());
    if wants(HARDWARE) && machine.cores().next().is_none() {
        notes.push("This machine has no hardware counters.".into());
    }
    all.retain(|it| {
        wants(it.kind) && it.aliases.iter().chain([&it.name]).any(|it| part.matches(it))
    });
    match machine.tracefs() {
        _ if !wants(TRACEPOINT) => {}
        Err(problem) => notes.push(format!("No tracepoint is shown: {problem}.")),
        Ok(tracefs) => {
            for name in tracefs.names().into_iter().filter(|name| part.matches(name)) {
                let found =
                    name.split_once(':').map(|(system, own)| tracefs.tracepoint(system, own));
                let fields = found.and_then(Result::ok).map(|it| it.fields).unwrap_or_default();
                let fields = numbers(&fields).map(Into::into).collect();
                all.push(Listed { fields, ..Listed::new(name, TRACEPOINT) });
            }
        }
    }
    match (machine.pmu("kprobe"), pattern) {
        _ if !wants(KPROBE) => {}
        (None, _) => notes.push("This kernel cannot probe its functions.".into()),
        (Some(_), None) => notes.push("A pattern also finds the kernel's functions.".into()),
        (Some(_), Some(_)) => {
            let names = machine.kernel_functions().iter().map(|it| format!("kprobe:{it}"));
            all.extend(names.filter(|it| part.matches(it)).map(|name| Listed::new(name, KPROBE)));
        }
    }
    (all, notes)
}

/// Every spelling that a wrong name may have meant.
pub(super) fn names(machine: &Machine) -> Vec<String> {
    let generic = Generic::all().into_iter().flat_map(|event| event.names);
    let of_pmus = machine.pmus.iter().flat_map(crate::sys::perf::pmu::Pmu::event_names);
    let tracepoints = machine.tracefs().into_iter().flat_map(crate::sys::tracefs::Tracefs::names);
    let mut names: Vec<String> = generic.chain(of_pmus).chain(tracepoints).collect();
    names.sort();
    names.dedup();
    names
}

fn perf_events(machine: &Machine) -> Vec<Listed> {
    let mut all = Vec::new();
    for event in Generic::all() {
        let attributes = Attributes::new(event.kind, event.config);
        let (kind, counters) = if event.is_software() {
            (SOFTWARE, Ok(vec![Counter { attributes, cpus: None }]))
        } else {
            (HARDWARE, counters::generic(machine, &event))
        };
        if counters.is_ok_and(|counters| counters.iter().any(can_sample)) {
            let aliases = event.names[1..].into();
            all.push(Listed { aliases, ..Listed::new(event.names[0].clone(), kind) });
        }
    }
    for pmu in &machine.pmus {
        for name in pmu.event_names() {
            let counters = counters::with_terms(machine, &pmu.name, &[(&name, None)]);
            if counters.and_then(Result::ok).is_some_and(|it| it.iter().any(can_sample)) {
                all.push(Listed::new(format!("{}/{name}/", pmu.name), PMU));
            }
        }
    }
    all
}

/// A user who may not ask gets the benefit of the doubt.
fn can_sample(Counter { attributes, cpus }: &Counter) -> bool {
    let outcome = attributes.probe(cpus.as_ref().and_then(|cpus| cpus.first().copied()));
    outcome.err().is_none_or(|error| error.kind() == io::ErrorKind::PermissionDenied)
}
