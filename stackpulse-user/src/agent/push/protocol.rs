//! What each kind of backend takes, and how it answers.

use std::io::Write;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceResponse;
use prost::Message;

use super::pyroscope;
use crate::export::{otlp, pprof};
use crate::profile::Profile;

/// Pyroscope's default limits, which hold for its OTLP endpoint too. It allows profiles of 4 MiB,
/// but its rate limiter never lets more than 2 MiB pass at once.
const MAX_ENTRIES: usize = 16_000;
const MAX_BYTES: usize = 3 << 19;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Pyroscope,
    Otlp,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pyroscope => "pyroscope",
            Self::Otlp => "otlp",
        }
    }

    pub(super) fn variable(self) -> &'static str {
        match self {
            Self::Pyroscope => "STACKPULSE_PYROSCOPE_HEADERS",
            Self::Otlp => "STACKPULSE_OTLP_HEADERS",
        }
    }

    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Pyroscope => "/push.v1.PusherService/Push",
            Self::Otlp => "/v1development/profiles",
        }
    }

    pub(super) fn headers(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Pyroscope => {
                &[("content-type", "application/proto"), ("connect-protocol-version", "1")]
            }
            Self::Otlp => {
                &[("content-type", "application/x-protobuf"), ("content-encoding", "gzip")]
            }
        }
    }

    /// Pyroscope refuses a profile that began more than an hour ago. A minute is left for sending.
    pub fn max_age(self) -> Option<Duration> {
        (self == Self::Pyroscope).then_some(Duration::from_mins(59))
    }

    /// OTLP's specification lists its statuses. Pyroscope's are those that Grafana Alloy retries.
    pub(super) fn retries(self, status: u16) -> bool {
        match self {
            Self::Pyroscope => matches!(status, 408 | 409 | 429 | 500 | 502..),
            Self::Otlp => matches!(status, 429 | 502..=504),
        }
    }

    /// Whether the body of a successful answer agrees.
    pub(super) fn check_answer(self, body: &[u8]) -> Result<(), String> {
        let garbage =
            |_| format!("its answer is not that of a {} server; check the URL", self.name());
        if self == Self::Pyroscope {
            return <()>::decode(body).map_err(garbage);
        }
        match ExportProfilesServiceResponse::decode(body).map_err(garbage)?.partial_success {
            Some(partial) if partial.rejected_profiles > 0 => Err(format!(
                "it has refused {} profiles: {}",
                partial.rejected_profiles, partial.error_message
            )),
            _ => Ok(()),
        }
    }

    /// The requests for a stream. They are the same each time, so that a restart can resume.
    pub(super) fn bodies(self, profile: &Profile) -> Vec<Vec<u8>> {
        let mut bodies = Vec::new();
        match self {
            Self::Otlp => split(profile, otlp::encode, &mut bodies),
            Self::Pyroscope => {
                for (labels, profile) in pyroscope::series(profile) {
                    let mut parts = Vec::new();
                    split(&profile, pprof::encode, &mut parts);
                    bodies.extend(parts.into_iter().map(|part| pyroscope::request(&labels, part)));
                }
            }
        }
        bodies
    }
}

/// Encodes and compresses a profile, in as many parts as the limits need.
fn split(profile: &Profile, encode: fn(&[Profile]) -> Vec<u8>, parts: &mut Vec<Vec<u8>>) {
    let entries = &profile.entries;
    if entries.is_empty() {
        return;
    }
    // Each frame takes a byte at least, so this spares us encodings that are far too large.
    let mut frames = entries.iter().flat_map(|entry| profile.stacks.path(entry.context.stack));
    let is_single = entries.len() == 1;
    if is_single || (entries.len() <= MAX_ENTRIES && frames.nth(MAX_BYTES).is_none()) {
        let bytes = encode(std::slice::from_ref(profile));
        if is_single || bytes.len() <= MAX_BYTES {
            let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
            return parts.extend(gzip.write_all(&bytes).and_then(|()| gzip.finish()));
        }
    }
    let before = parts.len();
    for half in entries.chunks(entries.len().div_ceil(2)) {
        let mut half = profile.part(half, Clone::clone);
        // Pyroscope takes profiles with the same labels and millisecond for replicas of one.
        half.facts.start_unix_ns += (parts.len() - before) as u64 * 1_000_000;
        split(&half, encode, parts);
    }
}
