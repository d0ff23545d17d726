//! From paths to profiles, one for each stream.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::copies::drop_copies;
use super::error::Error;
use super::facts::Facts;
use super::filter::Filter;
use super::input::{Input, Source};
use super::range::{self, Moment};
use super::read::{Builder, read};
use super::streams::Catalog;
use super::tables::Profile;
use super::timeline::Detail;

/// Each stream that is loaded takes time and memory in proportion to all stacks.
const MAX_STREAMS: usize = 64;

/// Merges the spools in these files and folders, in the stream that `filter` chooses.
pub fn load_sources(
    sources: Vec<Source>,
    filter: &Filter,
    detail: Detail,
) -> Result<Profile, Error> {
    Ok(load_up_to(1, sources, filter, detail)?.swap_remove(0))
}

/// A profile for each stream, in one pass. The one that `filter` chooses comes first. All have the
/// same time 0.
pub fn load_streams(
    sources: Vec<Source>,
    filter: &Filter,
    detail: Detail,
) -> Result<Vec<Profile>, Error> {
    let mut profiles = load_up_to(MAX_STREAMS, sources, filter, detail)?;
    let facts = &mut profiles[0].facts;
    if facts.streams.len() > MAX_STREAMS {
        let count = facts.streams.len();
        let warning = format!("{MAX_STREAMS} of {count} streams were read; --stream takes any one");
        facts.warnings.push(warning);
    }
    Ok(profiles)
}

fn load_up_to(
    limit: usize,
    sources: Vec<Source>,
    filter: &Filter,
    detail: Detail,
) -> Result<Vec<Profile>, Error> {
    let mut facts = Facts { finished: true, ..Facts::default() };
    let (mut inputs, range) = find(sources, filter, &mut facts.warnings)?;
    facts.narrowed_from_unix_ns = filter.from.or(filter.to).map(|_| inputs[0].header.start_unix_ns);
    if inputs.iter().any(|input| input.may_overlap(&range)) {
        inputs.retain(|input| input.may_overlap(&range));
        facts.copies = drop_copies(&mut inputs)?;
    } else {
        // It only says what the empty profile is of.
        inputs.truncate(1);
    }

    facts.is_service = inputs.iter().any(Input::is_of_service);

    let catalog = Catalog::new(inputs.iter().map(|input| (&*input.path, &input.header)));
    let chosen = catalog.choose(filter.stream.as_deref())?;
    let others: Vec<_> = catalog.others(&chosen).take(limit - 1).collect::<Result<_, _>>()?;
    let measures = [vec![chosen], others].concat();
    facts.streams = catalog.names();

    let has = |input: &Input, name: &str| input.header.streams.iter().any(|it| it.name == name);
    inputs.retain(|input| measures.iter().any(|measure| has(input, &measure.name)));
    facts.start_unix_ns = range.start.max(inputs[0].header.start_unix_ns);
    let window = facts.start_unix_ns..range.end;
    let builders = measures.into_iter().map(|measure| {
        let labels = shared_labels(inputs.iter().filter(|input| has(input, &measure.name)));
        Builder::new(filter, measure, detail, Facts { labels, ..facts.clone() })
    });
    let mut builders: Vec<_> = builders.collect();

    let mut warnings = Vec::new();
    for input in inputs.iter().filter(|input| input.may_overlap(&range)) {
        read(input, &window, &mut builders, &mut warnings)?;
    }
    Ok(builders.into_iter().map(|builder| builder.finish(&warnings)).collect())
}

/// The recordings, the earliest first, and the filter's range in nanoseconds since 1970.
fn find(
    sources: Vec<Source>,
    filter: &Filter,
    warnings: &mut Vec<String>,
) -> Result<(Vec<Input>, Range<u64>), Error> {
    let uses_clock = [filter.from, filter.to].iter().any(|it| matches!(it, Some(Moment::Clock(_))));
    let zone = if uses_clock { TimeZone::system() } else { TimeZone::UTC };
    let range_of =
        |starts| range::resolve((filter.from, filter.to), starts, (Timestamp::now(), &zone));
    let (inputs, range) = Input::find(sources, range_of, warnings)?;
    if range.is_empty() && filter.to.is_some() {
        return Err(Error::EmptyRange);
    }
    Ok((inputs, range))
}

fn shared_labels<'a>(mut inputs: impl Iterator<Item = &'a Input>) -> Vec<(String, String)> {
    let mut shared = inputs.next().map(|first| first.header.labels.clone()).unwrap_or_default();
    inputs.for_each(|input| shared.retain(|label| input.header.labels.contains(label)));
    shared
}
