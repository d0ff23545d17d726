//! `import`, and the readers, on what the real perf records.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use stackpulse_tests::perf_data::PerfData;
use stackpulse_tests::{Folded, Running, Session, addresses, fail, installed, succeed, wait_until};

pub const RECORD: &str = "perf record -qN -o perf.data -e cpu-clock -F 999 --call-graph dwarf";
pub const WHOLE: &str = "^run;_start;([^;]+;){1,3}main;outer;middle;leaf";

pub fn recorded(case: &str, flags: &str) -> Session {
    let session = Session::with(case);
    succeed(&mut session.shell(&format!("{RECORD} {flags} ./run 0.4")));
    session
}

/// The stacks and the notes of an import that has no cache but the session's.
pub fn import(session: &Session, arguments: &str) -> (Folded, String) {
    let mut command = session.command(&format!("import --no-lines {arguments}"));
    succeed(command.env("HOME", session.path("")).env_remove("XDG_CACHE_HOME"));
    (session.folded(), session.info()["notes"].to_string())
}

#[test]
fn programs_unwind_as_they_do_live() {
    for (case, share, pattern) in [
        ("i386", 80.0, WHOLE),
        ("exec", 20.0, "^second;_start;.*;second_leaf"),
        ("vdso", 40.0, "^run;_start;.*;poll_clock;[^;]*clock_gettime[^;]*;[^;]+"),
        ("syscall", 20.0, r"^run;_start;.*;do_syscall_64_\[k\]"),
    ] {
        import(&recorded(case, ""), "").0.at_least(share, pattern);
    }
}

#[test]
fn readers_take_files_pipes_and_standard_input() {
    let session = recorded("musl", "");
    let expected = import(&session, "").0.total();
    for script in [
        "$SP export -f folded perf.data",
        "$SP export -f folded - <perf.data",
        "cat perf.data | $SP export -f folded /dev/stdin",
        "gzip -k perf.data; $SP export -f folded -i perf.data.gz",
        "$SP import -i perf.data.gz -o - | $SP export -f folded -",
        "cat perf.data.gz | $SP export -f folded -",
        "cat stackpulse.spool | $SP export -f folded -",
        "perf inject -i perf.data -o - | $SP import - -o - | $SP export -f folded -",
    ] {
        assert_eq!(
            Folded::parse(&succeed(&mut session.shell(script))).total(),
            expected,
            "{script}"
        );
    }
    for reader in ["report perf.data", "diff perf.data stackpulse.spool", "info perf.data"] {
        assert!(session.run(reader).contains("samples"), "{reader}");
    }
    let live = format!("{RECORD} -o - ./run 0.3 | $SP export -f folded -");
    Folded::parse(&succeed(&mut session.shell(&live))).at_least(80.0, ";main;outer;middle;leaf");
}

#[test]
fn no_privilege_is_needed() {
    let session = recorded("pie", "");
    let script = "cp $SP sp; chmod -R a+rwX .; setpriv --reuid 65534 --regid 65534 --clear-groups ./sp import";
    succeed(&mut session.shell(script));
    session.folded().at_least(80.0, WHOLE);
}

#[test]
fn each_event_is_a_stream_unless_one_is_chosen() {
    let session = recorded("musl", "-e page-faults/period=2/");
    import(&session, "");
    assert!(fail(&mut session.command("report"), 0).contains("--stream can choose page-faults"));
    let faults = Folded::parse(&session.run("export -f folded --stream page-faults perf.data"));
    assert_eq!(
        (&session.info()["unit"], &session.info()["period"]),
        (&"nanoseconds".into(), &1_001_001.into())
    );
    let (total, info) = (import(&session, "-e page-faults").0.total(), session.info());
    assert_eq!((&info["unit"], &info["weight"]), (&"page-faults".into(), &(2 * total).into()));
    assert_eq!(faults.total(), total);
    assert!(
        fail(&mut session.command("import -e cycles"), 1).contains("from cpu-clock, page-faults")
    );
}

#[test]
fn a_first_event_without_samples_hides_no_other() {
    let session = Session::with("pie");
    let record = RECORD.replace("-e ", "-e alignment-faults,");
    let script = format!("{record} -o - ./run 0.3 | $SP export -f folded -");
    Folded::parse(&succeed(&mut session.shell(&script))).at_least(80.0, WHOLE);
}

