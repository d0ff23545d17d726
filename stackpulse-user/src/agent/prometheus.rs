//! The agent's metrics in Prometheus's text format.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text};
use prometheus_client::metrics::TypedMetric;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::Shared;
use super::folder::Folder;
use super::metrics::{Number, Pushes};
use crate::sys::budget::{self, Use};

pub(super) fn render(shared: &Arc<Shared>) -> Result<String, fmt::Error> {
    let (mut registry, mut text) = (Registry::with_prefix("stackpulse"), String::new());
    registry.register_collector(Box::new(Scrape(shared.clone())));
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}

/// Reads the counts when they are asked for, so an agent that nobody scrapes keeps no registry.
struct Scrape(Arc<Shared>);

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrape")
    }
}

impl Collector for Scrape {
    /// The encoder adds `_total` to the names of counters.
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (Shared { metrics, folder, .. }, out) = (&*self.0, &mut encoder);
        let count = |number: &Number| ConstCounter::new(number.get());
        let seconds = |number: &Number| ConstCounter::new(number.billionths());
        let gauge = |number: &Number| ConstGauge::new(number.billionths());

        one(out, "samples", "Samples taken.", &count(&metrics.samples))?;
        let help = "Samples whose stack reached its root.";
        one(out, "complete_samples", help, &count(&metrics.complete))?;
        let losses =
            metrics.losses().map(|(why, it)| ([("reason", why.name())], ConstCounter::new(it)));
        family(out, "lost_samples", "Samples that are in no spool.", losses)?;
        let help = "The CPU time that the samples stand for.";
        one(out, "profiled_cpu_seconds", help, &seconds(&metrics.profiled_ns))?;
        let help = "The CPU time of the agent and its BPF programs.";
        one(out, "cpu_seconds", help, &seconds(&metrics.cost_ns))?;
        let help = "The part of that which --max-overhead limits.";
        one(out, "sampling_cpu_seconds", help, &seconds(&metrics.sampling_ns))?;
        let help = "The recent cost, as --max-overhead measures it.";
        one(out, "overhead_ratio", help, &gauge(&metrics.overhead_ppb))?;
        let help = "The CPU time between two samples.";
        one(out, "sample_period_seconds", help, &gauge(&metrics.period_ns))?;
        let help = "The share of their usual rate at which the stacks of waits are taken.";
        let share = 1.0 / metrics.wait_stride.get().max(1) as f64;
        one(out, "wait_rate_ratio", help, &ConstGauge::new(share))?;
        let help = "How often all caches were emptied to bound memory.";
        one(out, "cache_resets", help, &count(&metrics.renewals))?;
        let bytes = |count: usize| ConstGauge::new(count as u64);
        one(
            out,
            "memory_bytes",
            "The memory in use, as --max-memory counts it.",
            &bytes(budget::used()),
        )?;
        one(
            out,
            "memory_limit_bytes",
            "The value of --max-memory.",
            &bytes(budget::limit().unwrap_or(0)),
        )?;
        let shortages =
            Use::ALL.map(|it| ([("what", it.name())], ConstCounter::new(it.shortages())));
        let help = "How often something was given up to stay within --max-memory.";
        family(out, "memory_shortages", help, shortages.into_iter())?;
        one(out, "write_errors", "Failed writes to the folder.", &count(&metrics.write_errors))?;
        let help = "The size of the closed spools.";
        one(out, "folder_bytes", help, &ConstGauge::new(folder.bytes()))?;
        if metrics.pushes.is_empty() { Ok(()) } else { pushes(out, &metrics.pushes, folder) }
    }
}

fn pushes(out: &mut DescriptorEncoder<'_>, all: &[Pushes], folder: &Folder) -> fmt::Result {
    let requests = all.iter().flat_map(|it| {
        let Pushes { backend, accepted, retried, split, rejected, .. } = it;
        [("accepted", accepted), ("retried", retried), ("split", split), ("rejected", rejected)]
            .map(|(result, count)| {
                ([("backend", *backend), ("result", result)], ConstCounter::new(count.get()))
            })
    });
    family(out, "push_requests", "Requests to a backend.", requests)?;
    let skipped = all.iter().flat_map(|it| {
        let (too_old, unreadable) = (it.too_old.get(), it.unreadable.get());
        [("too-old", too_old), ("expired", folder.expired(it.backend)), ("unreadable", unreadable)]
            .map(|(reason, count)| {
                ([("backend", it.backend), ("reason", reason)], ConstCounter::new(count))
            })
    });
    family(out, "push_skipped_spools", "Spools that were not sent.", skipped)?;
    let backlog = all
        .iter()
        .map(|it| ([("backend", it.backend)], ConstGauge::new(folder.backlog(it.backend))));
    family(out, "push_backlog_spools", "Closed spools that have yet to be sent.", backlog)?;
    let stuck = all
        .iter()
        .map(|it| ([("backend", it.backend)], ConstGauge::new(it.stuck_for().as_secs_f64())));
    family(out, "push_stuck_seconds", "How long every request has failed, or 0.", stuck)
}

fn one(
    out: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    metric: &impl EncodeMetric,
) -> fmt::Result {
    metric.encode(out.encode_descriptor(name, help, None, metric.metric_type())?)
}

fn family<'a, M: EncodeMetric + TypedMetric, const N: usize>(
    out: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    mut series: impl Iterator<Item = ([(&'a str, &'a str); N], M)>,
) -> fmt::Result {
    let mut family = out.encode_descriptor(name, help, None, M::TYPE)?;
    series.try_for_each(|(labels, metric)| metric.encode(family.encode_family(&labels)?))
}
