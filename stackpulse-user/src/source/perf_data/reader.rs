//! The items of a recording, in time order.

use std::fs::File;
use std::path::Path;

use linux_perf_data::UserRecordType;
use linux_perf_data::linux_perf_event_reader::RecordType;
use perf_event_open_sys::bindings as abi;

use super::counter::Counter;
use super::deferred::{Deferred, Held};
use super::error::Error;
use super::facts::Facts;
use super::folder::Merged;
use super::identity::Identity;
use super::item::Item;
use super::order::Order;
use super::sample::Sample;
use super::selection::Selection;
use super::sideband::Translator;
use super::weights::{Scales, Weight};
use crate::model::{Arch, Event, RecordingId, Stream};
use crate::source::records::{Chains, SampleFields, Sideband, ThreadNames};

/// A folder has no rounds. A ring's records are out of order only where one has interrupted another,
/// so this many make a round.
const MERGED_ROUND: u64 = 256;

pub struct Reader {
    pub facts: Facts,
    pub arch: Arch,
    records: Merged,
    records_read: u64,
    identity: Identity,
    order: Order,
    selection: Selection,
    scales: Scales,
    deferred: Deferred,
    names: ThreadNames,
    sideband: Translator,
    now_ns: u64,
    malformed: u64,
    /// These three hold what the last item borrows.
    chains: Chains,
    weights: Vec<Weight>,
    released: Option<Held>,
}

impl Reader {
    /// Opens a file or a folder. Without the name of an `event`, all are read.
    pub fn open(path: &Path, event: Option<&str>) -> Result<Self, Error> {
        if path.is_dir() {
            Self::new(Merged::of_folder(path)?, event)
        } else {
            Self::of_file(&[], File::open(path)?, event)
        }
    }

    /// `head` is what has been read from `input` already, 16 bytes at most.
    pub fn of_file(head: &[u8], input: File, event: Option<&str>) -> Result<Self, Error> {
        Self::new(Merged::of_file(head, input)?, event)
    }

    fn new((facts, records): (Facts, Merged), event: Option<&str>) -> Result<Self, Error> {
        if facts.counters.is_empty() {
            return Err(Error::Damaged("list of events"));
        }
        let (order, scales, deferred, names, sideband, chains, weights) = Default::default();
        let mut reader = Self {
            selection: Selection::new(&facts.counters, event)?,
            arch: facts.arch()?,
            identity: Identity::new(facts.event_ids()),
            facts,
            records,
            records_read: 0,
            order,
            scales,
            deferred,
            names,
            sideband,
            now_ns: 0,
            malformed: 0,
            chains,
            weights,
            released: None,
        };
        reader.lead_with_samples()?;
        Ok(reader)
    }

    /// Readers show the first stream, so that should have samples. A pipe can be read only once,
    /// so we look for them only as far as the queue has room.
    fn lead_with_samples(&mut self) -> Result<(), Error> {
        let mut first = (self.selection.stream_count() == 1).then_some(0);
        while first != Some(0) && !self.order.is_full() {
            let Some(sampled) = self.read_record()? else { break };
            first = first.into_iter().chain(sampled.stream).min();
        }
        self.selection.lead_with(first.unwrap_or(0));
        Ok(())
    }

    /// It is final once a sample has been read.
    pub fn id(&self) -> RecordingId {
        self.identity.id()
    }

    /// By a sample's trigger.
    pub fn streams(&self) -> Vec<Stream> {
        self.selection.streams(&self.facts.counters)
    }

    /// Those of the events that are read, as `perf evlist` shows them.
    pub fn event_names(&self) -> Vec<&str> {
        self.counters().map(|counter| &*counter.name).collect()
    }

    fn counters(&self) -> impl Iterator<Item = &Counter> {
        self.selection.counters().map(|index| &self.facts.counters[index])
    }