#[test]
fn readers_take_the_folder_of_threads() {
    let session = recorded("pie", "--threads");
    let (stacks, notes) = import(&session, "");
    stacks.at_least(80.0, WHOLE);
    assert_eq!(Folded::parse(&session.run("export -f folded perf.data")).total(), stacks.total());
    assert!(!notes.contains("cut"), "{notes}");
    assert!(fail(&mut session.command("import -o perf.data/data.0"), 1).contains("is the input"));
    succeed(&mut session.shell("rm perf.data/data.*"));
    assert!(import(&session, "").1.contains("is cut"));
}

#[test]
fn lbr_call_stacks_give_the_callers() {
    let session = Session::with("lbr-stacks");
    succeed(&mut session.shell("./run >perf.data"));
    let (stacks, notes) = import(&session, "");
    stacks.at_least(100.0, r"^lbr-stacks;\[truncated\];main;outer;middle;leaf$");
    assert!(stacks.total() == 100 && notes.contains("LBR"), "{notes}");
}

#[test]
fn pythons_trampolines_are_unwound_by_its_jitdump() {
    let (session, python) = (Session::empty(), installed("python-3.13/bin/python3"));
    let program =
        "import os\ndef spin():\n for _ in range(5000000): pass\nspin()\nprint(os.getpid())";
    fs::write(session.path("work.py"), program).unwrap();
    let record = format!("{RECORD},16384 -k monotonic {} -S -X perf_jit work.py", python.display());
    let dump = format!("/tmp/jit-{}.dump", succeed(&mut session.tool(&record)).trim());
    let _removed = tempfile::TempPath::try_from_path(dump).unwrap();
    let spinning = import(&session, "").0.only(r"spin\b.*work\.py");
    assert!(spinning.total() >= 10, "{spinning}");
    spinning.at_least(90.0, "^python3;_start;.*<module>");
}

#[test]
fn a_local_perf_map_counts_only_if_its_host_and_time_fit() {
    // No process can have this id.
    let (session, pid) = (Session::empty(), 1 << 30 | std::process::id());
    let map = format!("/tmp/perf-{pid}.map");
    let _removed = tempfile::TempPath::try_from_path(&map).unwrap();
    let uptime = fs::read_to_string("/proc/uptime").unwrap();
    let now_ns = uptime.split('.').next().unwrap().parse::<u64>().unwrap() * 1_000_000_000;
    let own_host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    for (host, started_ns, written, refusal) in [
        (own_host.trim(), now_ns, "now", None),
        ("elsewhere", now_ns, "now", Some("of the host elsewhere")),
        (own_host.trim(), now_ns, "10 minutes ago", Some("older than the process")),
        (own_host.trim(), now_ns, "10 minutes", Some("written after the recording")),
        // It ran before perf did, and has gone on adding to its map.
        (own_host.trim(), 0, "10 minutes", None),
    ] {
        succeed(
            &mut session.shell(&format!("echo 1000 10 named >{map}; touch -d '{written}' {map}")),
        );
        let mut data = PerfData::new("x86_64", 1 << 8);
        data.host(host).at(started_ns).exec(pid, "vm").map(
            pid,
            0x1000..0x2000,
            0,
            "//anon".as_ref(),
        );
        data.at(now_ns).sample(pid, 2, &[0x1004], &[]).save(&session.path("perf.data"));
        let (stacks, notes) = import(&session, "");
        stacks.at_least(100.0, if refusal.is_some() { r";\[jit\]\+0x1004" } else { ";named" });
        assert!(refusal.map_or(!notes.contains("ignored"), |it| notes.contains(it)), "{notes}");
        import(&session, "--sysroot /").0.at_least(100.0, ";named");
    }
}

#[test]
fn a_stack_beyond_perfs_copy_is_marked_with_advice_for_perf() {
    let session = recorded("deep-recursion", "");
    let (stacks, notes) = import(&session, "");
    stacks.at_least(80.0, r"^run;\[truncated\];(descend;)+leaf");
    assert!(session.info()["truncated"]["stack-limit"].as_u64().unwrap() * 2 > stacks.total());
    assert!(notes.contains("8192 bytes") && notes.contains("--call-graph dwarf,65528"), "{notes}");
}

