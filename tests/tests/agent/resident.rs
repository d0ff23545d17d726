//! Resident memory in the history and in pushes.

use stackpulse_tests::{Agent, Folded, MB, Obedient, Session, wait_until};

use crate::backend::Backend;
use crate::drain;

#[test]
fn what_is_resident_outlasts_rotations_and_counts_once() {
    let session = Session::with("resident");
    let mut target = Obedient::start(&mut session.tool("./run"));
    let backend = Backend::start(&session, "pyroscope", &[]);
    let (pid, url) = (target.running.pid(), &backend.url);
    let agent =
        Agent::start(&session, &format!("-p {pid} --mode resident -F 999 --pyroscope {url}"));
    let held = |options: &str| Folded::parse(&session.run(&format!("export -f folded {options}")));
    target.tell("take");
    wait_until("it is written", || held("history").has_about(16 * MB, ";moved_later"));
    agent.rotate(&session);
    target.tell("give");
    wait_until("it is seen to go", || {
        let held = held("history");
        let has = |function| held.has_about(16 * MB, function);
        has(";in_its_place") && has(";half_given_back") && held.only(";unmapped_later").total() == 0
    });
    agent.rotate(&session);
    agent.rotate(&session);
    drain(&agent);
    agent.stop();

    let last = Agent::spools(&session).pop().unwrap();
    for inputs in ["history", last.to_str().unwrap()] {
        held(inputs).assert_megabytes(&[("main", 96), ("moved_later", 16), ("unmapped_later", 0)]);
    }
    held("history --at peak").assert_megabytes(&[("main", 112), ("unmapped_later", 16)]);
    let mut pushed = backend.accepted().into_iter().map(|request| {
        assert_eq!(request["labels"]["__name__"], "resident");
        request["stacks"].as_object().unwrap().values().map(|it| it.as_u64().unwrap()).sum::<u64>()
    });
    assert_eq!(pushed.next_back(), Some(held("history").total()));
}
