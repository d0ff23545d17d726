//! A spool as the bodies of requests.

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::Protocol;
use super::pyroscope::{self, Labels};
use crate::export::{otlp, pprof};
use crate::profile::Profile;

/// Pyroscope's default limits, which hold for its OTLP endpoint too. It allows profiles of 4 MiB,
/// but its rate limiter never lets more than 2 MiB pass at once.
const MAX_ENTRIES: usize = 16_000;
const MAX_BYTES: usize = 3 << 19;
/// It would cut a deeper stack at the leaf, which moves self time. We cut it at the root.
const MAX_DEPTH: usize = 1000;
/// Pyroscope takes profiles with the same labels and millisecond for replicas of one, so each part
/// of a profile starts this much later than the one before.
const PART_DELAY_NS: u64 = 1_000_000;

/// What goes in one request, unless the server finds that too large.
pub struct Payload {
    profile: Profile,
    /// Those of Pyroscope's series. `None` for OTLP.
    labels: Option<Labels>,
    body: Vec<u8>,
    /// How many payloads its series has after this one.
    followers: u64,
}

impl Payload {
    /// Those of a series. They are the same each time, so that a restart can resume.
    pub fn all(protocol: Protocol, mut series: Profile) -> Vec<Self> {
        pyroscope::rename_event(&mut series.measure);
        let labels = (protocol == Protocol::Pyroscope).then(|| pyroscope::take_labels(&mut series));
        let mut all = Vec::new();
        split(series, labels.as_ref(), &mut all);
        all.iter_mut().rev().zip(0..).for_each(|(payload, count)| payload.followers = count);
        all
    }

    pub fn entries(&self) -> usize {
        self.profile.entries.len()
    }

    pub fn body(&self) -> Cow<'_, [u8]> {
        Cow::from(&self.body)
    }

    /// The request for some of the entries. No other piece of the series may have its `number`,
    /// which is 1 or more.
    pub fn piece(&self, entries: Range<usize>, number: u64) -> Cow<'_, [u8]> {
        let piece = part(&self.profile, entries, self.followers.saturating_add(number));
        wrap(&encode(&piece, self.labels.as_ref()), self.labels.as_ref()).into()
    }
}

/// Makes as many payloads as the default limits need.
fn split(profile: Profile, labels: Option<&Labels>, payloads: &mut Vec<Payload>) {
    let count = profile.entries.len();
    if count == 0 {
        return;
    }
    // Each frame takes a byte at least, so this spares us encodings that are far too large.
    let stacks = profile.entries.iter().map(|entry| entry.context.stack);
    let mut frames = stacks.flat_map(|stack| profile.stacks.path(stack).take(MAX_DEPTH));
    let may_fit = count <= MAX_ENTRIES && frames.nth(MAX_BYTES).is_none();
    drop(frames);
    if may_fit {
        let bytes = encode(&profile, labels);
        if count == 1 || bytes.len() <= MAX_BYTES {
            let body = wrap(&bytes, labels);
            return payloads.push(Payload { profile, labels: labels.cloned(), body, followers: 0 });
        }
    }
    let before = payloads.len();
    for half in halves(0..count) {
        split(part(&profile, half, (payloads.len() - before) as u64), labels, payloads);
    }
}

pub fn halves(entries: Range<usize>) -> [Range<usize>; 2] {
    let middle = entries.start + entries.len().div_ceil(2);
    [entries.start..middle, middle..entries.end]
}

fn part(profile: &Profile, entries: Range<usize>, parts_before: u64) -> Profile {
    let mut part = profile.part(&profile.entries[entries], Clone::clone);
    let start = &mut part.facts.start_unix_ns;
    *start = start.saturating_add(parts_before.saturating_mul(PART_DELAY_NS));
    part
}

fn encode(profile: &Profile, labels: Option<&Labels>) -> Vec<u8> {
    let encode = if labels.is_some() { pprof::encode } else { otlp::encode };
    encode(std::slice::from_ref(profile), Some(MAX_DEPTH))
}

fn wrap(bytes: &[u8], labels: Option<&Labels>) -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    let packed =
        gzip.write_all(bytes).and_then(|()| gzip.finish()).expect("memory takes any write");
    match labels {
        Some(labels) => pyroscope::request(labels, packed),
        None => packed,
    }
}