#[test]
fn a_changed_file_is_listed_and_its_copies_are_found() {
    let session = recorded("pie", "");
    let prepare = "mkdir -p root$PWD symbols; cp run root$PWD; cp run symbols/any-name
        perf --buildid-dir $PWD/cache buildid-cache --add run
        sed -i 's/leaf/fake/; $a int changes_the_build_id = 1;' main.c; bash build.sh";
    succeed(&mut session.shell(prepare));
    let (stacks, notes) = import(&session, "");
    stacks.at_most(0.0, "fake|leaf");
    stacks.at_least(80.0, r"^run;\[truncated\];run\+0x");
    assert!(notes.contains("/run, which cannot be used: it has changed"), "{notes}");

    for flag in ["--sysroot root", "--symbol-dir symbols"] {
        import(&session, flag).0.at_least(80.0, WHOLE);
    }

    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, program) = (
        format!("http://{}", server.local_addr().unwrap()),
        fs::read(session.path("symbols/any-name")).unwrap(),
    );
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = if request[0].contains("/executable ") {
                (200, &program[..])
            } else {
                (404, &[][..])
            };
            let head = format!(
                "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            let _ = client.write_all(&[head.as_bytes(), body].concat());
        }
    });
    let mut command = session.command("import --debuginfod");
    command.env("DEBUGINFOD_URLS", url).env("DEBUGINFOD_CACHE_PATH", session.path("downloads"));
    succeed(command.env("NO_PROXY", "127.0.0.1"));
    session.folded().at_least(80.0, WHOLE);

    fs::rename(session.path("cache"), session.path(".debug")).unwrap();
    import(&session, "").0.at_least(80.0, WHOLE);
}

#[test]
fn what_perf_attached_to_is_compared_per_second() {
    let session = recorded("pie", "");
    let target = session.start_target();
    for (name, seconds) in [("short", 0.3), ("long", 0.9)] {
        let pid = target.pid();
        succeed(&mut session.tool(&format!("{RECORD} -o {name}.data -p {pid} sleep {seconds}")));
    }
    assert!(session.run("diff short.data long.data").contains("per second:"));
    succeed(&mut session.tool(&format!("{RECORD} -o job.data ./run 0.1")));
    assert!(!session.run("diff job.data perf.data").contains("per second:"));
}

#[test]
fn another_kernel_is_named_only_from_its_own_symbols() {
    const TEXT: u64 = 0xffff_ffff_8100_0000;
    const MODULE: u64 = 0xffff_ffff_c000_0000;
    let session = Session::with("foreign");
    let mut data = PerfData::new("x86_64", 0);
    data.map(u32::MAX, TEXT..TEXT + 0x100_0001, TEXT, "[kernel.kallsyms]_text".as_ref());
    data.map(u32::MAX, MODULE..MODULE + 0x100, 0, "/lib/modules/1/dm-x.ko.xz".as_ref());
    data.at(1).exec(2, "worker").kernel_sample(2, &[MODULE + 1, TEXT + 0x81, TEXT + 0x41]).lost(5);
    data.save(&session.path("perf.data"));
    let list = |text: u64| {
        let symbols =
            [(0, "_text"), (0, "_stext"), (0x40, "outer"), (0x80, "leaf"), (0xc0, "_etext")];
        let core = symbols.map(|(offset, name)| format!("{:016x} T {name}\n", text + offset));
        format!("{}{MODULE:016x} t spin\t[dm_x]\n", core.concat())
    };
    fs::write(session.path("kallsyms"), list(TEXT)).unwrap();
    fs::write(session.path("map"), list(TEXT + 0x20_0000)).unwrap();
    let bounds =
        "--add-symbol _text=.text:0 --add-symbol _stext=.text:0 --add-symbol _etext=.text:0x82";
    succeed(&mut session.tool(&format!("objcopy {bounds} x86_64 vmlinux")));

    let (stacks, notes) = import(&session, "");
    stacks.at_least(
        100.0,
        r"^worker;\[kernel\]\+0x41_\[k\];\[kernel\]\+0x81_\[k\];\[dm_x\]\+0x1_\[k\]$",
    );
    assert!(notes.contains("--kallsyms") && session.info()["lost"] == 5, "{notes}");
    addresses::assert_none_in_spool(&session, "stackpulse.spool");
    addresses::assert_none_comes_out(&session, "stackpulse.spool");
    import(&session, "--kallsyms kallsyms")
        .0
        .at_least(100.0, r"^worker;outer_\[k\];leaf_\[k\];spin_");
    for flag in ["--system-map map", "--vmlinux vmlinux"] {
        import(&session, flag).0.at_least(100.0, r"^worker;outer_\[k\];leaf_\[k\];[^;]*0x[^;]*$");
    }
}

