//! `annotate` beside perf, and on files that are stripped, moved, changed or another machine's.

use std::fs;

use serde_json::Value;
use stackpulse_tests::annotation::Annotation;
use stackpulse_tests::perf_data::PerfData;
use stackpulse_tests::{Session, fail, program, reader, succeed};

fn listing(session: &Session, arguments: &str) -> Value {
    let all: Value =
        serde_json::from_str(&session.run(&format!("annotate --json {arguments}"))).unwrap();
    all["listings"][0].clone()
}

/// The fixture, built from a source in the session's folder, and recorded.
fn recorded(options: &str) -> Session {
    let session = Session::with("hot-loop");
    succeed(&mut session.tool(&format!("gcc -O2 -g {options} hot-loop.c -o run")));
    succeed(&mut session.recorder("-F 999 -- ./run 0.1"));
    session
}

#[test]
fn each_instruction_has_the_samples_that_perf_counts() {
    let session = Session::with("hot-loop");
    succeed(&mut session.tool("perf record -q -N -o perf.data -e cpu-clock -F 1999 ./run 0.15"));
    let perfs = Annotation::of_perf(&succeed(
        &mut session.tool("perf annotate -i perf.data --stdio -n -s churn"),
    ));
    assert!(perfs.total() > 100, "{perfs:?}");
    assert_eq!(Annotation::ours(&listing(&session, "churn perf.data")), perfs);
}

#[test]
fn the_text_starts_with_the_loop_in_any_order_of_arguments() {
    let session = recorded("");
    let text = session.run("annotate churn");
    let (hot, whole) = text.split_once("The function:").unwrap();
    for part in [
        "The hottest loop",
        "┌>",
        "└─",
        "div ",
        "hot-loop.c:16  value = mix(value);",
        "↳ mix at hot-loop.c:9",
    ] {
        assert!(hot.contains(part), "{part}\n{text}");
    }
    assert!(!hot.contains("<puts@plt>") && whole.contains("<puts@plt>"), "{text}");
    for arguments in
        ["churn stackpulse.spool", "stackpulse.spool churn", "--stdio -i stackpulse.spool -s churn"]
    {
        assert_eq!(session.run(&format!("annotate {arguments}")), text);
    }
    assert!(
        session
            .run("annotate stackpulse.spool --focus churn --hide-inlined")
            .contains("churn (run)")
    );
    assert!(session.run("annotate churn --intel").contains("div     r"));
    let samples = |range: &str| {
        listing(&session, &format!("main {range}"))["total"]["samples"].as_u64().unwrap()
    };
    assert_eq!(samples("--focus churn") + samples("--ignore churn"), samples(""));
}

#[test]
fn only_the_build_that_ran_is_shown() {
    let session = recorded("");
    let text = session.run("annotate churn");
    succeed(
        &mut session.shell("mkdir kept moved; mv run kept/any-name; gcc -O1 hot-loop.c -o run"),
    );
    let message = fail(&mut session.command("annotate churn"), 1);
    let place = format!("looked at {} (its build ID is ", session.path("run").display());
    assert!(message.contains(&place) && message.contains("--symbol-dir"), "{message}");
    assert_eq!(session.run("annotate churn --symbol-dir kept"), text);

    fs::rename(session.path("hot-loop.c"), session.path("moved/hot-loop.c")).unwrap();
    assert!(!session.run("annotate churn --symbol-dir kept").contains("value = mix"));
    let mapping = format!("--map-source {}=moved", session.path("").display());
    assert_eq!(session.run(&format!("annotate churn --symbol-dir kept {mapping}")), text);
    assert!(session.run(&format!("report --source churn {mapping}")).contains("value = mix"));
}

#[test]
fn a_stripped_file_without_a_build_id_is_shown_until_it_changes() {
    let session = recorded("-s -Wl,--build-id=none");
    let hottest = listing(&session, "--ignore lib:vdso --hide-kernel");
    assert!(hottest["function"].as_str().unwrap().starts_with("run+0x"), "{hottest}");
    assert!(
        hottest["hottest_loop"].is_object() && hottest.to_string().contains("puts@plt"),
        "{hottest}"
    );
    succeed(&mut session.tool("touch run"));
    let message = fail(&mut session.command("annotate --ignore lib:vdso --hide-kernel"), 1);
    assert!(message.contains("changed since the recording began"), "{message}");
}

