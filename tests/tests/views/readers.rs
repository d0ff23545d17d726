//! Each export, in the program that it is for.

use serde_json::{Value, json};
use stackpulse_tests::wait_until;

use crate::scene::{Scene, assert_lines, succeed};

fn pprof(scene: &Scene, view: &str) -> String {
    scene.run("export -o out.pb.gz");
    succeed(&mut scene.tool(&format!("go tool pprof -symbolize=none {view} out.pb.gz")))
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn folded_lines_follow_the_contract() {
    let expected = "io;[truncated];shop+0x1090 50\nio;main;reply;sys_write_[k] 250\n\
        shop;main;parse 100\nshop;main;parse;hash 400\nshop;main;render;render;render 200\n";
    assert_eq!(Scene::shop().run("export --format folded"), expected);
}

#[test]
fn pprof_finds_totals_inlining_lines_labels_and_build_ids() {
    let scene = Scene::shop();
    let lines = [
        "File: shop",
        "Build ID: abcd",
        "Type: cpu",
        "4000ms 40.00% 40.00% 4000ms 40.00% hash (inline)",
    ];
    assert_lines(&pprof(&scene, "-top"), &lines);
    assert_lines(
        &pprof(&scene, "-top -lines -sample_index=samples"),
        &[
            "Showing nodes accounting for 1000, 100% of 1000 total",
            "100 10.00% 95.00% 100 10.00% parse shop.c:22",
        ],
    );
    let io = pprof(&scene, "-top -unit=s -tagfocus=thread=io");
    assert!(io.contains("accounting for 3s, 30.00% of 10s"), "{io}");
}

#[test]
fn pprof_finds_the_mode_and_the_states() {
    let top = pprof(&Scene::waits(), "-top -tagfocus=state=disk-wait");
    assert!(top.contains("Type: wall") && top.contains("500ms, 10.00% of 5000ms total"), "{top}");
}

#[test]
fn pprof_finds_each_stream_and_the_labels() {
    let scene = Scene::streams();
    let cpu = pprof(&scene, "-top -unit=s -tagfocus=endpoint=img");
    assert!(cpu.contains("Type: cpu") && cpu.contains("1s, 20.00% of 5s total"), "{cpu}");
    let waits = pprof(&scene, "-top -unit=s -sample_index=off_cpu -tagfocus=endpoint=cart");
    assert!(waits.contains("2s, 25.00% of 8s total"), "{waits}");
    let types = "samples/count cpu/nanoseconds[dflt] off_cpu_samples/count off_cpu/nanoseconds \
        <img src=x>_samples/count <img src=x>/bytes";
    assert_lines(&pprof(&scene, "-raw"), &[types]);

    scene.add("other.spool", crate::scene::streams(&["cpu", "off-cpu"], 1, 2));
    scene.run("export stackpulse.spool other.spool --stream off-cpu -o out.pb.gz");
    let host = succeed(
        &mut scene
            .tool("go tool pprof -symbolize=none -top -unit=s -tagfocus=host=web-1 out.pb.gz"),
    );
    assert!(host.contains("Type: off_cpu") && host.contains("4s, 33.33% of 12s total"), "{host}");
}

#[test]
fn pprof_finds_linkage_names_and_first_lines() {
    let scene = Scene::shop();
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/formats/v2.spool");
    std::fs::copy(sample, scene.path("stackpulse.spool")).unwrap();
    let raw = pprof(&scene, "-raw");
    assert!(raw.contains("parse shop.cc:22:0 s=20(_Z5parsei)"), "{raw}");
}

#[test]
fn a_format_for_one_stream_names_the_others() {
    let scene = Scene::streams();
    for format in ["folded", "svg"] {
        let hint = scene.message(&format!("export -f {format}"), 0);
        assert!(hint.contains("the stream cpu") && hint.contains("off-cpu"), "{hint}");
    }
    assert!(scene.run("export -f svg --stream off-cpu").contains("8.00 s of off-CPU time"));
    assert_eq!(scene.message("export -f speedscope", 0), "");
}

/// The busiest thread's functions, as the Firefox Profiler counts them.
fn firefox(scene: &Scene) -> Value {
    firefox_track(scene, "")
}

/// The same of the track that `choice` picks.
fn firefox_track(scene: &Scene, choice: &str) -> Value {
    scene.run("export -o out.json");
    let cli = |arguments: &str| {
        let mut command = scene.tool(&format!("profiler-cli {arguments}"));
        command
            .env("PROFILER_CLI_NO_SYMBOLICATE", "1")
            .env("PROFILER_CLI_SESSION_DIR", scene.path("sessions"));
        command.output().unwrap()
    };
    // Its daemon must be stopped whatever happens, so nothing is checked until then.
    let (loaded, mut answer) = (cli("load out.json"), None);
    // `load` gives the daemon half a second to start, and then leaves it to go on.
    let is_slow = String::from_utf8_lossy(&loaded.stderr).contains("did not become ready");
    wait_until("the daemon answers", || {
        answer
            .insert(cli(&format!("thread functions --include-idle --json {choice}")))
            .status
            .success()
            || !is_slow
    });
    let (answer, stopped) = (answer.unwrap(), cli("stop"));
    assert!(answer.status.success() && stopped.status.success(), "{loaded:?}\n{answer:?}");
    let functions = parse(&String::from_utf8_lossy(&answer.stdout))["functions"].take();
    let counts = |it: &Value| {
        (
            it["nameWithLibrary"].as_str().unwrap().to_owned(),
            json!([it["selfSamples"], it["totalSamples"]]),
        )
    };
    functions.as_array().unwrap().iter().map(counts).collect()
}

#[test]
fn firefox_finds_totals_and_the_hottest_function() {
    let expected =
        json!({ "main": [0, 700], "parse": [100, 500], "hash": [400, 400], "render": [200, 200] });
    assert_eq!(firefox(&Scene::shop()), expected);
    assert_eq!(firefox(&Scene::waits())["lock"], json!([0, 2000]));
}

#[test]
fn firefox_finds_a_function_for_each_library() {
    let functions = firefox(&crate::libraries::swapped());
    let parsers = [&functions["libjson.so.1!parse"], &functions["libxml-0a1b.so!parse"]];
    assert_eq!(parsers, [&json!([900, 900]), &json!([100, 100])], "{functions}");
}

#[test]
fn firefox_finds_a_track_for_each_stream_and_the_labels_as_frames() {
    let scene = Scene::streams();
    let cpu = firefox(&scene);
    assert_eq!([&cpu["[endpoint=/cart]"], &cpu["main"]], [&json!([0, 300]), &json!([0, 400])]);
    assert_eq!(cpu["[endpoint=<img src=x>]"], json!([0, 100]));
    let file = parse(&std::fs::read_to_string(scene.path("out.json")).unwrap());
    let mut tracks = file["threads"].as_array().unwrap().iter();
    let track = tracks.position(|it| it["name"] == "shop [off-cpu]").unwrap();
    let waits = firefox_track(&scene, &format!("--thread t-{track}"));
    assert_eq!([&waits["[endpoint=/cart]"], &waits["lock"]], [&json!([0, 2000]); 2]);
}

#[test]
fn speedscope_finds_a_profile_for_each_thread_in_each_stream() {
    let scene = Scene::streams();
    scene.run("export -o out.speedscope.json");
    let rows = parse(&succeed(&mut scene.tool("node $R/speedscope.js out.speedscope.json 2")));
    assert_eq!(rows[0], json!(["6.00s (100%)", "6.00s (100%)", "[disk-wait]"]));
}

#[test]
fn speedscope_finds_totals_and_the_hottest_function() {
    let scene = Scene::shop();
    scene.run("export -o out.speedscope.json");
    let rows = parse(&succeed(&mut scene.tool("node $R/speedscope.js out.speedscope.json")));
    assert_eq!(rows[0], json!(["4.00s (57%)", "4.00s (57%)", "hash"]));
    assert_eq!(rows[3], json!(["7.00s (100%)", "0.00ns (<0.01%)", "main"]));
}

fn otlp(scene: &Scene) -> Value {
    scene.run("export -o out.otlp");
    parse(&succeed(&mut scene.tool("python $R/otlp.py out.otlp")))
}

#[test]
fn opentelemetry_finds_every_stack() {
    let shop = otlp(&Scene::shop());
    assert_eq!(shop["types"], json!(["samples/count"]));
    let stacks = json!({
        "shop;main;parse;hash": 400,
        "shop;main;parse": 100,
        "shop;main;render;render;render": 200,
        "io;main;reply;sys_write": 250,
        "io;[truncated];shop+0x1090": 50,
    });
    assert_eq!(shop["stacks"], stacks);
    assert_eq!(shop["mappings"]["/opt/shop"]["process.executable.build_id.gnu"], "abcd");

    let waits = otlp(&Scene::waits());
    assert_eq!(waits["types"], json!(["wall/nanoseconds"]));
    assert_eq!(waits["stacks"]["worker;main;lock;[sleeping]"], 2_000_000_000);
}

#[test]
fn opentelemetry_finds_each_stream_and_the_labels() {
    let all = otlp(&Scene::streams());
    assert_eq!(all["types"], json!(["<img src=x>/bytes", "off_cpu/nanoseconds", "samples/count"]));
    let labels = json!({
        "samples/count endpoint=/cart": 300,
        "samples/count endpoint=<img src=x>": 100,
        "off_cpu/nanoseconds endpoint=/cart": 2_000_000_000,
        "off_cpu/nanoseconds thread.state=sleeping": 2_000_000_000,
        "off_cpu/nanoseconds thread.state=disk-wait": 6_000_000_000_u64,
    });
    assert_eq!(all["labels"], labels);
    assert_eq!(all["stacks"]["shop;main;grow"], 3000);
    assert_eq!(all["resources"].as_array().unwrap().len(), 1);
}
