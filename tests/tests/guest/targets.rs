//! The whole host, cgroups, CPUs and privileges.

use std::collections::BTreeSet;
use std::fs;

use stackpulse_tests::{Folded, Running, fail, fixture, program, wait_until};

use crate::machine::Machine;
use crate::modules::installed;

const CONTAINER: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const WHOLE: &str = "_start;([^;]+;){1,3}main;outer;middle;leaf";

/// Keeps a copy of a case's program busy in a cgroup, under the name `name`.
fn start_in(machine: &mut Machine, cgroup: &str, name: &str) -> Running {
    let folder = format!("/sys/fs/cgroup/{cgroup}");
    machine.change(&format!("mkdir -p {folder}"), &format!("rmdir -p {folder}"));
    fs::copy(fixture::built("pie").join("run"), machine.path(name)).unwrap();
    let script = format!("echo $$ >{folder}/cgroup.procs; exec ./{name} 600");
    let running = Running::start(&mut machine.shell(&script));
    let comm = format!("/proc/{}/comm", running.pid());
    wait_until("it runs", || fs::read_to_string(&comm).unwrap().trim() == name);
    running
}

/// Records `target` for as long as `script` runs.
fn record_during(machine: &Machine, target: &str, script: &str) -> Folded {
    let mut recorder = machine.start_recording(target);
    machine.sh(script);
    recorder.finish(libc::SIGTERM);
    machine.folded()
}

/// The name, executable's name, cgroup and container of each thread with samples.
fn threads(machine: &Machine) -> BTreeSet<String> {
    let row = |thread: &serde_json::Value| {
        let [name, executable, cgroup, container] =
            ["name", "executable", "cgroup", "container"].map(|key| thread[key].as_str().unwrap());
        let executable = executable.rsplit('/').next().unwrap();
        format!("{name} {executable} {cgroup} {container}").trim_end().to_owned()
    };
    machine.info()["threads"].as_array().unwrap().iter().map(row).collect()
}

#[track_caller]
fn assert_no_idle_time(folded: &Folded) {
    let in_interrupts = folded.only(r"^swapper.*(interrupt|irq|sysvec)[a-z_]*_\[k\]");
    assert_eq!(
        folded.only("^swapper").total(),
        in_interrupts.total(),
        "{}",
        folded.only("^swapper")
    );
}

#[test]
fn all_has_the_softirqs_that_an_idle_cpu_serves() {
    let machine = installed("cp spin-fixture.ko $TREE; insmod spin-fixture.ko");
    let mut recorder = machine.start_recording("--all --no-user -F 99");
    // The CPU is idle only once the recorder has read the kernel's names.
    wait_until("an idle CPU has served softirqs", || {
        machine.sh("echo 400 >/sys/module/spin_fixture/parameters/softirq");
        machine.folded().only(r"^swapper/0;.*;spin_timer_\[k\]").total() >= 10
    });
    recorder.finish(libc::SIGTERM);
    assert_no_idle_time(&machine.folded());
}

#[test]
fn all_has_processes_containers_and_kernel_threads_but_no_idle_time() {
    let mut machine = installed("cp spin-fixture.ko $TREE; insmod spin-fixture.ko");
    let scope = format!("system.slice/docker-{CONTAINER}.scope");
    let web = start_in(&mut machine, "system.slice/web.service", "web");
    let boxed = start_in(&mut machine, &scope, "boxed");
    let mut recorder = machine.start_recording("--all -F 499");
    for target in [web, boxed] {
        target.let_work(0.5);
    }
    // The sleep is idle time.
    machine.sh("echo 500 >/sys/module/spin_fixture/parameters/worker; sleep 0.5");
    recorder.finish(libc::SIGTERM);
    let folded = machine.folded();
    folded.only("^web;").at_least(80.0, &format!("^web;{WHOLE}"));
    folded.only("^boxed;").at_least(80.0, &format!("^boxed;{WHOLE}"));
    // 500 ms are 250 samples. A share would depend on how long the recorder itself has worked.
    let worker = folded.only(r"^kworker[^;]*;([^;]+_\[k\];)+spin_work_\[k\];outer_\[k\]");
    assert!((175..=325).contains(&worker.total()), "{worker}{folded}");
    assert_no_idle_time(&folded);
    let threads = threads(&machine);
    for row in
        ["web web /system.slice/web.service".into(), format!("boxed boxed /{scope} {CONTAINER}")]
    {
        assert!(threads.contains(&row), "{threads:#?}");
    }
}

