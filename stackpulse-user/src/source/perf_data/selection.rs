//! Which of a file's events are read, and the stream that each goes to.

use super::counter::Counter;
use super::error::Error;
use crate::model::Stream;

pub struct Selection {
    /// For each stream, the indexes of its events.
    members: Vec<Vec<usize>>,
    /// By the event's index.
    stream_of: Vec<Option<usize>>,
}

impl Selection {
    /// All events that have weights, or else the first that answers to the name `wanted`.
    pub fn new(counters: &[Counter], wanted: Option<&str>) -> Result<Self, Error> {
        if !counters.iter().any(Counter::takes_samples) {
            return Err(Error::NoSampling);
        }
        let weighed = || counters.iter().enumerate().filter(|(_, it)| it.has_weights());
        let mut members: Vec<Vec<usize>> = Vec::new();
        for (index, counter) in weighed() {
            let fits = |own: &[usize]| own.iter().all(|&it| counters[it].is_twin_of(counter));
            match members.iter_mut().find(|own| fits(own)) {
                Some(own) => own.push(index),
                None => members.push(vec![index]),
            }
        }
        if let Some(wanted) = wanted {
            let alone = |is_wanted: &dyn Fn(&Counter) -> bool| {
                weighed().find(|(_, it)| is_wanted(it)).map(|(index, _)| vec![index])
            };
            let joined = members.iter().find(|own| counters[own[0]].event_name() == wanted);
            let found = alone(&|it| it.name == wanted)
                .or_else(|| joined.cloned())
                .or_else(|| alone(&|it| it.plain_name() == wanted))
                .or_else(|| alone(&|it| it.pmu_and_event() == wanted.trim_end_matches('/')));
            members = vec![found.ok_or_else(|| Error::NoSuchEvent {
                wanted: wanted.into(),
                choices: weighed().map(|(_, it)| &*it.name).collect::<Vec<_>>().join(", "),
            })?];
        }
        let mut selection = Self { members, stream_of: vec![None; counters.len()] };
        selection.number_streams();
        Ok(selection)
    }

    fn number_streams(&mut self) {
        for (stream, own) in self.members.iter().enumerate() {
            own.iter().for_each(|&index| self.stream_of[index] = Some(stream));
        }
    }

    pub fn stream_of(&self, counter: usize) -> Option<usize> {
        self.stream_of[counter]
    }

    pub fn stream_count(&self) -> usize {
        self.members.len()
    }

    /// The indexes of the events that are read, in the order of their streams.
    pub fn counters(&self) -> impl Iterator<Item = usize> {
        self.members.iter().flatten().copied()
    }

    /// Moves a stream to the front, where readers look first.
    pub fn lead_with(&mut self, stream: usize) {
        self.members[..=stream].rotate_right(1);
        self.number_streams();
    }

    /// Each has the shortest of its names that no other could have.
    pub fn streams(&self, counters: &[Counter]) -> Vec<Stream> {
        let described = self.members.iter().map(|own| {
            let (stream, first) = (stream(own, counters), &counters[own[0]]);
            let plain = if own.len() > 1 { first.event_name() } else { first.plain_name() };
            ([stream.name.clone(), plain.into(), first.name.clone()], stream)
        });
        let (names, mut streams): (Vec<[String; 3]>, Vec<Stream>) = described.unzip();
        for (index, stream) in streams.iter_mut().enumerate() {
            // Its full name yields only to the same full name.
            let is_free = |&(rank, name): &(usize, &String)| {
                let rivals = if rank == 2 { 2.. } else { 0.. };
                let mut others = names.iter().enumerate().filter(|&(other, _)| other != index);
                others.all(|(_, its)| !its[rivals.clone()].contains(name))
            };
            let free = names[index].iter().enumerate().find(is_free).map(|(_, name)| name.clone());
            stream.name = free.unwrap_or_else(|| format!("{}#{}", names[index][2], index + 1));
        }
        streams
    }
}

fn stream(members: &[usize], counters: &[Counter]) -> Stream {
    let first = &counters[members[0]];
    let unit = if members.len() > 1 { first.event_name() } else { first.unit() };
    let has_one_period = members.iter().all(|&index| counters[index].period() == first.period());
    let stream = Stream::of_perf_event(unit, if has_one_period { first.period() } else { 1 });
    if first.takes_samples() { stream } else { stream.without_ordinary_sample() }
}
