//! Names, on machines that are laid out as sysfs and tracefs lay them out.

use std::fs;

use stackpulse_common::choice::Field;
use tempfile::TempDir;

use super::machine::Machine;
use super::resolve::resolve_on;
use super::{Event, Origin, Request, Requests};
use crate::sys::perf::pmu::Pmu;
use crate::sys::tracefs::Tracefs;

const WRITE: &str = "name: sys_enter_write\nID: 7\nformat:
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;
\tfield:int __syscall_nr;\toffset:8;\tsize:4;\tsigned:1;
\tfield:unsigned int fd;\toffset:16;\tsize:8;\tsigned:0;
\tfield:const char * buf;\toffset:24;\tsize:8;\tsigned:0;
\tfield:size_t count;\toffset:32;\tsize:8;\tsigned:0;
\tfield:__data_loc char[] name;\toffset:40;\tsize:4;\tsigned:0;";

/// With two kinds of core.
const HYBRID: &[(&str, &str)] = &[
    ("devices/cpu_core/type", "4\n"),
    ("devices/cpu_core/cpus", "0-1\n"),
    ("devices/cpu_core/format/event", "config:0-7,32-35\n"),
    ("devices/cpu_core/format/umask", "config:8-15\n"),
    ("devices/cpu_core/format/inv", "config:23\n"),
    ("devices/cpu_core/format/ldlat", "config1:0-15\n"),
    ("devices/cpu_core/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3\n"),
    ("devices/cpu_atom/type", "10\n"),
    ("devices/cpu_atom/cpus", "2\n"),
    ("devices/power/type", "20\n"),
    ("devices/power/cpumask", "0\n"),
    ("devices/power/events/energy-pkg", "config=2\n"),
    ("devices/kprobe/type", "8\n"),
    ("events/syscalls/sys_enter_write/format", WRITE),
    ("events/syscalls/sys_enter_writev/format", "ID: 8"),
];

fn machine(files: &[(&str, &str)]) -> (Machine, TempDir) {
    let root = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }
    let (pmus, tracefs) =
        (Pmu::all(&root.path().join("devices")), Tracefs::at(root.path().join("events")));
    let kernel_functions = vec!["vfs_write".into()].into();
    (Machine { pmus, tracefs: Ok(tracefs).into(), kernel_functions }, root)
}

fn find(machine: &Machine, names: &str, weight: Option<&str>) -> Result<Vec<Event>, String> {
    let events = vec![Request::from(names.to_owned())];
    let requests = Requests { events, weight: weight.map(Into::into), ..Requests::default() };
    resolve_on(machine, &requests).map_err(|error| error.problem)
}

#[test]
fn counters_are_encoded_for_each_kind_of_core() {
    let (hybrid, _root) = machine(HYBRID);
    let (plain, _root) = machine(&[("devices/cpu/type", "4")]);
    let encoded = |machine, name| {
        let Origin::Counter(counters) = find(machine, name, None).unwrap().remove(0).origin else {
            panic!("{name} is no counter")
        };
        let counters = counters.into_iter().map(|it| (it.attributes, it.cpus.unwrap_or_default()));
        counters.map(|(it, cpus)| (it.kind, it.config[0], it.config[1], cpus)).collect::<Vec<_>>()
    };
    let (core, atom) = (|| vec![0, 1], || vec![2]);
    for (machine, name, counters) in [
        (&plain, "Instructions:u", vec![(0, 1, 0, vec![])]),
        (&plain, "LLC-store-misses", vec![(3, 0x1_0102, 0, vec![])]),
        (&plain, "r1a8:pp", vec![(4, 0x1a8, 0, vec![])]),
        (&hybrid, "branches", vec![(0, 10 << 32 | 4, 0, atom()), (0, 4 << 32 | 4, 0, core())]),
        (&hybrid, "r1a8", vec![(10, 0x1a8, 0, atom()), (4, 0x1a8, 0, core())]),
        (&hybrid, "cpu_atom/cycles/k", vec![(0, 10 << 32, 0, atom())]),
        (&hybrid, "mem-loads", vec![(4, 0x1cd, 3, core())]),
        (&hybrid, "cpu_core/mem-loads,ldlat=30/", vec![(4, 0x1cd, 30, core())]),
        (&hybrid, "cpu_core/event=0x2c0,umask=1,inv/", vec![(4, 0x2_0080_01c0, 0, core())]),
    ] {
        assert_eq!(encoded(machine, name), counters, "{name}");
    }
}

