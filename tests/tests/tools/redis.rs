//! Debian's redis-server, which has neither frame pointers nor a symbol table.

use stackpulse_tests::{Redis, Session};

#[test]
fn a_busy_redis_has_whole_stacks_with_the_kernel_on_top() {
    let (session, redis) = (Session::empty(), Redis::busy(1));
    let folded = session.record_work(redis.server(), 1.5, "-F 999");
    assert!(folded.total() > 200, "too few samples:\n{folded}");
    assert_eq!(session.info()["lost"], 0);
    // Its file is `redis-check-rdb`, to which `redis-server` is a link.
    let report = session.run("report -n 0");
    assert!(report.contains(" redis-server\n") && !report.contains("check-rdb"), "{report}");
    folded.at_most(0.5, r"\[truncated\]");
    folded.only("^redis-server;").at_least(99.5, "^redis-server;_start;.*;main;aeMain;");
    folded.at_least(5.0, r";aeMain;.*write;.*;tcp_sendmsg_\[k\]");
    folded.at_most(0.0, r"_\[k\];.*[^\]]$");
}