    /// The next item, and a time that never runs backwards. A sample that has waited for its user
    /// frames has an earlier time of its own.
    pub fn next(&mut self) -> Result<Option<(u64, Item<'_>)>, Error> {
        self.released = self.deferred.released.pop_front();
        if self.released.is_some() {
            return Ok(Some((self.now_ns, self.released_item().unwrap_or(Item::Other))));
        }
        while !self.order.is_ready() && self.read_record()?.is_some() {}
        if !self.deferred.is_empty() && self.release_overdue() {
            return Ok(Some((self.now_ns, Item::Other)));
        }
        if !self.order.pop() {
            return Ok(self.sideband.unreported().map(|lost| (self.now_ns, Item::Event(lost))));
        }
        self.now_ns = self.now_ns.max(self.order.current.time_ns);
        let Self { facts, order, names, deferred, weights, .. } = self;
        let record = order.current.record();
        let item = match record.kind {
            abi::PERF_RECORD_SAMPLE => {
                let index = facts.origin(&record).0;
                let counter = &facts.counters[index];
                SampleFields::parse(&counter.layout, record.body).map(|fields| {
                    self.scales.weigh((index, &fields), facts, &self.selection, weights);
                    if let Some(cookie) = fields.cookie() {
                        let (record, weights) = (order.current.clone(), std::mem::take(weights));
                        let held = Held { record, weights, chain: None };
                        deferred.add_sample(fields.tid, cookie, held);
                    }
                    let (source, parts) = ((counter, self.arch), (record.cpu_mode(), fields, None));
                    Item::Sample(Sample::new(source, parts, weights, names, &mut self.chains))
                })
            }
            abi::PERF_RECORD_CALLCHAIN_DEFERRED => {
                let tid = facts.counters[facts.origin(&record).0].layout.tid(&record);
                record.deferred_chain().map(|(cookie, chain)| {
                    deferred.add_chain(tid.unwrap_or(0), cookie, chain);
                    Item::Other
                })
            }
            _ => self.sideband.item(&record, facts, names),
        };
        if let Some(Item::Event(Event::Fork { tid, .. })) = item {
            self.scales.restart(tid);
        }
        self.malformed += u64::from(item.is_none());
        Ok(Some((self.now_ns, item.unwrap_or(Item::Other))))
    }

    fn released_item(&mut self) -> Option<Item<'_>> {
        let Held { record, weights, chain } = self.released.as_ref()?;
        let record = record.record();
        let counter = &self.facts.counters[self.facts.origin(&record).0];
        let fields = SampleFields::parse(&counter.layout, record.body)?;
        let (source, parts) = ((counter, self.arch), (record.cpu_mode(), fields, chain.as_deref()));
        Some(Item::Sample(Sample::new(source, parts, weights, &mut self.names, &mut self.chains)))
    }

    /// Samples wait no longer than their program lasts: after `exec`, the frames that come are the
    /// next program's. Returns whether that is about to end for any.
    fn release_overdue(&mut self) -> bool {
        let Some(record) = self.order.peek() else { return self.deferred.release_all() };
        matches!(record.kind, abi::PERF_RECORD_EXIT | abi::PERF_RECORD_COMM)
            && match Sideband::parse(&record, &self.facts.counters[0].layout) {
                Some(Sideband::Exit { tid, .. } | Sideband::Comm { tid, is_exec: true, .. }) => {
                    self.deferred.release(tid)
                }
                _ => false,
            }
    }

    /// `None` at the end.
    fn read_record(&mut self) -> Result<Option<Sampled>, Error> {
        let has_rounds = !self.records.has_several_files();
        let Some(record) = self.records.next(&self.facts)? else { return Ok(None) };
        self.records_read += 1;
        if !has_rounds && self.records_read.is_multiple_of(MERGED_ROUND) {
            self.order.end_round();
        }
        let mut sampled = Sampled { stream: None };
        match UserRecordType::try_from(RecordType(record.kind)) {
            Some(UserRecordType::PERF_FINISHED_ROUND) if has_rounds => self.order.end_round(),
            Some(UserRecordType::PERF_HEADER_BUILD_ID) => self.facts.add_build_id(&record),
            Some(_) => {}
            None => {
                self.identity.add(record.body, record.kind == abi::PERF_RECORD_SAMPLE);
                let (index, time_ns) = self.facts.origin(&record);
                let stream = self.selection.stream_of(index);
                sampled.stream = stream.filter(|_| record.kind == abi::PERF_RECORD_SAMPLE);
                let is_own = [RecordType::SAMPLE, RecordType::LOST_SAMPLES, RecordType::THROTTLE];
                if stream.is_some()
                    || self.facts.counters[index].layout.has_group_counts()
                    || !is_own.contains(&RecordType(record.kind))
                {
                    self.order.push(time_ns, record);
                }
            }
        }
        Ok(Some(sampled))
    }

    /// After the last item: what the user should know about the file.
    pub fn notes(&self) -> Vec<String> {
        let (malformed, throttles) = (self.malformed, self.sideband.throttles);
        let notes = [
            (self.records.is_cut() || self.facts.is_unfinished).then(|| {
                "the perf.data is cut or damaged, as when perf is killed; the samples before that point were read".into()
            }),
            (malformed > 0).then(|| format!("{malformed} damaged records of the perf.data were left out")),
            (throttles > 0).then(|| {
                format!("the kernel paused sampling {throttles} times; lower perf's -F, or raise its -c")
            }),
        ];
        notes.into_iter().flatten().collect()
    }

    /// How perf could have recorded more of the stacks in a stream.
    pub fn advice(&self, stream: usize) -> Option<String> {
        let index =
            self.selection.counters().find(|&it| self.selection.stream_of(it) == Some(stream));
        Some(self.facts.counters[index?].advice())
    }
}

/// The stream that a record is a sample of.
struct Sampled {
    stream: Option<usize>,
}