#[test]
fn a_function_of_python_is_shown_by_its_lines_and_its_evaluator_by_instructions() {
    let session = Session::empty();
    fs::write(
        session.path("sum.py"),
        "def add():\n    n = 0\n    for i in range(3_000_000):\n        n ^= i\nadd()\n",
    )
    .unwrap();
    succeed(&mut session.recorder("-F 1999 -- /usr/bin/python3 -S sum.py"));
    assert!(session.run("annotate add").contains("n ^= i"));
    let evaluator = listing(&session, "_PyEval_EvalFrameDefault");
    assert!(Annotation::ours(&evaluator).total() > 20, "{}", evaluator["self"]);
}

#[test]
fn the_kernel_of_another_machine_is_read_from_its_vmlinux() {
    const TEXT: u64 = 0xffff_8000_8000_0000;
    let session = Session::empty();
    let code = ".globl _text, _stext, _etext
        _text: .skip 64
        _stext: .type spin, %function
        spin: mov x1, 5; 1: subs x1, x1, 1; b.ne 1b; bl next; .size spin, . - spin
        .type next, %function; next: ret; .size next, 4
        _etext:";
    fs::write(session.path("kernel.s"), format!("{code}\n")).unwrap();
    let link =
        format!("aarch64-linux-gnu-ld --build-id=0x{} -e spin -Ttext={TEXT:#x}", "cd".repeat(20));
    succeed(&mut session.shell(&format!("mkdir files; aarch64-linux-gnu-as -g kernel.s -o kernel.o; {link} kernel.o -o files/vmlinux")));
    let mut data = PerfData::new("aarch64", 0);
    data.map_kernel(TEXT..TEXT + 84, [0xcd; 20]).at(1).exec(2, "worker");
    data.kernel_sample(2, &[TEXT + 68])
        .kernel_sample(2, &[TEXT + 68])
        .kernel_sample(2, &[TEXT + 80, TEXT + 80]);
    data.save(&session.path("perf.data"));
    session.run("import --vmlinux files/vmlinux");

    let message = fail(&mut session.command("annotate spin"), 1);
    assert!(message.contains("/usr/lib/debug/boot/vmlinux-"), "{message}");
    let text = session.run("annotate spin --symbol-dir files");
    let rows = text.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "));
    let rows: Vec<_> = rows.filter(|row| row.contains('%') && row.contains("ffff8")).collect();
    let expected = [
        "100.0% 66.7% ffff800080000044 ┌> subs x1, x1, #0x1",
        "100.0% 66.7% ffff800080000044 ┌> subs x1, x1, #0x1",
        "33.3% ffff80008000004c bl 0xffff800080000050 <next>",
    ];
    assert_eq!(rows, expected, "{text}");
}

#[test]
fn a_page_holds_source_and_code_only_on_request_and_shows_them_as_text() {
    let session = recorded("");
    for (name, options) in [
        ("plain", ""),
        ("source", "--with-source"),
        ("code", "--with-code"),
        ("both", "--with-source --with-code"),
    ] {
        session.run(&format!("export -o {name}.html {options}"));
        let page = fs::read_to_string(session.path(format!("{name}.html"))).unwrap();
        assert_eq!(page.contains("value = mix"), options.contains("source"), "{name}");
        assert_eq!(page.contains("imul "), options.contains("code"), "{name}");
    }
    succeed(reader("node $R/code.js").arg(program()).arg(session.path("")));
    let message = fail(&mut session.command("export -o out.svg --with-source"), 1);
    assert!(message.contains(".html"), "{message}");
}

#[test]
fn the_firefox_export_has_files_lines_and_inlining() {
    let session = recorded("");
    let profile: Value = serde_json::from_str(&session.run("export -f firefox")).unwrap();
    let track = &profile["threads"][0];
    let cell = |table: &str, column: &str, row: &Value| {
        track[table][column][row.as_u64().unwrap() as usize].clone()
    };
    let text = |index: Value| {
        track["stringArray"][index.as_u64().unwrap() as usize].as_str().unwrap().to_owned()
    };
    let mut frames = (0..track["frameTable"]["length"].as_u64().unwrap()).map(Value::from);
    let frame = frames
        .find(|it| text(cell("funcTable", "name", &cell("frameTable", "func", it))) == "mix")
        .unwrap();
    let function = cell("frameTable", "func", &frame);
    assert!(text(cell("funcTable", "fileName", &function)).ends_with("/hot-loop.c"));
    let numbers = [
        cell("funcTable", "lineNumber", &function),
        cell("frameTable", "line", &frame),
        cell("frameTable", "inlineDepth", &frame),
    ];
    assert_eq!(numbers, [8, 9, 1]);
}