#[test]
fn a_list_gives_streams_with_their_counts_and_units() {
    let (machine, _root) = machine(HYBRID);
    let names = "{cycles,instructions}:u, cpu_core/event=1,period=0x10,umask=2/k,cs/name=x/,CS,cs,\
        syscalls:sys_enter_w*,kprobe:vfs_write/weight=arg2:B,period=5/";
    let events = find(&machine, names, Some("count")).unwrap();
    let streams: Vec<_> =
        events.iter().map(|it| (&*it.stream.name, &*it.stream.unit, it.one_in)).collect();
    let wanted = [
        ("cycles:u", "events", None),
        ("instructions:u", "events", None),
        ("cpu_core/event=1,umask=2/k", "events", Some(16)),
        ("x", "events", None),
        ("cs", "events", None),
        ("syscalls:sys_enter_write", "bytes", None),
        ("syscalls:sys_enter_writev", "events", None),
        ("kprobe:vfs_write", "bytes", Some(5)),
    ];
    assert_eq!(streams, wanted);
    for (weight, offset, size) in [("count", 32, 8), ("arg2", 32, 8), ("FD", 16, 4)] {
        let origin =
            find(&machine, "syscalls:sys_enter_write", Some(weight)).unwrap().remove(0).origin;
        let field = Some(Field { offset, size, is_signed: 0 });
        assert_eq!(origin, Origin::Tracepoint { id: 7, field, is_syscall: true });
    }
}

#[test]
fn a_function_may_have_colons_commas_and_slashes() {
    let (machine, _root) = machine(&[]);
    let names = "uprobe:/lib/a.so:map<int, b::C>::at,uprobe:shop::pay/period=2,name=p/,uprobe:./x:net/http.Get";
    let functions = find(&machine, names, None).unwrap().into_iter().map(|it| match it.origin {
        Origin::Function { path, function, .. } => {
            format!("{} {function}", path.unwrap_or_default())
        }
        other => panic!("{other:?}"),
    });
    assert_eq!(
        functions.collect::<Vec<_>>(),
        ["/lib/a.so map<int, b::C>::at", " shop::pay", "./x net/http.Get"]
    );
}

#[test]
fn a_refusal_names_the_cause_and_the_cure() {
    let ((hybrid, _root), (bare, _other)) = (machine(HYBRID), machine(&[]));
    for (machine, name, weight, words) in [
        (&bare, "cycles", None, "no hardware counters"),
        (&bare, "cpu/event=1/", None, "no hardware counters"),
        (&bare, "kprobe:vfs_write", None, "CONFIG_KPROBE_EVENTS"),
        (&hybrid, "cyles", None, "did you mean cycles"),
        (&hybrid, "page_faults", None, "did you mean page-faults"),
        (&hybrid, "sys_enter_write", None, "did you mean syscalls:sys_enter_write or"),
        (&hybrid, "syscall:sys_enter_write", None, "did you mean syscalls:sys_enter_write or"),
        (&hybrid, "kprobe:vfs_wrte", None, "did you mean vfs_write?"),
        (&hybrid, "wall", None, "did you mean --mode wall"),
        (&hybrid, "cpu_core/event=0x1000/", None, "must fit in 12 bits"),
        (&hybrid, "cpu_core/evnt=1/", None, "it has event, inv"),
        (&hybrid, "cpu_core/event=1", None, "must end with a /"),
        (&hybrid, "energy-pkg", None, "whole socket"),
        (&hybrid, "cycles:S", None, "modifier S"),
        (&hybrid, "cs/period=0/", None, "from 1 to"),
        (&hybrid, "cs,cs/period=2/", None, "comes twice"),
        (&hybrid, "cs/name=cpu/", None, "a mode's stream"),
        (&hybrid, "cs,", None, "no name"),
        (&hybrid, "cs", Some("count"), "no fields"),
        (&hybrid, "cs,syscalls:sys_enter_write", Some("name"), "it has fd, count"),
        (&hybrid, "kprobe:vfs_write", Some("arg9"), "arg0 to"),
    ] {
        let problem = find(machine, name, weight).unwrap_err();
        assert!(problem.contains(words), "{name}: {problem}");
    }
}

#[test]
fn no_text_is_a_panic() {
    let ((machine, _root), mut rng) = (machine(HYBRID), fastrand::Rng::with_seed(1));
    let parts = "cs cpu_core uprobe: usdt: kprobe: syscalls r1 : :: / , = { } < * é u event period name 0x .. \0";
    let parts: Vec<&str> = parts.split(' ').collect();
    let mut found = 0;
    for _ in 0..1500 {
        let text: String = (0..rng.usize(..8)).map(|_| parts[rng.usize(..parts.len())]).collect();
        found += usize::from(find(&machine, &text, None).is_ok());
    }
    assert!(found > 20, "{found}");
}
