//! Each version of Python. `tests/workloads/python` has the scripts.

use std::collections::HashSet;
use std::fs;

use stackpulse_tests::Runtime::Python;
use stackpulse_tests::{Attempt, Folded, Session, installed, likely, lines, python, succeed};

/// Without the C library's debug file, which takes longer to read than these scenes to run.
fn record(session: &Session, version: &str, scene: &str) -> Folded {
    session.record(&format!("--no-lines -- {} -S work.py {scene}", Python.program(version)))
}

fn check(version: &str) {
    let (session, program) = (Session::with("python"), Python.program(version));
    let target = python::start(&session, &format!("{program} -S work.py sort 600"));
    let folded = session.record_work(&target, 1.0, "--no-lines");
    drop(target);
    python::check_sort(&folded);
    if version != "debian" {
        folded.at_least(95.0, r"run \(work.py\);[^(]*list_sort[^(]*key \(work.py\)");
    }
    python::check_mixed(&session, &record(&session, version, "mixed 0.5"));
    check_reuse(&record(&session, version, "reuse 0.4"));
}

fn check_reuse(folded: &Folded) {
    let chain = r";call_(even|odds) \(work.py\);[^(]*<module> \(🐍.py\);\1_\d{3} \(🐍.py\);spin ";
    folded.only(r";spin \(").at_least(99.5, chain);
    let names: HashSet<&str> = folded.0.iter().filter_map(|it| it.0.split("🐍").nth(1)).collect();
    assert!(names.len() > 30, "{folded}");
}

/// 2,000 calls deep, and then 5,000. In 3.10 each has native frames too, which fill the copy sooner.
fn check_depth(version: &str) {
    let session = Session::with("python");
    record(&session, version, "deep 0.3");
    let export = session.run("export --format folded --interpreted-only");
    for (stack, _) in Folded::parse(&export).only(r";spin \(").0 {
        let depth = stack.matches(";descend (work.py)").count();
        let rest = stack.replace(";descend (work.py)", "").replace(" (work.py)", "");
        let is_right = match &*rest {
            "python3;<module>;deep;spin" => depth == 2001,
            "python3;[truncated];spin" => depth == 2047,
            "python3;[truncated];<module>;deep;spin" => depth == 2001 && version == "3.10",
            _ => false,
        };
        assert!(is_right, "{version}: {rest} with {depth} more");
    }
    ["deep", "truncated"].iter().for_each(|it| assert!(export.contains(it), "{version}: no {it}"));
}

/// We sample more often than py-spy, so we should have seen nearly every line that it has.
fn check_lines(version: &str) -> Attempt {
    let session = Session::with("python");
    let target = python::start(&session, &format!("{} real.py", Python.program(version)));
    let (pid, spy) = (target.pid(), installed("py-spy/bin/py-spy"));
    session.record_work(&target, 1.0, "-F 4999 --no-lines --no-kernel");
    session.run("export -o out.pb.gz");
    let arguments = format!("record -r 100 -d 1 -f raw --full-filenames -o spy.txt -p {pid}");
    succeed(&mut session.tool(&format!("{} {arguments}", spy.display())));
    drop(target);

    let locations = lines::of_pprof(&session.path("out.pb.gz"));
    let as_in_py_spy = |line: &String| {
        let (name, rest) = line.split_once(" (")?;
        Some(format!("{name} ({})", rest.split_once(") ")?.1))
    };
    let ours: HashSet<String> =
        locations.iter().flat_map(|it| &it.lines).filter_map(as_in_py_spy).collect();
    let theirs = Folded::parse(&fs::read_to_string(session.path("spy.txt")).unwrap());
    let frames =
        theirs.0.iter().flat_map(|(stack, count)| stack.split(';').map(move |it| (it, count)));
    let frames = frames.filter(|(frame, _)| frame.contains("/lib/"));
    let (known, unknown): (Vec<_>, Vec<_>) = frames.partition(|(frame, _)| ours.contains(*frame));
    let [hits, misses] = [&known, &unknown].map(|part| part.iter().map(|it| it.1).sum::<u64>());
    likely!(hits > 50 && hits > 9 * misses, "{hits} frames agree, and these do not: {unknown:?}");
    Ok(())
}

#[test]
fn python_3_10() {
    check("3.10");
}

#[test]
fn python_3_12() {
    check("3.12");
}

#[test]
fn python_3_13() {
    check("3.13");
}

#[test]
fn python_3_14() {
    check("3.14");
}

#[test]
fn python_3_14t() {
    check("3.14t");
}

#[test]
fn python_3_15() {
    check("3.15");
}

#[test]
fn python_of_debian() {
    check("debian");
}

