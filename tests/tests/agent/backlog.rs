//! What waits for a backend: through refusals, changes of its URL, and an upgrade.

use std::fs;
use std::net::TcpListener;

use stackpulse_tests::synthetic::State;
use stackpulse_tests::{Agent, Running, Session, succeed, wait_until};

use crate::backend::Backend;
use crate::{drain, idle_agent, leave};

/// Spools with 2, 4 and 8 samples, so that a total tells which have arrived, and how often.
fn three_spools() -> Session {
    let session = Session::empty();
    for number in 1..=3 {
        leave(&session, number, 100 - number, |spool, thread| {
            spool.run(thread, "main", 1 << number)
        });
    }
    session
}

/// One spool with `count` stacks, each of one sample and with a name that does not compress.
fn wide_spool(count: usize) -> Session {
    let (session, mut rng) = (Session::empty(), fastrand::Rng::with_seed(16));
    leave(&session, 1, 60, |spool, thread| {
        for _ in 0..count {
            let name: String = (0..1000).map(|_| rng.alphabetic()).collect();
            let stack = spool.call(None, &name);
            spool.sample(0, thread, stack, State::Running, 10_000_000);
        }
    });
    session
}

#[test]
fn after_an_outage_of_any_kind_every_profile_arrives_once() {
    let session = three_spools();
    let answers = ["401", "403", "404", "500", "302", "307", "page"];
    let backends = ["pyroscope", "otlp"].map(|name| Backend::start(&session, name, &[]));
    let arguments =
        format!("--push-history --pyroscope {} --otlp {}", backends[0].url, backends[1].url);
    for (index, answer) in answers.into_iter().enumerate() {
        backends.iter().for_each(|backend| backend.answer_all(answer));
        let (_sleeper, agent) = idle_agent(&session, &arguments);
        for name in ["pyroscope", "otlp"] {
            wait_until("it is stuck", || agent.metric(&format!("push_stuck {name}")) > 0.0);
            wait_until("it says so", || agent.log().contains(&format!("{name}: it answers")));
            assert!(agent.count(&format!("push_backlog {name}")) >= 3, "{answer}");
        }
        if index + 1 == answers.len() {
            backends.iter().for_each(|backend| backend.answer_all("200"));
            drain(&agent);
            assert_eq!((agent.count("rejected"), agent.metric("push_stuck") > 0.0), (0, false));
        }
    }
    let (_sleeper, agent) = idle_agent(&session, &arguments);
    drain(&agent);
    assert_eq!(backends.map(|backend| backend.stacks().total()), [14, 14]);
}

#[test]
fn a_profile_that_is_too_large_goes_in_pieces_also_across_a_restart() {
    let session = wide_spool(7);
    let backend =
        Backend::start(&session, "pyroscope", &["413", "413", "200", "503 600", "503 600"]);
    let arguments = format!("--push-history --pyroscope {}", backend.url);
    let (_sleeper, agent) = idle_agent(&session, &arguments);
    agent.wait_for("retried", 2);
    assert_eq!((agent.count("split"), backend.stacks().total()), (2, 2));
    drop(agent);

    backend.answer_all("up-to 3000");
    let (_sleeper, agent) = idle_agent(&session, &arguments);
    drain(&agent);
    let stacks = backend.stacks();
    assert_eq!((stacks.0.len(), stacks.total(), agent.count("rejected")), (7, 7, 0));
    let mut starts: Vec<_> = backend.accepted().iter().map(|it| it["start"].to_string()).collect();
    starts.sort();
    assert!(starts.is_sorted_by(|one, next| one < next), "they pass for replicas: {starts:?}");
}

#[test]
fn a_profile_that_a_rate_limit_never_lets_pass_goes_in_pieces() {
    let session = wide_spool(4);
    let backend = Backend::start(&session, "otlp", &[]);
    backend.answer_all("burst 3000");
    let (_sleeper, agent) = idle_agent(&session, &format!("--push-history --otlp {}", backend.url));
    drain(&agent);
    assert_eq!((backend.stacks().total(), agent.count("retried")), (4, 2));
    assert_eq!(agent.stop().matches("resource_exhausted: push rate limit").count(), 1);
}

#[test]
fn a_stack_is_too_large_only_if_the_server_takes_smaller_ones() {
    let session = wide_spool(2);
    leave(&session, 2, 50, |spool, thread| {
        let frames: Vec<_> = (0..900).map(|number| format!("f{number}")).collect();
        spool.run(thread, &frames.join("|"), 100);
        spool.run(thread, "main", 10);
    });
    let backend = Backend::start(&session, "otlp", &[]);
    backend.answer_all("413");
    let (_sleeper, agent) = idle_agent(&session, &format!("--push-history --otlp {}", backend.url));
    agent.wait_for("retried", 1);
    backend.answer_all("up-to 3000");
    drain(&agent);
    assert_eq!((backend.stacks().total(), agent.count("rejected")), (12, 1));
}

