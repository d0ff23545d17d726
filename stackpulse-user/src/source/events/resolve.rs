//! Finds each event that was asked for, and describes its stream.

use stackpulse_common::choice::MAX_ONE_IN;

use super::event::{Counter, Error, Event, Origin, Requests};
use super::generic::Generic;
use super::grammar::{self, Spelling, Subject};
use super::machine::Machine;
use super::near::{Pattern, hint};
use super::weight::{Weight, argument};
use super::{catalog, counters};
use crate::model::{Mode, Stream};
use crate::sys::perf::event::Attributes;

/// Each has its own programs to verify.
const MAX_EVENTS: usize = 32;

/// The events in their order, each once.
pub fn resolve(requests: &Requests) -> Result<Vec<Event>, Error> {
    if requests.events.is_empty() { Ok(Vec::new()) } else { resolve_on(&Machine::this(), requests) }
}

pub(super) fn resolve_on(machine: &Machine, requests: &Requests) -> Result<Vec<Event>, Error> {
    let mut events = Vec::<Event>::new();
    // Whether any event has the field that is meant for all, or else why one has not.
    let mut shared_weight = None;
    for request in &requests.events {
        for text in grammar::split(&request.names) {
            let error = |problem| Error { name: text.clone(), problem };
            for text in expand(machine, &text).map_err(error)? {
                let find = |weight| find(machine, &text, request.one_in, weight);
                let mut event = find(request.weight.as_deref()).map_err(error)?;
                if let Some(weight) = requests.weight.as_deref() {
                    let weighed = find(request.weight.as_deref().or(Some(weight)));
                    let outcome = weighed.map(|weighed| event = weighed).map_err(error);
                    shared_weight = shared_weight.filter(Result::is_ok).or(Some(outcome));
                }
                add(&mut events, event).map_err(error)?;
            }
        }
    }
    shared_weight.transpose()?;
    // A number of events is no number of nanoseconds.
    let are_all_clocks = events.iter().all(|event| event.origin == Origin::Clock);
    for event in events.iter_mut().filter(|it| are_all_clocks || it.origin != Origin::Clock) {
        set_rate(event, requests.one_in)
            .map_err(|problem| Error { name: event.stream.name.clone(), problem })?;
    }
    Ok(events)
}

fn add(events: &mut Vec<Event>, event: Event) -> Result<(), String> {
    match events.iter().find(|other| other.stream.name == event.stream.name) {
        Some(other) if *other == event => return Ok(()),
        Some(_) => return Err("it comes twice; name one stream with EVENT/name=NAME/".into()),
        None if events.len() == MAX_EVENTS => {
            return Err(format!("a recording takes {MAX_EVENTS} events at most; name fewer"));
        }
        None => events.push(event),
    }
    Ok(())
}

fn set_rate(event: &mut Event, shared: Option<u64>) -> Result<(), String> {
    event.one_in = event.one_in.or(shared);
    let is_counter = matches!(event.origin, Origin::Clock | Origin::Counter(_));
    let most = if is_counter { u64::MAX >> 1 } else { MAX_ONE_IN };
    if event.one_in.is_some_and(|one_in| !(1..=most).contains(&one_in)) {
        return Err(format!("its count must be from 1 to {most}"));
    }
    if event.stream.counts_events() {
        event.stream.period = event.one_in.unwrap_or(1);
    }
    Ok(())
}

/// The tracepoints that a name with wildcards stands for, or else the name itself.
fn expand(machine: &Machine, text: &str) -> Result<Vec<String>, String> {
    let Spelling { head, subject, .. } = grammar::parse(text)?;
    if subject != Subject::Tracepoint || !Pattern::has_wildcards(head) {
        return Ok(vec![text.into()]);
    }
    let (pattern, mut names) = (Pattern::whole(head), machine.tracefs()?.names());
    names.retain(|name| pattern.matches(name));
    match names.len() {
        0 => Err("no tracepoint matches; `stackpulse-user list tracepoint` shows them".into()),
        1..=MAX_EVENTS => Ok(names.into_iter().map(|name| name + &text[head.len()..]).collect()),
        count => Err(format!(
            "{count} tracepoints match, and a recording takes {MAX_EVENTS} at most; narrow the pattern, or count all system calls with raw_syscalls:sys_enter"
        )),
    }
}

fn find(
    machine: &Machine,
    text: &str,
    one_in: Option<u64>,
    weight: Option<&str>,
) -> Result<Event, String> {
    let mut spelling = grammar::parse(text)?;
    let one_in = spelling.take_term("period")?.map(grammar::number).transpose()?.or(one_in);
    let (own_name, weight) =
        (spelling.take_term("name")?, spelling.take_term("weight")?.or(weight));
    let weight = weight.map(Weight::parse);
    let (mut stream, origin) = match spelling.subject {
        Subject::Name(_) if weight.is_some() => {
            return Err("it has no fields to add up; --weight is for tracepoints and probes".into());
        }
        Subject::Name(name) => perf_event(machine, name, &spelling)?,
        _ if !spelling.modifiers.is_empty() => return Err("it takes no modifiers".into()),
        _ if !spelling.terms.is_empty() => return Err(no_term(&spelling)),
        Subject::Tracepoint => tracepoint(machine, spelling.head, weight)?,
        Subject::KernelFunction(function) => {
            (describe(spelling.head, weight), kernel_function(machine, function, weight)?)
        }
        Subject::Function { path, function } => {
            let (path, function) = (path.map(Into::into), function.into());
            let argument = weight.map(Weight::argument).transpose()?;
            (describe(spelling.head, weight), Origin::Function { path, function, argument })
        }
        Subject::Calls { .. } if weight.is_some() => {
            return Err("its calls weigh their time; -e uprobe: can add up an argument".into());
        }
        Subject::Calls { path, function } => {
            let origin = Origin::Calls { path: path.map(Into::into), function: function.into() };
            (Stream::of_calls(spelling.head, function), origin)
        }
        Subject::Usdt { path, provider, name } => {
            let (path, provider, name) = (path.map(Into::into), provider.into(), name.into());
            let argument = weight.map(Weight::argument).transpose()?;
            (describe(spelling.head, weight), Origin::Usdt { path, provider, name, argument })
        }
    };
    if let Some(name) = own_name {
        let is_of_mode = Mode::ALL.map(Mode::name).contains(&name)
            || [Stream::ALLOCATED, Stream::LIVE].contains(&name);
        if origin == Origin::Clock || is_of_mode {
            return Err("a mode's stream keeps its name, and no other may have that".into());
        }
        stream.name = name.into();
    }
    Ok(Event { stream, one_in, origin })
}

