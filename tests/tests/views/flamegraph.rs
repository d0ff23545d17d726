//! The flame graph in Chromium. The gestures and checks are in `readers/flamegraph.js`.

use stackpulse_tests::synthetic::{Mode, Spool};

use crate::scene::{Scene, succeed};

fn visit(scene: &Scene, command: &str, scenario: &str) {
    scene.run(command);
    let file = command.rsplit(' ').next().unwrap();
    succeed(&mut scene.tool(&format!("node $R/flamegraph.js {scenario} {file}")));
}

#[test]
fn boxes_explain_themselves_zoom_and_invert() {
    visit(&Scene::shop(), "export -o out.html", "zoom");
}

#[test]
fn a_search_counts_each_matching_stack_once() {
    visit(&Scene::shop(), "export -o out.html", "search");
}

#[test]
fn a_time_range_and_threads_can_be_selected() {
    visit(&Scene::shop(), "export -o out.html", "select");
}

#[test]
fn the_keyboard_is_enough() {
    visit(&Scene::shop(), "export -o out.html", "keyboard");
}

#[test]
fn a_comparison_is_red_and_blue() {
    visit(&crate::diff::scene(), "diff before.spool stackpulse.spool --shares -o out.html", "diff");
}

#[test]
fn a_comparison_of_runs_marks_the_noise_of_the_table() {
    let scene = crate::diff::runs();
    visit(&scene, "diff old new -o out.html", "runs");
    // The same numbers as the page's script computes.
    scene.run("diff old new -o out.svg");
    let svg = std::fs::read_to_string(scene.path("out.svg")).unwrap();
    assert!(
        svg.contains("noise ±14.1 s: within noise") && svg.contains("noise ±789 ms: grew"),
        "{svg}"
    );
}

#[test]
fn streams_are_switched_with_the_selection_kept() {
    let scene = Scene::streams();
    visit(&scene, "export -o out.html", "streams");
    visit(&scene, "export --stream off-cpu -o out.html", "oneStream");
}

#[test]
fn a_comparison_has_the_streams_of_both_sides() {
    let scene = Scene::streams();
    scene.add("before.spool", crate::scene::streams(&["cpu", "off-cpu"], 1, 2));
    let command = "diff before.spool stackpulse.spool -o out.html";
    assert!(scene.message(command, 0).contains("Only one side has samples of <img src=x>"));
    visit(&scene, command, "streamsDiff");
}

#[test]
fn names_stay_text() {
    visit(&Scene::hostile(), "export -o out.html", "hostile");
    visit(&Scene::hostile(), "export --format flamegraph -o out.svg", "hostileSvg");
}

#[test]
fn an_empty_profile_says_so() {
    visit(&Scene::new(Spool::new(Mode::Cpu, 0)), "export -o out.html", "empty");
}

#[test]
fn the_bottom_of_a_very_deep_stack_can_be_reached() {
    visit(&Scene::deep(), "export -o out.html", "deep");
}

#[test]
fn the_static_graph_has_boxes_in_proportion() {
    let svg = Scene::shop().run("export --format svg");
    let parse = svg.lines().find(|line| line.contains("<title>parse")).unwrap();
    assert!(parse.contains("total 50.0% (5.00 s), self 10.0%, shop, shop.c:20"), "{parse}");
    assert!(parse.contains(r#"x="74.4""#) && parse.contains(r#"width="583.4""#), "{parse}");
}