#[test]
fn kernel_code_in_no_image_keeps_only_its_place_in_its_page() {
    let (session, mut data) = (Session::empty(), PerfData::new("x86_64", 0));
    let chain = [0xffff_ffff_c012_3456, 0xffff_ffff_8100_0011, 0xffff_ffff_c012_3021];
    data.at(1).exec(2, "worker").kernel_sample(2, &chain);
    data.save(&session.path("perf.data"));
    let (stacks, notes) = import(&session, "");
    let frames = ["1021", "2011", "1456"].map(|at| format!(r";\[kernel.unknown\]\+0x{at}_\[k\]"));
    stacks.at_least(100.0, &format!("^worker{}$", frames.concat()));
    assert!(notes.contains("perf could not see where the kernel was"), "{notes}");
}

#[test]
fn a_cut_file_yields_the_samples_that_it_has() {
    for flags in ["", "-z -m 8", "-o - >perf.data"] {
        let session = recorded("pie", flags);
        let (whole, notes) = import(&session, "");
        assert!(!notes.contains("cut"), "{notes}");
        let bytes = fs::read(session.path("perf.data")).unwrap();
        // In a file, tables of any size follow the samples. Its header says where those end.
        let field = |at: usize| usize::from_le_bytes(*bytes[at..].first_chunk().unwrap());
        let end = if flags.contains("-o -") { bytes.len() } else { field(40) + field(48) };
        fs::write(session.path("perf.data"), &bytes[..(end * 3 / 4) | 1]).unwrap();
        let (part, notes) = import(&session, "");
        part.at_least(60.0, WHOLE);
        assert!((whole.total() / 4..=whole.total()).contains(&part.total()), "{flags}");
        assert!(notes.contains("is cut"), "{notes}");
    }
}

#[test]
fn so_does_that_of_a_killed_perf() {
    let session = Session::with("syscall");
    let perf = Running::start(&mut session.tool(&format!("{RECORD} ./run 100")));
    let len = || fs::metadata(session.path("perf.data")).map_or(0, |file| file.len());
    wait_until("perf has written samples", || len() > 1_000_000);
    drop(perf);
    let (stacks, notes) = import(&session, "");
    stacks.at_least(20.0, r"^run;_start;.*;main;.*;do_syscall_64_\[k\]");
    assert!(stacks.total() > len() / 10_000 && notes.contains("is cut"), "{notes}");
}

#[test]
fn what_cannot_be_imported_is_explained_and_nothing_is_written() {
    let session = Session::empty();
    PerfData::new("riscv64", 0).save(&session.path("riscv"));
    PerfData::new("x86_64", 0).record(70, 0, &[0; 8]).save(&session.path("trace"));
    let script = "mkdir empty; echo text >text; printf 2ELIFREP >swapped; printf PERFILE2 >short
        perf stat record -e cpu-clock -o counts true; perf record -qN -o perf.data -e cpu-clock --threads -o folder true";
    succeed(&mut session.shell(script));
    for (name, message) in [
        ("text", "not a perf.data"),
        ("riscv", "recorded on riscv64"),
        ("swapped", "big-endian"),
        ("trace", "hardware trace"),
        ("short", "header is cut"),
        ("counts", "not `perf stat`"),
        ("empty", "without a file `data`"),
        ("folder/data", "name the whole folder"),
        ("absent", "No such file"),
    ] {
        let error = fail(&mut session.command(&format!("import {name}")), 1);
        assert!(error.contains(name) && error.contains(message), "{error}");
        assert!(!session.path("stackpulse.spool").exists());
    }
}
