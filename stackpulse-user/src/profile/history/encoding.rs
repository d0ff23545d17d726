//! A summary on disk. Only the release that wrote it reads it.
//!
//! It is a row of sections, each a length, a CRC-32 and a zstd frame: the head, the ids of the spools,
//! the groups, the call tree as a spool, and then each stream's rows and cells. A reader seeks past
//! those that it does not need.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::sync::Arc;

use super::cells::{Cell, compact};
use super::coverage::Head;
use super::groups::Groups;
use super::part::{Part, Wanted};
use super::rows::{Key, Row};
use super::summary::Summary;
use crate::model::{Arch, Header, LabelSet, LinkId, RecordingId, StackId, State, Stream, Tables};
use crate::profile::measure::Total;
use crate::spool::{Cursor, Malformed, Put, Reader, Writer};

/// To be raised with any change to what a summary holds.
pub const VERSION: u32 = 1;

type Pairs = Vec<(Arc<str>, Arc<str>)>;

/// Stands for a summary that would be too large, so that nobody tries again.
pub fn write_too_large(name: &str, out: &mut impl Write) -> io::Result<()> {
    write_section(&serde_json::to_vec(&(name, None::<Head>))?, out)
}

pub fn write(
    name: &str,
    (mut summary, groups, ids): (Summary, &Groups<'_>, &[u64]),
    out: &mut impl Write,
) -> io::Result<()> {
    summary.head.finish();
    write_section(&serde_json::to_vec(&(name, Some(&summary.head)))?, out)?;
    write_section(bytemuck::cast_slice(ids), out)?;
    let sets: Vec<_> = groups.sets.iter().map(LabelSet::pairs).collect();
    write_section(&serde_json::to_vec(&sets)?, out)?;
    let header = Header {
        id: RecordingId(0),
        arch: Arch::HOST,
        start_unix_ns: 0,
        streams: vec![Stream::new("none", "none", 1)],
        labels: Vec::new(),
    };
    let mut spool = Vec::new();
    Writer::new(&mut spool, &header)?.write(&summary.tree.to_batch())?;
    write_section(&spool, out)?;
    for ((rows, mut cells), coverage) in summary.sums.into_iter().zip(&summary.head.streams) {
        write_section(&encode_rows(rows.all, coverage.stream.period), out)?;
        compact(&mut cells);
        write_section(&encode_cells(&cells, coverage.stream.period), out)?;
    }
    Ok(())
}

fn write_section(plain: &[u8], out: &mut impl Write) -> io::Result<()> {
    let data = zstd::bulk::compress(plain, 1)?;
    let head = [data.len() as u32, crc32fast::hash(&data)].map(u32::to_le_bytes);
    out.write_all(&[head.as_flattened(), &data].concat())
}

/// A summary of which the head was read.
pub struct Stored {
    file: File,
    pub head: Head,
    /// Of its spools, folded in half.
    pub ids: Vec<u64>,
}

impl Stored {
    /// `None` if it was too large.
    pub fn open(name: &str, mut file: File) -> io::Result<Option<Self>> {
        let (own_name, head): (String, Option<Head>) = serde_json::from_slice(&read(&mut file)?)?;
        if own_name != name {
            return Err(damaged(Malformed));
        }
        let Some(head) = head else { return Ok(None) };
        let ids = read(&mut file)?.as_chunks().0.iter().map(|&it| u64::from_ne_bytes(it)).collect();
        Ok(Some(Self { file, head, ids }))
    }

    /// Its cells have steps of a minute.
    pub fn into_part(self, wanted: &Wanted<'_>, groups: &mut Groups<'_>) -> io::Result<Part> {
        let Self { mut file, head, .. } = self;
        let is_building = wanted.stream.is_none();
        let has_cells = wanted.step_ns.is_some() && wanted.function.is_none();
        let has_rows = is_building || !has_cells;

        let sets: Vec<Pairs> = serde_json::from_slice(&read(&mut file)?)?;
        let group_of = |pairs: Pairs| groups.of_set(&pairs.into_iter().collect());
        let groups: Vec<Option<u32>> = sets.into_iter().map(group_of).collect();
        let mut tables = Tables::default();
        if let Some(spool) = read_if(has_rows, &mut file)? {
            let mut reader = Reader::new(&spool[..]).map_err(io::Error::other)?;
            while let Some(mut batch) = reader.next_batch().map_err(io::Error::other)? {
                tables.absorb(&mut batch);
            }
        }
        let mut sums = Vec::new();
        for stream in &head.streams {
            let [rows, cells] = [has_rows, has_cells].map(|has| has && wanted.has(stream));
            let (rows, cells) = (read_if(rows, &mut file)?, read_if(cells, &mut file)?);
            let period = stream.stream.period;
            let rows = rows.map(|it| decode_rows(Cursor(&it), period, &groups, &tables));
            let cells = cells.map(|it| decode_cells(Cursor(&it), period, &groups));
            sums.push((
                rows.transpose().map_err(damaged)?.unwrap_or_default(),
                cells.transpose().map_err(damaged)?.unwrap_or_default(),
            ));
        }
        Ok(Part { head, tables, sums })
    }
}

fn damaged(_: Malformed) -> io::Error {
    io::ErrorKind::InvalidData.into()
}

fn read(file: &mut File) -> io::Result<Vec<u8>> {
    read_if(true, file).map(Option::unwrap_or_default)
}

fn read_if(is_wanted: bool, file: &mut File) -> io::Result<Option<Vec<u8>>> {
    let mut head = [[0; 4]; 2];
    file.read_exact(head.as_flattened_mut())?;
    let [length, checksum] = head.map(u32::from_le_bytes);
    if !is_wanted {
        return file.seek_relative(length.into()).map(|()| None);
    }
    let mut data = Vec::new();
    file.take(length.into()).read_to_end(&mut data)?;
    if crc32fast::hash(&data) != checksum || data.is_empty() {
        return Err(damaged(Malformed));
    }
    zstd::decode_all(&data[..]).map(Some)
}

fn join(columns: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    columns.iter().for_each(|column| bytes.bytes(column));
    bytes
}

/// Most fields are what samples of one period each would give. They are coded as steps from that.
fn encode_rows(mut rows: Vec<Row>, period: u64) -> Vec<u8> {
    rows.sort_unstable_by_key(|row| row.key);
    let (mut columns, mut stack) = (<[Vec<u8>; 9]>::default(), 0);
    let [stacks, groups, states, links, samples, weights, variances, counts, durations] =
        &mut columns;
    for Row { key, total, count, duration_ns } in rows {
        stacks.delta(&mut stack, key.stack.0);
        groups.number(key.group);
        states.number(key.state.code());
        links.number(key.link.map_or(0, |it| it.index() as u64 + 1));
        samples.number(total.samples);
        weights.delta(&mut total.samples.wrapping_mul(period), total.weight);
        variances
            .delta(&mut usual_variance(total.weight, period), (total.variance as f32).to_bits());
        counts.delta(&mut total.samples.clone(), count);
        durations.number(duration_ns);
    }
    join(&columns)
}

fn usual_variance(weight: u64, period: u64) -> u64 {
    ((weight as f64 * period as f64) as f32).to_bits().into()
}

fn decode_rows(
    bytes: Cursor<'_>,
    period: u64,
    group_of: &[Option<u32>],
    tables: &Tables,
) -> Result<Vec<Row>, Malformed> {
    let [mut stacks, mut groups, mut states, mut links, mut samples, rest @ ..] =
        bytes.columns::<9>()?;
    let [mut weights, mut variances, mut counts, mut durations] = rest;
    let (mut rows, mut stack) = (Vec::with_capacity(states.0.len()), 0);
    while !stacks.is_empty() {
        if stacks.delta(&mut stack)? >= tables.stacks.len() as u64 {
            return Err(Malformed);
        }
        let group = *group_of.get(groups.number()? as usize).ok_or(Malformed)?;
        let state = State::from_code(states.number()?).ok_or(Malformed)?;
        let link = (links.at_most(tables.links.len())? as u32).checked_sub(1).map(LinkId::new);
        let samples = samples.number()?;
        let weight = weights.delta(&mut samples.wrapping_mul(period))?;
        let variance = f32::from_bits(variances.delta(&mut usual_variance(weight, period))? as u32);
        let total = Total { samples, weight, variance: variance.into() };
        let (count, duration_ns) = (counts.delta(&mut samples.clone())?, durations.number()?);
        let key = group.map(|group| Key { stack: StackId(stack as u32), group, state, link });
        rows.extend(key.map(|key| Row { key, total, count, duration_ns }));
    }
    Ok(rows)
}

fn encode_cells(cells: &[Cell], period: u64) -> Vec<u8> {
    let (mut columns, mut step) = (<[Vec<u8>; 4]>::default(), 0);
    let [steps, groups, periods, rests] = &mut columns;
    for cell in cells {
        steps.delta(&mut step, cell.step);
        groups.number(cell.group);
        periods.number(cell.weight / period);
        rests.number(cell.weight % period);
    }
    join(&columns)
}

fn decode_cells(
    bytes: Cursor<'_>,
    period: u64,
    group_of: &[Option<u32>],
) -> Result<Vec<Cell>, Malformed> {
    let [mut steps, mut groups, mut periods, mut rests] = bytes.columns()?;
    let (mut cells, mut step) = (Vec::new(), 0);
    while !steps.is_empty() {
        steps.delta(&mut step)?;
        let group = *group_of.get(groups.number()? as usize).ok_or(Malformed)?;
        let weight = periods.number()?.saturating_mul(period).saturating_add(rests.number()?);
        cells.extend(group.map(|group| Cell { step, group, weight }));
    }
    Ok(cells)
}
