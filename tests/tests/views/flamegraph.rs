//! The flame graph in Chromium. The gestures and checks are in `readers/page`.

use std::fs;

use stackpulse_tests::synthetic::{Mode, PERIOD, Spool, State};

use crate::scene::{Scene, succeed};

fn scene(stacks: &[(&str, u64)]) -> Scene {
    let mut spool = Spool::new(Mode::Cpu, 0);
    let thread = spool.thread(1, 1, "shop");
    stacks.iter().for_each(|&(frames, count)| spool.run(thread, frames, count));
    Scene::new(spool)
}

/// Names that mean something else as a regex, and two boxes far narrower than a pixel.
fn names() -> Scene {
    let mut spool = Spool::new(Mode::Cpu, 0);
    let thread = spool.thread(1, 1, "shop");
    for (frames, count) in [
        ("main|(anonymous namespace)::DAGCombiner::combine", 1000),
        ("main|std::vector<int>::operator[]", 1999),
        ("main|std::vector<int>::operator[]|needle", 1),
        ("main|i:load@two.py:1", 2998),
        ("main|i:load@two.py:1|needle", 2),
        ("main|i:load@one.py:1", 500),
        ("main|load", 1250),
        ("main|<alloc::vec::Vec<T> as core::ops::Drop>::drop", 1500),
    ] {
        spool.run(thread, frames, count);
    }
    let main = spool.stack("main");
    let or = spool.call(Some(main), "Flags::operator|");
    spool.sample(0, thread, or, State::Running, 750 * PERIOD);
    Scene::new(spool)
}

/// `hash` is called, inlined and recursive.
fn calls() -> Scene {
    scene(&[
        ("main|parse + hash", 80),
        ("main|store|hash", 160),
        ("main|store|hash|hash|mix", 80),
        ("main|wind|tie", 25),
        ("main|wind", 55),
    ])
}

/// `orders` is called through the interpreter, and calls Python through C.
fn python() -> Scene {
    let orders = "i:serve@app.py:1|_PyVectorcall_Call|i:orders@app.py:5";
    scene(&[
        (&format!("{orders}|list_sort|i:key@app.py:9"), 50),
        (&format!("{orders}|_PyVectorcall_Call|list_sort"), 30),
        (orders, 20),
    ])
}

#[test]
fn the_page_works_as_a_person_would_use_it() {
    let (streams, folder) = (Scene::streams(), tempfile::tempdir().unwrap());
    streams.add("before.spool", crate::scene::streams(&["cpu", "off-cpu"], 1, 2));
    let tall: Vec<_> = (1..=200).map(|step| format!("step_{step}")).collect();
    let compare = "diff before.spool stackpulse.spool";
    for (file, scene, command) in [
        ("shop.html", &Scene::shop(), "export"),
        ("waits.html", &Scene::waits(), "export"),
        ("wakers.html", &crate::waits::chain(), "export"),
        ("names.html", &names(), "export"),
        ("calls.html", &calls(), "export"),
        ("python.html", &python(), "export"),
        ("tall.html", &scene(&[(&tall.join("|"), 10)]), "export"),
        ("deep.html", &Scene::deep(), "export"),
        ("empty.html", &Scene::new(Spool::new(Mode::Cpu, 0)), "export"),
        ("hostile.html", &Scene::hostile(), "export"),
        ("hostile.svg", &Scene::hostile(), "export --format flamegraph"),
        ("diff.html", &crate::diff::scene(), &format!("{compare} --shares")),
        ("memory.html", &crate::memory::scene(), "export --stream live"),
        ("runs.html", &crate::diff::runs(), "diff old new"),
        ("streams.html", &streams, "export"),
        ("one-stream.html", &streams, "export --stream off-cpu"),
        ("streams-diff.html", &streams, compare),
    ] {
        succeed(scene.command(&format!("{command} -o")).arg(folder.path().join(file)));
    }
    succeed(streams.tool("node $R/flamegraph.js").arg(folder.path()));
}

#[test]
fn the_pages_regexes_match_what_javascripts_do() {
    succeed(&mut stackpulse_tests::reader("node $R/regex.js"));
}

#[test]
fn a_comparison_tells_of_a_stream_that_it_leaves_out() {
    let scene = Scene::streams();
    scene.add("before.spool", crate::scene::streams(&["cpu", "off-cpu"], 1, 2));
    let message = scene.message("diff before.spool stackpulse.spool -o out.html", 0);
    assert!(message.contains("Only one side has samples of <img src=x>"), "{message}");
}

#[test]
fn the_table_and_the_static_graph_of_runs_have_the_noise_of_the_page() {
    let scene = crate::diff::runs();
    assert!(scene.run("diff old new").contains("±757 ms"));
    scene.run("diff old new -o out.svg");
    let svg = fs::read_to_string(scene.path("out.svg")).unwrap();
    assert!(
        svg.contains("noise ±14.1 s: within noise") && svg.contains("noise ±789 ms: grew"),
        "{svg}"
    );
}

#[test]
fn the_static_graph_has_boxes_in_proportion() {
    let svg = Scene::shop().run("export --format svg");
    let parse = svg.lines().find(|line| line.contains("<title>parse")).unwrap();
    assert!(parse.contains("total 50.0% (5.00 s), self 10.0%, shop, shop.c:20"), "{parse}");
    assert!(parse.contains(r#"x="74.4""#) && parse.contains(r#"width="583.4""#), "{parse}");
}

#[test]
fn the_static_graph_names_waits_and_has_one_box_for_a_function() {
    let svg = Scene::waits().run("export --format svg");
    assert!(svg.contains(">waiting<") && !svg.contains(">missing frames<"), "{svg}");
    let svg = scene(&[("main + hash", 3), ("main|hash", 1)]).run("export --format svg");
    assert!(svg.contains("<title>hash&#10;total 100.0%") && svg.contains(">inlined<"), "{svg}");
}
