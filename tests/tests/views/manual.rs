//! The manual's links, and its commands that read recordings.

use std::fs::{self, File};
use std::path::Path;

use regex::Regex;
use stackpulse_tests::manual::{Call, Page, pages, root};
use stackpulse_tests::perf_data::PerfData;
use stackpulse_tests::synthetic::{PERIOD, START, Spool, State, rotated_name};

use crate::scene::Scene;

/// As GitHub makes them from headings.
fn anchors(page: &Page) -> Vec<String> {
    let headings = page.prose.lines().filter(|line| line.starts_with('#'));
    let slug = |heading: &str| -> String {
        let text = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        text.chars().filter(|&it| it.is_alphanumeric() || "-_".contains(it)).collect()
    };
    let own = page.prose.split("<a id=\"").skip(1).filter_map(|it| it.split('"').next());
    headings.map(slug).chain(own.map(Into::into)).collect()
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^)#\s]*)(?:#([^)\s]*))?\)").unwrap();
    let (mut count, mut faults) = (0, Vec::new());
    for page in pages() {
        for found in link.captures_iter(&page.prose).filter(|it| !it[1].contains("://")) {
            count += 1;
            let path = match &found[1] {
                "" => page.path.clone(),
                file => page.path.with_file_name(file),
            };
            let has = |anchor: &str| anchors(&Page::read(&path)).iter().any(|it| it == anchor);
            if !root().join(&path).exists() || found.get(2).is_some_and(|it| !has(it.as_str())) {
                faults.push(format!("{}: {}", page.path.display(), &found[0]));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(count > 200, "only {count} links were found");
}

#[test]
fn each_page_is_in_an_index() {
    let index = ["README.md", "docs/runtimes.md"].map(|it| Page::read(it).prose).concat();
    let index = index.replace("](runtimes/", "](docs/runtimes/");
    for page in pages().iter().filter(|it| it.path.starts_with("docs")) {
        let path = page.path.display();
        assert!(index.contains(&format!("]({path})")), "the README does not list {path}");
    }
}

/// So many minutes with the streams and the labels that the manual's examples ask for.
fn recording(delay: u64, minutes: u64) -> Spool {
    let streams = ["wall", "cpu", "off-cpu", "calls:handle", "resident", "allocated", "live"];
    let mut spool = Spool::with_streams(delay, &streams, &[("host", "web")]);
    let [web, db] = [(10, "web"), (11, "db")].map(|(tid, name)| {
        spool.label_next_thread(&[("namespace", "shop"), ("workload", "shop")]);
        spool.thread(10, tid, name)
    });
    let work = spool.stack("main@shop.c:1|parse@shop.c:2");
    let waiter = (web, "main@shop.c:1|lookup@shop.c:3|pthread_mutex_lock");
    let waker = (db, "main@shop.c:1|update@shop.c:4|pthread_mutex_unlock");
    for (minute, call) in (0..minutes).zip(["fast", "slow"].into_iter().cycle()) {
        let time_us = minute * 60_000_000;
        let labels = [
            ("call", call),
            ("class", "byte[]"),
            ("created_by", "main.main"),
            ("endpoint", "/cart"),
            ("futex", "0x1000"),
            ("gil", "held"),
            ("wait_reason", "select"),
        ];
        for (stream, name) in (0..).zip(streams) {
            spool.select(stream, &labels);
            match name {
                "live" => spool.hold(time_us, db, work, 1 << 20),
                "off-cpu" | "calls:handle" => {}
                _ => spool.sample(time_us, db, work, State::Running, PERIOD),
            }
            if ["wall", "off-cpu", "calls:handle"].contains(&name) {
                spool.sleep(waiter, time_us..time_us + 50_000, Some(waker));
                spool.interval(waiter, State::GilWait, time_us + 50_000..time_us + 55_000, 1, None);
            }
        }
    }
    spool.last_until(minutes * 60_000_000);
    spool
}

/// A folder with each file that the examples read.
fn scene() -> Scene {
    let scene = Scene::new(recording(0, 2));
    let folders = ["old", "new", "old-runs", "new-runs", "web-1", "web-2"];
    let names = folders.map(|it| format!("{it}/1.spool")).into_iter();
    for (delay, name) in (1..).zip(names.chain(["before.spool".into(), "after.spool".into()])) {
        scene.add(&name, recording(delay, 2));
    }
    // From 21:00, and from 02:30 in that night.
    for (number, delay) in [(0, 18 * 3600), (1, 23 * 3600 + 1800)] {
        let name = format!("history/{}", rotated_name(number, START + delay));
        scene.add(&name, recording(delay, 120));
    }
    fs::create_dir(scene.path("build")).unwrap();
    let mut data = PerfData::new("x86_64", 0);
    data.at(1).exec(2, "worker").kernel_sample(2, &[0xffff_ffff_8100_0011]);
    data.save(&scene.path("perf.data"));
    scene
}

/// `annotate` and Go's profiles need a real program, so `tools` has their tests.
fn is_runnable(call: &Call) -> bool {
    let readers = ["diff", "export", "import", "info", "report", "symbolize"];
    let is_pgo = |word: &String| Path::new(word).extension().is_some_and(|it| it == "pgo");
    readers.contains(&&*call.arguments[0]) && !call.arguments.iter().any(is_pgo)
}

#[test]
fn each_command_that_reads_finds_samples() {
    // The history is the scene's own, and it has not gone on until now.
    let stand_ins = [
        ("/var/lib/stackpulse", "history"),
        ("5m ago", "-5m"),
        ("10m ago", "-10m"),
        ("10m ago..", "-10m.."),
    ];
    let (scene, mut count, mut faults) = (scene(), 0, Vec::new());
    let calls = pages().into_iter().flat_map(|page| page.commands("stackpulse-user"));
    for call in calls.filter(is_runnable) {
        count += 1;
        let arguments = call.with(&stand_ins);
        assert!(!arguments.iter().any(|it| it.starts_with('/')), "{call} leaves the scene");
        let mut command = scene.command("");
        command.args(&arguments).env_remove("DEBUGINFOD_URLS");
        let output = command.stdin(File::open(scene.path("perf.data")).unwrap()).output().unwrap();
        let file = arguments.iter().skip_while(|it| *it != "-o").nth(1);
        let has_result = file.map_or(!output.stdout.is_empty(), |it| scene.path(it).exists());
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).to_lowercase();
        if !output.status.success() || !has_result || text.contains("no sample") {
            faults.push(format!("{call}: {}\n{text}", output.status));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(count > 40, "only {count} commands were found");
}
