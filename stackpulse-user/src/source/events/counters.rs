//! Hardware counters, by their generic names, their codes, or the names and terms of a PMU.

use perf_event_open_sys::bindings::PERF_TYPE_RAW;

use super::event::Counter;
use super::generic::Generic;
use super::grammar::{number, terms_of};
use super::machine::Machine;
use super::near::hint;
use crate::sys::perf::event::Attributes;
use crate::sys::perf::pmu::Pmu;

const NO_COUNTERS: &str =
    "this machine has no hardware counters, as is usual for a virtual one; --mode cpu needs none";

/// Intel's hybrid CPUs have a PMU for each kind of core, which an event must name. Those of Arm's
/// take the same event, and the kernel finds the one that the CPU has.
fn hybrid_cores(machine: &Machine) -> Vec<&Pmu> {
    machine.cores().filter(|pmu| pmu.name.starts_with("cpu_")).collect()
}

fn on(pmu: &Pmu, attributes: Attributes) -> Counter {
    Counter { attributes, cpus: pmu.cpus.clone() }
}

/// The PMU's type goes in the upper half: see `PERF_PMU_TYPE_SHIFT` in `linux/perf_event.h`.
fn generic_on(pmu: &Pmu, event: &Generic) -> Counter {
    let shifted = if pmu.name.starts_with("cpu_") { u64::from(pmu.kind) << 32 } else { 0 };
    on(pmu, Attributes::new(event.kind, event.config | shifted))
}

fn on_all_cores(
    machine: &Machine,
    plain: Attributes,
    on_hybrid: impl Fn(&Pmu) -> Counter,
) -> Result<Vec<Counter>, String> {
    machine.cores().next().ok_or(NO_COUNTERS)?;
    let mut counters: Vec<_> = hybrid_cores(machine).into_iter().map(on_hybrid).collect();
    if counters.is_empty() {
        counters.push(Counter { attributes: plain, cpus: None });
    }
    Ok(counters)
}

pub fn generic(machine: &Machine, event: &Generic) -> Result<Vec<Counter>, String> {
    on_all_cores(machine, Attributes::new(event.kind, event.config), |pmu| generic_on(pmu, event))
}

/// Of `r1a8` or `r0x1a8`.
pub fn raw_code(name: &str) -> Option<u64> {
    u64::from_str_radix(name.strip_prefix('r')?.trim_start_matches("0x"), 16).ok()
}

pub fn raw(machine: &Machine, code: u64) -> Result<Vec<Counter>, String> {
    let plain = Attributes::new(PERF_TYPE_RAW, code);
    on_all_cores(machine, plain, |pmu| on(pmu, Attributes::new(pmu.kind, code)))
}

/// The event of each PMU that has one of this name. Empty if none has.
pub fn named(machine: &Machine, name: &str) -> Result<Vec<Counter>, String> {
    let owners = machine.pmus.iter().filter(|pmu| pmu.event(name).is_some());
    let (cores, others): (Vec<_>, Vec<_>) = owners.partition(|pmu| pmu.is_core());
    let owners = if cores.is_empty() { others } else { cores };
    owners.into_iter().map(|pmu| of_pmu(pmu, &[(name, None)])).collect()
}

/// `PMU/TERMS/`. `None` if there is no such PMU.
pub fn with_terms(
    machine: &Machine,
    pmu: &str,
    terms: &[(&str, Option<&str>)],
) -> Option<Result<Vec<Counter>, String>> {
    let pmus = match machine.pmu(pmu) {
        Some(pmu) => vec![pmu],
        None if pmu == "cpu" => machine.cores().collect(),
        None => return None,
    };
    if pmus.is_empty() {
        return Some(Err(NO_COUNTERS.into()));
    }
    Some(pmus.into_iter().map(|pmu| of_pmu(pmu, terms)).collect())
}

fn of_pmu(pmu: &Pmu, terms: &[(&str, Option<&str>)]) -> Result<Counter, String> {
    if pmu.is_uncore() {
        let name = &pmu.name;
        return Err(format!(
            "{name} counts for a whole socket, so its events have no stack; `perf stat` counts them"
        ));
    }
    let mut attributes = Attributes::new(pmu.kind, 0);
    for &(key, value) in terms {
        if value.is_some() || pmu.format(key).is_some() {
            put(pmu, key, value, &mut attributes.config)?;
        } else if let Some(definition) = pmu.event(key) {
            // `?` stands for a value that the user adds.
            let mut given = terms_of(&definition).into_iter().filter(|it| it.1 != Some("?"));
            given.try_for_each(|(key, value)| put(pmu, key, value, &mut attributes.config))?;
        } else if let Some(code) = raw_code(key) {
            attributes.config[0] = code;
        } else if let Some((_, event)) =
            Generic::find(key).filter(|(_, event)| pmu.is_core() && !event.is_software())
        {
            attributes = generic_on(pmu, &event).attributes;
        } else {
            let known = [pmu.event_names(), pmu.term_names()].concat();
            return Err(format!("{} has no event or term {key}{}", pmu.name, hint(key, &known)));
        }
    }
    Ok(on(pmu, attributes))
}

fn put(pmu: &Pmu, key: &str, value: Option<&str>, config: &mut [u64; 3]) -> Result<(), String> {
    let format = pmu.format(key).ok_or_else(|| {
        format!("{} has no term {key}; it has {}", pmu.name, pmu.term_names().join(", "))
    })?;
    if format.put(value.map_or(Ok(1), number)?, config) {
        Ok(())
    } else {
        Err(format!("the value of {key} must fit in {} bits", format.bits.count_ones()))
    }
}