#[test]
fn a_cgroup_has_its_descendants_and_newcomers_and_nothing_else() {
    let mut machine = Machine::with("static");
    let _running = [
        ("a.slice/web.service", "web"),
        ("a.slice/web.service/pool", "pool"),
        ("a.slice/db.service", "db"),
    ]
    .map(|(cgroup, name)| start_in(&mut machine, cgroup, name));
    let script = "echo $$ >/sys/fs/cgroup/a.slice/web.service/pool/cgroup.procs; exec ./run 0.5";
    let folded = record_during(&machine, "--no-kernel --cgroup web", script);
    for name in ["web", "pool", "run"] {
        folded.at_least(5.0, &format!("^{name};{WHOLE}"));
    }
    let mut threads = threads(&machine);
    threads.retain(|row| !row.starts_with("sh ") && !row.starts_with("run  "));
    let expected = [
        "pool pool /a.slice/web.service/pool",
        "run run /a.slice/web.service/pool",
        "web web /a.slice/web.service",
    ];
    assert_eq!(threads, expected.map(String::from).into());
}

#[test]
fn cpus_may_be_offline_or_go_offline() {
    let mut machine = Machine::with("pie");
    let set =
        |cpu: u32, state: u32| format!("echo {state} >/sys/devices/system/cpu/cpu{cpu}/online");
    machine.change(&set(2, 1), &set(2, 0));
    assert_eq!(machine.sh("cat /sys/devices/system/cpu/online"), "0,2\n");
    let script = format!("cp run first; taskset 4 ./first 0.5; {}; ./run 0.5", set(2, 0));
    let (folded, _) = machine.record_script("--no-kernel", &script);
    for name in ["first", "run"] {
        folded.at_least(15.0, &format!("^{name};{WHOLE}"));
    }
}

#[test]
fn a_cpu_is_sampled_each_time_that_it_comes_online() {
    let mut machine = Machine::with("pie");
    let set = |state: u32| format!("echo {state} >/sys/devices/system/cpu/cpu1/online");
    machine.change("cp run first; cp run again", &set(0));
    let [on, off] = [set(1), set(0)];
    let script = format!("{on}; taskset 2 ./first 1; {off}; {on}; taskset 2 ./again 1");
    let (folded, _) = machine.record_script("--no-kernel", &script);
    for name in ["first", "again"] {
        folded.at_least(15.0, &format!("^{name};{WHOLE}"));
    }
}

#[test]
fn a_cgroup_is_followed_when_a_restart_makes_it_anew() {
    let mut machine = Machine::with("static");
    let folder = "/sys/fs/cgroup/web.service";
    machine.change(&format!("mkdir {folder}"), &format!("rmdir {folder}"));
    let mut recorder = machine.start_recording("--no-kernel --cgroup web");
    let script =
        format!("rmdir {folder}; mkdir {folder}; echo $$ >{folder}/cgroup.procs; exec ./run 600");
    let _target = Running::start(&mut machine.shell(&script));
    machine.wait_for_samples(50, &format!("^run;{WHOLE}"));
    recorder.finish(libc::SIGTERM);
}

#[test]
fn bpf_programs_have_names_and_no_user_leaves_only_the_kernel() {
    let machine = Machine::with("bpf-spin");
    let script =
        "./run before 600 & until [ -e go ]; do sleep 0.1; done; ./run during 1; touch done; wait";
    let target = Running::start(&mut machine.shell(script));
    wait_until("the first is loaded", || machine.path("before").exists());
    let options = format!("--no-user --pid {}", target.pid());
    let folded =
        record_during(&machine, &options, "touch go; until [ -e done ]; do sleep 0.1; done");
    // Only `bpf_snprintf` names a program that no report has announced.
    let is_legacy = machine.sh("uname -r").starts_with("5.10.");
    for name in &["before", "during"][usize::from(is_legacy)..] {
        folded.at_least(5.0, &format!(r";bpf_prog_[0-9a-f]{{16}}_{name}_\[k\]$"));
    }
    folded.at_least(99.0, r"^[^;]+(;[^;]+_\[k\])+$");
}

