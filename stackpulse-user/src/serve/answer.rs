//! What a job does, in its own process.

use std::io::{self, Write};

use serde::Serialize;

use super::Folders;
use super::query::{Query, Show, Task, Window};
use crate::export::flame::{Data, Flame, with_data, write_page};
use crate::export::{Format, Unfit};
use crate::model::Stream;
use crate::profile::{
    self, Chart, Comparison, Detail, Excerpt, Filter, Graph, History, Selection, Source, listed,
};

const MILLISECOND_NS: u64 = 1_000_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Profile(#[from] profile::Error),
    #[error(transparent)]
    Unfit(#[from] Unfit),
    #[error("{0}")]
    Query(String),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ChartAnswer<'a> {
    /// Of the whole history, in milliseconds.
    extent: [u64; 2],
    stream: &'a str,
    known_streams: Vec<String>,
    #[serde(flatten)]
    chart: Chart,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GraphAnswer<'a> {
    data: &'a Data<'a>,
    caveats: Vec<&'a String>,
    is_level: bool,
}

/// `request` is what [`Jobs`](super::Jobs) has sent.
pub fn answer(folders: &Folders, request: &str, out: &mut impl Write) -> Result<(), Error> {
    let (task, query): (Task, String) = serde_json::from_str(request)?;
    let query = Query::parse(&query).map_err(Error::Query)?;
    let history = || History::open(&folders.spools, &folders.index);
    match task {
        Task::Index => Ok(history().update_index()?),
        Task::Chart => chart(&history(), &query, out),
        Task::Graph => graph(folders, &query, out),
        Task::Export => export(folders, &query, out),
    }
}

/// One that only spools in the middle of the history have is known by its name alone.
fn choose(history: &History, streams: &[Stream], query: &Query) -> Result<Stream, Error> {
    let Some(name) = &query.stream else {
        let none = || Error::Query("there is no readable spool yet".into());
        return history.default_stream(query.show == Show::Blame).ok_or_else(none);
    };
    let known = streams.iter().find(|it| it.name == *name).cloned();
    Ok(known.unwrap_or_else(|| Stream::new(name, "", 1)))
}

fn chart(history: &History, query: &Query, out: &mut impl Write) -> Result<(), Error> {
    let streams = history.streams();
    let (stream, extent) =
        (choose(history, &streams, query)?, history.extent().unwrap_or_default());
    let start = if query.range.start == 0 { extent.start } else { query.range.start };
    let end = if query.range.end == u64::MAX { extent.end } else { query.range.end };
    let window = start.min(end)..end.max(start.min(end).saturating_add(1));
    let selection = Selection { stream: &stream, conditions: &query.conditions };
    let chart = history.chart(&selection, &window, (&query.by, query.follow.as_deref()))?;
    let answer = ChartAnswer {
        extent: [extent.start / MILLISECOND_NS, extent.end.div_ceil(MILLISECOND_NS)],
        stream: &stream.name,
        known_streams: streams.iter().map(|it| it.name.clone()).collect(),
        chart,
    };
    Ok(serde_json::to_writer(out, &answer)?)
}

fn graph(folders: &Folders, query: &Query, out: &mut impl Write) -> Result<(), Error> {
    let history = History::open(&folders.spools, &folders.index);
    let streams = history.streams();
    let stream = choose(&history, &streams, query)?;
    let graph_of = |window: &Window| {
        let mut is_live = stream.is_live();
        if query.show == Show::All && !is_live {
            let selection = Selection { stream: &stream, conditions: &query.conditions };
            let graph = history.graph(&selection, window.clone())?;
            is_live = graph.profile.measure.is_live();
            if !is_live {
                return Ok(graph);
            }
        }
        let spools = if is_live { history.last_spools(window) } else { sources(folders) };
        of_spools(spools, &Filter { stream: Some(stream.name.clone()), ..query.filter(window) })
    };
    let graphs = query.baseline.iter().chain([&query.range]).map(graph_of);
    let graphs: Vec<Graph> = graphs.collect::<Result<_, Error>>()?;
    if graphs.iter().all(|it| it.profile.measure.unit.is_empty()) {
        let (wanted, known) = (listed([stream.name]), listed(streams.iter().map(|it| &it.name)));
        return Err(Error::Query(format!("this range has no stream '{wanted}'; choose {known}")));
    }
    let mut caveats: Vec<_> = graphs.iter().flat_map(|it| &it.caveats).collect();
    caveats.dedup();
    let comparison = match &graphs[..] {
        [before, after] => Some(compare([&before.profile, &after.profile])?),
        _ => None,
    };
    let flame = comparison.as_ref().map_or_else(|| Flame::new(&graphs[0].profile), Flame::compared);
    let is_level = graphs[0].profile.measure.is_live();
    Ok(with_data(flame, |data| {
        serde_json::to_writer(out, &GraphAnswer { data, caveats, is_level })
    })?)
}

fn of_spools(spools: Vec<Source>, filter: &Filter) -> Result<Graph, Error> {
    if spools.is_empty() {
        return Err(Error::Query("nothing was recorded in this range; choose another".into()));
    }
    let mut profile = profile::load_sources(spools, filter, Detail::Slices)?;
    // The chart has the other moments, and a range is an excerpt of work that goes on.
    (profile.held, profile.facts.is_service) = (None, true);
    Ok(Graph {
        caveats: profile.facts.unmet.iter().map(|it| it.message.clone()).collect(),
        profile,
    })
}

/// A host whose agent has yet to start does not hold up the others.
fn sources(folders: &Folders) -> Vec<Source> {
    let paths = folders.spools.iter().filter(|path| History::has_spools(path));
    paths.map(|path| Source { path: path.clone(), file: None }).collect()
}

fn compare(sides: [&profile::Profile; 2]) -> Result<Comparison<'_>, Error> {
    for (side, name) in sides.iter().zip(["the range to compare with", "the selected range"]) {
        if side.facts.duration_ns == 0 && side.entries.is_empty() {
            return Err(Error::Query(format!("nothing was recorded in {name}; choose another")));
        }
    }
    sides[0].measure.check_comparable(&sides[1].measure, ["before", "after"].map(AsRef::as_ref))?;
    Ok(Comparison::new(sides.map(|side| vec![side]), None))
}

