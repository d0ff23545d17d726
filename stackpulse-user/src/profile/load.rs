//! From paths to profiles, one for each stream.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::copies::drop_copies;
use super::error::Error;
use super::facts::{Facts, date};
use super::filter::Filter;
use super::input::{Input, Source};
use super::measure::Measure;
use super::progress::{Progress, Stage};
use super::range::{self, Extent, Moment};
use super::read::{Builder, read};
use super::streams::Catalog;
use super::tables::Profile;
use super::timeline::Detail;
use crate::model::{PageNumbers, printable};

/// Each stream that is loaded takes time and memory in proportion to all stacks.
pub(super) const MAX_STREAMS: usize = 64;

/// Merges the spools in these files and folders, in the stream that `filter` chooses.
pub fn load_sources(
    sources: Vec<Source>,
    filter: &Filter,
    detail: Detail,
) -> Result<Profile, Error> {
    Ok(Plan::new(1, sources, filter, detail)?.load(filter, detail)?.swap_remove(0))
}

/// A profile for each stream, in one pass. The one that `filter` chooses comes first. All have the
/// same time 0.
pub fn load_streams(
    sources: Vec<Source>,
    filter: &Filter,
    detail: Detail,
) -> Result<Vec<Profile>, Error> {
    Plan::new(MAX_STREAMS, sources, filter, detail)?.load(filter, detail)
}

/// As [`load_streams`] if the names of the streams call for that, and else only the first.
pub fn load_streams_if(
    sources: Vec<Source>,
    filter: &Filter,
    detail: Detail,
    needs_others: fn(&[String]) -> bool,
) -> Result<Vec<Profile>, Error> {
    let limit = |names: &[String]| if needs_others(names) { MAX_STREAMS } else { 1 };
    Plan::with_limit(limit, sources, filter, detail)?.load(filter, detail)
}

/// What is to be read, as the headers tell.
pub(super) struct Plan {
    /// The earliest first. There is one at least.
    pub inputs: Vec<Input>,
    pub window: Range<u64>,
    pub measures: Vec<Measure>,
    facts: Facts,
}

impl Plan {
    /// Of up to `limit` streams.
    pub fn new(
        limit: usize,
        sources: Vec<Source>,
        filter: &Filter,
        detail: Detail,
    ) -> Result<Self, Error> {
        Self::with_limit(|_| limit, sources, filter, detail)
    }

    fn with_limit(
        limit: impl FnOnce(&[String]) -> usize,
        sources: Vec<Source>,
        filter: &Filter,
        detail: Detail,
    ) -> Result<Self, Error> {
        let mut facts = Facts { finished: true, ..Facts::default() };
        let (mut inputs, range) = find(sources, filter, &mut facts.warnings)?;
        facts.narrowed_from_unix_ns =
            filter.from.or(filter.to).map(|_| inputs[0].header.start_unix_ns);
        if inputs.iter().any(|input| input.may_overlap(&range)) {
            inputs.retain(|input| input.may_overlap(&range));
            facts.copies = drop_copies(&mut inputs)?;
        } else {
            // It only says what the empty profile is of.
            inputs.truncate(1);
        }

        facts.is_service = inputs.iter().any(Input::is_of_service);

        let catalog = Catalog::new(inputs.iter().map(|input| (&*input.path, &input.header)));
        let suitable = catalog.first_of_some(|stream| filter.suits(stream));
        let (wanted, needs_wakers) =
            (filter.stream.as_deref().or(suitable), filter.blame || filter.wakers);
        let (chosen, limit) =
            if needs_wakers || filter.needs_intervals() || detail == Detail::Intervals {
                (catalog.choose_lasting(wanted, needs_wakers)?, 1)
            } else {
                (catalog.choose(wanted)?, limit(&catalog.names()))
            };
        if !filter.suits(&chosen) {
            let lacks_objects = filter.objects && !chosen.has_objects();
            let error = if lacks_objects { Error::NoObjects } else { Error::NotLive };
            return Err(error(printable(&chosen.name).into()));
        }
        let others: Vec<_> = catalog.others(&chosen).take(limit - 1).collect::<Result<_, _>>()?;
        let measures = [vec![chosen], others].concat();
        facts.streams = catalog.names();
        if limit > 1 && facts.streams.len() > limit {
            let count = facts.streams.len();
            facts
                .warnings
                .push(format!("{limit} of {count} streams were read; --stream takes any one"));
        }

        inputs.retain(|input| measures.iter().any(|measure| has(input, &measure.name)));
        facts.start_unix_ns = range.start.max(inputs[0].header.start_unix_ns);
        Ok(Self { inputs, window: facts.start_unix_ns..range.end, measures, facts })
    }

