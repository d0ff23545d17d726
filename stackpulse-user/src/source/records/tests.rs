//! Records that are written here, field by field, and read back.

use bytemuck::cast_slice;
use fastrand::Rng;
use perf_event_open_sys::bindings as abi;

use super::{Chains, Layout, Record, SampleFields, Sideband};
use crate::model::{Arch, BuildId, FileId, FileOffset, Region, RuntimeAddress};

const TIME: u64 = 12_345;
const ID: u64 = 77;

fn any_layout(rng: &mut Rng) -> Layout {
    Layout {
        sample_type: rng.u64(..),
        read_format: rng.u64(..32),
        branch_sample_type: abi::PERF_SAMPLE_BRANCH_CALL_STACK.into(),
        sample_regs_user: rng.u64(..),
        sample_id_all: true,
        build_id: true,
    }
}

/// The words of those `fields` that the layout has.
fn words(layout: &Layout, fields: &[(u32, &[u64])]) -> Vec<u8> {
    let present = fields.iter().filter(|(field, _)| layout.has(*field));
    present.flat_map(|(_, words)| cast_slice(words)).copied().collect()
}

fn framed(kind: u32, misc: u32, body: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes(), cast_slice(&[misc as u16, 8 + body.len() as u16]), body].concat()
}

fn trailer(layout: &Layout) -> Vec<u8> {
    words(
        layout,
        &[
            (abi::PERF_SAMPLE_TID, &[1]),
            (abi::PERF_SAMPLE_TIME, &[TIME]),
            (abi::PERF_SAMPLE_ID, &[ID]),
            (abi::PERF_SAMPLE_STREAM_ID, &[2]),
            (abi::PERF_SAMPLE_CPU, &[3]),
            (abi::PERF_SAMPLE_IDENTIFIER, &[ID]),
        ],
    )
}

/// Kinds, flags and fields, with what they mean.
fn sidebands() -> Vec<(u32, u32, Vec<u8>, Sideband<'static>)> {
    let fields = |words: &[u64], text: &[u8]| [cast_slice(words), text].concat();
    let (ids, start, end) = (9 << 32 | 8, RuntimeAddress(0x1000), RuntimeAddress(0x1040));
    let map = |is_code: bool, file: FileId| {
        let region = Region { start, end, offset: FileOffset(5), file, path: "/a b".into() };
        Sideband::Map { pid: 8, tid: 9, is_code, region }
    };
    let mapping_fields =
        |rest: &[u64]| fields(&[&[ids, 0x1000, 0x40, 5], rest].concat(), b"/a b\0\0\0\0");
    let by_inode = FileId { device: (8, 9), inode: 6, generation: 7, build_id: None };
    let by_id = FileId { build_id: Some(BuildId([0xcd, 0xab].into())), ..FileId::default() };
    let ksymbol = |name| Sideband::Ksymbol { start, end, name };
    let comm = Sideband::Comm { pid: 8, tid: 9, is_exec: true, name: b"sh" };
    let fork = Sideband::Fork { pid: 8, parent: 9, tid: 3, parent_tid: 4 };
    let task = fields(&[ids, 4 << 32 | 3, 1], b"");
    let (data, exec) = (abi::PERF_RECORD_MISC_MMAP_DATA, abi::PERF_RECORD_MISC_COMM_EXEC);
    let with_id = abi::PERF_RECORD_MISC_MMAP_BUILD_ID;
    vec![
        (abi::PERF_RECORD_MMAP, data, mapping_fields(&[]), map(false, FileId::default())),
        (abi::PERF_RECORD_MMAP2, 0, mapping_fields(&[ids, 6, 7, 5]), map(true, by_inode)),
        (
            abi::PERF_RECORD_MMAP2,
            with_id,
            mapping_fields(&[0xabcd << 32 | 2, 0, 0, 1]),
            map(false, by_id),
        ),
        (abi::PERF_RECORD_COMM, exec, fields(&[ids], b"sh\0\0\0\0\0\0"), comm),
        (abi::PERF_RECORD_FORK, 0, task.clone(), fork),
        (abi::PERF_RECORD_EXIT, 0, task, Sideband::Exit { pid: 8, tid: 3 }),
        (abi::PERF_RECORD_LOST, 0, fields(&[1, 2], b""), Sideband::Lost(2)),
        (abi::PERF_RECORD_THROTTLE, 0, fields(&[4, 1, 1], b""), Sideband::Throttle { time_ns: 4 }),
        (
            abi::PERF_RECORD_KSYMBOL,
            0,
            fields(&[0x1000, 0x40], b"seven_7\0"),
            ksymbol(Some(b"seven_7")),
        ),
        (
            abi::PERF_RECORD_KSYMBOL,
            0,
            fields(&[0x1000, 1 << 48 | 0x40], b"eight__8\0\0\0\0\0\0\0\0"),
            ksymbol(None),
        ),
        (abi::PERF_RECORD_BPF_EVENT, 0, vec![1; 16], Sideband::Other),
        (abi::PERF_RECORD_TEXT_POKE, 0, fields(&[1, 2 << 16 | 3, 0], b""), Sideband::Other),
    ]
}

