//! Weeks of an agent on a busy host with 64 CPUs, written about as fast as a disk takes them.
//!
//! A few dozen different minutes are compressed once, and each spool is one of those under a header of
//! its own. A minute repeats its first seconds. That keeps it small on disk, and leaves it all of its
//! samples, but only some 1,500 different stacks.

use std::collections::HashMap;
use std::path::Path;
use std::{fs, io};

use fastrand::Rng;

use super::{START, block, columns, counted, header, numbers, rotated_name, section, zigzag};

const CPUS: u64 = 64;
const HERTZ: u64 = 19;
const SERVICES: [&str; 8] = ["cart", "search", "auth", "pay", "feed", "mail", "media", "db"];
const THREADS_PER_SERVICE: u64 = 16;
const STACKS_PER_SERVICE: usize = 2500;
const FUNCTIONS_PER_SERVICE: u64 = 500;
const VARIANTS: u64 = 47;
const REPEATED_SECONDS: u64 = 2;

/// A service, one of its functions, and a line.
type Frame = (u64, u64, u64);

/// All of a spool but its header and its images.
struct Minute {
    compressed: Vec<u8>,
    length: usize,
    samples: u64,
}

/// Writes a spool for each minute from [`START`] on, and returns the number of samples. Each day, one
/// of the eight services gets a new build.
///
/// # Errors
/// If a file cannot be written.
pub fn write_busy_host(folder: &Path, minutes: u64) -> io::Result<u64> {
    let rng = &mut Rng::with_seed(1);
    let stacks: Vec<_> = (0..SERVICES.len() as u64).map(|it| stacks_of(it, rng)).collect();
    let variants = (0..VARIANTS.min(minutes)).map(|_| minute(&stacks, rng));
    let (variants, mut samples) = (variants.collect::<io::Result<Vec<_>>>()?, 0);
    let mut compressor = zstd::bulk::Compressor::new(1)?;
    for number in 0..minutes {
        let images = (0..).zip(SERVICES).flat_map(|(index, name): (u64, _)| {
            let build = (number / 1440 + index) / SERVICES.len() as u64;
            [counted(format!("/opt/{name}").as_bytes()), counted(&[index as u8, build as u8])]
        });
        let images = section(3, &[numbers([0]), images.flatten().collect()].concat());
        let header = header(number * 60, &["cpu"], &[("host", "busy")], 1_000_000_000 / HERTZ);
        let (own, minute) = ([header, images].concat(), &variants[rng.usize(..variants.len())]);
        let data = [&compressor.compress(&own)?[..], &minute.compressed].concat();
        let file = [&b"STKPULSE\x02\0\0\0"[..], &block(&data, own.len() + minute.length)].concat();
        fs::write(folder.join(rotated_name(number, START + number * 60)), file)?;
        samples += minute.samples;
    }
    Ok(samples)
}

/// Of 15 frames or so.
fn stacks_of(service: u64, rng: &mut Rng) -> Vec<Vec<Frame>> {
    let mut stacks = vec![(0..8).map(|function| (service, function, 1)).collect::<Vec<_>>()];
    while stacks.len() < STACKS_PER_SERVICE {
        let mut stack = stacks[rng.usize(..stacks.len().div_ceil(2))].clone();
        for _ in 0..rng.u8(1..3) {
            let function = (rng.f64().powi(2) * FUNCTIONS_PER_SERVICE as f64) as u64;
            stack.push((service, function, rng.u64(1..4)));
        }
        stacks.push(stack);
    }
    stacks
}

/// Numbers keys in the order in which they first come.
struct Table<K>(HashMap<K, u64>, Vec<K>);

impl<K: Clone + Eq + std::hash::Hash> Table<K> {
    fn new() -> Self {
        Self(HashMap::new(), Vec::new())
    }

    fn id(&mut self, key: K) -> u64 {
        *self.0.entry(key.clone()).or_insert_with(|| {
            self.1.push(key);
            self.1.len() as u64 - 1
        })
    }
}

