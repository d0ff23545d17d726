//! Functions of one name in different libraries.

use serde_json::{Value, json};
use stackpulse_tests::synthetic::{Mode, Spool};

use crate::scene::Scene;

/// `main` of `program` calls the `parse` of each library.
fn spool(number: u64, program: &str, libraries: [(&str, u64); 2]) -> Spool {
    let mut spool = Spool::new(Mode::Cpu, number);
    let thread = spool.thread(1, 1, "shop");
    for (library, count) in libraries {
        spool.run(thread, &format!("{program}`main|{library}`parse"), count);
    }
    spool
}

/// The costs are swapped by a deploy that moves all files, and renames them.
pub fn swapped() -> Scene {
    let before = [("/v1/libjson.so.1", 900), ("/v1/libxml-0a1b.so", 100)];
    let after = [("/v2/libjson.so.2", 100), ("/v2/libxml-77fe.so", 900)];
    let scene = Scene::new(spool(1, "/v1/old", before));
    scene.add("after.spool", spool(2, "/v2/new", after));
    scene
}

#[test]
fn diff_matches_functions_by_library_across_a_deploy() {
    let scene = swapped();
    let diff = scene.json("diff stackpulse.spool after.spool");
    let fields = |row: &Value| json!([row["name"], row["library"], row["verdict"]]);
    assert_eq!(
        diff["rows"].as_array().unwrap().iter().map(fields).collect::<Value>(),
        json!([
            ["parse", "libjson", "shrank"],
            ["parse", "libxml", "grew"],
            ["main", null, "noise"]
        ])
    );
    let gate = "diff stackpulse.spool after.spool --fail-over 10% --fail-on parse -o out.md";
    scene.message(gate, 3);
    let text = std::fs::read_to_string(scene.path("out.md")).unwrap();
    assert!(text.contains("Failed: `parse in libxml` is up"), "{text}");
}

#[test]
fn graphs_have_a_box_for_each() {
    let scene = swapped();
    for command in ["export", "diff stackpulse.spool after.spool"] {
        scene.run(&format!("{command} -o out.svg"));
        let graph = std::fs::read_to_string(scene.path("out.svg")).unwrap();
        let boxes = |name| graph.matches(&format!("<title>{name}&#10;")).count();
        assert_eq!(["main", "parse"].map(boxes), [1, 2], "{command}");
    }
}

#[test]
fn exports_keep_them_apart() {
    let scene = swapped();
    assert_eq!(scene.run("export -f folded"), "shop;main;parse 1000\n");
    assert_eq!(
        scene.run("export -f folded-libraries"),
        "shop;old`main;libjson.so.1`parse 900\nshop;old`main;libxml-0a1b.so`parse 100\n"
    );
    let export = |format| -> Value {
        serde_json::from_str(&scene.run(&format!("export -f {format}"))).unwrap()
    };
    let frames = [("main", "old"), ("parse", "libjson.so.1"), ("parse", "libxml-0a1b.so")];
    let frames = frames.map(|(name, file)| json!({ "name": name, "file": file }));
    assert_eq!(export("speedscope")["shared"]["frames"], json!(frames));
}
