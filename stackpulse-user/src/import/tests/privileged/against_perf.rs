//! Each sample beside what `perf script` makes of it.

use std::fs::File;
use std::io::{BufRead, BufReader};

use stackpulse_tests::{Running, Session, succeed, wait_until};

use crate::import::tests::{Imported, imported};
use crate::model::{Frame, FrameKind};

#[derive(Debug)]
struct Seen {
    /// The thread's name and id, and the weight.
    head: String,
    /// From the leaf on.
    addresses: Vec<u64>,
    is_complete: bool,
}

fn perfs(session: &Session, event: &str) -> Vec<Seen> {
    let script = succeed(
        &mut session.tool("perf script -i perf.data --no-inline -F comm,tid,period,event,ip,sym"),
    );
    let (mut samples, mut callee) = (Vec::<(bool, Seen)>::new(), "");
    for line in script.lines().filter(|line| !line.is_empty()) {
        let mut words: Vec<&str> = line.split_whitespace().collect();
        if !line.starts_with('\t') {
            let (head, is_wanted) = (words[..3].join(" "), words[3].starts_with(event));
            samples.push((is_wanted, Seen { head, addresses: Vec::new(), is_complete: false }));
            words.drain(..4);
        }
        // libunwind ends some stacks with -1.
        if let [address, function, ..] = words[..]
            && let Ok(address) = u64::from_str_radix(address, 16)
            && address != u64::MAX
        {
            let (_, sample) = samples.last_mut().unwrap();
            sample.addresses.push(address);
            // perf also stops at the `clone3` of a thread that is making another.
            sample.is_complete = function == "_start" || callee == "start_thread";
            callee = function;
        }
    }
    samples.into_iter().filter_map(|(is_wanted, sample)| is_wanted.then_some(sample)).collect()
}

fn kernel_text() -> u64 {
    let lines = BufReader::new(File::open("/proc/kallsyms").unwrap()).lines();
    let line = lines.map(Result::unwrap).find(|line| line.ends_with(" _text")).unwrap();
    u64::from_str_radix(&line[..16], 16).unwrap()
}

/// Ours and perf's, once their counts, order, threads and weights have been found equal.
fn both(session: &Session, event: &str) -> Vec<(Seen, Seen)> {
    let Imported { tables, samples, .. } = imported(session, Some(event)).unwrap();
    let (perfs, text) = (perfs(session, event), kernel_text());
    assert!(perfs.len() >= 10, "perf has only {} samples", perfs.len());
    assert_eq!(samples.len(), perfs.len());
    let pairs = samples.iter().zip(perfs).map(|(sample, perfs)| {
        let thread = &tables.threads[sample.thread.index()];
        let head = format!("{} {} {}", thread.name, thread.tid, sample.weight);
        let mut seen = Seen { head, addresses: Vec::new(), is_complete: true };
        for frame in tables.walk(sample.stack) {
            match tables.frames[frame.index()] {
                // perf shows the kernel's run-time addresses. Only the core's place is known here.
                Frame::Code { kind: FrameKind::Kernel, image, address, .. } => {
                    let is_core = &*tables.images[image.index()].path == "[kernel]";
                    seen.addresses.push(if is_core {
                        text + address
                    } else {
                        perfs.addresses[seen.addresses.len()]
                    });
                }
                Frame::Code { address, .. } => seen.addresses.push(address),
                Frame::Truncated(_) => seen.is_complete = false,
            }
        }
        assert_eq!(seen.head, perfs.head);
        (seen, perfs)
    });
    pairs.collect()
}

/// perf shows a return address that it has unwound to as the address before it.
fn starts_alike(ours: &Seen, perfs: &Seen) -> bool {
    let mut pairs = ours.addresses.iter().zip(&perfs.addresses);
    ours.addresses.first() == perfs.addresses.first()
        && pairs.all(|(&ours, &perfs)| ours == perfs || ours == perfs + 1)
}

fn check_whole_stacks(session: &Session, event: &str) {
    let pairs = both(session, event);
    let whole: Vec<_> = pairs.iter().filter(|(_, perfs)| perfs.is_complete).collect();
    assert!(whole.len() * 3 > pairs.len(), "perf has {} whole of {}", whole.len(), pairs.len());
    for (ours, perfs) in whole {
        let is_same = ours.addresses.len() == perfs.addresses.len() && starts_alike(ours, perfs);
        assert!(ours.is_complete && is_same, "ours: {ours:x?}\nperf's: {perfs:x?}");
    }
}

fn record(case: &str, arguments: &str) -> Session {
    let session = Session::with(case);
    succeed(&mut session.shell(&format!("perf record -qN -o perf.data {arguments}")));
    session
}

