//! Recordings that take a processor or a kernel that the tests may not have.

use std::fs;

use bytemuck::cast_slice;
use perf_event_open_sys::bindings as abi;
use stackpulse_tests::Session;

use super::{Imported, imported};
use crate::model::{Frame, FrameId, FrameKind, Sample, Stream, Truncation};

const KERNEL: u64 = -128_i64 as u64;
const USER: u64 = -512_i64 as u64;
const DEFERRED: u64 = -640_i64 as u64;
const IN_KERNEL: u64 = 0xffff_ffff_8100_0000;
const PID: u64 = 7;

/// `type` and `config`.
type Kind = (u64, u64);
const CLOCK: Kind = (1, 0);
const FAULTS: Kind = (1, 2);
const CORE_CYCLES: Kind = (0, 4 << 32);
const ATOM_CYCLES: Kind = (0, 10 << 32);

const SAMPLE_ID_ALL: u64 = 1 << 18;
const INHERIT: u64 = 1 << 1;
const EXCLUDE_KERNEL: u64 = 1 << 5;

/// In the pipe form. An event's id is its index, and the process has code from 0 to 0x1000.
struct Recording {
    bytes: Vec<u8>,
    time_ns: u64,
}

impl Recording {
    /// Each event has a name, a kind, a period and flags. Samples have `fields` besides the usual.
    fn new(events: &[(&str, Kind, u64, u64)], fields: u32) -> Self {
        let usual = abi::PERF_SAMPLE_IDENTIFIER | abi::PERF_SAMPLE_IP | abi::PERF_SAMPLE_TID;
        let fields = (fields | usual | abi::PERF_SAMPLE_TIME | abi::PERF_SAMPLE_CALLCHAIN).into();
        let counts = (abi::PERF_FORMAT_GROUP | abi::PERF_FORMAT_ID).into();
        let branches =
            (abi::PERF_SAMPLE_BRANCH_CALL_STACK | abi::PERF_SAMPLE_BRANCH_HW_INDEX).into();
        let mut new = Self { bytes: [*b"PERFILE2", 16_u64.to_le_bytes()].concat(), time_ns: 0 };
        // `HEADER_EVENT_DESC`, here without attributes and ids.
        let mut names = vec![12, events.len() as u64];
        for (id, &(name, (kind, config), period, flags)) in (0..).zip(events) {
            let start = [80 << 32 | kind, config, period, fields, counts, flags | SAMPLE_ID_ALL];
            new.record(64, 0, &[&start[..], &[0, 0, 0, branches, id]].concat());
            names.extend([32 << 32].into_iter().chain(text(name)));
        }
        new.record(80, 0, &names);
        new.sideband(
            abi::PERF_RECORD_MMAP,
            PID,
            &[&[ids(PID), 0, 0x1000, 0], &text("/gone")[..]].concat(),
        );
        new
    }

    fn record(&mut self, kind: u32, misc: u32, body: &[u64]) {
        let len = 8 + size_of_val(body) as u64;
        self.bytes.extend((len << 48 | u64::from(misc) << 32 | u64::from(kind)).to_le_bytes());
        self.bytes.extend(cast_slice(body));
    }

    fn sideband(&mut self, kind: u32, tid: u64, body: &[u64]) {
        self.time_ns += 1;
        let misc = abi::PERF_RECORD_MISC_USER;
        let exec = if kind == abi::PERF_RECORD_COMM { abi::PERF_RECORD_MISC_COMM_EXEC } else { 0 };
        self.record(kind, misc | exec, &[body, &[ids(tid), self.time_ns, 0]].concat());
    }

    /// `rest` follows the sample's time.
    fn sample(&mut self, event: u64, tid: u64, ip: u64, rest: &[u64]) {
        self.time_ns += 1;
        let mode =
            if ip >= IN_KERNEL { abi::PERF_RECORD_MISC_KERNEL } else { abi::PERF_RECORD_MISC_USER };
        let body = [&[event, ip, ids(tid), self.time_ns], rest].concat();
        self.record(abi::PERF_RECORD_SAMPLE, mode, &body);
    }

    fn import(&self, event: Option<&str>) -> Imported {
        let session = Session::empty();
        fs::write(session.path("perf.data"), &self.bytes).unwrap();
        imported(&session, event).unwrap()
    }
}

fn ids(tid: u64) -> u64 {
    tid << 32 | PID
}

fn text(text: &str) -> [u64; 4] {
    let mut bytes = [0; 32];
    bytes[..text.len()].copy_from_slice(text.as_bytes());
    bytemuck::cast(bytes)
}

