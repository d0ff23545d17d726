//! Folders, damage, and profiles at the extremes.

use std::fs;
use std::process::Stdio;

use stackpulse_tests::synthetic::{Mode, PERIOD, Spool, State};

use crate::scene::Scene;

const FORMATS: [&str; 7] =
    ["folded", "flamegraph", "svg", "pprof", "firefox", "speedscope", "otlp"];

/// Runs every view, and expects each to succeed.
fn view_all(scene: &Scene) {
    for format in FORMATS {
        scene.run(&format!("export --format {format}"));
    }
    for command in ["info", "report", "report --tree", "report --tree --json"] {
        scene.run(command);
    }
    for view in ["--invert", "--over-time", "--over-time --json", "--by site,function"] {
        scene.run(&format!("report {view}"));
    }
}

pub fn rotated(minute: u64) -> String {
    format!("history/stackpulse-0000000{minute}-20260314T030{minute}00Z.spool")
}

/// Three spools of a minute each, in `history`.
pub fn history() -> Scene {
    let scene = Scene::shop();
    for minute in 0..3 {
        let mut spool = Spool::new(Mode::Cpu, 60 * minute);
        let thread = spool.thread(1, 1, "shop");
        spool.run(thread, &format!("main|minute_{minute}"), 3000);
        spool.run(thread, "main|always", 3000);
        scene.add(&rotated(minute), spool);
    }
    scene
}

#[test]
fn files_and_folders_merge() {
    let scene = history();
    fs::write(scene.path("history/notes.txt"), "not a spool").unwrap();
    assert!(scene.run("export history --format folded").contains("shop;main;always 9000\n"));
    assert_eq!(scene.json("info history stackpulse.spool")["samples"], 19000);
    assert_eq!(scene.json("info history")["duration_ns"], 180_000_000_000_u64);
    let range = scene.run("export history --format folded --from 03:00:50 --to 03:01:05");
    assert_eq!(range, "shop;main;always 1000\nshop;main;minute_1 500\n");
}

#[test]
fn a_copy_of_a_rotated_spool_counts_once_and_hides_no_other() {
    let scene = history();
    fs::copy(scene.path(&rotated(1)), scene.path("history/kept.spool")).unwrap();
    assert_eq!(scene.json("info history history")["samples"], 18000);
    assert_eq!(scene.json("info history --from 03:01:50 --to 03:02:10")["samples"], 2000);
}

#[test]
fn only_the_spools_that_a_range_needs_are_opened() {
    let scene = history();
    fs::write(scene.path(&rotated(1)), "damaged").unwrap();
    assert!(scene.message("info history", 0).contains("is left out"));
    assert_eq!(scene.message("info history --from 03:02:05", 0), "");
    assert_eq!(scene.message("info history --to 03:01", 0), "");
}

#[test]
fn spools_that_overlap_are_all_read() {
    let scene = history();
    let mut spool = Spool::new(Mode::Cpu, 1);
    let thread = spool.thread(1, 1, "shop");
    spool.run(thread, "main|short", 10);
    scene.add("history/by-hand.spool", spool);
    assert_eq!(scene.json("info history --from 03:00:50 --to 03:01")["samples"], 1000);
}

#[test]
fn a_cut_spool_gives_what_is_intact() {
    let scene = Scene::shop();
    let bytes = fs::read(scene.path("stackpulse.spool")).unwrap();
    fs::write(scene.path("stackpulse.spool"), &bytes[..bytes.len() - 1]).unwrap();
    assert!(scene.message("info", 0).contains("warning: stackpulse.spool is cut or damaged"));
    let info = scene.json("info");
    assert!(info["samples"] == 1000 && info["finished"] == false, "{info}");
    view_all(&scene);
}

#[test]
fn bad_paths_are_refused_by_name() {
    let scene = Scene::shop();
    fs::write(scene.path("a.out"), b"\x7fELF and so on").unwrap();
    fs::write(scene.path("newer"), b"STKPULSE\x09\0\0\0").unwrap();
    fs::create_dir(scene.path("nothing")).unwrap();
    for (command, message) in [
        ("report a.out", "a.out: this is an ELF file"),
        ("report newer", "format version 9"),
        ("report missing", "cannot read missing"),
        ("report nothing", "nothing holds no readable *.spool file"),
        ("export -o out.xyz", "add --format"),
        ("export --format folded -o stackpulse.spool", "is a recording"),
        ("export --format folded -o /dev/full", "No space left"),
    ] {
        let said = scene.message(command, 1);
        assert!(said.contains(message), "{command}: {said}");
    }
}

