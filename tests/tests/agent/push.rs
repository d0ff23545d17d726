//! Pushes to backends that work, fail and come back.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;
use stackpulse_tests::synthetic::{START, Spool, State};
use stackpulse_tests::{Agent, Session, succeed, wait_until};

use crate::backend::Backend;
use crate::{busy, drain, idle_agent, info, leave, number, put, unix_seconds};

#[test]
fn every_sample_arrives_once_over_tls_with_its_labels_and_credentials() {
    let (session, target) = busy(1);
    succeed(&mut session.shell(
        "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
         openssl req -x509 $key -subj /CN=authority -keyout ca.key -out ca.pem
         openssl req -x509 $key -subj /CN=server -keyout server.key -out server.pem -CA ca.pem \
             -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
         printf 'Authorization: Bearer from-file\r\n' >headers",
    ));
    let [pyroscope, otlp] =
        ["pyroscope", "otlp"].map(|name| Backend::start(&session, name, &["503"]));
    let arguments = format!(
        "{} -v -p {} -F 199 --rotate 1s --pyroscope {} --pyroscope-headers headers --otlp {} \
         --label service=shop --label host=web-1 --label deployment.zone=é",
        Agent::UNLIMITED,
        target.pid(),
        pyroscope.url,
        otlp.url
    );
    let start = |authority: Option<&str>| {
        let mut command = session.command(&arguments);
        command.envs(authority.map(|file| ("SSL_CERT_FILE", file)));
        Agent::spawn(
            &session,
            command.env("STACKPULSE_OTLP_HEADERS", "Authorization: Bearer from-env"),
        )
    };
    let distrusting = start(None);
    distrusting.wait_for("pyroscope retried", 2);
    assert!(distrusting.log().contains("certificate") && pyroscope.requests().is_empty());
    drop(distrusting);

    let agent = start(Some("ca.pem"));
    agent.wait_for("stackpulse_samples_total", 200);
    agent.settle(&session, &target);
    let written = || number(&info(&session, "history"), "samples");
    wait_until("all has arrived", || {
        [&pyroscope, &otlp].iter().all(|backend| backend.stacks().total() >= written())
    });
    drain(&agent);
    let log = agent.stop();
    assert!(log.contains("503") && !log.contains("from-"), "{log}");

    let samples = written();
    for (backend, token) in [(&pyroscope, "Bearer from-file"), (&otlp, "Bearer from-env")] {
        assert!(backend.requests().iter().all(|request| request["token"] == token));
        assert_eq!(backend.stacks().total(), samples);
        backend.stacks().at_least(80.0, "main;step;(left|right);step;arrive");
    }
    let labels = json!({ "__name__": "process_cpu", "service_name": "shop", "host": "web-1", "deployment_zone": "é" });
    let mut found = pyroscope.accepted().remove(0)["labels"].take();
    // These depend on where the tests run.
    let own = ["container_id", "container_name", "namespace", "pod", "unit", "workload"];
    found.as_object_mut().unwrap().retain(|key, _| !own.contains(&key.as_str()));
    assert_eq!(found, labels);
    let resource = &otlp.accepted()[0]["resources"][0];
    assert_eq!(
        ["service.name", "host.name", "deployment.zone"].map(|key| &resource[key]),
        ["shop", "web-1", "é"]
    );
}

#[test]
fn only_a_refusal_of_the_profile_itself_is_not_retried() {
    let session = Session::empty();
    for number in 1..=6 {
        leave(&session, number, 100 - number, |spool, thread| {
            spool.run(thread, "main", 1 << number)
        });
    }
    // Each `200`, and each refusal, ends a spool. A refused one comes once more after a `200`.
    let answers = ["429 3", "200", "500", "garbage", "200", "hang-up", "400", "page", "200", "422"];
    let pyroscope = Backend::start(&session, "pyroscope", &answers);
    let answers = ["silence", "200", "500", "502", "partial", "504", "200", "400", "200", "400"];
    let otlp = Backend::start(&session, "otlp", &answers);
    let (_sleeper, agent) = idle_agent(
        &session,
        &format!("--push-history --pyroscope {} --otlp {}", pyroscope.url, otlp.url),
    );
    drain(&agent);

    assert_eq!(
        (pyroscope.stacks().total(), otlp.stacks().total()),
        (2 + 4 + 16 + 32 + 64, 2 + 8 + 32 + 64)
    );
    let counts =
        |name| ["accepted", "retried", "rejected"].map(|it| agent.count(&format!("{name} {it}")));
    assert_eq!([counts("pyroscope"), counts("otlp")], [[5, 5, 2], [4, 4, 3]]);
    let times =
        pyroscope.requests().iter().map(|it| it["time"].as_f64().unwrap()).collect::<Vec<_>>();
    assert!(times[1] - times[0] >= 3.0, "Retry-After was ignored");
}

