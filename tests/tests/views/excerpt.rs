//! A part of some recordings, cut out as a spool.

use crate::inputs::history;
use crate::scene::{Scene, streams};

#[test]
fn a_range_of_a_history_reads_as_the_history_does() {
    let scene = history();
    for (name, filter) in [("range", "--from 03:00:45 --to 03:02:10"), ("focus", "--focus always")]
    {
        scene.run(&format!("export history {filter} -o {name}.spool"));
        let [cut, whole] = [format!("{name}.spool"), format!("history {filter}")];
        for view in ["export -f folded", "report --by address", "report --by thread"] {
            assert_eq!(scene.run(&format!("{view} {cut}")), scene.run(&format!("{view} {whole}")));
        }
        let [cut, whole] = [cut, whole].map(|input| scene.json(&format!("info {input}")));
        for field in ["start_unix_ns", "duration_ns", "finished", "images"] {
            assert_eq!(cut[field], whole[field], "{field}");
        }
    }
    // Nothing of the rest is in it.
    assert!(scene.message("report focus.spool --focus minute_1", 0).contains("matches no"));
    assert!(scene.message("export history --hide-kernel -o x.spool", 1).contains("whole stacks"));
    assert!(scene.message("export history -o range.spool", 1).contains("is a recording"));
}

#[test]
fn streams_labels_losses_and_gaps_are_not_lost() {
    let scene = Scene::shop();
    assert!(scene.message("export --format spool -o shop", 0).is_empty());
    assert_eq!(scene.run("report shop"), scene.run("report"));

    scene.add("hosts/a.spool", streams(&["cpu", "off-cpu"], 0, 6));
    scene.add("hosts/b.spool", streams(&["off-cpu", "cpu"], 60, 3));
    assert!(scene.message("export hosts -o both.spool", 0).contains("were not recorded"));
    for stream in ["cpu", "off-cpu"] {
        let view =
            format!("report --stream {stream} --by label:host,label:endpoint,state,function");
        let rows = |input: &str| scene.json(&format!("{view} {input}"))["rows"].clone();
        assert_eq!(rows("both.spool"), rows("hosts"));
    }
}
