//! What each profiler costs on real programs, and how many of its stacks are whole.

use anyhow::Result;

use super::cost::{median, verdict};
use super::profilers::{Outcome, Profiler, Profilers};
use super::service::Service;

const CONTESTANTS: [Profiler; 3] = [Profiler::Ours, Profiler::Crate, Profiler::Perf];

/// `rounds` recordings by each of `contestants`, in turns.
fn contest(
    profilers: &Profilers,
    service: Service,
    contestants: &[Profiler],
    [hz, seconds, rounds]: [u32; 3],
) -> Result<Vec<Vec<Outcome>>> {
    let mut outcomes: Vec<Vec<Outcome>> = contestants.iter().map(|_| Vec::new()).collect();
    for _ in 0..rounds {
        for (own, &profiler) in outcomes.iter_mut().zip(contestants) {
            // A fresh start gives each the same phases of a compiler.
            let busy = service.start()?;
            // perf gives up if a process exits while it attaches.
            let profile = || profilers.profile(profiler, busy.pid, hz, seconds);
            own.push(profile().or_else(|_| profile()).or_else(|_| profile())?);
        }
    }
    Ok(outcomes)
}

fn cpu_us(outcome: &Outcome) -> f64 {
    outcome.per_sample(outcome.cost.cpu_s * 1e6)
}

fn medians(outcomes: &[Vec<Outcome>], figure: impl Fn(&Outcome) -> f64) -> Vec<f64> {
    outcomes.iter().map(|own| median(own.iter().map(&figure))).collect()
}

fn lost(outcomes: &[Outcome]) -> u64 {
    outcomes.iter().map(|outcome| outcome.lost).sum()
}

pub fn redis(profilers: &Profilers) -> Result<()> {
    let outcomes = contest(profilers, Service::Redis, &CONTESTANTS, [4999, 10, 3])?;
    println!(
        "| redis, 10 s at 4,999 Hz | Ours | The crate | perf | Ours / the crate's | Ours / perf's |"
    );
    println!("|---|---|---|---|---|---|");
    let row = |name: &str, goal: f64, figure: &dyn Fn(&Outcome) -> f64| {
        let [ours, peer, perf] = medians(&outcomes, figure)[..] else { return };
        println!(
            "| {name} | {ours:.1} | {peer:.1} | {perf:.1} | {} | {:.4} |",
            verdict(ours / peer, goal),
            ours / perf
        );
    };
    row("CPU per sample, µs", 0.25, &cpu_us);
    row("Peak RSS, MB", 0.75, &|outcome| outcome.cost.rss_mb);
    row("File bytes per sample", 0.75, &|outcome| outcome.per_sample(outcome.file_bytes as f64));
    println!(
        "| Samples lost | {} | {} | {} | | |",
        lost(&outcomes[0]),
        lost(&outcomes[1]),
        lost(&outcomes[2])
    );
    Ok(())
}

pub fn cost(profilers: &Profilers) -> Result<()> {
    println!(
        "| CPU per sample in µs, 10 s at 4,999 Hz | Ours | The crate | Ratio | We lost | It lost |"
    );
    println!("|---|---|---|---|---|---|");
    for service in [Service::PostgreSql, Service::Make, Service::Rustc] {
        let outcomes = contest(profilers, service, &CONTESTANTS[..2], [4999, 10, 3])?;
        let (cpu, name) = (medians(&outcomes, cpu_us), service.name());
        let (ratio, we, it) =
            (verdict(cpu[0] / cpu[1], 0.5), lost(&outcomes[0]), lost(&outcomes[1]));
        println!("| {name} | {:.1} | {:.1} | {ratio} | {we} | {it} |", cpu[0], cpu[1]);
    }
    Ok(())
}

pub fn stacks(profilers: &Profilers) -> Result<()> {
    println!(
        "| Whole stacks in %, 5 s at 999 Hz | Ours | The crate | perf | We lost |\n|---|---|---|---|---|"
    );
    for service in [Service::Redis, Service::PostgreSql, Service::Make, Service::Rustc, Service::Go]
    {
        let outcomes = contest(profilers, service, &CONTESTANTS, [999, 5, 1])?;
        let whole =
            medians(&outcomes, |outcome| outcome.per_sample(100.0 * outcome.complete as f64));
        println!(
            "| {} | {:.2} | {:.1} | {:.1} | {} |",
            service.name(),
            whole[0],
            whole[1],
            whole[2],
            lost(&outcomes[0])
        );
    }
    Ok(())
}
