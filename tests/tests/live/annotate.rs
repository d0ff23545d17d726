//! `annotate` on this machine's own architecture.

use serde_json::Value;
use stackpulse_tests::Session;
use stackpulse_tests::annotation::{Annotation, address};

#[test]
fn the_hot_loop_has_its_samples_its_inlined_lines_and_its_targets() {
    let session = Session::with("hot-loop");
    let folded = session.record("--no-kernel -F 999 -- ./run 0.2");
    let listing = |name: &str| {
        let all: Value =
            serde_json::from_str(&session.run(&format!("annotate {name} --json"))).unwrap();
        all["listings"][0].clone()
    };
    let churn = listing("churn");
    let (samples, ends) = (Annotation::ours(&churn), &churn["hottest_loop"]);
    assert_eq!(Some(samples.total()), churn["self"]["samples"].as_u64());
    let in_loop: u64 =
        samples.0.range(address(&ends["first"])..=address(&ends["last"])).map(|it| it.1).sum();
    assert!(in_loop >= 50 && 10 * in_loop >= 9 * samples.total(), "{churn}\n{folded}");

    let instructions = churn["instructions"].as_array().unwrap();
    let text = |it: &Value| it["text"].as_str().unwrap().to_owned();
    let division = instructions.iter().find(|it| text(it).contains("div")).unwrap();
    let lines = division["lines"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{}:{}", it["function"], it["line"]));
    assert_eq!(lines.collect::<Vec<_>>(), [r#""churn":16"#, r#""mix":9"#]);
    assert!(instructions.iter().any(|it| it["target_name"] == "puts@plt"), "{churn}");
    assert!(instructions.iter().all(|it| !text(it).contains("(bad)")), "{churn}");
    assert_eq!(listing("mix")["function"], "churn");

    let clock = listing("lib:vdso");
    assert!(clock["file"] == "[vdso]" && clock["total"]["samples"].as_u64() > Some(0), "{clock}");
}
