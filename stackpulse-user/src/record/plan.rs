//! From the modes and events of a recording to its streams, and to the triggers that fill them.

use super::{Error, Options};
use crate::model::{Mode, Stream};
use crate::pipeline::{Route, Selection, Streams};
use crate::probe::Subject;
use crate::source::bpf::triggers::{
    Choice, Counting, OomKills, PerfEvent, Place, Resident, Scheduler, Timer, Tracepoint, Trigger,
};
use crate::source::events::{self, Counter, Event, Origin};
use crate::sys::perf::event::Pace;

impl Options {
    /// Those of slow calls, then those of the modes, then those of the events.
    pub fn streams(&self) -> Vec<Stream> {
        let of_modes = self.modes.iter().map(|&mode| self.stream_of(mode));
        let of_modes = of_modes.flat_map(|stream| self.with_live(stream));
        let of_modes = self.slow_streams().map(|(_, slow)| slow).chain(of_modes);
        of_modes.chain(self.events.iter().map(|event| event.stream.clone())).collect()
    }

    fn stream_of(&self, mode: Mode) -> Stream {
        if mode == Mode::Resident {
            return Stream::resident(Resident { frequency: self.frequency }.period());
        }
        let mut stream = Stream::of_mode(mode, self.period_ns());
        if stream.has_waits() && self.selection.wakers {
            stream = stream.with_wakers();
        }
        match self.selection.min_wait {
            Some(length) if stream.has_waits() => stream.with_min_wait(length),
            _ => stream,
        }
    }

    /// If so, it is the first trigger.
    pub(super) fn has_timer(&self) -> bool {
        self.modes.contains(&Mode::Cpu) || self.modes.contains(&Mode::Wall)
    }

    /// What fires the samples, and where each one's samples go.
    pub(super) fn triggers(&self) -> Result<(Vec<Box<dyn Trigger>>, Streams), Error> {
        let (frequency, has) = (self.frequency, |mode| self.modes.contains(&mode));
        let streams = self.streams();
        let route_to =
            |name: &str| Route { stream: Streams::id_of(&streams, name), ..Route::default() };
        let mut triggers = Vec::<(Box<dyn Trigger>, Route)>::new();
        if self.has_timer() {
            let route = Route { is_accounted: has(Mode::Wall), ..route_to(Mode::Cpu.name()) };
            triggers.push((Box::new(Timer { frequency }), route));
        }
        if has(Mode::OffCpu) || has(Mode::Wall) {
            let route = Route { is_accounted: true, ..Route::default() };
            let Selection { wakers, min_wait, .. } = self.selection;
            triggers.push((Box::new(Scheduler { frequency, wakers, min_wait }), route));
        }
        if has(Mode::Resident) {
            let live = Streams::id_of(&streams, Mode::Resident.name());
            triggers.push((Box::new(Resident { frequency }), Route { live, ..Route::default() }));
        }
        if has(Mode::Resident) || has(Mode::Heap) {
            triggers.push((Box::new(OomKills), Route::default()));
        }
        if has(Mode::Heap) {
            let live = Streams::id_of(&streams, Stream::LIVE);
            let route = Route { live, ..route_to(Stream::ALLOCATED) };
            triggers.push((Box::new(self.allocations()?), route));
        }
        for event in &self.events {
            triggers.push((self.trigger_of(event), route_to(&event.stream.name)));
        }
        let (triggers, routes) = triggers.into_iter().unzip();
        // Without user stacks, the timer takes no samples in user mode.
        let period_ns = (self.max_stack != 0).then(|| self.period_ns());
        Ok((triggers, Streams::new(routes, &streams, period_ns)))
    }

    fn trigger_of(&self, event: &Event) -> Box<dyn Trigger> {
        let (name, one_in) = (event.stream.name.clone(), event.one_in);
        let counting = |field| Counting { one_in, field };
        match event.origin.clone() {
            Origin::Clock => Box::new(Timer { frequency: self.frequency }),
            Origin::Software(attributes) => {
                let counters = vec![Counter { attributes, cpus: None }];
                Box::new(PerfEvent { name, counters, choice: Choice::Bpf(counting(None)) })
            }
            Origin::Counter(counters) => {
                let pace = one_in.map_or(Pace::Frequency(self.frequency), Pace::Period);
                Box::new(PerfEvent { name, counters, choice: Choice::Counter(pace) })
            }
            Origin::Tracepoint { id, field, is_syscall } => {
                let place = Place::Static { id, is_syscall };
                Box::new(Tracepoint { name, place, counting: counting(field) })
            }
            Origin::KernelFunction { pmu, function, field } => {
                let place = Place::Function { pmu, name: function };
                Box::new(Tracepoint { name, place, counting: counting(field) })
            }
            Origin::Function { path, function, argument } => {
                self.probe_trigger(event, path, Subject::Entry(function), argument)
            }
            Origin::Calls { path, function } => {
                self.probe_trigger(event, path, Subject::Calls(function), None)
            }
            Origin::Usdt { path, provider, name, argument } => {
                self.probe_trigger(event, path, Subject::Usdt { provider, name }, argument)
            }
        }
    }

    /// Takes the events that are asked for. A clock is the mode `cpu`, which is also what is recorded
    /// if nothing else is.
    pub fn add_events(&mut self, requests: &events::Requests) -> Result<(), Error> {
        self.slow_call_us = requests.slow_call_us;
        for event in events::resolve(requests)? {
            if event.origin != Origin::Clock {
                self.events.push(event);
                continue;
            }
            self.modes.extend((!self.modes.contains(&Mode::Cpu)).then_some(Mode::Cpu));
            if let Some(period_ns) = event.one_in {
                self.frequency = (1_000_000_000 / period_ns).max(1) as u32;
            }
        }
        // Whether it computes or waits, that shows why a call is slow.
        if self.slow_call_us.is_some() && self.modes.is_empty() {
            self.modes.push(Mode::Wall);
        }
        if self.streams().is_empty() {
            self.modes.push(Mode::Cpu);
        }
        Ok(())
    }
}