#[test]
fn copied_stacks_unwind_to_the_same_addresses() {
    for case in ["dlopen-reuse", "fork", "signal-timer", "syscall", "threads-named"] {
        let session = record(case, "-e cpu-clock -F 999 --call-graph dwarf ./run 0.5");
        check_whole_stacks(&session, "cpu-clock");
    }
}

#[test]
fn so_they_do_in_every_form_of_file() {
    for form in ["-z", "-o - >perf.data", "-z -o - >perf.data", "--buildid-mmap -d -k monotonic"] {
        let arguments = format!("-e cpu-clock -c 700000 --call-graph dwarf {form} ./run 0.4");
        check_whole_stacks(&record("pie", &arguments), "cpu-clock");
    }
}

#[test]
fn so_they_do_in_a_folder_with_a_file_for_each_cpu() {
    for form in ["--threads", "--threads -z"] {
        let arguments = format!("-e cpu-clock -F 999 --call-graph dwarf {form} ./run 0.4");
        check_whole_stacks(&record("threads-named", &arguments), "cpu-clock");
    }
}

#[test]
fn so_they_do_in_a_process_that_ran_before_perf() {
    let session = Session::with("threads-named");
    let target = Running::start(&mut session.tool("./run 100"));
    let threads = || std::fs::read_dir(format!("/proc/{}/task", target.pid())).unwrap().count();
    wait_until("its threads run", || threads() >= 3);
    let record = "perf record -qN -o perf.data -e cpu-clock -F 999 --call-graph dwarf";
    succeed(&mut session.tool(&format!("{record} -p {} sleep 0.5", target.pid())));
    drop(target);
    check_whole_stacks(&session, "cpu-clock");
}

#[test]
fn each_of_several_events_has_its_own_samples_and_weights() {
    let events = "-e cpu-clock/period=900000/,page-faults/freq=20000/,task-clock/freq=700/";
    let session = record(
        "pie",
        &format!("{events} --call-graph dwarf sh -c 'for i in 1 2 3 4 5 6; do ./run 0.1; done'"),
    );
    let all = imported(&session, None).unwrap();
    for (index, event) in ["cpu-clock", "page-faults", "task-clock"].into_iter().enumerate() {
        let own = all.samples.iter().filter(|it| usize::from(it.stream.0) == index);
        assert_eq!((&*all.streams[index].name, own.count()), (event, both(&session, event).len()));
    }
}

#[test]
fn counts_in_a_sample_do_not_hide_its_stack() {
    let events = "-e '{cpu-clock,page-faults}:S' -c 700000";
    let session = record("pie", &format!("{events} --call-graph dwarf ./run 0.4"));
    let Imported { tables, samples, .. } = imported(&session, Some("cpu-clock")).unwrap();
    let deep = samples.iter().filter(|sample| tables.walk(sample.stack).count() >= 6);
    assert!(deep.count() * 10 > samples.len() * 8 && samples.len() > 10);
}

#[test]
fn a_member_of_a_group_has_perfs_weights_and_the_true_total() {
    let events = "-e '{cpu-clock,page-faults}:S' -c 1000000 --per-thread";
    let session = record("page-faults", &format!("{events} --call-graph dwarf,512 ./run"));
    both(&session, "page-faults");
    let all = imported(&session, None).unwrap();
    let faults: u64 = all.samples.iter().filter(|it| it.stream.0 == 1).map(|it| it.weight).sum();
    // The start of the program has some more.
    assert!((51_200..51_700).contains(&faults), "{faults}");
}

#[test]
fn call_chains_keep_their_addresses() {
    let session = Session::with("syscall");
    let build = "gcc -O2 -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer main.c -o run";
    succeed(
        &mut session
            .shell(&format!("{build}; perf record -qN -o perf.data -e cpu-clock -g ./run 0.4")),
    );
    let pairs = both(&session, "cpu-clock");
    let same = pairs.iter().filter(|(ours, perfs)| {
        assert!(ours.addresses.is_empty() || starts_alike(ours, perfs), "{ours:x?}\n{perfs:x?}");
        ours.addresses.len() > 2 && ours.addresses == perfs.addresses
    });
    assert!(same.count() * 2 > pairs.len());
}

#[test]
fn a_sample_without_callers_is_one_marked_frame() {
    for (ours, perfs) in both(&record("syscall", "-e cpu-clock ./run 0.3"), "cpu-clock") {
        // Here perf shows run-time addresses.
        let in_page = |seen: &Seen| seen.addresses.iter().map(|it| it % 4096).collect::<Vec<_>>();
        assert!(!ours.is_complete && in_page(&ours) == in_page(&perfs), "{ours:x?}\n{perfs:x?}");
    }
}