fn no_term(spelling: &Spelling<'_>) -> String {
    format!("it has no term {}; it has period, weight and name", spelling.terms[0].0)
}

fn describe(event: &str, weight: Option<Weight<'_>>) -> Stream {
    match weight {
        Some(weight) => Stream::of_weighted_event(event, weight.field, weight.unit(event)),
        None => Stream::of_event(event),
    }
}

fn perf_event(
    machine: &Machine,
    name: &str,
    spelling: &Spelling<'_>,
) -> Result<(Stream, Origin), String> {
    let (levels, modifiers) = (spelling.levels()?, spelling.modifiers);
    let counted = |mut counters: Vec<Counter>| {
        counters.iter_mut().for_each(|counter| counter.attributes.levels = levels);
        Origin::Counter(counters)
    };
    if let Some(counters) = counters::with_terms(machine, name, &spelling.terms) {
        let term = |&(key, value): &(&str, Option<&str>)| {
            value.map_or(key.to_owned(), |value| format!("{key}={value}"))
        };
        let terms = spelling.terms.iter().map(term).collect::<Vec<_>>().join(",");
        if terms.is_empty() {
            return Err(format!("that is a PMU; write one of its events as {name}/EVENT/"));
        }
        return Ok((Stream::of_event(&format!("{name}/{terms}/{modifiers}")), counted(counters?)));
    }
    let (name, origin) = match (Generic::find(name), counters::raw_code(name)) {
        (Some((_, event)), _) if event.is_clock() && !(levels.user && levels.kernel) => {
            return Err("it is the mode cpu, which has --no-kernel and --no-user".into());
        }
        (Some((name, event)), _) if event.is_clock() => (name, Origin::Clock),
        (Some((name, event)), _) if event.is_software() => {
            let attributes = Attributes::software(event.config as u32);
            (name, Origin::Software(Attributes { levels, ..attributes }))
        }
        (Some((name, event)), _) => (name, counted(counters::generic(machine, &event)?)),
        (None, Some(code)) => (name.into(), counted(counters::raw(machine, code)?)),
        (None, None) => match counters::named(machine, name)? {
            none if none.is_empty() => return Err(unknown(machine, name)),
            counters => (name.into(), counted(counters)),
        },
    };
    if !spelling.terms.is_empty() {
        return Err(no_term(spelling));
    }
    let colon = if modifiers.is_empty() { "" } else { ":" };
    Ok((Stream::of_event(&format!("{name}{colon}{modifiers}")), origin))
}

fn unknown(machine: &Machine, name: &str) -> String {
    if name.contains('.') {
        return "the names in a vendor's tables are known only to perf; `perf list --details` shows the terms to write as cpu/TERMS/".into();
    }
    let mut known = catalog::names(machine);
    known.extend(Mode::ALL.map(|mode| format!("--mode {}", mode.name())));
    format!("there is no such event{}", hint(name, &known))
}

fn tracepoint(
    machine: &Machine,
    name: &str,
    weight: Option<Weight<'_>>,
) -> Result<(Stream, Origin), String> {
    let tracefs = machine.tracefs()?;
    let read = |name: &str| {
        let (system, own) = name.split_once(':').filter(|(system, _)| *system != "ftrace")?;
        Some((name.to_owned(), tracefs.tracepoint(system, own).ok()?))
    };
    let in_any_case = || read(tracefs.names().iter().find(|it| it.eq_ignore_ascii_case(name))?);
    let (name, found) = read(name).or_else(in_any_case).ok_or_else(|| unknown(machine, name))?;
    if found.fields.iter().any(|field| field.name.starts_with("__probe_")) {
        return Err("it is another tool's probe; name its function with kprobe: or uprobe:".into());
    }
    let (weight, field) = weight.map(|it| it.among(&name, &found.fields)).transpose()?.unzip();
    let is_syscall = name.starts_with("syscalls:") || name.starts_with("raw_syscalls:");
    Ok((describe(&name, weight), Origin::Tracepoint { id: found.id, field, is_syscall }))
}

fn kernel_function(
    machine: &Machine,
    function: &str,
    weight: Option<Weight<'_>>,
) -> Result<Origin, String> {
    let pmu = machine.pmu("kprobe").ok_or(
        "this kernel was built without CONFIG_KPROBE_EVENTS; `stackpulse-user list tracepoint` shows what it has instead",
    )?;
    let known = machine.kernel_functions();
    if !known.is_empty() && !known.iter().any(|own| own == function) {
        return Err(format!(
            "the kernel has no such function, or has inlined it{}",
            hint(function, known)
        ));
    }
    let field = weight.map(|weight| argument(weight.field)).transpose()?;
    Ok(Origin::KernelFunction { pmu: pmu.kind, function: function.into(), field })
}
