//! What the agent counts, and its text for Prometheus.

use std::fmt::{Display, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::folder::Folder;
use crate::model::LossReason;
use crate::sys::clock;

/// The writer hears from the recording each second.
const STALL_NS: u64 = 30_000_000_000;
const LOSSES: [LossReason; 3] =
    [LossReason::RingFull, LossReason::Throttled, LossReason::Unwritten];

#[derive(Default)]
pub struct Number(AtomicU64);

impl Number {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }

    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    fn billionths(&self) -> f64 {
        self.get() as f64 / 1e9
    }
}

#[derive(Default)]
pub struct Metrics {
    pub samples: Number,
    pub complete: Number,
    pub profiled_ns: Number,
    pub cost_ns: Number,
    pub overhead_ppb: Number,
    pub period_ns: Number,
    pub renewals: Number,
    pub write_errors: Number,
    pub is_paused: AtomicBool,
    /// When the writer last heard from the recording, or 0.
    pub ticked_ns: Number,
    pub pushes: Vec<Pushes>,
    losses: [Number; LOSSES.len()],
}

/// Of one backend. The first three count requests, and the others spools.
#[derive(Default)]
pub struct Pushes {
    backend: &'static str,
    pub accepted: Number,
    pub retried: Number,
    pub rejected: Number,
    pub too_old: Number,
    pub expired: Number,
    pub unreadable: Number,
    /// The index of the first spool that has yet to be sent.
    pub next: Number,
}

impl Metrics {
    pub fn new(backends: impl Iterator<Item = &'static str>) -> Self {
        let pushes = backends.map(|backend| Pushes { backend, ..Pushes::default() }).collect();
        Self { pushes, ..Self::default() }
    }

    pub fn lose(&self, reason: LossReason, count: u64) {
        if let Some(index) = LOSSES.iter().position(|&known| known == reason) {
            self.losses[index].add(count);
        }
    }

    /// Why samples are not reaching the folder. A backend's outage is no fault of the agent's.
    pub fn illness(&self) -> Option<&'static str> {
        match self.ticked_ns.get() {
            0 => Some("starting"),
            _ if self.is_paused.load(Ordering::Relaxed) => Some("cannot write to the folder"),
            then => (clock::monotonic() - then > STALL_NS).then_some("stalled"),
        }
    }

    pub fn render(&self, folder: &Folder) -> String {
        let mut text = Text::default();
        text.family("samples_total", "Samples taken.").value(self.samples.get());
        text.family("complete_samples_total", "Samples whose stack reached its root.")
            .value(self.complete.get());
        text.family("lost_samples_total", "Samples that are in no spool.");
        for (reason, count) in LOSSES.iter().zip(&self.losses) {
            text.labelled(&[("reason", reason.name())], count.get());
        }
        text.family("profiled_cpu_seconds_total", "The CPU time that the samples stand for.")
            .value(self.profiled_ns.billionths());
        text.family("cpu_seconds_total", "The CPU time of the agent and its BPF programs.")
            .value(self.cost_ns.billionths());
        text.family("overhead_ratio", "The recent cost, as --max-overhead measures it.")
            .value(self.overhead_ppb.billionths());
        text.family("sample_period_seconds", "The CPU time between two samples.")
            .value(self.period_ns.billionths());
        text.family("cache_resets_total", "How often all caches were emptied to bound memory.")
            .value(self.renewals.get());
        text.family("write_errors_total", "Failed writes to the folder.")
            .value(self.write_errors.get());
        text.family("folder_bytes", "The size of the closed spools.").value(folder.bytes());
        if !self.pushes.is_empty() {
            self.render_pushes(folder, &mut text);
        }
        text.lines
    }

    fn render_pushes(&self, folder: &Folder, text: &mut Text) {
        text.family("push_requests_total", "Requests to a backend.");
        for Pushes { backend, accepted, retried, rejected, .. } in &self.pushes {
            for (result, count) in
                [("accepted", accepted), ("retried", retried), ("rejected", rejected)]
            {
                text.labelled(&[("backend", backend), ("result", result)], count.get());
            }
        }
        text.family("push_skipped_spools_total", "Spools that were not sent.");
        for Pushes { backend, too_old, expired, unreadable, .. } in &self.pushes {
            for (reason, count) in
                [("too-old", too_old), ("expired", expired), ("unreadable", unreadable)]
            {
                text.labelled(&[("backend", backend), ("reason", reason)], count.get());
            }
        }
        text.family("push_backlog_spools", "Closed spools that have yet to be sent.");
        for Pushes { backend, next, .. } in &self.pushes {
            text.labelled(&[("backend", backend)], folder.count_from(next.get()));
        }
    }
}

#[derive(Default)]
struct Text {
    lines: String,
    name: String,
}

impl Text {
    fn family(&mut self, name: &str, help: &str) -> &mut Self {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.name = format!("stackpulse_{name}");
        let _ = writeln!(self.lines, "# HELP {0} {help}\n# TYPE {0} {kind}", self.name);
        self
    }

    fn value(&mut self, value: impl Display) {
        let _ = writeln!(self.lines, "{} {value}", self.name);
    }

    fn labelled(&mut self, labels: &[(&str, &str)], value: u64) {
        let labels: Vec<_> = labels.iter().map(|(key, text)| format!("{key}=\"{text}\"")).collect();
        let _ = writeln!(self.lines, "{}{{{}}} {value}", self.name, labels.join(","));
    }
}
