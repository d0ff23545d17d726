//! Seeded property tests of the format.

use std::sync::Arc;

use fastrand::Rng;

use super::block::{Block, Packer};
use super::encode::Encoder;
use super::layout::tag;
use super::*;
use crate::model::*;

fn header() -> Header {
    Header {
        id: RecordingId(u128::MAX - 1),
        arch: Arch::Aarch64,
        start_unix_ns: 1 << 60,
        streams: vec![
            Stream::of_mode(Mode::Wall, 1000),
            Stream::new("allocated", "bytes", 1 << 19).with("later", "é"),
        ],
        labels: vec![("host".into(), "é".into())],
    }
}

fn text(rng: &mut Rng) -> Arc<str> {
    (0..rng.usize(..6)).map(|_| rng.char(..)).collect::<String>().into()
}

/// Half of them are codes that no release knows yet.
fn code(rng: &mut Rng) -> u64 {
    if rng.bool() { rng.u64(..6) } else { rng.u64(..256) }
}

fn symbol(rng: &mut Rng) -> Symbol {
    let (function, file) = (text(rng), rng.bool().then(|| text(rng)));
    Symbol {
        linkage_name: rng.bool().then(|| text(rng)).filter(|name| *name != function),
        declared_in: rng.bool().then(|| text(rng)).filter(|own| Some(own) != file.as_ref()),
        start_line: rng.u32(..) * rng.u32(..2),
        line: rng.u32(..),
        function,
        file,
    }
}

/// A sample of the `n`th batch. Each optional field is missing from most.
fn sample(rng: &mut Rng, n: u32) -> Sample {
    let mut sometimes = |limit: u32| (rng.u8(..6) == 0).then(|| rng.u32(..=limit));
    Sample {
        stream: StreamId(sometimes(1).unwrap_or(0) as u16),
        duration_ns: sometimes(2000)
            .map_or(0, |n| u64::from(n) * if n < 1000 { 1 } else { 1_000_000_000 }),
        count: sometimes(3).map_or(1, |count| count.wrapping_sub(1)),
        labels: sometimes(n).map(LabelSetId::new),
        link: sometimes(n).map(LinkId::new),
        time_ns: rng.u64(..1 << 50) * 1000,
        thread: ThreadId(rng.u32(..=n)),
        stack: StackId(rng.u32(..n * 8 + 8)),
        cpu: rng.u32(..),
        state: State::from_code(code(rng)).unwrap(),
        weight: rng.u64(..),
        change: Change::from_code(rng.u64(..8)).filter(|it| it.code() != 0),
    }
}

/// Six batches, each of which refers to the ones before.
fn recording(rng: &mut Rng) -> Vec<Batch> {
    let batch = |n: u32| Batch {
        images: vec![Image { path: text(rng), build_id: rng.bool().then(|| BuildId([7].into())) }],
        frames: (0..8)
            .map(|_| match code(rng) {
                5 | layout::TRUNCATED => {
                    Frame::Truncated(Truncation::from_code(code(rng)).unwrap())
                }
                kind => Frame::Code {
                    kind: FrameKind::from_code(kind).unwrap(),
                    image: ImageId(rng.u32(..=n)),
                    address: rng.u64(..)
                        >> u8::from(FrameKind::from_code(kind) == Some(FrameKind::Kernel)),
                    is_return: rng.bool(),
                    tier: rng.bool().then(|| Tier::from_code(rng.u64(1..8)).unwrap()),
                },
            })
            .collect(),
        stacks: (n * 8..n * 8 + 8)
            .map(|id| StackNode {
                caller: rng.u32(..=id).checked_sub(1).map(StackId),
                frame: FrameId(rng.u32(..=id)),
            })
            .collect(),
        threads: vec![Thread {
            pid: rng.u32(..),
            name: text(rng),
            cgroup: text(rng),
            labels: (0..rng.usize(..3)).map(|_| (text(rng), text(rng))).collect(),
            link: text(rng),
            command: text(rng),
            ..Thread::default()
        }],
        namings: vec![Naming {
            frame: FrameId(rng.u32(..=n * 8)),
            offset: rng.bool().then(|| rng.u32(..)),
            symbols: (0..rng.usize(..4)).map(|_| symbol(rng)).collect(),
        }],
        label_sets: vec![(0..rng.usize(..4)).map(|_| (text(rng), text(rng))).collect()],
        links: vec![Link {
            role: LinkRole::from_code(code(rng)).unwrap(),
            thread: ThreadId(rng.u32(..=n)),
            stack: StackId(rng.u32(..n * 8 + 8)),
        }],
        samples: (0..10).map(|_| sample(rng, n)).collect(),
        periods: vec![PeriodChange {
            time_ns: rng.u64(..),
            stream: StreamId(rng.u16(..2)),
            period: rng.u64(1..),
        }],
        losses: vec![Loss {
            time_ns: rng.u64(..),
            stream: rng.bool().then(|| StreamId(rng.u16(..2))),
            reason: LossReason::from_code(code(rng)).unwrap(),
            count: 3,
        }],
        notes: vec![text(rng).to_string()],
        summary: (n == 5).then_some(Summary {
            duration_ns: 1,
            profiler_cpu_ns: 2,
            is_stopped: true,
        }),
    };
    (0..6).map(batch).collect()
}

