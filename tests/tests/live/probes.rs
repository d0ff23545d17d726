//! Probes on functions and USDT probes. `tests/workloads/probed` has the numbers.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Stdio};

use stackpulse_tests::{Folded, Running, Session, fail, succeed, wait_until};

#[test]
fn calls_are_counted_exactly_in_threads_children_and_libraries() {
    let session = Session::with("probed");
    session.run("-q -c 1 -e uprobe:store,uprobe:./libplugin.so:plugin_work -- ./run counts 20");
    let (stores, plugin) = (session.folded(), session.stream("uprobe:./libplugin.so:plugin_work"));
    let totals = [";main;counts;work;small", ";main;counts;work;large", "(?<!;counts);work;[a-z]+"]
        .map(|callers| stores.only(&format!(r"^run;[^\[]*{callers};store$")).total());
    assert_eq!((totals, stores.total()), ([120, 80, 100], 300), "{stores}");
    assert_eq!(plugin.only(r"^run;[^\[]*;work;plugin_work$").total(), 60, "{plugin}");
}

#[test]
fn arguments_are_added_up_from_registers_and_memory() {
    let session = Session::with("probed");
    let line =
        "-q -c 1 -e uprobe:store --weight arg1 -e usdt:shop:sale --weight arg0 -- ./run counts 20";
    if !std::fs::read_to_string("/proc/kallsyms").unwrap().contains("bpf_get_attach_cookie") {
        return assert!(fail(&mut session.command(line), 1).contains("needs Linux 5.15"));
    }
    session.run(line);
    let totals = |stacks: Folded| ["small", "large"].map(|it| stacks.only(it).total());
    assert_eq!(totals(session.folded()), [60 * 300, 60 * 2 * 4096]);
    // A negative amount counts as 0.
    assert_eq!(totals(session.stream("usdt:shop:sale")), [60 * 7, 60 * 1000]);
}

#[test]
fn slow_calls_are_kept_and_the_samples_within_them_labelled() {
    stackpulse_tests::probes::find_the_slow_requests(200);
}

struct Server {
    process: Running,
    output: BufReader<ChildStdout>,
}

impl Server {
    fn start(session: &Session) -> Self {
        let mut command = session.tool("./run serve");
        let mut process = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        Self { output: BufReader::new(process.0.stdout.take().unwrap()), process }
    }

    /// Returns the start of `store`, the semaphore, and the start of `plugin_work`.
    fn ask(&mut self, order: &str) -> Vec<String> {
        writeln!(self.process.0.stdin.as_mut().unwrap(), "{order}").unwrap();
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.split_whitespace().map(String::from).collect()
    }
}

/// The names of all probes that recordings have defined.
fn definitions(session: &Session) -> Vec<String> {
    let script = "mount -t tracefs none /sys/kernel/tracing 2>/dev/null; cat /sys/kernel/tracing/uprobe_events";
    let list = succeed(session.tool("unshare -m sh -c").arg(script));
    let ours = list.lines().filter(|line| line.starts_with("p:stackpulse/"));
    ours.map(String::from).collect()
}

#[test]
fn only_the_target_has_probes_also_in_a_late_library_and_none_after_a_kill() {
    let session = Session::with("probed");
    let [mut target, mut bystander] = [(); 2].map(|()| Server::start(&session));
    let untouched = bystander.ask("load");
    assert_eq!(target.ask("")[..2], untouched[..2]);
    let events = "-c 1 -e uprobe:libplugin:plugin_work,uprobe:store,usdt:shop:sale";
    // Where we run, it is not to be found before it is loaded.
    std::fs::create_dir(session.path("elsewhere")).unwrap();
    let mut command =
        session.recorder(&format!("{events} -o ../stackpulse.spool -p {}", target.process.pid()));
    let mut recorder = Running::start(command.current_dir(session.path("elsewhere")));
    session.wait_for_file("stackpulse.spool", &mut recorder);
    let has_all =
        |seen: Vec<String>| seen.iter().zip(&untouched).all(|(seen, plain)| seen != plain);
    wait_until("the probes are planted", || has_all(target.ask("load")));
    assert_eq!(bystander.ask("work"), untouched);
    target.ask("work");
    session.wait_for_samples(100, ";serve;work;plugin_work$");
    assert_eq!(session.folded().total(), 100);

    // Any that are of other tests will go too.
    let ours = definitions(&session);
    assert!(ours.len() >= 4, "{ours:?}");
    recorder.signal(libc::SIGKILL);
    recorder.wait();
    wait_until("the probes are gone", || target.ask("work") == untouched);
    wait_until("their definitions are gone", || {
        !definitions(&session).iter().any(|it| ours.contains(it))
    });
}