fn sample(layout: &Layout) -> Vec<u8> {
    let has = |bit: u32| usize::from(layout.read_format & u64::from(bit) != 0);
    let times = has(abi::PERF_FORMAT_TOTAL_TIME_ENABLED) + has(abi::PERF_FORMAT_TOTAL_TIME_RUNNING);
    let (each, group) =
        (1 + has(abi::PERF_FORMAT_ID) + has(abi::PERF_FORMAT_LOST), has(abi::PERF_FORMAT_GROUP));
    let counts = vec![2; group + times + each * (1 + group)];
    let registers = vec![2; 1 + layout.sample_regs_user.count_ones() as usize];
    words(
        layout,
        &[
            (abi::PERF_SAMPLE_IDENTIFIER, &[ID]),
            (abi::PERF_SAMPLE_IP, &[0x1000]),
            (abi::PERF_SAMPLE_TID, &[9 << 32 | 8]),
            (abi::PERF_SAMPLE_TIME, &[TIME]),
            (abi::PERF_SAMPLE_ADDR, &[1]),
            (abi::PERF_SAMPLE_ID, &[ID]),
            (abi::PERF_SAMPLE_STREAM_ID, &[2]),
            (abi::PERF_SAMPLE_CPU, &[3]),
            (abi::PERF_SAMPLE_PERIOD, &[4]),
            (abi::PERF_SAMPLE_READ, &counts),
            (abi::PERF_SAMPLE_CALLCHAIN, &[4, -128_i64 as u64, 5, -512_i64 as u64, 6]),
            (abi::PERF_SAMPLE_RAW, &[12, 0]),
            (abi::PERF_SAMPLE_BRANCH_STACK, &[1, 40, 0, 0]),
            (abi::PERF_SAMPLE_REGS_USER, &registers),
            (abi::PERF_SAMPLE_STACK_USER, &[16, u64::from_le_bytes(*b"the copy"), 0, 8]),
        ],
    )
}

fn assert_time_and_id(layout: &Layout, record: &Record<'_>) {
    let has_id = layout.has(abi::PERF_SAMPLE_ID | abi::PERF_SAMPLE_IDENTIFIER);
    assert_eq!(layout.time_ns(record), layout.has(abi::PERF_SAMPLE_TIME).then_some(TIME));
    assert_eq!(layout.id(record), has_id.then_some(ID), "{layout:x?}");
}

#[test]
fn every_layout_gives_each_records_fields_time_and_id() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let layout = any_layout(&mut rng);
        for (kind, misc, fields, meaning) in sidebands() {
            let can_be_stale = kind >= abi::PERF_RECORD_KSYMBOL;
            let stale = vec![0xee; if can_be_stale { 8 * rng.usize(..7) } else { 0 }];
            let bytes = framed(kind, misc, &[fields, trailer(&layout), stale].concat());
            let record = Record::take(&mut &bytes[..]).unwrap();
            assert_eq!(Sideband::parse(&record, &layout), Some(meaning));
            assert_time_and_id(&layout, &record);
        }
    }
}

#[test]
fn every_layout_gives_a_samples_fields() {
    for seed in 0..1000 {
        let layout = any_layout(&mut Rng::with_seed(seed));
        let body = sample(&layout);
        assert_time_and_id(
            &layout,
            &Record { kind: abi::PERF_RECORD_SAMPLE, misc: 0, body: &body },
        );
        let (fields, mut chains) =
            (SampleFields::parse(&layout, &body).unwrap(), Chains::default());
        chains.split(fields.chain);
        let found = [
            (abi::PERF_SAMPLE_IP, fields.ip == Some(0x1000)),
            (abi::PERF_SAMPLE_TID, (fields.pid, fields.tid) == (8, 9)),
            (abi::PERF_SAMPLE_CPU, fields.cpu == 3),
            (abi::PERF_SAMPLE_PERIOD, fields.period == Some(4)),
            (abi::PERF_SAMPLE_CALLCHAIN, chains.kernel == [5] && chains.user == [6]),
            (abi::PERF_SAMPLE_BRANCH_STACK, fields.calls(&layout).eq([40])),
            (abi::PERF_SAMPLE_STACK_USER, fields.stack == b"the copy" && !fields.is_cut),
        ];
        assert!(found.iter().all(|&(field, is_right)| is_right == layout.has(field)), "{seed}");
        assert!(body.is_empty() || SampleFields::parse(&layout, &body[..body.len() - 1]).is_none());
    }
}

#[test]
fn another_listeners_flag_does_not_turn_an_inode_into_a_build_id() {
    let (kind, _, body, by_inode) = &sidebands()[1];
    let record = Record { kind: *kind, misc: abi::PERF_RECORD_MISC_MMAP_BUILD_ID as u16, body };
    assert_eq!(Sideband::parse(&record, &Layout::default()).as_ref(), Some(by_inode));
}

#[test]
fn damage_is_refused_or_survived() {
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let layout = any_layout(&mut rng);
        let mut bytes = framed(abi::PERF_RECORD_SAMPLE, 0, &sample(&layout));
        for (kind, misc, fields, _) in sidebands() {
            bytes.extend(framed(kind, misc, &[fields, trailer(&layout)].concat()));
        }
        for _ in 0..rng.usize(1..20) {
            let (at, len) = (rng.usize(..bytes.len() - 8), 1 << rng.u8(..4));
            bytes[at..at + len].fill([0, 0xff, rng.u8(..)][rng.usize(..3)]);
        }
        let mut rest = &bytes[..];
        while let Some(record) = Record::take(&mut rest) {
            let _ = (layout.time_ns(&record), layout.id(&record));
            let is_read = match record.kind {
                abi::PERF_RECORD_SAMPLE => SampleFields::parse(&layout, record.body)
                    .map(|fields| fields.registers.map(|it| it.decode(Arch::X86_64)))
                    .is_some(),
                _ => Sideband::parse(&record, &layout).map(Sideband::into_event).is_some(),
            };
            *(if is_read { &mut accepted } else { &mut refused }) += 1;
        }
    }
    assert!(accepted > 5000 && refused > 100, "{accepted} and {refused}");
}
