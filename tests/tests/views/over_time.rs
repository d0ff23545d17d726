//! A history over time.

use std::ops::Range;

use serde_json::Value;
use stackpulse_tests::synthetic::{Mode, PERIOD, START, Spool, State};

use crate::scene::{Scene, assert_lines};

const SECOND: u64 = 1_000_000_000;
const ROTATION: u64 = 300;
/// Seconds since 03:00. The spike is from 21:13:30 on, and the gap from 07:10 to 07:30.
const SPIKE: Range<u64> = 65_610..65_730;
const GAP: Range<u64> = 15_000..16_200;

/// A day of an agent's history. The load goes from a tenth of a CPU to two at midday and back,
/// and the spike adds one and a half. From 05:00 to 06:00 the host is idle.
fn day(spike: Range<u64>) -> Scene {
    let (scene, mut random) = (Scene::shop(), fastrand::Rng::with_seed(1));
    for start in (0..86_400).step_by(ROTATION as usize).filter(|it| !GAP.contains(it)) {
        let mut spool = Spool::new(Mode::Cpu, start);
        let thread = spool.thread(1, 1, "shop");
        let [serve, compact] = ["main|serve", "main|compact"].map(|it| spool.stack(it));
        for second in (0..ROTATION).filter(|_| !(7200..10_800).contains(&start)) {
            let usual = 2.0 - 1.9 * ((start + second) as f64 / 32_400.0 - 1.0).abs().min(1.0);
            let extra = if spike.contains(&(start + second)) { 1.5 } else { 0.0 };
            for (stack, cpus) in [(serve, usual), (compact, extra)] {
                for _ in 0..(cpus * 2.0 + random.f64()) as u64 {
                    let time_us = second * 1_000_000 + random.u64(..990_000);
                    spool.sample(time_us, thread, stack, State::Running, 50 * PERIOD);
                }
            }
        }
        spool.last_until(ROTATION * 1_000_000);
        let (number, minutes) = (start / ROTATION + u64::from(start > GAP.start), 180 + start / 60);
        let (day, hour, minute) = (14 + minutes / 1440, minutes / 60 % 24, minutes % 60);
        let name = format!("stackpulse-{number:08}-202603{day}T{hour:02}{minute:02}00Z.spool");
        scene.add(&format!("history/{name}"), spool);
    }
    scene
}

fn seconds(range: &Value) -> Range<u64> {
    let of = |key: &str| range[key].as_u64().unwrap() / SECOND - START;
    of("start_unix_ns")..of("end_unix_ns")
}

#[test]
fn one_command_finds_a_spike_of_two_minutes_in_a_day() {
    let scene = day(SPIKE);
    let text = scene.run("report history --over-time");
    assert!(text.lines().count() < 60 && text.matches("Spike of").count() == 1, "{text}");
    assert!(text.contains("compact grew the most"), "{text}");
    let rows =
        ["2026-03-14T07:10:00 - - gap: not recorded for 20m", "2026-03-14T05:00:00 0.00 0.00"];
    assert_lines(&text, &rows);

    // The last line has the options that show the spike, and little else.
    let during = scene.json(&format!("report history {}", text.lines().last().unwrap()));
    assert_eq!(during["rows"][0]["name"], "compact");
    assert!(during["rows"][0]["self"]["weight"].as_u64() >= Some(174 * SECOND), "{during}");
    assert!(during["profile"]["duration_ns"].as_u64() <= Some(126 * SECOND), "{during}");
    let in_gap = scene.run("report history --from 07:15 --to 07:20");
    assert!(in_gap.contains("nothing was recorded then"), "{in_gap}");
    let idle = scene.run("report history --from 05:15 --to 05:20");
    assert!(idle.contains("although 5m of it was recorded"), "{idle}");
}

#[test]
fn periods_add_up_and_a_daily_cycle_is_no_spike() {
    let json = day(0..0).json("report history --over-time");
    let periods = json["periods"].as_array().unwrap();
    let sum = |key: &str| periods.iter().map(|it| it[key].as_u64().unwrap()).sum::<u64>();
    assert_eq!(json["profile"]["weight"], sum("weight"));
    assert_eq!(sum("recorded_ns"), (86_400 - 1200) * SECOND);
    assert_eq!(json["gaps"].as_array().unwrap().iter().map(seconds).collect::<Vec<_>>(), [GAP]);
    assert_eq!(json["spikes"], serde_json::json!([]));
}

#[test]
fn many_brief_recordings_share_rows_and_their_gaps_do_not_lower_the_load() {
    let scene = Scene::shop();
    for minute in 0..120 {
        let mut spool = Spool::new(Mode::Cpu, 60 * minute);
        let thread = spool.thread(1, 1, "shop");
        spool.run(thread, "main", 100);
        scene.add(&format!("runs/{minute}.spool"), spool);
    }
    let text = scene.run("report runs --over-time");
    let row = text.lines().find(|it| it.contains("T03:30:00")).unwrap_or_default();
    assert!(row.contains(" 1.00 ") && row.ends_with("main (gaps: 1.7% recorded)"), "{text}");
    assert!(text.lines().count() < 60 && !text.contains("Spike"), "{text}");
}

#[test]
fn a_short_recording_is_drawn_from_its_start_and_filters_apply() {
    let text = Scene::shop().run("report --over-time -n 10 --thread io");
    let bar = "█".repeat(30);
    assert_lines(&text, &["6s 0.00 0.00", &format!("8s 1.00 1.00 {bar} sys_write"), "10s end"]);
}

#[test]
fn a_negative_time_counts_back_from_the_end() {
    let scene = Scene::shop();
    assert_eq!(scene.json("report --from -3s --to -1s")["profile"]["samples"], 200);
    assert_eq!(scene.json("report --to yesterday")["profile"]["samples"], 1000);
    let diff = scene.json("diff stackpulse.spool --before-range -5s..-1s --after-range -1s..");
    assert_eq!([&diff["before"]["samples"], &diff["after"]["samples"]], [400, 100]);
}
