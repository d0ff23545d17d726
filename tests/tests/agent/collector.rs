//! Pushes to the OpenTelemetry Collector's own receiver, `tests/readers/collector`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::PathBuf;

use serde_json::{Value, json};
use stackpulse_tests::synthetic::{START, Spool, State};
use stackpulse_tests::{Agent, Folded, Running, Session, reader, wait_until};

use crate::{busy, drain, idle_agent, put, unix_seconds};

struct Collector {
    address: String,
    log: PathBuf,
    _server: Running,
}

impl Collector {
    fn start(session: &Session, name: &str, refusals: u32) -> Self {
        let (log, mut command) =
            (session.path(name), reader(&format!("collector -refuse {refusals}")));
        let server = Running::start(command.stdout(File::create(&log).unwrap()));
        let text = || fs::read_to_string(&log).unwrap();
        wait_until("the Collector listens", || text().ends_with('\n'));
        Self { address: text().trim().into(), log, _server: server }
    }

    /// Another one, which has been sent the export of the history.
    fn with_export(session: &Session) -> Self {
        session.run("export history -o all.otlp");
        let (collector, body) =
            (Self::start(session, "exported", 0), fs::read(session.path("all.otlp")).unwrap());
        let head = format!(
            "POST /v1development/profiles HTTP/1.0\r\nContent-Type: application/x-protobuf\r\n\
             Content-Length: {}\r\n\r\n",
            body.len()
        );
        let mut connection = TcpStream::connect(&collector.address).unwrap();
        connection.write_all(&[head.as_bytes(), &body].concat()).unwrap();
        let answer = io::read_to_string(connection).unwrap();
        assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
        collector
    }

    fn samples(&self) -> Vec<Value> {
        let text = fs::read_to_string(&self.log).unwrap();
        text.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// By type, labels and frames, without the labels that pushes leave out.
    fn totals(&self) -> BTreeMap<String, u64> {
        let mut totals = BTreeMap::new();
        for mut sample in self.samples() {
            let value = sample["value"].take().as_u64().unwrap();
            for key in ["process.pid", "thread.id", "thread.name"] {
                sample["labels"].as_object_mut().unwrap().remove(key);
            }
            *totals.entry(sample.to_string()).or_default() += value;
        }
        totals
    }
}

#[test]
fn the_collector_gets_what_export_has_of_a_recording() {
    let (session, target) = busy(3);
    let collector = Collector::start(&session, "pushed", 1);
    let arguments =
        format!("-p {} -F 199 --rotate 1s --otlp http://{}", target.pid(), collector.address);
    let agent = Agent::start(&session, &format!("{arguments} --label zone=é"));
    agent.wait_for("stackpulse_samples_total", 200);
    agent.wait_for("push_requests accepted", 1);
    let log = agent.stop();
    assert!(log.contains("503 Service Unavailable sending queue is full;"), "{log}");
    let (_sleeper, agent) = idle_agent(&session, &format!("--otlp http://{}", collector.address));
    drain(&agent);
    agent.stop();

    let totals = collector.totals();
    assert_eq!(totals, Collector::with_export(&session).totals());
    let folded = Folded::parse(&session.run("export history --format folded"));
    assert_eq!(totals.values().sum::<u64>(), folded.total());
    assert!(collector.samples().iter().all(|it| it["labels"]["zone"] == "é"));
}

#[test]
fn the_collector_gets_each_stream_and_label_and_the_type_of_each_frame() {
    let (session, start) = (Session::empty(), unix_seconds() - 60);
    let mut spool = Spool::with_streams(start - START, &["cpu", "off-cpu"], &[("host", "web-1")]);
    spool.select(0, &[("http.route", "/cart")]);
    let stacks = [
        ("shop", "main@a.c:1|i:view@app.py:2|k:read", "native cpython kernel"),
        ("shop", "runtime.goexit@asm_amd64.s:3|main.run@main.go:4|cgo@b.c:5", "go go native"),
        ("shop", "shop::run@src/main.rs:6 + next@iter.rs:7", "rust rust"),
        ("shop", "/jdk/lib/libjvm.so`call_stub|j:void Cart.add()", "native jvm"),
        ("java", "[truncated]|j:void Cart.pay()", " jvm"),
        ("node", "j:JS:*add", "v8js"),
        ("shop", "j:kernel_7", ""),
    ];
    for (pid, (program, frames, _)) in (1..).zip(stacks) {
        for tid in [pid, 100 + pid] {
            let thread = spool.thread_of(program, pid, tid, "worker");
            spool.run(thread, frames, pid);
        }
    }
    spool.select(1, &[]);
    let (thread, lock) = (spool.thread(1, 1, "worker"), spool.stack("main|lock"));
    spool.sample(0, thread, lock, State::Sleeping, 5000);
    put(&session, 1, start, spool);

    let (exported, pushed) =
        (Collector::with_export(&session), Collector::start(&session, "pushed", 0));
    let arguments = format!("--push-history --otlp http://{}", pushed.address);
    let (_sleeper, agent) = idle_agent(&session, &arguments);
    drain(&agent);
    assert_eq!(pushed.totals(), exported.totals());

    let (waits, mut cpu): (Vec<_>, Vec<_>) =
        pushed.samples().into_iter().partition(|it| it["type"] == "off_cpu");
    cpu.sort_by_key(|sample| sample["value"].as_u64());
    let types = cpu.iter().map(|sample| {
        let frames = sample["frames"].as_array().unwrap().iter().rev();
        frames.map(|frame| frame[2].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    });
    assert_eq!(types.collect::<Vec<_>>(), stacks.map(|(_, _, types)| types));
    let labels = json!({
        "service.name": "shop", "host.name": "web-1", "container.id": "c1",
        "process.executable.path": "/opt/shop", "thread.state": "sleeping",
    });
    assert_eq!((&waits[0]["labels"], &waits[0]["value"]), (&labels, &json!(5000)));
}