#[test]
fn python_as_a_shared_library_in_a_mount_namespace() {
    let (session, home) = (Session::with("python"), Python.prefix("3.12"));
    let script = format!(
        "echo 'int Py_BytesMain(int, char **); int main(int n, char **v) {{ return Py_BytesMain(n, v); }}' |
             gcc -x c - -o python3 -L{0}/lib -lpython3.12 -Wl,-rpath,$PWD/home/lib
         mkdir home
         exec unshare -m sh -c 'mount --bind {0} home; PYTHONHOME=home exec ./python3 -S work.py sort 600'",
        home.display()
    );
    fs::write(session.path("start"), script).unwrap();
    let target = python::start(&session, "sh -e start");
    python::check_sort(&session.record_work(&target, 1.0, "--no-lines"));
}

/// The linker drops `Py_Version`, which nothing uses, and exports no symbol.
#[test]
fn python_is_found_in_a_program_that_has_it_linked_in() {
    let session = Session::with("python");
    let script = "echo 'int Py_BytesMain(int, char **); int main(int n, char **v) { return Py_BytesMain(n, v); }' |
            gcc -x c - -x none /usr/lib/python3.*/config-*/libpython3.*-pic.a -lm -lz -lexpat -Wl,--gc-sections -o whole
        objcopy --only-keep-debug whole whole.debug
        strip whole -o stripped
        objcopy --add-gnu-debuglink=whole.debug stripped linked";
    fs::write(session.path("build"), script).unwrap();
    succeed(&mut session.shell("sh -e build"));
    for program in ["whole", "stripped", "linked"] {
        let target = python::start(&session, &format!("./{program} -S work.py sort 600"));
        let folded = session.record_work(&target, 0.3, "--no-lines");
        folded.at_least(80.0, r";<module> \(work.py\);Sorter.run \(work.py\);[^(]+;Sorter.key ");
        // It takes symbols to know the functions that only pass a call on.
        folded.at_most(0.0, "PyEval_EvalCode;");
    }
}

#[test]
fn python_modules_of_one_name_differ_by_package_wherever_they_are_installed() {
    let session = Session::with("python");
    let script = "for package in billing/api search/api; do
            mkdir -p releases/7/$package
            echo 'def handle(work): work()' >releases/7/$package/views.py
        done
        echo 'import time
def work():
    end = time.process_time() + 0.2
    while time.process_time() < end: pass' >releases/7/jobs.py
        echo 'import billing.api.views as a, search.api.views as b, jobs
a.handle(jobs.work); b.handle(jobs.work)' >releases/7/app.py
        ln -s releases/7 current";
    fs::write(session.path("deploy"), script).unwrap();
    succeed(&mut session.shell("sh -e deploy"));
    let folded = session.record("--no-lines -- /usr/bin/python3 -S current/app.py");
    for package in ["billing", "search"] {
        let view = format!(r"handle \({package}/api/views.py\)");
        folded.at_least(20.0, &format!(r";<module> \(app.py\);{view};work \(jobs.py\)"));
    }
}

#[test]
fn python_with_perf_trampolines_has_each_function_once() {
    let session = Session::with("python");
    let line = format!("{} -X perf -S work.py sort 600", Python.program("3.12"));
    let target = python::start(&session, &line);
    let folded = session.record_work(&target, 1.0, "--no-lines");
    fs::remove_file(format!("/tmp/perf-{}.map", target.pid())).unwrap();
    python::check_sort(&folded);
    folded.at_most(0.0, "py::|py_trampoline");
}

#[test]
fn python_stacks_are_whole_or_marked() {
    ["3.10", "3.14t", "3.15"].into_iter().for_each(check_depth);
}

#[test]
fn python_of_another_version_gives_native_frames_and_one_note() {
    let session = Session::with("python");
    let folded = record(&session, "3.9", "sort 0.3");
    folded.at_least(80.0, "^python3;_start;.*_PyEval_EvalFrameDefault.*list_sort");
    folded.at_most(0.0, r"work\.py");
    let notes = session.info()["notes"].to_string();
    assert_eq!(notes.matches("is older than 3.10").count(), 1, "{notes}");
}

mod statistical {
    use stackpulse_tests::repeat_if_unlucky;

    #[test]
    fn the_oldest_and_the_newest_have_the_lines_of_py_spy() {
        for version in ["3.10", "3.14"] {
            repeat_if_unlucky(|| super::check_lines(version));
        }
    }
}

mod full {
    /// Debian's has the same layout.
    #[test]
    fn python_3_11() {
        super::check("3.11");
    }

    #[test]
    fn python_3_13t() {
        super::check("3.13t");
    }

    #[test]
    fn the_other_versions_stacks_are_whole_or_marked() {
        ["debian", "3.12", "3.13", "3.13t", "3.14"].into_iter().for_each(super::check_depth);
    }

    mod statistical {
        use stackpulse_tests::repeat_if_unlucky;

        #[test]
        fn the_others_have_the_lines_of_py_spy() {
            for version in ["3.11", "3.12", "3.13", "debian"] {
                repeat_if_unlucky(|| crate::python::check_lines(version));
            }
        }
    }
}
