//! `serve`, on synthetic histories.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use stackpulse_tests::synthetic::{PERIOD, START, Spool, State, rfc_3339, rotated_name};
use stackpulse_tests::{Server, wait_until};

use crate::scene::{HOSTILE_FUNCTION, MARKUP, Scene, streams, succeed};

const HOUR: u64 = 3600;
/// In seconds from the start: Wednesday, 14:37 to 14:39.
const SPIKE: u64 = 107 * HOUR + 37 * 60;
const DEPLOYMENT: u64 = 50 * HOUR;
const GAP: std::ops::Range<u64> = 20 * HOUR..26 * HOUR;

/// An hour in which `cart` keeps one CPU busy and `search` half of one. Each minute, 1 MB is taken that
/// is given back after half of that, and each hour 10 MB for good.
fn hour(delay: u64) -> Spool {
    let mut spool = Spool::with_streams(delay, &["cpu", "live"], &[("host", "web-1")]);
    spool.set_build_id(&[if delay < DEPLOYMENT { 0xa1 } else { 0xb2 }]);
    let [cart, search] =
        [("cart", 1), ("search", 2)].map(|(it, id)| spool.thread_of(it, id, id, it));
    let [price, rank, regex, hostile, cache, buffer] =
        ["price", "rank", "price|compile_regex", HOSTILE_FUNCTION, "cache", "buffer"]
            .map(|it| spool.stack(&format!("main|{it}")));
    for (labels, thread, stack, seconds) in [
        (&[("endpoint", "/cart")][..], cart, price, 45),
        (&[("endpoint", MARKUP)], cart, hostile, 15),
        (&[], search, rank, 30),
    ] {
        spool.select(0, labels);
        for second in (0..HOUR).step_by(60) {
            spool.sample(second * 1_000_000, thread, stack, State::Running, seconds * 100 * PERIOD);
        }
    }
    for second in (SPIKE..SPIKE + 120).filter(|it| (delay..delay + HOUR).contains(it)) {
        spool.sample((second - delay) * 1_000_000, cart, regex, State::Running, 300 * PERIOD);
    }
    spool.select(1, &[]);
    spool.hold(0, cart, cache, (delay / HOUR + 1).cast_signed() * 10_000_000);
    for second in (0..HOUR).step_by(30) {
        let bytes = if second % 60 == 0 { 1_000_000 } else { -1_000_000 };
        spool.hold(second * 1_000_000, search, buffer, bytes);
    }
    spool.last_until(HOUR * 1_000_000);
    spool
}

fn history(hours: u64) -> Scene {
    let scene = Scene::shop();
    fs::create_dir(scene.path("history")).unwrap();
    for delay in (0..hours).map(|it| it * HOUR).filter(|it| !GAP.contains(it)) {
        scene.add(&format!("history/{}", rotated_name(delay / HOUR, START + delay)), hour(delay));
    }
    scene
}

fn serve(scene: &Scene, options: &str) -> Server {
    let mut command = scene.command(format!("serve history {options}").trim());
    Server::start(command.env("XDG_CACHE_HOME", scene.path("cache")).env_remove("SUDO_UID"))
}

fn range(from: u64, to: u64) -> String {
    format!("{}..{}", rfc_3339(START + from), rfc_3339(START + to))
}

#[test]
fn a_spike_in_a_week_is_found_and_compared_in_a_browser() {
    let scene = history(7 * 24);
    let server = serve(&scene, "--allow-host proxy.example");
    let url = format!("http://{}/", server.address);
    succeed(scene.tool("node $R/history.js").args([&url, &server.token]));
    let options = range(SPIKE, SPIKE + 120).replace("..", " --to ");
    let exported = scene.run(&format!("export history --format folded --from {options}"));
    assert_eq!(fs::read_to_string(scene.path("spike.folded")).unwrap(), exported);
}

#[test]
fn graphs_and_downloads_are_those_of_export() {
    let scene = history(40);
    let server = serve(&scene, "");
    for (from, to, condition) in [
        (0, 40 * HOUR, "host=web-1"),
        (1001, 33 * HOUR + 7, "endpoint=/cart"),
        (3 * HOUR, 30 * HOUR, "tid=2"),
    ] {
        let query = format!("range={}&where={condition}", range(from, to));
        let options = range(from, to).replace("..", " --to ");
        let export = format!("export history --where {condition} --from {options} --format");
        let folded = scene.run(&format!("{export} folded"));
        assert!(!folded.is_empty());
        assert_eq!(server.graph(&query, PERIOD), Server::without_threads(&folded));
        assert_eq!(server.text(&format!("/export?{query}"), 200), folded);
        let held = scene.run(&format!("{export} folded --stream live"));
        assert_eq!(
            server.graph(&format!("{query}&stream=live"), 1),
            Server::without_threads(&held)
        );
    }
    let (query, token) = (format!("range={}", range(0, HOUR)), format!("token={}", server.token));
    for format in ["flamegraph", "svg", "pprof", "firefox", "speedscope"] {
        let export = format!("export history --to 1h --format {format} -o out");
        scene.run(&export);
        let download = server.request(&format!("/export?{query}&format={format}&{token}"), &[]);
        assert!(download == (200, fs::read(scene.path("out")).unwrap()), "{format}");
    }
    let (_, spool) = server.request(&format!("/export?{query}&format=spool&{token}"), &[]);
    fs::write(scene.path("part.spool"), spool).unwrap();
    assert_eq!(
        scene.run("export part.spool -f folded"),
        server.text(&format!("/export?{query}"), 200)
    );
    let compared = format!("/export?{query}&baseline={}&format=svg", range(HOUR, 2 * HOUR));
    assert!(server.text(&compared, 200).contains("within noise"));
}

