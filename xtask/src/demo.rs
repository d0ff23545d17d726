//! A first profile, on a machine that has nothing set up.

use anyhow::Result;
use stackpulse_tests::Redis;

use crate::shell::{Run, apt, as_root, command};

pub fn run() -> Result<()> {
    apt("libc6-dbg redis-server redis-tools")?;
    command("cargo build --release --locked --package stackpulse-user").run()?;
    let redis = Redis::busy(16);
    let line = format!(
        "target/release/stackpulse-user --pid {} -F 999 -d 5s -o target/redis.html",
        redis.pid()
    );
    eprintln!("$ sudo {line}");
    as_root(&line).run()
}
