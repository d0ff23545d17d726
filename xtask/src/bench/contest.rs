//! What each profiler costs on real programs, and how many of its stacks are whole.

use anyhow::Result;

use super::cost::{judged, median, ratios, spread, verdict};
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
            let busy = service.start_by(profilers.wrapper())?;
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

fn whole_percent(outcome: &Outcome) -> f64 {
    outcome.per_sample(100.0 * outcome.complete as f64)
}

fn each(outcomes: &[Outcome], figure: impl Fn(&Outcome) -> f64) -> Vec<f64> {
    outcomes.iter().map(figure).collect()
}

fn medians(outcomes: &[Vec<Outcome>], figure: impl Fn(&Outcome) -> f64) -> Vec<f64> {
    outcomes.iter().map(|own| median(own.iter().map(&figure))).collect()
}

fn lost(outcomes: &[Outcome]) -> u64 {
    outcomes.iter().map(|outcome| outcome.lost).sum()
}

pub fn redis(profilers: &Profilers) -> Result<()> {
    let contestants = [Profiler::Cold, Profiler::Ours, Profiler::Crate, Profiler::Perf];
    let outcomes = contest(profilers, Service::Redis, &contestants, [4999, 10, 3])?;
    println!(
        "| redis, 10 s at 4,999 Hz | Ours | Cold | The crate | perf | Ours / the crate's | Cold / the crate's | Ours / perf's |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let row = |name: &str, goal: f64, figure: &dyn Fn(&Outcome) -> f64| {
        let [cold, ours, peer, perf] = [0, 1, 2, 3].map(|index| each(&outcomes[index], figure));
        println!(
            "| {name} | {} | {} | {} | {:.4} |",
            [&ours, &cold, &peer, &perf].map(|it| spread(it, 1)).join(" | "),
            judged(&ratios(&ours, &peer), 3, goal),
            spread(&ratios(&cold, &peer), 3),
            median(ratios(&ours, &perf))
        );
    };
    row("CPU per sample, µs", 0.2, &cpu_us);
    row("Peak RSS, MB", 0.33, &|outcome| outcome.cost.rss_mb);
    row("File bytes per sample", 0.75, &|outcome| outcome.per_sample(outcome.file_bytes as f64));
    let lost = [1, 0, 2, 3].map(|index| lost(&outcomes[index]).to_string());
    println!("| Samples lost | {} | | | |", lost.join(" | "));
    Ok(())
}

pub fn cost(profilers: &Profilers) -> Result<()> {
    println!(
        "| CPU per sample in µs, 10 s at 4,999 Hz | Ours | Cold, once | The crate | Ours / the crate's | We lost | It lost |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (service, goal) in
        [(Service::PostgreSql, 0.2), (Service::Make, 0.2), (Service::Rustc, 0.33)]
    {
        let cold = contest(profilers, service, &[Profiler::Cold], [4999, 10, 1])?.remove(0);
        let outcomes = contest(profilers, service, &CONTESTANTS[..2], [4999, 10, 3])?;
        let [ours, peer] = [0, 1].map(|index| each(&outcomes[index], cpu_us));
        println!(
            "| {} | {} | {:.1} | {} | {} | {} | {} |",
            service.name(),
            spread(&ours, 1),
            cpu_us(&cold[0]),
            spread(&peer, 1),
            judged(&ratios(&ours, &peer), 3, goal),
            verdict((lost(&outcomes[0]) + lost(&cold)) as f64, 0.0).replace(".000", ""),
            lost(&outcomes[1])
        );
    }
    Ok(())
}

/// The servers are the profilers' user's own.
pub fn without_root(profilers: &Profilers) -> Result<()> {
    println!(
        "| As `nobody`, 10 s at 4,999 Hz | Our CPU per sample, µs | The crate's | Ratio | Our whole stacks, % | Its | We lost | It lost |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for service in [Service::Redis, Service::PostgreSql] {
        let outcomes = contest(profilers, service, &CONTESTANTS[..2], [4999, 10, 3])?;
        let (cpu, whole) = (medians(&outcomes, cpu_us), medians(&outcomes, whole_percent));
        println!(
            "| {} | {:.1} | {:.1} | {} | {:.2} (goal 99, {}) | {:.2} | {} | {} |",
            service.name(),
            cpu[0],
            cpu[1],
            verdict(cpu[0] / cpu[1], 1.0),
            whole[0],
            if whole[0] >= 99.0 { "met" } else { "MISSED" },
            whole[1],
            lost(&outcomes[0]),
            lost(&outcomes[1])
        );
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
        let whole = medians(&outcomes, whole_percent);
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