fn deltas(values: impl Iterator<Item = u64>) -> Vec<u64> {
    values.scan(0, |last, value| Some(zigzag(std::mem::replace(last, value), value))).collect()
}

fn minute(stacks: &[Vec<Vec<Frame>>], rng: &mut Rng) -> io::Result<Minute> {
    let (mut strings, mut frames, mut nodes) = (Table::<String>::new(), Table::new(), Table::new());
    let busy_cpus = rng.u64(CPUS * 7 / 8..=CPUS);
    let pattern = (0..busy_cpus * HERTZ * REPEATED_SECONDS).map(|_| {
        let service = (rng.f64().powi(2) * SERVICES.len() as f64) as usize;
        let stack = &stacks[service][(rng.f64().powi(3) * STACKS_PER_SERVICE as f64) as usize];
        let leaf = stack.iter().fold(None, |caller, &it| Some(nodes.id((caller, frames.id(it)))));
        (service as u64 * THREADS_PER_SERVICE + rng.u64(..THREADS_PER_SERVICE), leaf.unwrap_or(0))
    });
    let (pattern, count) = (pattern.collect::<Vec<_>>(), busy_cpus * HERTZ * 60);
    let all = || pattern.iter().cycle().take(count as usize);
    let samples = columns([
        deltas((0..count).map(|at| at * (60_000_000 / count))),
        all().map(|it| it.0).collect(),
        all().map(|it| it.1).collect(),
        (0..count).map(|at| at % busy_cpus).collect(),
        vec![0; count as usize],
        deltas(all().map(|_| 1_000_000_000 / HERTZ)),
    ]);

    let threads = (0..SERVICES.len() as u64 * THREADS_PER_SERVICE).flat_map(|id| {
        let (service, own) = (id / THREADS_PER_SERVICE, id % THREADS_PER_SERVICE);
        let name = SERVICES[service as usize];
        let cgroup = format!("/system.slice/{name}.service");
        let texts =
            [format!("worker-{own}"), name.into(), format!("/opt/{name}"), cgroup, String::new()];
        [100 * service, 100 * service + own].into_iter().chain(texts.map(|it| strings.id(it)))
    });
    let threads = numbers(threads);
    let (frames, nodes) = (frames.1, nodes.1);
    let mut each_frame = |text: fn(&str, u64) -> String| {
        frames.iter().map(|it| strings.id(text(SERVICES[it.0 as usize], it.1))).collect::<Vec<_>>()
    };
    let functions =
        each_frame(|service, it| format!("{service}::module_{}::function_{it}", it / 25));
    let files = each_frame(|service, it| format!("{service}/src/module_{}.rs", it / 25));
    let (ids, same) = (|| 0..frames.len() as u64, |value| vec![value; frames.len()]);
    let namings = columns([
        deltas(ids()),
        same(0x2a + 1),
        same(1),
        functions,
        files.into_iter().map(|it| it + 1).collect(),
        frames.iter().map(|it| it.2).collect(),
    ]);
    let services = frames.iter().map(|it| it.0).collect();
    let distances =
        (0..).zip(&nodes).map(|(id, it)| it.0.map_or(0, |caller| id - caller)).collect();
    let defined = |tag, body: Vec<u8>| section(tag, &[numbers([0]), body].concat());
    let plain = [
        defined(2, strings.1.iter().flat_map(|it| counted(it.as_bytes())).collect()),
        defined(4, columns([same(0), services, deltas(ids().map(|it| 0x1000 + 64 * it))])),
        defined(5, columns([distances, nodes.iter().map(|it| it.1).collect::<Vec<_>>()])),
        defined(6, threads),
        section(7, &namings),
        section(8, &samples),
        section(11, &numbers([60_000_000_000, 0])),
    ];
    let compressed = plain.iter().map(|it| zstd::bulk::compress(it, 3));
    let compressed = compressed.collect::<io::Result<Vec<_>>>()?.concat();
    Ok(Minute { compressed, length: plain.iter().map(Vec::len).sum(), samples: count })
}