#[test]
fn a_server_that_calls_every_profile_invalid_costs_none() {
    let session = three_spools();
    let backend = Backend::start(&session, "otlp", &["200"]);
    backend.answer_all("400");
    let (sleeper, agent) = idle_agent(&session, &format!("--push-history --otlp {}", backend.url));
    agent.wait_for("rejected", 2);
    wait_until("it counts as stuck", || agent.metric("push_stuck") > 0.0);
    assert_eq!(agent.count("push_backlog"), 2);
    drop((agent, sleeper));

    backend.answer_all("200");
    let (_sleeper, agent) = idle_agent(&session, &format!("--otlp {}", backend.url));
    drain(&agent);
    assert_eq!(backend.stacks().total(), 2 + 4 + 8);
}

#[test]
fn history_goes_out_only_on_request_and_a_corrected_url_gets_the_backlog() {
    let session = three_spools();
    let [wrong, right] = ["wrong", "right"].map(|name| Backend::start(&session, name, &[]));
    let (_sleeper, agent) = idle_agent(&session, &format!("--otlp {}", wrong.url));
    assert_eq!(agent.count("push_backlog"), 0);
    assert!(
        agent.stop().contains("3 spools from before it was set go out only with --push-history")
    );
    assert!(wrong.requests().is_empty());

    leave(&session, 10, 50, |spool, thread| spool.run(thread, "main", 16));
    wrong.answer_all("400");
    let (_sleeper, agent) = idle_agent(&session, &format!("--otlp {}", wrong.url));
    agent.wait_for("rejected", 1);
    agent.stop();
    // What is recorded while no backend is set is history too.
    idle_agent(&session, "").1.stop();
    leave(&session, 20, 40, |spool, thread| spool.run(thread, "main", 32));

    for (option, total) in [("", 16), ("--push-history", 62), ("--push-history", 62)] {
        let (_sleeper, agent) = idle_agent(&session, &format!("--otlp {} {option}", right.url));
        drain(&agent);
        agent.stop();
        assert_eq!(right.stacks().total(), total, "{option}");
    }
}

#[test]
fn a_folder_of_the_first_release_loses_nothing_and_sends_nothing_again() {
    let session = Session::empty();
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/formats/v1-folder");
    succeed(session.tool("cp -r").args([sample, "history"]));
    succeed(&mut session.shell("touch -d '30 days ago' history/*"));
    let (old, backend) = (Agent::spools(&session), Backend::start(&session, "otlp", &[]));
    for option in ["", "--push-history"] {
        let (_sleeper, agent) = idle_agent(&session, &format!("--otlp {} {option}", backend.url));
        drain(&agent);
        agent.stop();
        // Its spools have 6, 4, 1 and 0 samples, and the first two had been sent.
        assert_eq!(backend.stacks().total(), 1);
        assert!(Agent::spools(&session).starts_with(&old));
    }
}

#[test]
fn a_spool_that_the_first_release_had_begun_goes_on_with_its_next_request() {
    // It sent each container to Pyroscope in turn, and all of them in one request over OTLP.
    for (name, rest) in [("pyroscope", 4), ("otlp", 0)] {
        let session = Session::empty();
        leave(&session, 5, 60, |spool, thread| {
            spool.run(thread, "main", 2);
            let in_other_container = spool.thread(2, 2, "io");
            spool.run(in_other_container, "main", 4);
        });
        let cursor = format!("{:020} {:020}\n", 5, 1);
        fs::write(session.path(format!("history/.sent-{name}")), cursor).unwrap();
        let backend = Backend::start(&session, name, &[]);
        let (_sleeper, agent) = idle_agent(&session, &format!("--{name} {}", backend.url));
        drain(&agent);
        assert_eq!(backend.stacks().total(), rest, "{name}");
    }
}

#[test]
fn an_old_backlog_goes_to_loopback_with_no_proxy_foreign_token_or_kernel_address() {
    let session = Session::empty();
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/formats/v1.spool");
    fs::create_dir(session.path("history")).unwrap();
    fs::copy(sample, session.path("history/stackpulse-00000001-20260314T030000Z.spool")).unwrap();
    let (backend, proxy) =
        (Backend::start(&session, "otlp", &[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let sleeper = Running::start(&mut session.tool("sleep 600"));
    sleeper.wait_until_blocked();
    let mut command = session.command(&format!(
        "{} -p {} --push-history --otlp {}",
        Agent::UNLIMITED,
        sleeper.pid(),
        backend.url.replace("127.0.0.1", "LOCALHOST")
    ));
    command.env("ALL_PROXY", format!("http://{}", proxy.local_addr().unwrap()));
    command.env("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=for-another-server");
    let agent = Agent::spawn(&session, &mut command);
    agent.wait_for("push_requests", 1);
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err());
    // The server refuses a run-time address of the kernel.
    backend.stacks().at_least(1.0, "do_syscall_64");
    assert!(backend.requests().iter().all(|request| request["token"].is_null()));
}
