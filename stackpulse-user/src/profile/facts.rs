//! What is known about a profile besides its stacks.

use std::collections::BTreeMap;

use crate::model::{Header, Loss, LossReason, Thread};

#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// The wall clock at the profile's time 0.
    pub start_unix_ns: u64,
    /// When the earliest recording began, if only a range of time was asked for.
    pub narrowed_from_unix_ns: Option<u64>,
    /// The time that the recordings cover, without the gaps between them.
    pub duration_ns: u64,
    /// Whether every recording has its summary.
    pub finished: bool,
    pub profiler_cpu_ns: Option<u64>,
    /// Those of the earliest recording.
    pub labels: Vec<(String, String)>,
    /// Those in the time range, before any other filter.
    pub samples: u64,
    pub losses: BTreeMap<LossReason, u64>,
    /// The recorder's warnings.
    pub notes: Vec<String>,
    /// What could not be read.
    pub warnings: Vec<String>,
}

/// In RFC 3339.
pub(super) fn date(unix_ns: u64) -> String {
    jiff::Timestamp::from_second((unix_ns / 1_000_000_000) as i64).unwrap_or_default().to_string()
}

impl Facts {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub fn user_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let labels = self.labels.iter();
        labels.filter_map(|(key, value)| Some((key.strip_prefix(Header::USER_LABEL)?, &**value)))
    }

    /// The name under which a backend lists a thread: the one that the user gave, or that of its
    /// systemd service, or that of its program.
    pub fn service<'a>(&'a self, thread: &'a Thread) -> &'a str {
        let unit = thread.cgroup.rsplit('/').next().and_then(|last| last.strip_suffix(".service"));
        // Instances of a unit, and kernel threads such as `kworker/0:1`, count as one.
        let unit = unit.and_then(|unit| unit.split('@').next());
        let names = [self.label("service"), unit, thread.process.split('/').next()];
        names.into_iter().flatten().find(|name| !name.is_empty()).unwrap_or("unknown")
    }

    /// The start, in RFC 3339.
    pub fn start(&self) -> String {
        date(self.start_unix_ns)
    }

    pub fn add_loss(&mut self, loss: &Loss) {
        let count = self.losses.entry(loss.reason).or_default();
        *count = count.saturating_add(loss.count);
    }

    pub fn lost_samples(&self) -> u64 {
        let samples = self.losses.iter().filter(|(reason, _)| **reason != LossReason::Sideband);
        samples.fold(0, |sum, (_, &count)| sum.saturating_add(count))
    }
}
