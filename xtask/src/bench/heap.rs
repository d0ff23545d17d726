//! How much `--mode heap` slows a program, beside heaptrack and a bpftrace script that does what `memleak` does.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use stackpulse_tests::{Redis, Running, Session, cpu_of, wait_until};

use super::cost::{median, verdict};
use super::service::crate_source;
use crate::shell::{Run, apt, command};

const ROUNDS: usize = 5;
const LOAD: &str = "-r 100000 -t set,get,incr,lpush,lpop,sadd -P 16";
/// Of each kind.
const REQUESTS: u32 = 100_000;
/// bpftrace makes redis over 30 times slower. The shorter run counts against us, as our probes cost most at first.
const REQUESTS_ATTACHED: u32 = 20_000;
const JEMALLOC: &str = "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2";

/// Keeps the size and the stack of each live block, as bcc's `memleak` does. `$L` is the allocator.
const MEMLEAK: &str = r#"
    uprobe:$L:malloc { @size[tid] = arg0; }
    uprobe:$L:calloc { @size[tid] = arg0 * arg1; }
    uprobe:$L:realloc { delete(@bytes[arg0]); delete(@stack[arg0]); @size[tid] = arg1; }
    uretprobe:$L:malloc, uretprobe:$L:calloc, uretprobe:$L:realloc /@size[tid]/ {
        @bytes[retval] = @size[tid]; @stack[retval] = ustack; delete(@size[tid]);
    }
    uprobe:$L:free /@bytes[arg0]/ { delete(@bytes[arg0]); delete(@stack[arg0]); }
    interval:ms:100 /!@told/ { @told = 1; printf("ready\n"); }"#;

/// bpftrace 0.17 probes every user of a file, even with `-p`. Preloaded, this holds it to the one process.
const ONE_PROCESS: &str = r#"
    void *dlsym(void *, const char *);
    int bpf_attach_uprobe(int program, int kind, char *name, char *path, long offset, int pid, int counter) {
        __typeof__(bpf_attach_uprobe) *real = dlsym((void *)-1, "bpf_attach_uprobe");
        return real(program, kind, name, path, offset, PID, counter);
    }"#;

pub fn run(program: &Path) -> Result<()> {
    apt("bpftrace gcc heaptrack procps redis-server redis-tools")?;
    println!(
        "| More CPU time; median of {ROUNDS} | stackpulse | The peer | Ours over the peer's |"
    );
    println!("|---|---|---|---|");
    let wrappers = [
        String::new(),
        format!("{} record -q --mode heap --", program.display()),
        "heaptrack".into(),
    ];
    let [ours, peer] = slowdowns(|index| {
        let redis = Redis::start_by(&wrappers[index]);
        serve(&redis, pid_in_group(redis.pid(), "redis-server"), REQUESTS)
    })?;
    let (own, ratio) = (verdict(ours, 0.1), verdict(ours / peer, 0.2));
    println!("| redis, launched, beside heaptrack | {own} | {peer:.3} | {ratio} |");
    let session = Session::empty();
    let source = format!("{}/zstd/lib/compress/zstd_compress.c", crate_source("zstd-sys")?);
    session.tool(&format!("gcc -E {source} -o source.i")).run()?;
    // heaptrack 1.4 aborts on this compiler, out of memory, so that row has no peer.
    let pair = |_| Ok(compile(&session, &wrappers[1])? / compile(&session, &wrappers[0])? - 1.0);
    let ours = median((0..ROUNDS).map(pair).collect::<Result<Vec<f64>>>()?);
    println!("| GCC, launched | {} | | |", verdict(ours, 0.1));

    let [ours, peer] = slowdowns(|index| attached(program, index))?;
    let ratio = verdict(ours / peer, 0.5);
    println!("| redis, attached, beside bpftrace | {ours:.3} | {peer:.3} | {ratio} |");
    Ok(())
}

