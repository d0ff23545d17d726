//! `serve` beside an agent at work, and beside another user.

use std::fs;

use stackpulse_tests::synthetic::{PERIOD, rfc_3339};
use stackpulse_tests::{Agent, Server, Session, succeed, wait_until};

use crate::{busy, leave, unix_seconds};

fn serve(session: &Session) -> Server {
    Server::start(&mut session.command("serve history --index index"))
}

#[test]
fn serve_has_the_stacks_of_export_while_the_agent_rotates_deletes_and_is_killed() {
    let (session, target) = busy(1);
    target.suspend();
    for number in 0..40 {
        leave(&session, number, (41 - number) * 600, |spool, thread| {
            spool.run(thread, &format!("main|old_{}", number % 7), 1 + number);
        });
    }
    let old = Agent::spools(&session);
    succeed(session.tool("touch -d yesterday").args(&old[..20]));
    let server = serve(&session);
    // Whatever the agent does during a query, the next one that it leaves alone must agree.
    let compare = |query: &str, options: &str| {
        let export = || session.run(&format!("export history --format folded {options}"));
        let mut stacks = String::new();
        wait_until("the range stands still", || {
            stacks = export();
            let graph = server.graph(query, PERIOD);
            let download = server.text(&format!("/export?{query}"), 200);
            let is_still = export() == stacks;
            assert!(!is_still || (download == stacks && graph == Server::without_threads(&stacks)));
            is_still
        });
        stacks
    };
    let compare_so_far = || {
        let end = rfc_3339(unix_seconds());
        compare(&format!("range=..{end}"), &format!("--to {end}"))
    };
    assert!(compare("", "").contains("old_0 111\n"));

    let arguments = format!("-p {} -F 100 --rotate 1s --max-age 3h", target.pid());
    let mut agent = Agent::start(&session, &arguments);
    target.signal(libc::SIGCONT);
    agent.wait_for("stackpulse_samples_total", 10);
    compare_so_far();
    agent.rotate(&session);
    wait_until("it has deleted", || !old[19].exists());
    compare_so_far();
    agent.rotate(&session);
    assert!(!compare_so_far().contains("old_0 111\n"));
    agent.running.signal(libc::SIGKILL);
    agent.running.wait();
    drop(target);
    compare("", "");
    fs::remove_dir_all(session.path("index")).unwrap();
    assert!(compare("", "").contains(";main;step"));
}

#[test]
fn on_loopback_only_our_own_user_needs_no_token() {
    let session = Session::empty();
    leave(&session, 1, 60, |spool, thread| spool.run(thread, "main|secret", 1));
    let mut server = serve(&session);
    assert_eq!(server.request("/export", &[]), (200, b"shop;main;secret 1\n".into()));
    assert_eq!(server.request("/export", &["X-Forwarded-For: 127.0.0.1"]).0, 401);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // SAFETY: the call has no preconditions. It gives this thread's sockets another owner.
            unsafe { libc::setfsuid(12_345) };
            for path in ["/export", "/graph", "/chart"] {
                assert_eq!(server.request(path, &[]).0, 401);
            }
            server.text("/export", 200);
        });
    });
    server.running.finish(libc::SIGTERM);
}