/// It reads the spools, by the code of `export` and `diff`: most formats hold more than the index.
fn export(folders: &Folders, query: &Query, out: &mut impl Write) -> Result<(), Error> {
    let load =
        |window, detail| profile::load_sources(sources(folders), &query.filter(window), detail);
    match (query.format, &query.baseline) {
        (None, None) if query.show == Show::Blame => {
            return Err(Error::Query(
                "a spool holds waits, not blame; choose another format".into(),
            ));
        }
        (None, None) => Excerpt::new(sources(folders), &query.filter(&query.range))?.write(out)?,
        (Some(format), None) if format.holds_streams() && query.stream.is_none() => {
            let streams = profile::load_streams(
                sources(folders),
                &query.filter(&query.range),
                format.detail(),
            )?;
            format.prepare(&streams)?.write(out)?;
        }
        (Some(format), None) => {
            format.prepare(&[load(&query.range, format.detail())?])?.write(out)?
        }
        (Some(format @ (Format::Flamegraph | Format::Svg)), Some(baseline)) => {
            let mut sides = [load(baseline, Detail::Slices)?, load(&query.range, Detail::Slices)?];
            sides.iter_mut().for_each(|side| side.facts.is_service = true);
            let comparison = compare(sides.each_ref())?;
            let flame = Flame::compared(&comparison);
            if format == Format::Svg { flame.write_svg(out) } else { write_page([flame], out) }?;
        }
        (_, Some(_)) => {
            return Err(Error::Query("a comparison has the format flamegraph or svg".into()));
        }
    }
    Ok(())
}
