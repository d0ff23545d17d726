//! The items of one event's recording, in time order.

use std::fs::File;

use linux_perf_data::UserRecordType;
use linux_perf_data::linux_perf_event_reader::{RecordType, SampleFormat};

use super::container;
use super::counter::Counter;
use super::error::Error;
use super::facts::Facts;
use super::item::Item;
use super::order::Order;
use super::sample::Sample;
use super::sideband::Translator;
use super::stream::Records;
use super::thread_names::ThreadNames;
use crate::model::Arch;
use crate::source::records::Chains;

pub struct Reader {
    pub facts: Facts,
    pub arch: Arch,
    records: Records,
    order: Order,
    /// The index of the event whose samples are wanted.
    chosen: usize,
    names: ThreadNames,
    chains: Chains,
    sideband: Translator,
    now_ns: u64,
    malformed: u64,
}

impl Reader {
    /// `head` is what has been read from `input` already, 16 bytes at most. Without a name, the
    /// first event that takes samples is chosen.
    pub fn open(head: &[u8], input: File, event: Option<&str>) -> Result<Self, Error> {
        let (facts, records) = container::open(head, input)?;
        if facts.counters.is_empty() {
            return Err(Error::Damaged("list of events"));
        }
        let find = |is_wanted: &dyn Fn(&Counter) -> bool| {
            facts.counters.iter().position(|it| it.takes_samples() && is_wanted(it))
        };
        let mut chosen = find(&|_| true).ok_or(Error::NoSampling)?;
        if let Some(wanted) = event {
            let found = find(&|it| it.name == wanted).or(find(&|it| it.plain_name() == wanted));
            chosen = found.ok_or_else(|| Error::NoSuchEvent {
                wanted: wanted.into(),
                choices: choices(&facts).join(", "),
            })?;
        }
        Ok(Self {
            arch: facts.arch()?,
            facts,
            records,
            order: Order::default(),
            chosen,
            names: ThreadNames::default(),
            chains: Chains::default(),
            sideband: Translator::default(),
            now_ns: 0,
            malformed: 0,
        })
    }

    /// The chosen event.
    pub fn counter(&self) -> &Counter {
        &self.facts.counters[self.chosen]
    }

    /// The names of the events that could be chosen.
    pub fn choices(&self) -> Vec<&str> {
        choices(&self.facts)
    }

    /// The next item, and a time that never runs backwards.
    pub fn next(&mut self) -> Result<Option<(u64, Item<'_>)>, Error> {
        while !self.order.is_ready() && self.read_record()? {}
        if !self.order.pop() {
            return Ok(self.sideband.unreported().map(|lost| (self.now_ns, Item::Event(lost))));
        }
        let record = self.order.current.record();
        self.now_ns = self.now_ns.max(self.order.current.time_ns);
        let item = if RecordType(record.kind) == RecordType::SAMPLE {
            let source = (&self.facts.counters[self.chosen], self.arch);
            Sample::parse(source, record, &mut self.names, &mut self.chains).map(Item::Sample)
        } else {
            self.sideband.item(&record, &self.facts, &mut self.names)
        };
        self.malformed += u64::from(item.is_none());
        Ok(Some((self.now_ns, item.unwrap_or(Item::Other))))
    }

    /// Returns whether there was one.
    fn read_record(&mut self) -> Result<bool, Error> {
        let Some(record) = self.records.next()? else { return Ok(false) };
        match UserRecordType::try_from(RecordType(record.kind)) {
            Some(UserRecordType::PERF_FINISHED_ROUND) => self.order.end_round(),
            Some(UserRecordType::PERF_HEADER_BUILD_ID) => {
                self.facts.add_build_id(&record);
            }
            Some(_) => {}
            None => {
                let (counter, time_ns) = self.facts.origin(&record);
                let is_own = [RecordType::SAMPLE, RecordType::LOST_SAMPLES, RecordType::THROTTLE];
                if counter == self.chosen || !is_own.contains(&RecordType(record.kind)) {
                    self.order.push(time_ns, record);
                }
            }
        }
        Ok(true)
    }

    /// After the last item: what the user should know about the file.
    pub fn notes(&self) -> Vec<String> {
        let (malformed, throttles) = (self.malformed, self.sideband.throttles);
        let notes = [
            (self.records.is_cut || self.facts.is_unfinished).then(|| {
                "the perf.data is cut or damaged, as when perf is killed; the samples before that point were read".into()
            }),
            (malformed > 0).then(|| format!("{malformed} damaged records of the perf.data were left out")),
            (throttles > 0).then(|| {
                format!("the kernel paused sampling {throttles} times; lower perf's -F, or raise its -c")
            }),
        ];
        notes.into_iter().flatten().collect()
    }

    /// How perf could have recorded more of each stack.
    pub fn advice(&self) -> String {
        /// A record holds 64 KiB at most.
        const MAX_COPY: u32 = 65528;
        let attributes = &self.counter().attributes;
        let has = |part| attributes.sample_format.contains(part);
        match attributes.sample_stack_user {
            MAX_COPY.. if has(SampleFormat::STACK_USER) => {
                "perf cannot copy more than 64 KiB of a stack; `stackpulse-user record` can".into()
            }
            copied if has(SampleFormat::STACK_USER) => format!(
                "perf copied only {copied} bytes of each stack; use `perf record --call-graph dwarf,{MAX_COPY}`"
            ),
            _ if has(SampleFormat::CALLCHAIN) => {
                "perf's call chains stop at code without frame pointers; use `perf record --call-graph dwarf`".into()
            }
            _ => "perf recorded no callers; use `perf record --call-graph dwarf`".into(),
        }
    }
}

fn choices(facts: &Facts) -> Vec<&str> {
    facts.counters.iter().filter(|it| it.takes_samples()).map(|it| &*it.name).collect()
}