/// Each stream's name and unit, and its weights.
fn weights(found: &Imported) -> Vec<String> {
    let line = |(index, stream): (usize, &Stream)| {
        let own = found.samples.iter().filter(|it| usize::from(it.stream.0) == index);
        format!(
            "{} in {}: {:?}",
            stream.name,
            stream.unit,
            own.map(|it| it.weight).collect::<Vec<_>>()
        )
    };
    found.streams.iter().enumerate().map(line).collect()
}

/// In time order, and from the leaf on. A return address has a `^`.
fn stacks(found: &Imported) -> Vec<String> {
    let mut samples = found.samples.clone();
    samples.sort_by_key(|sample| sample.time_ns);
    let word = |frame: FrameId| match found.tables.frames[frame.index()] {
        Frame::Code { kind: FrameKind::Kernel, .. } => "kernel".into(),
        Frame::Code { address, is_return, .. } => {
            format!("{}{address}", if is_return { "^" } else { "" })
        }
        Frame::Truncated(Truncation::NotRecorded) => "not-recorded".into(),
        Frame::Truncated(_) => "...".into(),
    };
    samples
        .iter()
        .map(|it| found.tables.walk(it.stack).map(word).collect::<Vec<_>>().join(" "))
        .collect()
}

/// One sample of each event, but for those in `silent`.
fn one_of_each(events: &[(&str, Kind, u64, u64)], silent: &[u64]) -> Recording {
    let mut recording = Recording::new(events, 0);
    for event in (0..events.len() as u64).rev().filter(|it| !silent.contains(it)) {
        recording.sample(event, PID, 1, &[0]);
    }
    recording
}

#[test]
fn an_event_on_two_kinds_of_core_is_one_stream() {
    for form in ["/cycles/", "/cycles/P", "/cycles:P/", "/cycles,period=9/"] {
        let [atom, core] = ["cpu_atom", "cpu_core"].map(|pmu| format!("{pmu}{form}"));
        let recording = one_of_each(&[(&atom, ATOM_CYCLES, 3, 0), (&core, CORE_CYCLES, 5, 0)], &[]);
        for event in [None, Some("cycles")] {
            assert_eq!(weights(&recording.import(event)), ["cycles in cycles: [5, 3]"], "{form}");
        }
        for event in [&atom, "cpu_atom/cycles"] {
            assert!(weights(&recording.import(Some(event)))[0].ends_with(": [3]"), "{form}");
        }
    }
}

#[test]
fn events_that_differ_have_streams_and_names_of_their_own() {
    let events = [
        ("cpu_atom/cycles/u", ATOM_CYCLES, 1, EXCLUDE_KERNEL),
        ("cpu_core/cycles/", CORE_CYCLES, 2, 0),
        ("cpu_core/event=0x3c/", (4, 0x3c), 3, 0),
        ("cpu_atom/event=0x3c/", (10, 0x3c), 4, 0),
        ("cpu-clock:u", CLOCK, 5, EXCLUDE_KERNEL),
        ("task-clock", (1, 1), 6, 0),
        ("page-faults:u", FAULTS, 7, EXCLUDE_KERNEL),
        ("page-faults", FAULTS, 8, 0),
    ];
    let found = one_of_each(&events, &[]).import(None);
    let names: Vec<&str> = found.streams.iter().map(|it| &*it.name).collect();
    assert_eq!(names[..4], events.map(|event| event.0)[..4]);
    assert_eq!(names[4..], ["cpu-clock", "task-clock", "page-faults:u", "page-faults"]);
    let is_own = |it: &Sample| it.weight == u64::from(it.stream.0) + 1;
    assert!(found.samples.len() == 8 && found.samples.iter().all(is_own));
}

#[test]
fn the_first_stream_is_the_first_with_samples() {
    let events =
        [("cycles", CORE_CYCLES, 1, 0), ("cpu-clock", CLOCK, 2, 0), ("page-faults", FAULTS, 3, 0)];
    assert_eq!(
        weights(&one_of_each(&events, &[0]).import(None)),
        ["cpu in nanoseconds: [2]", "cycles in cycles: []", "page-faults in page-faults: [3]"]
    );
    assert_eq!(one_of_each(&events, &[]).import(None).streams[0].name, "cycles");
}