#[test]
fn a_silent_server_delays_no_sample_and_no_exit() {
    let (session, target) = busy(0);
    (1..=13).for_each(|number| {
        leave(&session, number, 60, |spool, thread| spool.run(thread, "main", 1))
    });
    let silent = Backend::start(&session, "silent", &["silence"; 30]);
    let arguments = format!(
        "-p {} -F 199 --rotate 1s --max-size 64K --push-history --otlp {}",
        target.pid(),
        silent.url
    );
    let agent = Agent::start(&session, &arguments);
    agent.wait_for("skipped expired", 3);
    agent.wait_for("stackpulse_samples_total", agent.count("stackpulse_samples_total") + 100);
    assert_eq!(agent.count("lost_samples"), 0);
    assert_eq!(agent.get("/healthz").unwrap().0, 200);
    agent.stop();
}

#[test]
fn a_restart_resumes_within_the_limits_and_counts_what_is_too_old() {
    let session = Session::empty();
    leave(&session, 1, 4000, |spool, thread| spool.run(thread, "main|old", 5));
    leave(&session, 2, 60, |spool, thread| {
        let main = spool.stack("main");
        for number in 0..17_000 {
            let stack = spool.call(Some(main), &format!("f{number}"));
            spool.sample(0, thread, stack, State::Running, 10_000_000);
        }
        let other = spool.thread(2, 2, "io");
        spool.run(other, "main|io", 7);
    });
    fs::write(session.path("history/stackpulse-00000003-22000101T000000Z.spool"), "cut").unwrap();
    let first = Backend::start(&session, "first", &["200", "200", "503 600", "200"]);
    let (_sleeper, agent) =
        idle_agent(&session, &format!("--push-history --pyroscope {}", first.url));
    wait_until("it pauses", || agent.log().contains("profiles wait in the folder"));
    let counts = ["too-old", "accepted", "rejected", "push_backlog"].map(|it| agent.count(it));
    assert_eq!(counts, [1, 2, 0, 2]);
    drop(agent);

    let second = Backend::start(&session, "second", &[]);
    let (_sleeper, agent) = idle_agent(&session, &format!("--pyroscope {}", second.url));
    drain(&agent);
    assert_eq!((agent.count("too-old"), agent.count("unreadable")), (0, 1));
    let shop = |backend: &Backend| backend.stacks().only("^main;(f\\d+|io)$").total();
    assert_eq!(shop(&first) + shop(&second), 17_007);
    let requests = [first.accepted(), second.accepted()].concat();
    let keys = requests
        .iter()
        .map(|it| format!("{} {}", it["labels"], it["start"]))
        .collect::<BTreeSet<_>>();
    assert_eq!(keys.len(), requests.len(), "the server would take two parts for replicas");
}

#[test]
fn a_server_that_takes_old_profiles_gets_them() {
    let session = Session::empty();
    leave(&session, 1, 86_400, |spool, thread| spool.run(thread, "main", 5));
    let backend = Backend::start(&session, "pyroscope", &["any-age"]);
    let (_sleeper, agent) =
        idle_agent(&session, &format!("--push-history --pyroscope {}", backend.url));
    drain(&agent);
    assert_eq!((backend.stacks().total(), agent.count("too-old")), (5, 0));
}

#[test]
fn every_stream_goes_out_with_the_labels_that_it_was_recorded_with() {
    let (session, start) = (Session::empty(), unix_seconds() - 60);
    let labels = [("host", "web-1"), ("label.env", "old")];
    let mut spool = Spool::with_streams(start - START, &["cpu", "off-cpu"], &labels);
    let thread = spool.thread(1, 1, "shop");
    spool.select(0, &[("http.route", "/cart"), ("__name__", "<b>")]);
    spool.run(thread, "main|parse", 3);
    spool.select(1, &[]);
    let lock = spool.stack("main|lock");
    spool.sample(0, thread, lock, State::Sleeping, 5000);
    put(&session, 1, start, spool);

    let [pyroscope, otlp] = ["pyroscope", "otlp"].map(|name| Backend::start(&session, name, &[]));
    let arguments =
        format!("--push-history --label env=new --pyroscope {} --otlp {}", pyroscope.url, otlp.url);
    let (_sleeper, agent) = idle_agent(&session, &arguments);
    agent.wait_for("push_requests accepted", 4);
    let series =
        pyroscope.accepted().into_iter().take(2).map(|it| {
            json!([it["labels"]["__name__"], it["labels"]["env"], it["tags"], it["stacks"]])
        });
    let expected = [
        json!(["process_cpu", "old", ["http_route", "label___name__"], { "main;parse": 3 }]),
        json!(["off_cpu", "old", ["state"], { "main;lock;[sleeping]": 1 }]),
    ];
    assert_eq!(series.collect::<Vec<_>>(), expected);
    let [cpu, waits, ..] = &otlp.accepted()[..] else { panic!("fewer than two requests") };
    assert_eq!(cpu["labels"]["samples/count http.route=/cart"], 3);
    assert_eq!(waits["stacks"], json!({ "main;lock;[sleeping]": 5000 }));
    assert_eq!(
        [&waits["resources"][0]["env"], &waits["resources"][0]["host.name"]],
        ["old", "web-1"]
    );
}