#[test]
fn an_empty_profile_says_so() {
    let scene = Scene::new(Spool::new(Mode::Cpu, 0));
    view_all(&scene);
    assert!(scene.run("report").contains("the profile is empty"));
    assert!(scene.run("export --format svg").contains("This profile is empty"));
    assert!(scene.message("export --format folded", 0).contains("the profile is empty"));
}

#[test]
fn a_stack_can_be_100_000_frames_deep() {
    let scene = Scene::deep();
    view_all(&scene);
    assert_eq!(scene.run("export --format folded").matches(';').count(), 100_000);
    assert_eq!(scene.json("report --callers down")["total"]["samples"], 1);
}

#[test]
fn absurd_times_and_weights_saturate() {
    let mut spool = Spool::new(Mode::Cpu, 0);
    let (thread, stack) = (spool.thread(1, 1, "shop"), spool.stack("main|work"));
    for (time_us, weight) in [(1 << 53, u64::MAX), (0, u64::MAX), (7, 0), (1 << 40, PERIOD)] {
        spool.sample(time_us, thread, stack, State::Running, weight);
    }
    let scene = Scene::new(spool);
    view_all(&scene);
    assert_eq!(scene.json("info")["weight"], u64::MAX);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let scene = Scene::deep();
    for command in ["export --format folded", "export --format firefox", "report --tree --json"] {
        let mut command = scene.command(command);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn filters_that_leave_nothing_are_named() {
    let scene = Scene::shop();
    assert!(scene.run("report --pid 1").contains("none of its 1,000 samples passes the filters"));
    for range in ["--from 10m", "--from 9999-01-01T00:00:00Z"] {
        assert!(scene.run(&format!("report {range}")).contains("no sample is in that time range"));
    }
}

#[test]
fn cpus_alone_mean_the_host_and_a_command_after_a_target_is_none() {
    let scene = Scene::shop();
    for (options, target) in
        [("-C 0", "all processes"), ("-C 0 make", "make"), ("-a -- sleep 5", "all processes")]
    {
        let plan = scene.run(&format!("agent --check --dir history {options}"));
        assert!(plan.contains(&format!("Recording {target} at")), "{plan}");
    }
}

#[test]
fn common_mistakes_get_their_cure() {
    let scene = Scene::shop();
    for (arguments, code, cure) in [
        ("./program", 2, "-- COMMAND"),
        ("--pid 99999999999", 2, "pgrep"),
        ("import -o out.txt", 1, "no .txt file"),
        ("export -o out.png", 1, ".html"),
        ("diff stackpulse.spool stackpulse.spool -o out.pb.gz", 1, "diff writes .html"),
        ("symbolize stackpulse.spool -o out.html", 1, "export"),
        ("import stackpulse.spool", 1, "is the input"),
        ("agent --check --pid 1 --dir stackpulse.spool", 2, "not a folder"),
        ("agent --check --pid 1 --dir history --max-age 7", 2, "add a unit"),
    ] {
        let message = scene.message(arguments, code);
        assert!(message.contains(cure), "{arguments}: {message}");
    }
}

#[test]
fn symbolize_leaves_a_spool_alone_that_it_cannot_improve() {
    let scene = Scene::shop();
    let message = scene.message("symbolize stackpulse.spool", 0);
    assert!(
        message.contains("/opt/shop still lacks names") && message.contains("abcd"),
        "{message}"
    );
    assert!(!scene.path("stackpulse.spool.old").exists());
}

#[test]
fn every_reader_tells_the_first_notes_and_counts_the_rest() {
    let mut spool = Spool::new(Mode::Cpu, 0);
    let thread = spool.thread(1, 1, "shop");
    spool.run(thread, "main", 10);
    ["one\x1b", "two", "three", "four", "five"].into_iter().for_each(|note| spool.note(note));
    let scene = Scene::new(spool);
    let told = "note: one?\nnote: two\nnote: three\nnote: `info` lists 2 more\n";
    for reader in ["report", "export -f folded", "export -o x.html", "export -o x.spool"] {
        assert!(scene.message(reader, 0).starts_with(told), "{reader}");
    }
    let sides = [" (before):", " (after):"].map(|side| told.replace(':', side));
    assert_eq!(scene.message("diff stackpulse.spool x.spool", 0), sides.concat());
    assert!(scene.message("info", 0).is_empty() && scene.run("info").contains("Note: five"));
}
