//! Recordings whose rate the agent has lowered.

use stackpulse_tests::synthetic::{Spool, State};

use crate::scene::{Scene, succeed};

/// One thread that is always busy: for two seconds at 100 Hz, and then for eight at 1 Hz.
fn lowered() -> Scene {
    let mut spool = Spool::with_streams(0, &["cpu"], &[]);
    let (thread, stack) = (spool.thread(1, 1, "shop"), spool.stack("main"));
    spool.run(thread, "main", 200);
    spool.change_period(1_000_000_000);
    for second in 2..10 {
        spool.sample(second * 1_000_000 + 990_000, thread, stack, State::Running, 1_000_000_000);
    }
    Scene::new(spool)
}

#[test]
fn a_heavy_sample_is_no_spike() {
    let scene = lowered();
    for from in (1600..4400).step_by(200) {
        let info = scene.json(&format!("info --from {from}ms --to {}ms", from + 200));
        assert_eq!(info["weight"], 200_000_000, "from {from} ms");
    }
}

#[test]
fn readers_show_the_rates_and_pprof_counts_ordinary_samples() {
    let scene = lowered();
    assert!(scene.run("report").contains("208 samples at 1.0 to 100.0 Hz, 10.0 s of CPU time"));
    assert!(scene.run("report --from 4s").contains("6 samples at 1.0 Hz"));
    scene.run("export -o out.pb.gz");
    let top = succeed(&mut scene.tool("go tool pprof -top -sample_index=samples out.pb.gz"));
    assert!(top.contains("100% of 1000 total"), "{top}");
}

#[test]
fn a_fifth_more_work_shows_in_a_short_run_with_uneven_gaps() {
    let run = |end_us: u64| {
        let mut spool = Spool::with_streams(0, &["cpu"], &[]);
        let (thread, stack) = (spool.thread(1, 1, "shop"), spool.stack("main"));
        // Two clocks, which together fire every 10 ms.
        let clocks = [15_300, 28_870].into_iter().flat_map(|gap| (0..end_us).step_by(gap).skip(1));
        let mut times: Vec<_> = clocks.collect();
        times.sort_unstable();
        for time_us in times {
            spool.sample(time_us, thread, stack, State::Running, 10_000_000);
        }
        spool
    };
    let scene = Scene::new(run(500_000));
    for (end_us, status) in [(530_000, 0), (600_000, 3)] {
        scene.add("after.spool", run(end_us));
        scene.message("diff stackpulse.spool after.spool --fail-over 5%", status);
    }
}