fn write(batches: &[Batch]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes, &header()).unwrap();
    for batch in batches {
        writer.write(batch).unwrap();
    }
    bytes
}

fn append_block(plain: &[u8], bytes: &mut Vec<u8>) {
    let mut block = Block::default();
    block.push(plain);
    Packer::new().unwrap().pack(&block, bytes).unwrap();
}

/// Reads everything, and follows every id.
fn read(bytes: &[u8]) -> Result<(Vec<Batch>, Damage), Error> {
    let mut reader = Reader::new(bytes)?;
    let (mut batches, mut tables) = (Vec::new(), Tables::default());
    while let Some(mut batch) = reader.next_batch()? {
        batches.push(batch.clone());
        tables.absorb(&mut batch);
        for sample in batch.samples {
            let link = sample.link.map(|id| tables.links[id.index()]);
            assert!(sample.stream.index() < reader.header().streams.len());
            assert!(sample.labels.is_none_or(|id| id.index() < tables.label_sets.len()));
            assert!(sample.thread.index() < tables.threads.len());
            assert!(link.is_none_or(|link| link.thread.index() < tables.threads.len()));
            let stacks = link.map(|link| link.stack).into_iter().chain([sample.stack]);
            for frame in stacks.flat_map(|stack| tables.walk(stack)) {
                if let Frame::Code { image, .. } = tables.frames[frame.index()] {
                    assert!(image.index() < tables.images.len());
                }
            }
        }
    }
    Ok((batches, reader.damage()))
}

#[test]
fn what_is_written_is_read() {
    for seed in 0..100 {
        let batches = recording(&mut Rng::with_seed(seed));
        let bytes = write(&batches);
        assert_eq!(Reader::new(&bytes[..]).unwrap().header(), &header());
        assert_eq!(read(&bytes).unwrap(), (batches, Damage::default()), "seed {seed}");
    }
}

#[test]
fn a_cut_file_yields_every_whole_block() {
    let batches = recording(&mut Rng::with_seed(1));
    let ends: Vec<usize> = (0..=6).map(|n| write(&batches[..n]).len()).collect();
    let bytes = write(&batches);
    for cut in ends[0]..bytes.len() {
        let whole = ends.partition_point(|&end| end <= cut) - 1;
        let (read, damage) = read(&bytes[..cut]).unwrap();
        assert_eq!(read, batches[..whole]);
        assert_eq!(damage.bytes as usize, cut - ends[whole]);
    }
}

#[test]
fn a_flipped_or_missing_byte_costs_one_block_at_most() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = write(&recording(&mut rng));
        let at = rng.usize(12..bytes.len());
        if rng.bool() {
            bytes[at] ^= 1 << rng.u8(..8);
        } else {
            bytes.remove(at);
        }
        let (read, damage) = read(&bytes).unwrap();
        assert!(read.iter().map(|batch| batch.samples.len()).sum::<usize>() >= 50, "seed {seed}");
        assert!(damage.bytes > 0, "seed {seed}");
    }
}

#[test]
fn forged_blocks_with_right_checksums_give_valid_ids() {
    let mut refused = 0;
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let (mut bytes, mut encoder) = (write(&[]), Encoder::new(header::encode(&header())));
        for mut block in recording(&mut rng).iter().flat_map(|batch| encoder.encode(batch)) {
            for _ in 0..rng.usize(..4) {
                let at = rng.usize(..block.plain.len());
                block.plain[at] = rng.u8(..);
            }
            Packer::new().unwrap().pack(&block, &mut bytes).unwrap();
        }
        refused += read(&bytes).unwrap().1.blocks;
    }
    assert!(refused > 500);
}

#[test]
fn a_batch_larger_than_a_block_is_split() {
    let thread = |n: u32| Thread { name: format!("{n:9000}").into(), ..Thread::default() };
    let batch = Batch { threads: (0..2000).map(thread).collect(), ..Batch::default() };
    let (read, damage) = read(&write(std::slice::from_ref(&batch))).unwrap();
    assert_eq!((read, damage), (vec![batch], Damage::default()));
}

#[test]
fn foreign_and_newer_files_are_refused_by_name() {
    let message = |bytes: &[u8]| read(bytes).unwrap_err().to_string();
    assert!(message(b"\x7fELF\x02\x01\x01\0\0\0\0\0").contains("an ELF file"));
    assert!(message(b"").contains("an empty file"));
    assert!(message(b"STKPULSE\x09\0\0\0").contains("version 9"));
    assert!(message(b"STKPULSE\x01").contains("cut or damaged"));
}

