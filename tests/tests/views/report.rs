//! `report` and `info`.

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::json;
use stackpulse_tests::synthetic::{Mode, PERIOD, START, Spool, State};

use crate::scene::{HOSTILE_FUNCTION, Scene, assert_lines, succeed};

#[test]
fn everything_can_be_ranked_and_recursion_counts_once() {
    let scene = Scene::shop();
    for (arguments, line) in [
        ("-n 1", "40.0% 40.0% 4.00 s hash shop"),
        ("", "20.0% 20.0% 2.00 s render shop"),
        ("--sort total -n 1", "0.0% 95.0% 0 ns main shop"),
        ("--by line", "10.0% 10.0% 1.00 s shop.c:22 parse"),
        ("--by file", "10.0% 95.0% 1.00 s shop.c shop"),
        ("--by library", "75.0% 100.0% 7.50 s shop /opt/shop"),
        ("--by address", "25.0% 25.0% 2.50 s sys_write+0x2a [kernel] 0x1070"),
        ("--by thread", "30.0% 30.0% 3.00 s io 20/11"),
        ("--by process", "70.0% 70.0% 7.00 s shop 10"),
        ("--by cgroup", "30.0% 30.0% 3.00 s /slice/20"),
    ] {
        assert_lines(&scene.run(&format!("report {arguments}")), &[line]);
    }
    let json = scene.json("report");
    assert_eq!(json["profile"]["samples"], 1000);
    assert_eq!(json["rows"][0]["self"], json!({ "samples": 400, "weight": 4_000_000_000_u64 }));
}

#[test]
fn a_function_has_callers_and_callees() {
    let scene = Scene::shop();
    let lines =
        ["parse: 10.0% self, 50.0% total", "100.0% 50.0% main shop", "80.0% 40.0% hash shop"];
    assert_lines(&scene.run("report --callers ^par"), &lines);
    assert_eq!(scene.json("report --callers render")["callees"][0]["total"]["samples"], 200);
    assert!(scene.message("report --callers nobody", 1).contains("no function matches"));
}

#[test]
fn the_tree_indents_only_where_it_forks() {
    let tree = Scene::shop().run("report --tree --min-percent 21");
    let expected = "   95.0%    0.0%  main
   50.0%   10.0%  ├ parse
   40.0%   40.0%  │ hash
   25.0%    0.0%  └ reply
   25.0%   25.0%    sys_write
  Without branches under 21.0%; --min-percent 0 shows all
";
    assert!(tree.ends_with(expected), "{tree}");
}

