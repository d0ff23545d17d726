//! Events in the agent's file, its history and its pushes.

use stackpulse_tests::{Folded, Session};

use crate::backend::Backend;
use crate::{drain, idle_agent};

#[test]
fn the_bytes_of_a_tracepoint_are_kept_and_pushed() {
    let session = Session::with("known-events");
    let file = "event = ['syscalls:sys_enter_write']\ncount = 1\nweight = 'count'\ndir = 'history'";
    std::fs::write(session.path("agent.toml"), file).unwrap();
    session.run("agent --config agent.toml --max-overhead 100% -- ./run 100 0");
    let kept = Folded::parse(&session.run("export history --format folded"));
    assert_eq!(kept.total(), 439_607, "{kept}");

    let backends = ["pyroscope", "otlp"].map(|name| Backend::start(&session, name, &[]));
    let urls = format!("--push-history --pyroscope {} --otlp {}", backends[0].url, backends[1].url);
    let (_sleeper, agent) = idle_agent(&session, &urls);
    drain(&agent);
    agent.stop();
    assert_eq!(backends[0].accepted()[0]["labels"]["__name__"], "syscalls_sys_enter_write");
    assert_eq!(backends.map(|it| it.stacks().only("large_write").total()), [409_600; 2]);
}