#[test]
fn the_blocks_of_another_recording_are_not_taken_for_ours() {
    let batches = recording(&mut Rng::with_seed(1));
    let mut bytes = write(&batches);
    let mut other = Writer::new(&mut bytes, &Header { start_unix_ns: 7, ..header() }).unwrap();
    other.write(&Batch { samples: batches[0].samples.clone(), ..Batch::default() }).unwrap();
    let (read, damage) = read(&bytes).unwrap();
    assert_eq!((read, damage.blocks), (batches, 2));
}

#[test]
fn a_small_file_cannot_define_millions_of_things() {
    let mut bytes = write(&[]);
    for first in 0..100 {
        // The tag, the length of 2²¹, and the first id; then empty strings.
        let head = [tag::STRINGS as u8, 0x80, 0x80, 0x80, 1, 0x80, 0x80, 0x80, first];
        append_block(&[&head[..], &vec![0; (1 << 21) - 4]].concat(), &mut bytes);
    }
    assert!(matches!(read(&bytes), Err(Error::Bloated)));
}

#[test]
fn an_interval_is_kept_exactly_if_it_is_short_or_the_weight_and_else_to_the_microsecond() {
    let mut batch = recording(&mut Rng::with_seed(1)).swap_remove(0);
    let lengths =
        [(123_456, 123_456), (5432, 5432), (100_001, 100_000), (125_501, 126_000), (0, 0)];
    let sample = |(duration_ns, _)| Sample { duration_ns, weight: 123_456, ..batch.samples[0] };
    batch.samples = lengths.map(sample).into();
    let kept = read(&write(&[batch])).unwrap().0.swap_remove(0).samples;
    assert_eq!(kept.iter().map(|it| it.duration_ns).collect::<Vec<_>>(), lengths.map(|it| it.1));
}

#[test]
fn long_columns_come_back_and_unused_fields_take_no_room() {
    let (mut rng, mut batch) =
        (Rng::with_seed(1), recording(&mut Rng::with_seed(1)).swap_remove(0));
    batch.samples = (0..70_000).map(|_| sample(&mut rng, 0)).collect();
    assert_eq!(
        read(&write(std::slice::from_ref(&batch)))
            .unwrap()
            .0
            .iter()
            .flat_map(|it| it.samples.clone())
            .collect::<Vec<_>>(),
        batch.samples
    );

    let samples = vec![Sample::new(StreamId::FIRST, 0, ThreadId(0), StackId(0), 0); 100];
    let mut encoder = Encoder::new(Vec::new());
    let mut len = |samples| encoder.encode(&Batch { samples, ..Batch::default() })[0].plain.len();
    // The section's tag and length, and six columns with theirs.
    assert_eq!(len(samples) - len(Vec::new()), 3 + 6 * 101);
}

#[test]
fn what_a_later_release_adds_is_skipped() {
    let section = |tag: u64, body: &[u8]| [&[tag as u8, body.len() as u8], body].concat();
    let first = recording(&mut Rng::with_seed(1)).swap_remove(0);
    let mut bytes = write(std::slice::from_ref(&first));
    // One sample in columns of one byte each, and a fourteenth column.
    let columns = [2, 0, 3, 0, 17, 14, 0, 1, 0, 0, 0, 0, 0, 99].map(|value| [1, value]);
    let later = [
        section(100, b"later"),
        section(tag::SAMPLES, columns.as_flattened()),
        section(tag::LOSS, &[0, 17, 5, 0, 99]),
    ];
    append_block(&later.concat(), &mut bytes);

    let (batches, damage) = read(&bytes).unwrap();
    let sample = Sample::new(StreamId(1), 1000, ThreadId(0), StackId(3), 7);
    assert_eq!(batches[1].samples, [Sample { state: State::Unknown(17), ..sample }]);
    assert_eq!((batches[1].losses[0].reason.name(), damage), ("reason-17", Damage::default()));
}

#[test]
fn a_reader_starts_at_the_first_intact_header() {
    let loss = |count| Loss { time_ns: 0, stream: None, reason: LossReason::RingFull, count };
    let batches = (1..200).map(|n| Batch { losses: vec![loss(n)], ..Batch::default() });
    let batches = batches.collect::<Vec<_>>();
    let bytes = write(&batches);
    for (lost, first_read) in [(1, 1), (2, 2), (3, 4), (33, 64), (129, 192)] {
        let end = write(&batches[..lost - 1]).len();
        let (read, damage) = read(&[&bytes[..12], &bytes[end..]].concat()).unwrap();
        assert_eq!(
            (&read[..], damage.blocks),
            (&batches[first_read - 1..], (first_read - lost) as u64)
        );
    }
}

#[test]
fn a_header_that_no_reader_would_take_is_not_written() {
    let with = |count| Header { labels: vec![Default::default(); count], ..header() };
    assert!(Writer::new(Vec::new(), &with(256)).is_ok());
    assert!(Writer::new(Vec::new(), &with(257)).is_err());
}