#[test]
fn the_documented_capabilities_are_enough() {
    /// `CAP_BPF` and `CAP_PERFMON`.
    const ESSENTIAL: u64 = 1 << 39 | 1 << 38;
    /// `CAP_SYS_PTRACE`, `CAP_DAC_READ_SEARCH`, `CAP_CHECKPOINT_RESTORE` and `CAP_SYSLOG`.
    const OTHERS: u64 = 1 << 19 | 1 << 2 | 1 << 40 | 1 << 34;
    let mut machine = Machine::with("syscall");
    machine.sh("chmod 777 .");
    let target = Running::start(&mut machine.tool("./run 600"));
    target.let_work(0.1);
    target.suspend();
    let record = format!("-q --pid {}", target.pid());
    let granted = |machine: &Machine, mask: u64, arguments: &str| {
        let grant = fixture::built("grant").join("run");
        machine.tool(&format!("{} {mask} {} {arguments}", grant.display(), program().display()))
    };

    assert!(fail(&mut granted(&machine, OTHERS, &record), 1).contains("CAP_BPF and CAP_PERFMON"));
    if machine.sh("uname -r").starts_with("5.10.") {
        let refusal = fail(&mut granted(&machine, ESSENTIAL | OTHERS, &record), 1);
        assert!(refusal.contains("ulimit -l unlimited"), "{refusal}");
        let unlimited = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
        // SAFETY: it reads one `rlimit`.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_MEMLOCK, &raw const unlimited) }, 0);
    }
    // Debian's default of 3 is its own addition, and lets only `CAP_SYS_ADMIN` through.
    let refusal = fail(&mut granted(&machine, ESSENTIAL | OTHERS, &record), 1);
    assert!(refusal.contains("perf_event_paranoid"), "{refusal}");
    machine.sysctl("kernel.perf_event_paranoid", 2);
    let warnings = fs::File::create(machine.path("warnings")).unwrap();
    let mut recorder =
        Running::start(granted(&machine, ESSENTIAL | OTHERS, &record).stderr(warnings));
    machine.wait_for_file("stackpulse.spool", &mut recorder);
    target.signal(libc::SIGCONT);
    target.let_work(1.0);
    recorder.finish(libc::SIGTERM);
    assert_eq!(machine.sh("cat warnings"), "");
    machine.folded().at_least(80.0, r"^run;_start;.*;main;outer;drain;.*;vfs_read_\[k\]");
}

#[test]
fn doctor_says_what_works_and_how_to_mend_the_rest() {
    let mut machine = Machine::with("grant");
    let has = |report: &str, words: [&str; 3]| {
        let fits = |row: &str| row.starts_with(words[0]) && words.iter().all(|it| row.contains(it));
        assert!(report.lines().any(fits), "no {words:?} in:\n{report}");
    };
    machine.sysctl("kernel.kptr_restrict", 2);
    let report = machine.run("doctor");
    has(&report, ["ok", "self-test", "whole stacks"]);
    has(&report, ["ok", "runtimes", "all runtimes at once"]);
    let is_legacy = machine.sh("uname -r").starts_with("5.10.");
    assert_eq!(report.contains("limited bpf_loop"), is_legacy, "{report}");
    assert_eq!(report.contains("shows 9 of 9 features"), !is_legacy, "{report}");
    has(&report, ["limited", "kallsyms", "kernel.kptr_restrict"]);
    has(&report, ["limited", "kernel debug file", machine.sh("uname -r").trim()]);
    machine.sysctl("kernel.perf_event_paranoid", 3);
    let report = machine.sh("! ./run 0 $SP doctor");
    has(&report, ["FAILED", "self-test", "nothing can be recorded"]);
    has(&report, ["limited", "--capture perf", "perf_event_paranoid=2"]);
    machine.sysctl("kernel.perf_event_paranoid", 2);
    let report = machine.sh("./run 0 $SP doctor");
    has(&report, ["ok", "self-test", "through perf events"]);
    has(&report, ["limited", "CAP_BPF", "sudo"]);
    has(&report, ["limited", "interpreters", "needs BPF"]);
}