    pub fn load(&self, filter: &Filter, detail: Detail) -> Result<Vec<Profile>, Error> {
        let Self { inputs, window, measures, facts } = self;
        filter.settled(|| {
            let builders = measures.iter().map(|measure| {
                let labels = shared_labels(inputs.iter().filter(|input| has(input, &measure.name)));
                Builder::new(filter, measure.clone(), detail, Facts { labels, ..facts.clone() })
            });
            let (mut builders, mut warnings) = (builders.collect::<Vec<_>>(), Vec::new());
            let mut kernel_pages = PageNumbers::default();
            Progress::begin(Stage::Reading, inputs.len());
            for input in inputs.iter().filter(|input| input.may_overlap(window)) {
                read(input, window, filter, &mut builders, &mut kernel_pages, &mut warnings)?;
                Progress::advance(1);
            }
            Ok(builders.into_iter().map(|builder| builder.finish(&warnings)).collect())
        })
    }
}

fn has(input: &Input, stream: &str) -> bool {
    input.header.stream_named(stream).is_some()
}

/// The recordings, the earliest first, and the filter's range in nanoseconds since 1970.
fn find(
    sources: Vec<Source>,
    filter: &Filter,
    warnings: &mut Vec<String>,
) -> Result<(Vec<Input>, Range<u64>), Error> {
    let uses_clock = [filter.from, filter.to].iter().any(|it| matches!(it, Some(Moment::Clock(_))));
    let zone = if uses_clock { TimeZone::system() } else { TimeZone::UTC };
    let from_end = [filter.from, filter.to].into_iter().find_map(|moment| match moment {
        Some(Moment::BeforeEnd(length)) => Some(length),
        _ => None,
    });
    let (now, mut end) = (Timestamp::now(), 0);
    let range_of = |inputs: &[Input]| {
        let starts = || inputs.iter().map(|input| input.header.start_unix_ns);
        let [first, last] = [starts().min(), starts().max()].map(Option::unwrap_or_default);
        if from_end.is_some() {
            end = inputs.iter().map(Input::read_end_unix_ns).max().unwrap_or(last);
        }
        range::resolve((filter.from, filter.to), Extent { first, last, end }, (now, &zone))
    };
    let (inputs, range) = Input::find(sources, range_of, warnings)?;
    // An agent that has stopped must not pass for one that tells of the last minutes.
    let age = Duration::from_nanos((now.as_nanosecond() as u64).saturating_sub(end));
    if from_end.is_some_and(|length| age > length) && inputs.iter().any(Input::is_of_history) {
        let end = date(end);
        warnings
            .push(format!("the history ends at {end}, and a time like -5m counts back from then"));
    }
    if range.is_empty() && filter.to.is_some() {
        return Err(Error::EmptyRange);
    }
    Ok((inputs, range))
}

pub(super) fn shared_labels<'a>(
    mut inputs: impl Iterator<Item = &'a Input>,
) -> Vec<(String, String)> {
    let mut shared = inputs.next().map(|first| first.header.labels.clone()).unwrap_or_default();
    inputs.for_each(|input| shared.retain(|label| input.header.labels.contains(label)));
    shared
}
