//! What is known about a profile besides its stacks.

use std::collections::BTreeMap;

use super::{Profile, Total};
use crate::model::{Header, Image, Loss, LossReason, Thread};

#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// The wall clock at the profile's time 0.
    pub start_unix_ns: u64,
    /// The time that the recordings cover, without the gaps between them.
    pub duration_ns: u64,
    /// Whether every recording has its summary.
    pub finished: bool,
    pub profiler_cpu_ns: Option<u64>,
    /// Those of the earliest recording.
    pub labels: Vec<(String, String)>,
    pub losses: BTreeMap<LossReason, u64>,
    /// The recorder's warnings.
    pub notes: Vec<String>,
    /// What could not be read.
    pub warnings: Vec<String>,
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
        let start = jiff::Timestamp::from_second((self.start_unix_ns / 1_000_000_000) as i64);
        start.unwrap_or_default().to_string()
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

/// How much of a profile is in one image, and how much of that has names.
pub struct ImageUse<'a> {
    pub image: &'a Image,
    /// The samples with a frame in the image.
    pub total: Total,
    /// Its frames in all samples, and those of them without a name.
    pub frames: u64,
    pub unnamed_frames: u64,
}

impl Profile {
    /// The images that stacks run through, the most used first.
    pub fn image_uses(&self) -> Vec<ImageUse<'_>> {
        let unused =
            |image| ImageUse { image, total: Total::default(), frames: 0, unnamed_frames: 0 };
        let mut uses: Vec<_> = self.images.iter().map(unused).collect();
        for (node, total) in self.stacks.nodes().iter().zip(self.stack_totals()) {
            let location = &self.locations[node.key as usize];
            if let Some(image) = location.image {
                uses[image as usize].frames += total.samples;
                uses[image as usize].unnamed_frames +=
                    if location.named { 0 } else { total.samples };
            }
        }
        for row in self.rank(|location, _| location.image) {
            uses[row.key as usize].total = row.total;
        }
        uses.retain(|it| it.frames > 0);
        uses.sort_by_key(|it| std::cmp::Reverse(it.total.samples));
        uses
    }

    /// For each image, an address beyond all of its frames.
    pub fn image_limits(&self) -> Vec<u64> {
        let mut limits = vec![0; self.images.len()];
        for location in &self.locations {
            if let Some(limit) = location.image.map(|image| &mut limits[image as usize]) {
                *limit = location.address.saturating_add(1).max(*limit);
            }
        }
        limits
    }

    /// For each node of `stacks`, the samples that run through it.
    pub fn stack_totals(&self) -> Vec<Total> {
        let mut own = vec![Total::default(); self.stacks.len()];
        self.entries.iter().for_each(|entry| own[entry.context.stack as usize] += entry.total);
        self.stacks.inclusive(&own)
    }

    /// What was profiled, in a few words.
    pub fn title(&self) -> String {
        match &self.sum_by(|entry| Some(&self.thread(entry).process))[..] {
            [] => self.facts.label("target").unwrap_or("Empty profile").to_owned(),
            [(only, _)] => only.to_string(),
            [(first, _), (second, _)] => format!("{first} and {second}"),
            [(first, _), rest @ ..] => format!("{first} and {} other programs", rest.len()),
        }
    }
}