#[test]
fn a_chart_has_rates_levels_gaps_and_new_builds() {
    let scene = history(60);
    let server = serve(&scene, "");
    let ms = |seconds: u64| (START + seconds) * 1000;
    let column = |chart: &Value, seconds: u64| {
        let at =
            (ms(seconds) - chart["fromMs"].as_u64().unwrap()) / chart["stepMs"].as_u64().unwrap();
        let series = chart["series"].as_array().unwrap().iter();
        series.map(|it| json!([it["value"], it["rates"][at as usize]])).collect::<Value>()
    };
    let chart = server.json("/chart");
    assert_eq!(column(&chart, 30 * HOUR), json!([["cart", 1e9], ["search", 5e8]]));
    assert_eq!(chart["gaps"], json!([[ms(GAP.start), ms(GAP.end)]]));
    let marks = chart["marks"].as_array().unwrap();
    let marks = marks.iter().map(|it| json!([it["atMs"], it["path"], it["before"], it["after"]]));
    assert_eq!(
        marks.collect::<Vec<_>>(),
        vec![json!([ms(DEPLOYMENT), "/opt/shop", "a1", "b2"]); 2]
    );

    let chart = server.json("/chart?by=endpoint&where=service=cart");
    assert_eq!(column(&chart, HOUR), json!([["/cart", 7.5e8], [MARKUP, 2.5e8]]));
    for time in [String::new(), format!("&range={}", range(29 * HOUR, 31 * HOUR))] {
        let chart = server.json(&format!("/chart?stream=live{time}"));
        assert_eq!(column(&chart, 30 * HOUR), json!([["cart", 3.1e8], ["search", 5e5]]));
    }
    assert_eq!(column(&server.json("/chart?follow=rank"), 30 * HOUR), json!([["search", 5e8]]));
    let chart = server.json("/chart?follow=buffer&stream=live");
    assert_eq!(column(&chart, 30 * HOUR), json!([["search", 5e5]]));
}

#[test]
fn waits_have_their_wakers_also_from_the_index() {
    let scene = history(0);
    for delay in [0, HOUR, 2 * HOUR] {
        let mut spool = Spool::with_streams(delay, &["wall"], &[]);
        let [waiter, holder, idler] = [1, 2, 3].map(|tid| spool.thread(1, tid, &format!("t{tid}")));
        spool.interval((holder, "main|hold"), State::Running, 0..2_000_000, 1, None);
        spool.interval((waiter, "main|work"), State::Running, 2_000_000..3_000_000, 1, None);
        spool.sleep((waiter, "main|lock"), 0..1_000_000, None);
        spool.sleep((waiter, "main|lock"), 1_000_000..2_000_000, Some((holder, "main|hold")));
        spool.sleep((idler, "main|park"), 0..3_000_000, None);
        scene.add(&format!("history/{}", rotated_name(delay / HOUR, START + delay)), spool);
    }
    let server = serve(&scene, "");
    for (query, options) in
        [("", "--wakers"), ("show=hide-idle", "--wakers --hide-idle"), ("show=blame", "--blame")]
    {
        let folded = scene.run(&format!("export history -f folded {options}"));
        assert!(folded.contains("hold") && folded.contains("park") == query.is_empty(), "{folded}");
        assert_eq!(server.graph(query, 1000), Server::without_threads(&folded));
    }
}

#[test]
fn the_default_stream_is_that_of_export_after_the_agents_options_have_changed() {
    let scene = history(0);
    for (delay, names) in [(0, ["cpu", "off-cpu"]), (HOUR, ["wall", "cpu"])] {
        let name = format!("history/{}", rotated_name(delay / HOUR, START + delay));
        scene.add(&name, streams(&names, delay, 1));
    }
    let (server, folded) = (serve(&scene, ""), scene.run("export history -f folded"));
    assert_eq!(server.json("/chart")["stream"], "cpu");
    assert_eq!(server.graph("", PERIOD), Server::without_threads(&folded));
}