/// `work` is told who watches it: nobody, we or the peer. It returns its CPU time.
fn slowdowns(work: impl Fn(usize) -> Result<f64>) -> Result<[f64; 2]> {
    let round = |_| Ok([work(0)?, work(1)?, work(2)?]);
    let rounds: Vec<[f64; 3]> = (0..ROUNDS).map(round).collect::<Result<_>>()?;
    Ok([1, 2].map(|index| median(rounds.iter().map(|times| times[index] / times[0] - 1.0))))
}

/// The process of that name which `leader` is, or has started.
fn pid_in_group(leader: u32, name: &str) -> u32 {
    let mut pid = None;
    wait_until(&format!("{name} runs"), || {
        let found = command(&format!("pgrep --pgroup {leader} --exact {name}")).read();
        pid = found.ok().and_then(|found| found.parse().ok());
        pid.is_some()
    });
    pid.unwrap_or(leader)
}

fn serve(redis: &Redis, pid: u32, requests: u32) -> Result<f64> {
    let before = cpu_of(pid);
    // Unlike a plain run, this wait has a deadline.
    let status = Running::start(&mut redis.benchmark(&format!("-n {requests} {LOAD}"))).wait();
    anyhow::ensure!(status.success(), "redis-benchmark has failed");
    let cpu = cpu_of(pid) - before;
    // A wrapper then ends by itself, and leaves nothing behind.
    command(&format!("kill {pid}")).run()?;
    wait_until("it has ended", || cpu_so_far(redis.pid()).is_none());
    Ok(cpu)
}

/// The CPU time of the compiler proper.
fn compile(session: &Session, wrapper: &str) -> Result<f64> {
    let cc1 = command("gcc -print-prog-name=cc1").read()?;
    let mut compile = session.tool(&format!("{wrapper} {cc1} -quiet -O2 source.i -o /dev/null"));
    let mut running = Running::start(compile.stdout(Stdio::null()).stderr(Stdio::null()));
    let pid = pid_in_group(running.pid(), "cc1");
    let readings =
        std::iter::from_fn(|| cpu_so_far(pid).inspect(|_| sleep(Duration::from_millis(4))));
    let cpu = readings.last().context("the compiler has ended at once")?;
    anyhow::ensure!(running.wait().success(), "{compile:?} has failed");
    Ok(cpu)
}

/// Of a process's main thread, unless it has ended.
fn cpu_so_far(pid: u32) -> Option<f64> {
    let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
    read("status").filter(|status| !status.contains("State:\tZ"))?;
    Some(read("schedstat")?.split(' ').next()?.parse::<f64>().ok()? / 1e9)
}

fn attached(program: &Path, index: usize) -> Result<f64> {
    let (session, redis) = (Session::empty(), Redis::start());
    let (program, pid) = (program.display(), redis.pid());
    fs::write(session.path("memleak.bt"), MEMLEAK.replace("$L", JEMALLOC))?;
    fs::write(session.path("one.c"), ONE_PROCESS)?;
    session.tool(&format!("gcc -shared -fPIC -DPID={pid} one.c -o one.so")).run()?;
    let watchers = [
        "echo ready; exec sleep 3600".into(),
        format!(
            "exec {program} record -q --mode heap -p {pid} -- sh -c 'echo ready; exec sleep 3600'"
        ),
        format!(
            "LD_PRELOAD=./one.so BPFTRACE_MAP_KEYS_MAX=1000000 exec bpftrace -q -B line -p {pid} memleak.bt"
        ),
    ];
    let mut watcher =
        Running::start(&mut session.shell(&format!("exec >said; {}", watchers[index])));
    wait_until("the probes are in place", || {
        !watcher.is_alive()
            || fs::read_to_string(session.path("said")).is_ok_and(|said| said.contains("ready"))
    });
    anyhow::ensure!(watcher.is_alive(), "`{}` has ended", watchers[index]);
    serve(&redis, pid, REQUESTS_ATTACHED)
}
