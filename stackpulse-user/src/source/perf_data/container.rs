//! The two forms of perf.data.
//!
//! A file has its events before its records, and its other facts after them. A stream has all of
//! those as records, at its start.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::time::{SystemTime, UNIX_EPOCH};

use linux_perf_data::linux_perf_event_reader::RecordType;
use linux_perf_data::{Feature, FeatureSet, UserRecordType};
use stackpulse_common::FromBytes;

use super::counter::Counter;
use super::error::Error;
use super::facts::Facts;
use super::stream::Records;

const MAGIC: &[u8; 8] = b"PERFILE2";
const SWAPPED_MAGIC: &[u8; 8] = b"2ELIFREP";

/// Whether a file that starts with `head` is perf's.
pub fn is_perf_data(head: &[u8]) -> bool {
    head.starts_with(MAGIC) || head.starts_with(SWAPPED_MAGIC)
}

/// The magic and the header's length, which is all of a stream's header.
const STREAM_HEADER: usize = 16;
const FILE_HEADER: u64 = 104;
/// The most that one section may hold, and all lists of ids together.
const MAX_SECTION: u64 = 64 << 20;

/// `head` is what has been read from `input` already, 16 bytes at most.
pub fn open(head: &[u8], mut input: File) -> Result<(Facts, Records), Error> {
    let metadata = input.metadata()?;
    let mut head = head.to_vec();
    input.by_ref().take((STREAM_HEADER - head.len()) as u64).read_to_end(&mut head)?;
    if head.starts_with(SWAPPED_MAGIC) {
        return Err(Error::Architecture("a big-endian machine".into()));
    }
    let mut rest = head.strip_prefix(MAGIC).ok_or(Error::Foreign)?;
    let is_stream = u64::take(&mut rest).ok_or(Error::Damaged("header"))? == STREAM_HEADER as u64;

    let mut facts = Facts::default();
    facts.written_unix_ns = metadata.modified().ok().filter(|_| metadata.is_file()).map(unix_ns);
    let records = if is_stream {
        stream(input, &mut facts)?
    } else if metadata.is_file() {
        file(input, &mut facts)?
    } else {
        // The build IDs come last, and are needed first.
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut head.chain(input), &mut copy)?;
        file(copy, &mut facts)?
    };
    Ok((facts, records))
}

fn unix_ns(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

fn stream(input: File, facts: &mut Facts) -> Result<Records, Error> {
    let mut records = Records::new(input, None);
    while let Some(record) = records.next()? {
        let mut body = record.body;
        match UserRecordType::try_from(RecordType(record.kind)) {
            Some(UserRecordType::PERF_HEADER_ATTR) => {
                let (counter, ids) =
                    Counter::parse(body).ok_or(Error::Damaged("list of events"))?;
                facts.add_counter(counter, ids)?;
            }
            Some(UserRecordType::PERF_HEADER_FEATURE) => {
                if let Some(feature) = u64::take(&mut body) {
                    facts.add_feature(Feature(feature as u32), body)?;
                }
            }
            Some(UserRecordType::PERF_HEADER_BUILD_ID) => facts.add_build_id(&record),
            Some(_) => {}
            None => {
                records.put_back();
                break;
            }
        }
    }
    Ok(records)
}

#[derive(Clone, Copy)]
struct Section {
    offset: u64,
    len: u64,
}

impl Section {
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self { offset: u64::take(bytes)?, len: u64::take(bytes)? })
    }

    fn read(self, file: &File) -> Option<Vec<u8>> {
        let end = self.offset.checked_add(self.len)?;
        let is_there = self.len <= MAX_SECTION && end <= file.metadata().ok()?.len();
        let mut bytes = is_there.then(|| vec![0; self.len as usize])?;
        file.read_exact_at(&mut bytes, self.offset).ok().map(|()| bytes)
    }
}

struct Header {
    /// Of each entry of `events`: its attributes, and the section with its ids.
    event_len: u64,
    events: Section,
    data: Section,
    features: FeatureSet,
}

impl Header {
    fn read(file: &File) -> Option<Self> {
        let bytes = Section { offset: 0, len: FILE_HEADER }.read(file)?;
        let rest = &mut &bytes[STREAM_HEADER..];
        let (event_len, events) = (u64::take(rest)?, Section::take(rest)?);
        let (data, _unused) = (Section::take(rest)?, Section::take(rest)?);
        let features = FeatureSet([(); 4].map(|()| u64::take(rest).unwrap_or(0)));
        Some(Self { event_len, events, data, features })
    }
}

fn file(mut file: File, facts: &mut Facts) -> Result<Records, Error> {
    let header = Header::read(&file).ok_or(Error::Damaged("header"))?;
    read_events(&file, &header, facts).ok_or(Error::Damaged("list of events"))?;
    // perf fills in the length, and adds the features, only when it exits cleanly.
    let data = header.data;
    facts.is_unfinished = data.len == 0;
    for (index, feature) in (0..).zip(header.features.iter()) {
        let entry = data.offset.saturating_add(data.len).saturating_add(16 * index);
        let contents = || {
            let entry = Section { offset: entry, len: 16 }.read(&file)?;
            Section::take(&mut &entry[..])?.read(&file)
        };
        if Facts::wants(feature) {
            let contents = (data.len > 0).then(contents).flatten();
            facts.is_unfinished |= contents.is_none();
            facts.add_feature(feature, &contents.unwrap_or_default())?;
        }
    }
    file.seek(SeekFrom::Start(data.offset)).map_err(|_| Error::Damaged("header"))?;
    Ok(Records::new(file, (data.len > 0).then_some(data.len)))
}

fn read_events(file: &File, header: &Header, facts: &mut Facts) -> Option<()> {
    let (entries, mut room) = (header.events.read(file)?, MAX_SECTION);
    for entry in entries.chunks_exact(header.event_len.max(1) as usize) {
        let (attributes, ids) = entry.split_last_chunk::<16>()?;
        let ids = Section::take(&mut &ids[..])?;
        room = room.checked_sub(ids.len)?;
        facts.add_counter(Counter::parse(attributes)?.0, &ids.read(file)?).ok()?;
    }
    Some(())
}