#[test]
fn other_names_and_sites_are_refused_and_the_index_is_private() {
    let scene = history(3);
    let token = "0123456789abcdefghij";
    fs::write(scene.path("token"), format!("\u{feff}{token}\r\n")).unwrap();
    fs::set_permissions(scene.path("history"), fs::Permissions::from_mode(0o555)).unwrap();
    let server = serve(&scene, "--token-file token --allow-host https://proxy.example:8443/");
    let bearer = &*format!("Authorization: Bearer {token}");
    for (path, headers, status) in [
        ("/graph", &[bearer][..], 200),
        ("/graph", &[bearer, "Host: Proxy.Example", "Origin: https://proxy.example"], 200),
        ("/graph", &[bearer, "Host: localhost:9"], 200),
        ("/graph", &[], 401),
        ("/progress", &["Authorization: Bearer 0123456789abcdefghiX"], 401),
        ("/export?token=", &[], 401),
        ("/", &["Sec-Fetch-Site: cross-site"], 401),
        ("/", &[bearer, "Host: other.example"], 403),
        ("/graph", &[bearer, "Host: 127.0.0.1.other.example"], 403),
        ("/graph", &[bearer, "Origin: http://other.example"], 403),
        ("/graph", &[bearer, "Origin: null"], 403),
        ("/graph", &[bearer, "Sec-Fetch-Site: same-site"], 403),
        ("/history", &[bearer], 404),
    ] {
        let (found, body) = server.request(path, headers);
        assert_eq!(found, status, "{path} {headers:?}");
        assert_eq!(String::from_utf8_lossy(&body).contains("\"price\""), status == 200);
    }
    assert!(!server.log().contains(token));
    wait_until("the indexer has ended", || server.jobs().is_empty());
    let open = succeed(scene.tool("find cache -perm /077").arg("-print"));
    assert!(
        open.is_empty() && !succeed(&mut scene.tool("find cache -type f")).is_empty(),
        "{open}"
    );
    fs::set_permissions(scene.path("history"), fs::Permissions::from_mode(0o755)).unwrap();
    let message = scene.message("serve history --index history", 1);
    assert!(message.contains("other users have access"), "{message}");
}

#[test]
fn wrong_queries_and_arguments_are_explained() {
    let scene = history(2);
    let server = serve(&scene, "");
    let nothing = format!("/graph?baseline={}", range(5 * HOUR, 6 * HOUR));
    for (path, words) in [
        ("/graph?range=soon", "write FROM..TO"),
        (&*format!("/chart?range={}", range(9, 3)), "the range is empty"),
        ("/graph?where=cart", "write KEY=VALUE"),
        ("/graph?stream=disk", "choose cpu, live"),
        ("/export?format=png", "name a format"),
        ("/chart?colour=red", "use stream, range"),
        (&nothing, "nothing was recorded"),
    ] {
        let message = server.text(path, 400);
        assert!(message.contains(words), "{message}");
    }
    let caveats = server.json("/graph?where=service=crat")["caveats"].to_string();
    assert!(caveats.contains("its values are cart, search"), "{caveats}");
    server.json("/chart?range=1970-01-01T00:00:01Z..9999-01-01T00:00:00Z");

    fs::write(scene.path("token"), "short").unwrap();
    for (arguments, words) in [
        ("nowhere", "cannot read nowhere"),
        ("stackpulse.spool", "is no folder"),
        ("history --index index --token-file token", "16 or more"),
        (&format!("history --index index --listen {}", server.address), "--listen"),
    ] {
        let message = scene.message(&format!("serve {arguments}"), 1);
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_query_ends_at_its_limits_and_when_its_client_leaves() {
    let scene = history(3);
    let server = serve(&scene, "");
    server.text("/graph", 200);
    wait_until("the indexer has ended", || server.jobs().is_empty());
    // A query waits for as long as another process is at a summary that it needs.
    let summary = succeed(&mut scene.tool("find cache -type f")).lines().next().unwrap().to_owned();
    let lock = fs::File::create(scene.path(&format!("{summary}.lock"))).unwrap();
    lock.lock().unwrap();
    fs::remove_file(scene.path(&summary)).unwrap();
    let client = server.send(&format!("/graph?job=1&token={}", server.token), &[]);
    let mut jobs = Vec::new();
    wait_until("it tells its progress", || {
        jobs = if jobs.is_empty() { server.jobs() } else { jobs.clone() };
        !jobs.is_empty() && server.json("/progress?job=1")["stage"] == "indexing"
    });
    drop(client);
    wait_until("the query has ended", || !server.jobs().contains(&jobs[0]));
    assert!(serve(&scene, "--max-time 300ms").text("/graph", 503).contains("--max-time"));
    drop(lock);

    let mut spool = Spool::with_streams(9 * HOUR, &["cpu"], &[]);
    let (thread, name) = (spool.thread(1, 1, "shop"), "x".repeat(10_000));
    (0..100).fold(None, |caller, _| {
        let stack = spool.call(caller, &name);
        spool.sample(0, thread, stack, State::Running, PERIOD);
        Some(stack)
    });
    scene.add("history/wide.spool", spool);
    let server = serve(&scene, "--max-memory 32M");
    assert!(server.text("/export", 503).contains("--max-memory"));
    server.text("/graph", 200);
}