fn group(flags: u64) -> Recording {
    let events = [("cycles", CORE_CYCLES, 9, flags), ("page-faults", FAULTS, 0, flags)];
    let mut recording = Recording::new(&events, abi::PERF_SAMPLE_READ);
    for (tid, faults) in [(8, 10), (9, 14), (9, 14), (8, 30)] {
        recording.sample(0, tid, 1, &[2, 999, 0, faults, 1, 0]);
    }
    recording.sideband(abi::PERF_RECORD_FORK, PID, &[ids(PID), PID << 32 | 8, 0]);
    recording.sample(0, 8, 1, &[2, 999, 0, 31, 1, 0]);
    recording
}

#[test]
fn a_member_weighs_its_rise_on_its_cpu_or_in_its_thread() {
    for (flags, rises) in [(0, "[10, 4, 16, 1]"), (INHERIT, "[10, 14, 20, 31]")] {
        let member = format!("page-faults in page-faults: {rises}");
        let all = weights(&group(flags).import(None));
        assert_eq!(all, ["cycles in cycles: [9, 9, 9, 9, 9]", &member]);
        assert_eq!(weights(&group(flags).import(Some("page-faults"))), [member]);
    }
}

fn branches() -> Recording {
    let mut recording =
        Recording::new(&[("cycles", CORE_CYCLES, 1, 0)], abi::PERF_SAMPLE_BRANCH_STACK);
    let calls = [2, 0, 20, 9, 0, 30, 19, 0];
    let from_kernel = [5, KERNEL, IN_KERNEL, USER, 10, 99];
    recording.sample(0, PID, 10, &[&[3, USER, 10, 99], &calls[..]].concat());
    recording.sample(0, PID, IN_KERNEL, &[&from_kernel, &calls[..]].concat());
    recording.sample(0, PID, IN_KERNEL, &[&[2, KERNEL, IN_KERNEL], &calls[..]].concat());
    recording.sample(0, PID, 10, &[3, USER, 10, 99, 0, 0]);
    recording
}

#[test]
fn the_calls_in_a_branch_stack_are_the_users_callers() {
    assert_eq!(
        stacks(&branches().import(None)),
        ["10 20 30 not-recorded", "kernel 10 20 30 not-recorded", "kernel", "10 ^99 ..."]
    );
}

fn deferred() -> Recording {
    let mut recording = Recording::new(&[("cpu-clock", CLOCK, 1, 0)], 0);
    let in_kernel = |recording: &mut Recording, tid: u64, cookie: u64| {
        recording.sample(0, tid, IN_KERNEL, &[4, KERNEL, IN_KERNEL, DEFERRED, cookie]);
    };
    let chain = |recording: &mut Recording, tid: u64, cookie: u64, leaf: u64| {
        recording.sideband(abi::PERF_RECORD_CALLCHAIN_DEFERRED, tid, &[cookie, 2, leaf, 50]);
    };
    // One thread sleeps while another goes in and out, and is sampled again on its way out.
    in_kernel(&mut recording, 8, 100);
    in_kernel(&mut recording, 8, 100);
    recording.sample(0, 9, 2, &[2, DEFERRED, 101]);
    chain(&mut recording, 9, 101, 2);
    in_kernel(&mut recording, 9, 101);
    chain(&mut recording, 8, 100, 1);
    // A chain is lost, the next is another program's, and the last never comes.
    recording.sample(0, 9, 3, &[2, DEFERRED, 102]);
    chain(&mut recording, 9, 103, 4);
    in_kernel(&mut recording, PID, 104);
    recording.sideband(abi::PERF_RECORD_COMM, PID, &[ids(PID), u64::from(b'x')]);
    chain(&mut recording, PID, 104, 5);
    in_kernel(&mut recording, PID, 105);
    recording
}

#[test]
fn a_deferred_chain_joins_the_samples_with_its_cookie_and_no_others() {
    let found = deferred().import(None);
    let stacks = stacks(&found);
    assert_eq!(
        stacks[..4],
        ["kernel 1 ^50 ...", "kernel 1 ^50 ...", "2 ^50 ...", "kernel 2 ^50 ..."]
    );
    assert_eq!(stacks[4..], ["3 not-recorded", "kernel not-recorded", "kernel not-recorded"]);
    let mut times: Vec<u64> = found.samples.iter().map(|it| it.time_ns).collect();
    times.sort_unstable();
    assert_eq!(times, [0, 1, 2, 4, 6, 8, 11]);
}

/// For the tests that damage them.
pub fn files() -> [Vec<u8>; 3] {
    [group(INHERIT), branches(), deferred()].map(|recording| recording.bytes)
}
