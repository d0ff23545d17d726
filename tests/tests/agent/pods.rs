//! Pods that run the same program, in readers and in pushes. `guest/containers.rs` records such pods.

use serde_json::{Value, json};
use stackpulse_tests::{Session, reader, succeed};

use crate::backend::Backend;
use crate::{drain, idle_agent, info, leave};

/// Namespace, pod, container, workload and samples.
const PODS: [([&str; 4], u64); 2] = [
    (["shop", "cart-7d9f8b6c5d-x2k4q", "app", "cart"], 2),
    (["bank", "ledger-0", "server", "ledger"], 4),
];

/// A history with those, and with 8 samples of the same program outside of any pod.
fn node() -> Session {
    let session = Session::empty();
    leave(&session, 1, 60, |spool, _| {
        for (pid, (values, samples)) in (10..).zip(PODS) {
            let keys = ["namespace", "pod", "container_name", "workload"];
            spool.label_next_thread(&keys.into_iter().zip(values).collect::<Vec<_>>());
            let thread = spool.thread_of("java", pid, pid, "java");
            spool.run(thread, "main", samples);
        }
        let thread = spool.thread_of("java", 20, 20, "java");
        spool.run(thread, "main", 8);
    });
    session
}

#[test]
fn readers_and_exports_tell_pods_apart() {
    let session = node();
    for (filter, samples) in [
        ("--where namespace=shop", 2),
        ("--where pod=ledger-0", 4),
        ("--where workload=cart", 2),
        ("--where container_name=server", 4),
        ("--where container=c10", 2),
        ("--where service=java", 8),
        ("--where pod=", 8),
        ("--container server", 4),
        ("--container c10", 2),
    ] {
        assert_eq!(info(&session, format!("history {filter}"))["samples"], samples, "{filter}");
    }
    let report = session.run("report history --json --by label:workload");
    let report: Value = serde_json::from_str(&report).unwrap();
    let rows = report["rows"].as_array().unwrap().iter().map(|row| row["value"].clone());
    assert_eq!(rows.collect::<Value>(), json!([null, "ledger", "cart"]));

    session.run("export history -o out.pb.gz");
    let mut pprof = reader("go tool pprof -symbolize=none -top -unit=ms -tagfocus=pod=ledger-0");
    let top = succeed(pprof.arg(session.path("out.pb.gz")));
    assert!(top.contains("40ms, 28.57% of 140ms total"), "{top}");
}

#[test]
fn both_protocols_tell_pods_apart_and_name_services_after_workloads() {
    let session = node();
    let [pyroscope, otlp] = ["pyroscope", "otlp"].map(|name| Backend::start(&session, name, &[]));
    let arguments = format!("--push-history --pyroscope {} --otlp {}", pyroscope.url, otlp.url);
    let (_sleeper, agent) = idle_agent(&session, &arguments);
    drain(&agent);

    let (series, requests) = (pyroscope.accepted(), otlp.accepted());
    let resources: Vec<&Value> =
        requests.iter().flat_map(|it| it["resources"].as_array().unwrap()).collect();
    for (values @ [.., workload], samples) in PODS {
        let own = series.iter().find(|it| it["labels"]["service_name"] == workload).unwrap();
        let keys = ["namespace", "pod", "container_name", "workload"];
        assert_eq!(keys.map(|key| &own["labels"][key]), values);
        assert_eq!(own["stacks"], json!({ "main": samples }));

        let own = resources.iter().find(|it| it["service.name"] == workload).unwrap();
        let keys = ["k8s.namespace.name", "k8s.pod.name", "k8s.container.name", "workload"];
        assert_eq!(keys.map(|key| &own[key]), values);
    }
    let plain = resources.iter().find(|it| it["service.name"] == "java").unwrap();
    assert_eq!(plain["k8s.pod.name"], Value::Null);
    assert_eq!([pyroscope.stacks().total(), otlp.stacks().total()], [14, 14]);
}
