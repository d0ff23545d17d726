//! Which streams a reader takes, when its recordings have several or differ in them.

use std::collections::hash_map::Entry;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::error::Error;
use super::labels::listed;
use super::measure::Measure;
use crate::model::{Header, Stream};

/// The streams of some recordings, in the order in which they first come. Those with one name are
/// one stream.
pub struct Catalog<'a> {
    recordings: Vec<(&'a Path, &'a Header)>,
    streams: Vec<Listing<'a>>,
}

struct Listing<'a> {
    measure: Measure,
    /// The first recording with the stream, and how many have it.
    path: &'a Path,
    count: usize,
    /// One in which the name has another unit.
    mismatch: Option<(&'a Path, &'a Stream)>,
}

impl<'a> Catalog<'a> {
    /// There must be at least one recording.
    pub fn new(recordings: impl IntoIterator<Item = (&'a Path, &'a Header)>) -> Self {
        let recordings = Vec::from_iter(recordings);
        let (mut streams, mut by_name) = (Vec::new(), FxHashMap::default());
        for &(path, header) in &recordings {
            for stream in &header.streams {
                match by_name.entry(&stream.name) {
                    Entry::Vacant(place) => {
                        place.insert(streams.len());
                        let measure = Measure(stream.clone());
                        streams.push(Listing { measure, path, count: 1, mismatch: None });
                    }
                    Entry::Occupied(place) => streams[*place.get()].add(path, stream),
                }
            }
        }
        Self { recordings, streams }
    }

    pub fn names(&self) -> Vec<String> {
        self.streams.iter().map(|it| it.measure.name.clone()).collect()
    }

    /// The name of the first stream that is `suitable`, unless all are.
    pub fn first_of_some(&self, suitable: impl Fn(&Stream) -> bool) -> Option<&str> {
        let mut all = self.streams.iter().map(|it| &it.measure.0);
        let first = all.clone().find(|it| suitable(it))?;
        all.any(|it| !suitable(it)).then_some(&first.name)
    }

    /// The stream that is `wanted`, or else the first that all recordings have, so that none is
    /// left out unasked.
    pub fn choose(&self, wanted: Option<&str>) -> Result<Measure, Error> {
        let chosen = match wanted {
            Some(wanted) => {
                (self.streams.iter().find(|it| it.measure.name == wanted)).ok_or_else(|| {
                    Error::NoStream { wanted: wanted.into(), known: listed(self.names()) }
                })
            }
            None => (self.streams.iter().find(|it| it.count >= self.recordings.len()))
                .ok_or_else(|| self.nothing_in_common()),
        };
        chosen?.checked()
    }

    /// The same for a reader of single waits or calls, which passes over the streams that have none.
    pub fn choose_lasting(
        &self,
        wanted: Option<&str>,
        needs_wakers: bool,
    ) -> Result<Measure, Error> {
        let lasts = |it: &Measure| it.is_time() && !it.is_timed();
        let suits = |it: &Measure| if needs_wakers { it.has_wakers() } else { lasts(it) };
        let first = self.streams.iter().map(|it| &it.measure).find(|it| suits(it));
        let chosen = self.choose(wanted.or(first.map(|it| &*it.name)))?;
        match listed([&chosen.name]) {
            _ if suits(&chosen) => Ok(chosen),
            name if needs_wakers => Err(Error::NoWakers(name)),
            name => Err(Error::NoIntervals(name)),
        }
    }

    pub fn others(&self, chosen: &Measure) -> impl Iterator<Item = Result<Measure, Error>> {
        self.streams.iter().filter(|it| it.measure.name != chosen.name).map(Listing::checked)
    }

    fn nothing_in_common(&self) -> Error {
        let first = &self.streams[0];
        let lacks = |header: &Header| header.streams.iter().all(|it| it.name != first.measure.name);
        let other = self.recordings.iter().find(|(_, header)| lacks(header));
        let (path, header) = other.unwrap_or(&self.recordings[0]);
        first.measure.mismatch(&header.streams[0], [first.path, path])
    }
}

impl<'a> Listing<'a> {
    fn add(&mut self, path: &'a Path, stream: &'a Stream) {
        self.count += 1;
        self.measure.0.period = self.measure.period.min(stream.period);
        if !stream.is_like(&self.measure) {
            self.mismatch.get_or_insert((path, stream));
        }
    }

    fn checked(&self) -> Result<Measure, Error> {
        match self.mismatch {
            None => Ok(self.measure.clone()),
            Some((path, other)) => Err(self.measure.mismatch(other, [self.path, path])),
        }
    }
}