#[test]
fn the_tree_can_be_inverted_and_rooted_at_a_function() {
    let scene = Scene::shop();
    for (options, expected) in [
        (
            "--tree --invert --min-percent 25",
            "40.0% ├ hash|40.0% │ parse|40.0% │ main|25.0% └ sys_write|25.0% reply|25.0% main",
        ),
        ("--tree --root parse --min-percent 60", "50.0% 10.0% parse|40.0% 40.0% hash"),
        ("--root render", "20.0% 0.0% render|20.0% 0.0% render|20.0% 20.0% render"),
        ("--root parse --invert", "50.0% parse|50.0% main"),
    ] {
        let tree = scene.run(&format!("report {options}"));
        let rows = tree.lines().skip(3).filter(|it| !it.contains("Without"));
        let rows: Vec<_> =
            rows.map(|it| it.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        assert_eq!(rows.join("|"), expected, "{tree}");
    }
    // A wait belongs to the function that waits, as in the ranking.
    assert_eq!(Scene::waits().json("report --invert")["nodes"][0]["name"], "lock");
}

#[test]
fn the_processes_of_a_build_add_up_by_program() {
    let mut spool = Spool::new(Mode::Cpu, 0);
    for (pid, program) in (1..).zip(["cc1", "cc1", "cc1", "cc1plus", "x86_64-linux-gnu-as"]) {
        let thread = spool.thread_of(program, pid, pid, "main");
        spool.run(thread, "main", 20);
    }
    let scene = Scene::new(spool);
    let rows = ["60.0% 60.0% 600 ms cc1 3", "20.0% 20.0% 200 ms x86_64-linux-gnu-as 1"];
    assert_lines(&scene.run("report --by program"), &rows);
    for (filter, samples) in
        [("--process cc1", 60), ("--where program=cc1", 60), ("--process x86_64-linux-gnu-as", 20)]
    {
        assert_eq!(scene.json(&format!("report {filter}"))["profile"]["samples"], samples);
    }
}

#[test]
fn keys_combine() {
    let scene = Scene::shop();
    let rows = ["0.0% 70.0% 0 ns shop 10/10 main shop", "0.0% 25.0% 0 ns io 20/11 main shop"];
    assert_lines(&scene.run("report --by thread,function"), &rows);
    assert_lines(&scene.run("report --by dso,sym"), &["25.0% 25.0% 2.50 s [kernel] sys_write"]);
    let json = scene.json("report --by function,process");
    assert_eq!(json["by"], "function,process");
    let keys = json!([{ "name": "hash", "place": "shop" }, { "name": "shop", "place": "10" }]);
    assert_eq!(json["rows"][0]["keys"], keys);
    let own = json["rows"].as_array().unwrap().iter().map(|it| it["self"]["samples"].as_u64());
    assert_eq!(own.sum::<Option<u64>>(), Some(1000));
    let diff = scene.run("diff stackpulse.spool stackpulse.spool --noise --by thread,function");
    assert!(diff.contains("io / sys_write"), "{diff}");
}

#[test]
fn the_input_can_be_named_as_for_perf_and_be_packed() {
    let scene = Scene::shop();
    let expected = scene.run("report");
    succeed(std::process::Command::new("gzip").arg(scene.path("stackpulse.spool")));
    assert_eq!(scene.run("report --stdio -i stackpulse.spool.gz"), expected);
}

#[test]
fn source_lines_get_their_shares() {
    let scene = Scene::shop();
    assert_lines(&scene.run("report --source parse"), &["40.0% 20"]);
    fs::create_dir(scene.path("src")).unwrap();
    let source: Vec<_> = (1..40).map(|n| format!("statement({n});")).collect();
    fs::write(scene.path("src/shop.c"), source.join("\n")).unwrap();
    let listing = scene.run("report --source parse --source-dir src");
    assert_lines(
        &listing,
        &["40.0% 20 statement(20);", "21 statement(21);", "10.0% 10.0% 22 statement(22);"],
    );
    assert!(!listing.contains("statement(30)"));
    assert!(scene.message("report --source render", 1).contains("no line numbers"));
}

#[test]
fn numbers_are_not_laid_on_a_source_that_has_changed() {
    let scene = Scene::shop();
    let write = |lines: usize, seconds| {
        fs::write(scene.path("shop.c"), "statement();\n".repeat(lines)).unwrap();
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        fs::File::open(scene.path("shop.c")).unwrap().set_modified(time).unwrap();
    };
    let shows = |options: &str, has_text, caveat: &str| {
        let listing = scene.run(&format!("report --source parse {options}"));
        assert!(listing.contains(&format!("shop.c{caveat}")), "{listing}");
        assert_eq!(listing.contains("statement"), has_text, "{listing}");
    };
    write(40, START - 1);
    shows("", true, "\n");
    write(40, START + 1);
    shows("", false, " (changed since");
    shows("--from 2s", false, " (changed since");
    shows("--source-dir .", true, " (newer than");
    let json = scene.json("report --source parse");
    assert!(json["caveats"]["shop.c"].is_string() && json["lines"][0]["text"].is_null(), "{json}");
    write(21, START - 1);
    shows("", false, " (changed: it has no line 22");
}

fn python() -> Scene {
    let mut spool = Spool::new(Mode::Wall, 0);
    let thread = spool.thread(1, 1, "py");
    let view = "j:start|e:eval|i:index@/srv/billing/views.py:9";
    spool.run(thread, view, 50);
    spool.run(thread, &format!("{view}|i:get@/v/site-packages/django/db/query.py:1"), 30);
    spool.run(thread, "j:start|j:idle", 10);
    spool.run(thread, "[truncated]|j:lost", 5);
    let stack = spool.stack("j:start|j:nap");
    spool.sample(0, thread, stack, State::Sleeping, 5 * PERIOD);
    Scene::new(spool)
}

#[test]
fn interpreted_code_runs_in_the_interpreter_or_belongs_to_its_package() {
    let scene = python();
    let libraries = ["80.0% 80.0% 800 ms shop /opt/shop", "20.0% 100.0% 200 ms [jit] [jit]"];
    assert_lines(&scene.run("report --by library"), &libraries);
    assert_eq!(scene.json("report --by library")["rows"].as_array().unwrap().len(), 2);
    let packages = [
        "50.0% 80.0% 500 ms billing /srv/billing",
        "30.0% 30.0% 300 ms django /v/site-packages/django",
    ];
    assert_lines(&scene.run("report --by library --interpreted-only"), &packages);
}

#[test]
fn self_adds_up_to_the_whole_whatever_is_hidden() {
    let scene = python();
    let lines = ["15.0% 15.0% 150 ms [hidden]", "5.0% 5.0% 50.0 ms [truncated]"];
    for by in ["function", "line", "file", "library", "address"] {
        assert_lines(&scene.run(&format!("report --by {by} --interpreted-only")), &lines);
        for filter in ["", "--interpreted-only", "--hide .", "--hide start|eval"] {
            let report = scene.json(&format!("report --by {by} {filter}"));
            let rows = report["rows"].as_array().unwrap().iter();
            let sum: u64 = rows.map(|row| row["self"]["weight"].as_u64().unwrap()).sum();
            assert_eq!(sum, 100 * PERIOD, "{by} {filter}");
        }
    }
}

#[test]
fn info_accounts_for_every_sample() {
    let info = Scene::shop().json("info");
    assert_eq!([&info["samples"], &info["complete"], &info["lost"]], [1000, 950, 50]);
    assert_eq!(
        (&info["truncated"], &info["losses"]),
        (&json!({ "stack-limit": 50 }), &json!({ "ring-full": 50 }))
    );
    assert_eq!(info["duration_ns"], 10_000_000_000_u64);
    assert_eq!([&info["images"][0]["build_id"], &info["threads"][1]["container"]], ["abcd", "c20"]);
}

#[test]
fn no_view_passes_control_characters_on() {
    let scene = Scene::hostile();
    let reports = [
        "",
        "--by thread",
        "--by line",
        "--tree",
        "--callers .",
        "--source .",
        "--json",
        "--by site,program",
        "--invert",
        "--over-time",
    ];
    let others = ["info", "info --json", "diff stackpulse.spool stackpulse.spool --noise"];
    let exports = ["folded", "svg", "flamegraph", "firefox", "speedscope"];
    let commands = (reports.map(|it| format!("report {it}")).into_iter())
        .chain(others.map(String::from))
        .chain(exports.map(|it| format!("export --format {it}")));
    for command in commands {
        assert!(!scene.run(&command).contains(|c: char| c.is_control() && c != '\n'), "{command}");
    }
    assert_eq!(scene.json("report")["rows"][0]["name"], HOSTILE_FUNCTION);
    let folded = scene.run("export --format folded");
    assert_eq!((folded.lines().count(), folded.matches(';').count()), (1, 1), "{folded}");
}

#[test]
fn a_terminal_gets_colours_unless_they_are_refused() {
    let scene = Scene::shop();
    let on_terminal = |no_color: &str| {
        let line = format!("'{}' report", scene.command("").get_program().display());
        let mut script = scene.tool("script --quiet --return /dev/null --command");
        succeed(script.arg(line).env("TERM", "xterm").env("NO_COLOR", no_color))
    };
    assert!(on_terminal("").contains("\x1b[33msys_write"));
    assert!(!on_terminal("1").contains('\x1b'));
}

#[test]
fn the_rows_of_a_label_add_up() {
    let scene = Scene::streams();
    let rows =
        ["60.0% 60.0% 3.00 s /cart", "20.0% 20.0% 1.00 s <img src=x>", "20.0% 20.0% 1.00 s [none]"];
    assert_lines(&scene.run("report --by label:endpoint"), &rows);
    let json = scene.json("report --by label:endpoint --stream off-cpu");
    let row = |it: &serde_json::Value| json!([it["value"], it["self"]["weight"]]);
    let rows: Vec<_> = json["rows"].as_array().unwrap().iter().map(row).collect();
    assert_eq!(rows, [json!([null, 6_000_000_000_u64]), json!(["/cart", 2_000_000_000])]);
    assert_eq!(json["by"], "label:endpoint");

    let typo = scene.message("report --by label:endpiont", 0);
    assert!(
        typo.contains("no sample has the key 'endpiont'") && typo.contains("endpoint"),
        "{typo}"
    );
    assert!(scene.message("report --by label:", 2).contains("state, label:KEY"));
}
